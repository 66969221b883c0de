"""The thread that makes maps. Live frames go first, and only the newest waits."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ...camera.frame import Frame

T = TypeVar("T")

_JOB_PATIENCE_S = 0.1  # With frames always waiting, a job gets a turn this often.


class Worker:
    def __init__(self, on_frame: Callable[[Frame], None]) -> None:
        """`on_frame` must not raise."""
        self.skipped = 0
        self.busy_since: float | None = None
        self._on_frame = on_frame
        self._frame: Frame | None = None
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._last_job = 0.0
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
            self.busy_since, frame = time.monotonic(), None
            if not (self._jobs and self.busy_since - self._last_job > _JOB_PATIENCE_S):
                frame, self._frame = self._frame, None
        if frame:
            self._on_frame(frame)
        elif self._jobs:
            job, future = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
            self._last_job = time.monotonic()
