"""A low-priority process for work that would hold up the live stream."""

import os
import signal
import sys
import threading
from concurrent.futures import Future
from dataclasses import replace
from functools import lru_cache
from typing import Any

import psutil

from ...camera.cube import Cube
from ...models.maps.mapping import CalibratedModel, Display, TissueMap, map_image
from ...models.model import Model


def _start() -> None:
    psutil.Process().nice(psutil.IDLE_PRIORITY_CLASS if sys.platform == "win32" else 19)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(psutil.Process(os.getppid()),), daemon=True).start()


def _end_with(service: psutil.Process) -> None:
    """loky would keep a worker waiting for a service that was killed."""
    service.wait()
    os._exit(0)


@lru_cache(1)
def _opened(model: bytes) -> CalibratedModel:
    return CalibratedModel(Model(model, "model"))


def _classify(model: bytes, cube: Cube, display: Display) -> TissueMap:
    return replace(map_image(_opened(model), cube, display), temporal_state=None)


class SlowLane:
    """Its process starts on first use, and again if it has died."""

    def __init__(self) -> None:
        self._executor: Any = None

    def classify(self, model: Model, cube: Cube, display: Display) -> Future[TissueMap]:
        import loky

        self._executor = loky.get_reusable_executor(1, timeout=3600, initializer=_start)
        return self._executor.submit(_classify, model.content, cube, display)

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
