"""How Numba kernels are compiled and spread over the cores.

The calling thread starts on a kernel at once, and helper threads join it as they wake. Numba's own pool would
make the caller wait for them, which costs more than most of our kernels take.
"""

import contextlib
import functools
import queue
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import cgutils, config
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.imputils import RefType, iternext_impl
from numba.core.runtime.nrt import rtsys
from numba.extending import intrinsic, lower_builtin, models, register_model

from ..files import content_id

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

Share = tuple[np.ndarray, int]  # The counters of one launch, and from which end this thread draws.

_DRAWN, _FROM_START, _FROM_END, _BUSY, _FAILED = range(5)
_SPINS = 300_000  # About a tenth of a millisecond, in which a helper ends its last piece.

_TOOLKIT = frozenset(map(str, Path(__file__).parent.glob("*.py")))


class _ThisThread(threading.local):
    alone = False
    errand: Callable[[], object] | None = None


_this_thread = _ThisThread()


def work_alone() -> None:
    """This thread's kernels get no helpers from now on: for pools that already fill every core."""
    _this_thread.alone = True


@contextlib.contextmanager
def meanwhile(errand: Callable[[], object]) -> Iterator[None]:
    """This thread runs `errand` while the helpers start on the block's first kernel, or else after the block."""
    _this_thread.errand = errand
    try:
        yield
        _run_errand()
    finally:
        _this_thread.errand = None


def _run_errand() -> None:
    errand, _this_thread.errand = _this_thread.errand, None
    if errand:
        errand()


def thread_count() -> int:
    return cast(Any, config).NUMBA_NUM_THREADS


