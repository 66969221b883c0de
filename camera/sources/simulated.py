"""The simulator as a camera."""

import time
from collections.abc import Callable

import numpy as np

from ...core.errors import InputError
from ..frame import Frame, Origin
from ..settings import CameraSettings
from ..simulation.scene import Scene
from .base import Pace, Source

_EXPOSURE_US = (100.0, 500_000.0)
_GAIN_DB = (0.0, 12.0)


class SimulatedSource(Source):
    origin = Origin.SIMULATED
    name = "simulator"

    def __init__(self, scene: Scene, fps: float) -> None:
        self.scene = self._scene = scene
        self.exposure_control, self._pace = self, Pace(fps)
        self._wanted = scene.exposure_us, scene.gain_db
        self.in_front: Callable[[np.ndarray], None] | None = None  # Paints an instrument into each raw frame.

    @property
    def frame_period(self) -> float:
        return self._pace.period

    def read(self, timeout: float) -> Frame | None:
        if (tick := self._pace.wait(timeout)) is None:
            return None
        self._scene.exposure_us, self._scene.gain_db = self._wanted
        pixels = self._scene.render(tick * self._pace.period)
        if in_front := self.in_front:
            in_front(pixels)
        return Frame(pixels, tick, time.monotonic(), time.time_ns(), self.origin, self._scene.settings)

    def configure(self, exposure_us: float | None, gain_db: float | None) -> CameraSettings:
        for name, value, (low, high) in (
            ("exposure_us", exposure_us, _EXPOSURE_US),
            ("gain_db", gain_db, _GAIN_DB),
        ):
            if value is not None and not low <= value <= high:
                raise InputError(f"{name} is {value:g}; the camera takes {low:g} to {high:g}")
        exposure, gain = self._wanted = (
            exposure_us or self._wanted[0],
            self._wanted[1] if gain_db is None else gain_db,
        )
        return self._scene.settings.model_copy(update={"exposure_us": exposure, "gain_db": gain})

    def close(self) -> None:
        pass
