"""Pixel kernels in a row, each of which reads what earlier ones wrote for the neighbouring pixels.

On a GPU each stage covers the picture before the next starts. On the CPU that would send every intermediate
picture through main memory, so there the early stages run just ahead of the late ones, and keep only a few rows.
"""

from typing import Any, NamedTuple

import numpy as np

from . import gpu, simd
from .parallel import Share, direction_of, inlined, parallel_kernel, shared_range
from .pixel_kernel import PixelKernel, Tiles, any_on_gpu, bound

_STRIP = 8  # Rows that a thread draws at a time.
RUN = simd.LANES  # Pixels whose values of one plane lie together, on a GPU too.

# The loops below are templates, in which these are bound anew for each kernel.
BODY: Any = None
EARLIER: Any = None
LEAD: Any = None
LAG: Any = None


class Ring(NamedTuple):
    """The latest rows of an intermediate picture, in the order (rows, runs, planes, RUN)."""

    values: gpu.Array
    row_mask: int  # One less than the rows kept, a power of two; −1 if all are.
    row_length: int  # With a run to spare at each end.


@inlined
def place_in(ring: Ring, row: int, column: int, planes: int) -> int:
    """Where a pixel's first plane lies in `ring.values`. Its next lies RUN further on.

    The columns just outside the picture can be read, and hold anything.
    """
    return (row & ring.row_mask) * ring.row_length + (1 + column // RUN) * planes * RUN + column % RUN


def _on_cpu(share: Share, rows: int, columns: int, tile: int, depths: Any, length: int, job: Any) -> None:
    rings = (
        Ring(simd.aligned_empty(depths[0] * length), depths[0] - 1, length),
        Ring(simd.aligned_empty(depths[1] * length), depths[1] - 1, length),
        Ring(simd.aligned_empty(depths[2] * length), depths[2] - 1, length),
    )
    BODY(share, rows, columns, (simd.new_tile(tile), simd.new_tile(tile), simd.new_tile(tile)), rings, job)


def _one_thread(share: Share, rows: int, columns: int, tiles: Tiles, rings: Any, job: Any) -> None:
    direction, following = direction_of(share), -1
    runs = -(-columns // RUN) + LAG
    for strip in shared_range(share, (rows + _STRIP - 1) // _STRIP):
        count = min(_STRIP, rows - strip * _STRIP)
        start = strip * _STRIP + (count - 1 if direction < 0 else 0)
        # A strip that follows this thread's last one finds the rows ahead of it ready.
        for done in range(0 if start == following else -2 * LEAD, count):
            row = start + direction * done
            for run in range(runs):
                simd.prefetch_rows(job, rows, row + direction, 1, run, runs)
                BODY(row, run * RUN, direction, done, rows, columns, tiles, rings, job)
        following = start + direction * count


def _stage(
    row: int,
    column: int,
    direction: int,
    done: int,
    rows: int,
    columns: int,
    tiles: Tiles,
    rings: Any,
    job: Any,
) -> None:
    EARLIER(row, column, direction, done, rows, columns, tiles, rings, job)
    row, column = row + direction * LEAD, column - LAG * RUN
    if done >= -2 * LEAD and 0 <= row < rows and 0 <= column < columns:
        BODY(row, column, tiles, rings[0], rings[1], rings[2], job)


@inlined
def _nothing(*_: Any) -> None:
    pass


class Stage(NamedTuple):
    kernel: PixelKernel  # Takes (row, column, tiles, ring, ring, ring, job).
    lead: int  # Rows by which it must be ahead of the last stage.
    lag: int  # Vectors by which it must be behind the first stage, along its row.


class StagedKernel:
    """Runs stages on one job, a named tuple. `depths` says how many rows each of three rings must keep.

    Two threads may both run an early stage on one row, so nothing later may change what it wrote to the job.
    """

    def __init__(self, *stages: Stage, depths: tuple[int, int, int]) -> None:
        self._stages, self._depths = [stage.kernel for stage in stages], depths
        so_far, last = _nothing, self._stages[-1].body
        for kernel, lead, lag in stages:
            step = bound(_stage, kernel.body, BODY=inlined(kernel.body), EARLIER=so_far, LEAD=lead, LAG=lag)
            so_far = inlined(step)
        one_thread = inlined(bound(_one_thread, last, BODY=so_far, LEAD=stages[0].lead, LAG=stages[-1].lag))
        loop = bound(_on_cpu, last, BODY=one_thread)
        loop.__qualname__ += "_staged"
        self._cpu = parallel_kernel(loop)

    def __call__(self, shape: tuple[int, int], job: Any, *, planes: int, tile: int) -> None:
        """Each ring holds `planes` values for a pixel. It runs on the GPU if any part of the job is there."""
        rows, columns = shape
        length = planes * (-(-columns // RUN) + 2) * RUN
        if not any_on_gpu(job):
            return self._cpu(rows, columns, tile, self._depths, length, job)
        rings = [
            Ring(gpu.cuda().device_array((rows * length,), np.float32), -1, length) for _ in self._depths
        ]
        for stage in self._stages:
            stage(shape, *rings, job, tile=tile)
