"""A low-priority process for work that would hold up the live stream."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import lru_cache
from multiprocessing.connection import wait

import psutil

from ...camera.cube import Cube
from ...models.maps.mapping import CalibratedModel, Display, TissueMap, map_image
from ...models.model import Model


def _start() -> None:
    psutil.Process().nice(psutil.IDLE_PRIORITY_CLASS if sys.platform == "win32" else 19)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(0)


@lru_cache(1)
def _calibrated_model(model: bytes) -> CalibratedModel:
    return CalibratedModel(Model(model, "model"))


def _classify(model: bytes, cube: Cube, display: Display) -> TissueMap:
    return replace(map_image(_calibrated_model(model), cube, display), temporal_state=None)


class SlowLane:
    """Its process starts on first use, and again if it has died."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._pid: Future[int] | None = None

    def classify(self, model: Model, cube: Cube, display: Display) -> Future[TissueMap]:
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start)
            self._pid = self._pool.submit(os.getpid)
        try:
            return self._pool.submit(_classify, model.content, cube, display)
        except BrokenProcessPool:
            self._pool = None
            return self.classify(model, cube, display)

    def close(self) -> None:
        if self._pool and self._pid:
            self._pool.shutdown(wait=False, cancel_futures=True)
            if (
                self._pid.done()
                and not self._pid.cancelled()
                and not self._pid.exception()
                and psutil.pid_exists(self._pid.result())
            ):
                psutil.Process(self._pid.result()).kill()
