"""Kernels that are written once, for one vector of pixels, and run on the CPU or on a GPU.

On the CPU the threads draw rows, and step along them 16 pixels at a time. On a GPU each pixel has a thread,
and the same source is compiled with `one_lane` in the place of `simd`.
"""

import functools
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import float32

from . import gpu, one_lane, simd
from .parallel import Share, direction_of, inlined, parallel_kernel, shared_range

Tiles = tuple[np.ndarray, np.ndarray, np.ndarray]  # Scratch space: each holds `tile` vectors.

_BLOCK = (32, 4)  # Columns, rows: a warp reads neighbouring values.

# The loops below are templates, in which these are bound anew for each kernel.
BODY: Any = None
TILE: Any = None
cuda: Any = None


def _on_cpu(share: Share, rows: int, columns: int, tile: int, arguments: Any) -> None:
    BODY(share, rows, columns, (simd.new_tile(tile), simd.new_tile(tile), simd.new_tile(tile)), arguments)


def _one_thread(share: Share, rows: int, columns: int, tiles: Tiles, arguments: Any) -> None:
    """Apart from `_on_cpu`, which would count references to every array at every step."""
    runs = -(-columns // simd.LANES)
    for row in shared_range(share, rows):
        for run in range(runs):
            simd.prefetch_rows(arguments, rows, row + direction_of(share), 1, run, runs)
            BODY(row, run * simd.LANES, tiles, *arguments)


def _on_gpu(rows: int, columns: int, arguments: Any) -> None:
    column, row = cuda.grid(2)
    tiles = cuda.local.array(TILE, float32), cuda.local.array(TILE, float32), cuda.local.array(TILE, float32)
    if row < rows and column < columns:
        BODY(np.int64(row), np.int64(column), tiles, *arguments)


class PixelKernel:
    """Decorates `body(row, column, tiles, ...)`. It runs on the GPU if any argument is there."""

    def __init__(self, body: Any) -> None:
        self.body = body
        one_thread = inlined(bound(_one_thread, body, BODY=inlined(body)))
        self._cpu = parallel_kernel(bound(_on_cpu, body, BODY=one_thread))
        self._gpu = functools.cache(self._compile_for_gpu)

    def __call__(self, shape: tuple[int, ...], *arguments: Any, tile: int = 0) -> None:
        """`shape` starts with the rows and ends with the columns. Host arrays must never change."""
        rows, columns = shape[0], shape[len(shape) - 1]  # The simulator's shapes take no −1.
        if not any_on_gpu(arguments):
            return self._cpu(rows, columns, tile, arguments)
        grid = -(-columns // _BLOCK[0]), -(-rows // _BLOCK[1])
        # A thread's arrays have a fixed size, so sizes are rounded up to share a compilation.
        compiled = self._gpu(32 << ((tile + simd.PADDING - 1) // 32).bit_length())
        compiled[grid, _BLOCK](rows, columns, _sent(arguments))

    def _compile_for_gpu(self, tile: int) -> Any:
        loop = bound(_on_gpu, self.body, BODY=_for_gpu(self.body), TILE=tile, cuda=gpu.cuda())
        loop.__qualname__ += f"_{tile}"
        return gpu.cuda().jit(loop)


def _sent(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments, with the GPU's copy in place of each host array, in named tuples too."""
    values = (
        gpu.resident(value)
        if isinstance(value, np.ndarray)
        else _sent(value)
        if isinstance(value, tuple)
        else value
        for value in arguments
    )
    return getattr(arguments, "_make", tuple)(values)


def any_on_gpu(arguments: tuple[Any, ...]) -> bool:
    return any(any_on_gpu(value) if isinstance(value, tuple) else gpu.on_gpu(value) for value in arguments)


def bound(template: Any, body: Any, **names: Any) -> Any:
    """A copy of a loop with these globals. It takes the body's name and file, by which Numba renews its cache."""
    code = template.__code__.replace(co_filename=body.__code__.co_filename)
    loop = FunctionType(code, template.__globals__ | names, body.__name__)
    loop.__qualname__ = body.__qualname__ + template.__name__
    return loop


@functools.cache
def _for_gpu(function: Callable[..., Any]) -> Any:
    """The function as a device function, with all that it calls."""

    def twin(name: str, value: Any) -> Any:
        if value is simd:
            module = ModuleType("simd")
            vars(module).update(
                {used: twin(used, getattr(simd, used)) for used in names if hasattr(simd, used)}
            )
            return module
        if callable(value) and value is getattr(simd, name, None) and hasattr(one_lane, name):
            return _for_gpu(getattr(one_lane, name))
        if name == "LANES":
            return one_lane.LANES
        source = getattr(value, "py_func", None)
        return _for_gpu(source) if source else value

    names, known = function.__code__.co_names, function.__globals__
    translated = {name: twin(name, known[name]) for name in (*names, "__name__") if name in known}
    # A device function can hand back a slice of an array only if it is inlined.
    inline = "always" if function is one_lane.load_interleaved else "never"
    return gpu.cuda().jit(FunctionType(function.__code__, translated), device=True, inline=inline)
