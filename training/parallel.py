"""Running folds side by side, here or on a Dask cluster."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar, cast

import joblib
from threadpoolctl import threadpool_limits

from ..core.errors import InputError, require_extra
from ..core.progress import tracked

T = TypeVar("T")


def run_folds(
    jobs: Sequence[Callable[[], T]], *, scheduler: str | None = None, side_by_side: bool = True
) -> list[T]:
    """Results in the jobs' order. Threads do locally: scikit-learn and our kernels release the GIL."""
    with ExitStack() as stack:
        if scheduler:
            require_extra("cluster", "distributed")
            from distributed import Client

            try:
                stack.enter_context(Client(scheduler, timeout=10))
            except (OSError, ValueError) as error:
                raise InputError(f"{scheduler}: no Dask scheduler answers there") from error
            stack.enter_context(joblib.parallel_config(backend="dask"))
        elif side_by_side:
            stack.enter_context(threadpool_limits(1, user_api="blas"))
        # Dask's back end cannot hand results back one by one.
        parallel = joblib.Parallel(
            -1 if side_by_side or scheduler else 1,
            prefer="threads",
            return_as="list" if scheduler else "generator",
        )
        results = parallel(joblib.delayed(_run_alone)(job) for job in jobs)
        return cast(list[T], list(tracked(results, "Folds", len(jobs))))


def _run_alone(job: Callable[[], T]) -> T:
    # Or a forest would send its trees to the cluster, one by one.
    with joblib.parallel_config(backend="threading"):
        return job()
