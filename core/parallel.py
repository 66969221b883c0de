"""How Numba kernels are compiled and spread over the cores."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import config
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from .files import content_id

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

# OpenMP's idle threads spin, which on two cores starves the camera and the event loop.
if "NUMBA_THREADING_LAYER" not in os.environ:
    cast(Any, config).THREADING_LAYER = "workqueue"

# The work queue aborts the process if two threads enter it at once.
_one_caller = threading.Lock()

# Numba renews a cached kernel only when the kernel's own file changes, so its name also covers these.
_TOOLKIT = ("parallel.py", "simd.py", "pixel_kernel.py")
_TOOLKIT_ID = content_id(*((Path(__file__).parent / name).read_bytes() for name in _TOOLKIT))


def _compile(function: Callable[..., Any], *, parallel: bool) -> Any:
    """Never with fastmath: NaN marks pixels with no reading."""
    function.__qualname__ += f"_{_TOOLKIT_ID}"
    compiled: Any = numba.njit(function, nogil=True, parallel=parallel, error_model="numpy")
    with contextlib.suppress(RuntimeError):  # With no writable folder at all, each start compiles anew.
        compiled.enable_caching()
    return compiled


def thread_count() -> int:
    return numba.get_num_threads()


def read_only(array: np.ndarray) -> np.ndarray:
    """A contiguous, read-only view. Numba would compile a second time for a writable array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def kernel(function: F) -> F:
    """Compile for one thread."""
    return cast(F, _compile(function, parallel=False))


def inlined(function: F) -> F:
    """Compile a helper into the kernels that call it. It counts no references, so it cannot allocate."""
    return cast(F, cast(Any, numba.njit)(function, forceinline=True, error_model="numpy", _nrt=False))


def parallel_kernel(function: Callable[Concatenate[int, np.ndarray, P], None]) -> Callable[P, None]:
    """Compile `function(threads, tickets, ...)`, whose threads draw their work from `shared_range`.

    Drawing work, instead of splitting it evenly, keeps a frame from waiting for a core that is busy.
    """
    compiled = _compile(function, parallel=True)

    @functools.wraps(function)
    def launch(*args: P.args, **kwargs: P.kwargs) -> None:
        arguments = thread_count(), np.zeros(1, np.int64), *args
        if not compiled.signatures:  # Outside the lock: a first use must not hold up other kernels.
            compiled.compile(tuple(map(numba.typeof, arguments)))
        with _one_caller:
            compiled(*arguments, **kwargs)

    return launch


class _TicketsType(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Tickets", types.int64)


@register_model(_TicketsType)
class _TicketsModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("counter", types.CPointer(types.int64)), ("count", types.int64)])


@lower_builtin("iternext", _TicketsType)
@iternext_impl(RefType.UNTRACKED)
def _next_ticket(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    state = context.make_helper(builder, signature.args[0], args[0])
    ticket = builder.atomic_rmw("add", state.counter, state.count.type(1), "monotonic")
    result.set_valid(builder.icmp_signed("<", ticket, state.count))
    result.yield_(ticket)


@intrinsic
def _shared_range(_typing: Any, tickets: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        state = context.make_helper(builder, signature.return_type)
        state.counter, state.count = context.make_array(tickets)(context, builder, args[0]).data, args[1]
        return state._getvalue()

    return _TicketsType()(tickets, types.int64), generate


# Like range(count), but each number goes to whichever thread asks first.
shared_range = cast(Callable[[np.ndarray, int], Iterator[int]], _shared_range)
