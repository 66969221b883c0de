"""The thread that makes maps. Live frames go first, and only the newest waits."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from ...camera.frame import Frame

T = TypeVar("T")

_JOB_PATIENCE_S = 0.1  # With frames always waiting, a job gets a turn this often.
_YIELDING_PERIOD_S = 0.07  # The paper's frame rate.


class Worker:
    def __init__(self, on_frame: Callable[[Frame], None]) -> None:
        """`on_frame` must not raise."""
        self.skipped = 0
        self.busy_since: float | None = None
        self._on_frame = on_frame
        self._frame: Frame | None = None
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._last_job = self._last_frame = 0.0
        self._yielding = 0
        self._changed, self._closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, name="worker", daemon=True)
        self._thread.start()

    def offer(self, frame: Frame) -> None:
        with self._changed:
            self.skipped += self._frame is not None
            self._frame = frame
            self._changed.notify()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._changed:
            self._jobs.append((job, future))
            self._changed.notify()
        return future

    @contextlib.contextmanager
    def yielding(self) -> Iterator[None]:
        """Meanwhile a fast source is mapped at a slow one's rate, so that what a person waits for gets the cores."""
        with self._changed:
            self._yielding += 1
        try:
            yield
        finally:
            with self._changed:
                self._yielding -= 1
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(5)

    def _run(self) -> None:
        while not self._closed:
            self._take_turn()
            self.busy_since = None

    def _take_turn(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._frame or self._jobs or self._closed)
            rest = self._last_frame + _YIELDING_PERIOD_S - time.monotonic()
            self._changed.wait_for(lambda: not self._yielding, rest)
            self.busy_since, frame = time.monotonic(), None
            if not (self._jobs and self.busy_since - self._last_job > _JOB_PATIENCE_S):
                frame, self._frame = self._frame, None
        if frame:
            self._last_frame = time.monotonic()
            self._on_frame(frame)
        elif self._jobs:
            job, future = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
            self._last_job = time.monotonic()