def read_only(array: np.ndarray) -> np.ndarray:
    """A contiguous, read-only view. Numba would compile a second time for a writable array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@functools.cache
def _sources(function: Any) -> frozenset[str]:
    """The files of a function and of the compiled helpers that it names, however indirectly."""
    names, known = function.__code__.co_names, function.__globals__
    scopes = [known, *(vars(known[name]) for name in names if isinstance(known.get(name), ModuleType))]
    named = (scope.get(name) for scope in scopes for name in names)
    helpers = {one.py_func for one in named if isinstance(one, Dispatcher)} - {function}
    return frozenset({function.__code__.co_filename}).union(*map(_sources, helpers))


@functools.cache
def _id_of(paths: frozenset[str]) -> str:
    return content_id(*(Path(path).read_bytes() for path in sorted(paths)))


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first imports all that compiling needs, which takes a fifth of a second."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: F, *, nogil: bool = True) -> F:
    """Compile for one thread. Never with fastmath: NaN marks pixels with no reading."""
    # Numba renews a cached kernel only when the kernel's own file changes, so its name covers the others.
    function.__qualname__ += "_" + _id_of(_TOOLKIT | _sources(function) - {function.__code__.co_filename})
    compiled: Any = numba.njit(function, nogil=nogil, error_model="numpy")
    with contextlib.suppress(RuntimeError):  # With no writable folder at all, each start compiles anew.
        compiled._cache = _Cache(function)
    return compiled


def inlined(function: F) -> F:
    """Compile a helper into the kernels that call it. It counts no references, so it cannot allocate."""
    return cast(F, cast(Any, numba.njit)(function, forceinline=True, error_model="numpy", _nrt=False))


def parallel_kernel(function: Callable[Concatenate[Share, P], None]) -> Callable[P, None]:
    """Compile `function(share, ...)` for all threads. It must do its work in one loop over `shared_range`."""
    compiled: Any = kernel(function)

    @functools.wraps(function)
    def launch(*args: P.args, **_: P.kwargs) -> None:
        counters = np.zeros(5, np.int64)
        job = [(compiled, counters, args)]
        for jobs in () if _this_thread.alone else _helpers():
            jobs.put(job)
        try:
            _run_errand()
            compiled((counters, _FROM_START), *args)
        finally:
            job.clear()  # A helper that wakes only now has nothing to do.
        while not _settled(counters) and not counters[_FAILED]:
            time.sleep(1e-4)
        if counters[_FAILED]:
            raise RuntimeError(f"{function.__name__} failed on a helper thread")

    return launch


@functools.cache
def _helpers() -> list[queue.SimpleQueue[Any]]:
    queues: list[queue.SimpleQueue[Any]] = [queue.SimpleQueue() for _ in range(thread_count() - 1)]
    for number, jobs in enumerate(queues):
        end = _FROM_START if number % 2 else _FROM_END
        threading.Thread(target=_help, args=(jobs, end), name="kernel", daemon=True).start()
    return queues


def _help(jobs: queue.SimpleQueue[Any], end: int) -> None:
    while True:
        _join(jobs.get()[:], end)


def _join(job: list[Any], end: int) -> None:
    for compiled, counters, args in job:
        try:
            compiled((counters, end), *args)
        except Exception:
            counters[_FAILED] = 1


def instruction(function: Callable[..., Any]) -> Any:
    """Make a function that emits LLVM code callable in kernels."""
    return intrinsic(function)


def _add(builder: Any, counters: Any, which: Any, amount: int) -> Any:
    """Atomically. Returns the value before."""
    place = builder.gep(counters, [cgutils.intp_t(which) if isinstance(which, int) else which])
    return builder.atomic_rmw("add", place, cgutils.intp_t(amount), "seq_cst")


@instruction
def _busy(_typing: Any, counters: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = context.make_array(counters)(context, builder, args[0]).data
        return builder.load_atomic(builder.gep(first, [cgutils.intp_t(_BUSY)]), "acquire", 8)

    return types.int64(counters), generate


@functools.partial(kernel, nogil=False)  # Taking the GIL back could take longer than this.
def _settled(counters: np.ndarray) -> bool:
    spins = 0
    while _busy(counters) and spins < _SPINS:
        spins += 1
    return spins < _SPINS


class _TicketsType(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Tickets", types.int64)


@register_model(_TicketsType)
class _TicketsModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        fields = [("counters", types.CPointer(types.int64)), ("end", types.int64), ("count", types.int64)]
        super().__init__(manager, kind, fields)


@lower_builtin("iternext", _TicketsType)
@iternext_impl(RefType.UNTRACKED)
def _next_ticket(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    state = context.make_helper(builder, signature.args[0], args[0])
    valid = builder.icmp_signed("<", _add(builder, state.counters, _DRAWN, 1), state.count)
    result.set_valid(valid)
    with builder.if_else(valid) as (drawing, leaving):
        with drawing:
            taken = _add(builder, state.counters, state.end, 1)
            backwards = builder.icmp_signed("==", state.end, cgutils.intp_t(_FROM_END))
            result.yield_(builder.select(backwards, builder.add(state.count, builder.not_(taken)), taken))
        with leaving:
            _add(builder, state.counters, _BUSY, -1)


@intrinsic
def _shared_range(_typing: Any, share: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        state, (counters, end) = (
            context.make_helper(builder, signature.return_type),
            cgutils.unpack_tuple(builder, args[0]),
        )
        state.counters, state.end, state.count = (
            context.make_array(share[0])(context, builder, counters).data,
            end,
            args[1],
        )
        _add(builder, state.counters, _BUSY, 1)
        return state._getvalue()

    return _TicketsType()(share, types.int64), generate


# Like range(count), but each number goes to whichever thread asks first, so that no frame waits for a core that
# is busy. Threads draw from opposite ends, so that from kernel to kernel a row stays in one core's cache.
shared_range = cast(Callable[[Share, int], Iterator[int]], _shared_range)


@inlined
def direction_of(share: Share) -> int:
    """1 if this thread's numbers from `shared_range` rise, and −1 if they fall."""
    return -1 if share[1] == _FROM_END else 1
