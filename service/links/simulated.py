"""A stand-in for the surgeon and the navigation system, while the source is the simulator."""

import threading
import time

import cv2
import numpy as np

from ...camera.calibration.references import Reference
from ...camera.sensor import Sensor
from ...camera.simulation.scene import Scene
from ...camera.sources.simulated import SimulatedSource
from ...core.tissue import TUMOUR
from ...navigation.fitting.pairs import POINTER_NOISE_MM
from ...navigation.pointer import REST_S
from ...navigation.simulation import SimulatedHead
from ..faults import ConflictError
from ..station import Station

_TRACKER_HZ = 60
_APPROACH_S, _HOLD_S, _SWEEP_S = 0.3, REST_S + 0.5, 8.0
_LIFT_MM = 30.0
_SHAFT_MM, _SHAFT_DIRECTION = 2.0, np.array((0.8, 0.6))  # Its width; and down and across the picture.
_STEEL = 0.25  # Of the white target's brightness.


class SimulatedSurgeon:
    def __init__(self, station: Station) -> None:
        self._station, self._random = station, np.random.default_rng(0)
        self._closing, self._busy = threading.Event(), threading.Lock()

    @property
    def present(self) -> bool:
        return isinstance(self._station.live.source, SimulatedSource)

    @property
    def head(self) -> SimulatedHead:
        return SimulatedHead.around(self._scene.labels() == TUMOUR)

    def touch(self, pixel: np.ndarray) -> None:
        """Bring the pointer to the tissue at a pixel, rest it there, and take it away. Returns when that is done."""
        times = np.cumsum((0, _APPROACH_S, _HOLD_S, _APPROACH_S))
        self._move(times, np.tile(pixel, (4, 1)), np.array((_LIFT_MM, 0, 0, _LIFT_MM)))

    def sweep(self) -> None:
        """Stroke the whole opening. Returns when that is done."""
        pixels = self.head.strokes()
        lengths = np.r_[0, np.linalg.norm(np.diff(pixels, axis=0), axis=1).cumsum()]
        self._move(_SWEEP_S * lengths / lengths[-1], pixels, np.zeros(len(pixels)))

    def close(self) -> None:
        self._closing.set()

    @property
    def _source(self) -> SimulatedSource:
        if not isinstance(source := self._station.live.source, SimulatedSource):
            raise ConflictError("the source is not the simulator")
        return source

    @property
    def _scene(self) -> Scene:
        scene = self._source.scene
        assert scene
        return scene

    def _move(self, times: np.ndarray, pixels: np.ndarray, heights: np.ndarray) -> None:
        source, head, pointer = self._source, self.head, self._station.case.navigation.pointer
        if not self._busy.acquire(blocking=False):
            raise ConflictError("the simulated pointer is still moving")
        try:
            start, shaft = (
                time.monotonic(),
                _Shaft(head, self._scene.sensor, self._station.case.basis.rig.white),
            )
            source.in_front = shaft.paint
            while (now := time.monotonic()) < start + times[-1] and not self._closing.wait(1 / _TRACKER_HZ):
                *pixel, height = (np.interp(now - start, times, values) for values in (*pixels.T, heights))
                # It comes along its own shaft, which leans away from the camera's line of sight.
                shaft.tip = pixel + _SHAFT_DIRECTION * height / head.pixel_mm
                tip = head.points(shaft.tip[None])[0] - head.camera.pose[:3, 2] * height
                pointer.observe(now, tip + self._random.normal(0, POINTER_NOISE_MM, 3))
        finally:
            source.in_front = None
            pointer.lose()
            self._busy.release()


class _Shaft:
    def __init__(self, head: SimulatedHead, sensor: Sensor, white: Reference | None) -> None:
        self.tip: np.ndarray | None = None
        self._sensor, self._white = sensor, white
        self._width = max(round(_SHAFT_MM / head.pixel_mm * self._sensor.pattern[0]), 1)

    def paint(self, frame: np.ndarray) -> None:
        if (tip := self.tip) is not None:
            start = (tip + 0.5) * self._sensor.pattern + self._sensor.origin
            first, last = (
                np.rint([start, start + _SHAFT_DIRECTION * sum(frame.shape)]).astype(int)[:, ::-1].tolist()
            )
            covered = cv2.line(np.zeros(frame.shape, np.uint8), first, last, (1,), self._width).view(bool)
            frame[covered] = _STEEL * (self._white.pixels if self._white else frame)[covered]
