"""Frames in which the pointer does not cover the place that it touches: to teach on, and to read."""

import math
import time
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from ....core.errors import InputError
from ....core.tissue import NO_READING, UNDECIDED, label_names
from ....navigation.pointer import Pointer
from ....navigation.registration import Registration, Sight
from ...faults import ConflictError
from ..results import FrameResult

MAX_AGE_S = 30.0  # Of a rest, and of a frame: tissue changes.
_GLIMPSE_S, _GLIMPSES = 0.7, 12
_MAX_READING_AGE_S = 5.0
_CLEAR_MM = 15.0
_MAX_DISTANCE_MM = 3.0
_PATCH = 3  # Pixels on each side.
_MAX_CHANGE = 0.12  # Of a patch's brightness, on average.


class _Glimpse(NamedTuple):
    result: FrameResult
    brightness: np.ndarray
    registration: Registration
    tip: np.ndarray | None
    labels: np.ndarray
    classes: dict[int, str]
    config: object  # What the map was made under.

    def pixel_of(self, point: np.ndarray) -> tuple[int, int] | None:
        """None if the place was not in view, or the tip was near it."""
        if self.tip is not None and math.dist(self.tip, point) <= _CLEAR_MM:
            return None
        sights, pixels, _ = self.registration.locate(point[None])
        return tuple(np.floor(pixels[0] + 0.5).astype(int).tolist()) if sights[0] == Sight.IN_VIEW else None


class Earlier(BaseModel):
    """What the map showed at a place before the pointer covered it."""

    tissue: str
    age_ms: float


class Glimpses:
    """Frames from before the pointer came, which the live feed would not keep for long enough."""

    def __init__(self, pointer: Pointer) -> None:
        self._pointer = pointer
        self._kept: deque[_Glimpse] = deque(maxlen=_GLIMPSES)

    def observe(self, result: FrameResult, registration: Registration, config: object) -> None:
        """While the pointer rests on the tissue, the older frames are the ones worth keeping."""
        if self._kept and result.frame.arrived - self._kept[-1].result.frame.arrived < _GLIMPSE_S:
            return
        now = time.monotonic()
        if result.map and not (self._pointer.resting(now) and _touches(registration, self._pointer.tip(now))):
            self._kept.append(self._glimpse(result, registration, config))

    def earlier(self, point: np.ndarray, config: object) -> Earlier | None:
        """From the newest frame in which the tip was elsewhere, if it is recent and was mapped under `config`."""
        for glimpse in reversed(list(self._kept)):
            if glimpse.config is not config or glimpse.result.age > _MAX_READING_AGE_S:
                break
            if pixel := glimpse.pixel_of(point):
                tissue = label_names(glimpse.classes)[glimpse.labels.item(pixel)]
                return Earlier(tissue=tissue, age_ms=round(1000 * glimpse.result.age))
        return None

    def contradict(self, point: np.ndarray, label: int, config: object) -> bool:
        """Whether the place had another label in the newest frame in which the tip was elsewhere, however old.

        What was undecided under another `config` may have been taught since.
        """
        for glimpse in reversed(list(self._kept)):
            if pixel := glimpse.pixel_of(point):
                before = glimpse.labels.item(pixel)
                return before != label and (glimpse.config is config or before not in (UNDECIDED, NO_READING))
        return False

    def last_rest(self, registration: Registration) -> np.ndarray:
        """Where the pointer last rested on tissue that the camera sees."""
        for rest in reversed(self._pointer.rests):
            if time.monotonic() - rest.until <= MAX_AGE_S and _touches(registration, rest.point):
                return rest.point
        raise ConflictError(f"the pointer has not rested on tissue in view in the last {MAX_AGE_S:g} s")

    def clear_view(
        self, point: np.ndarray, result: FrameResult, registration: Registration
    ) -> tuple[FrameResult, int, int]:
        """The newest frame that shows the tissue at `point`, and its row and column there."""
        located = registration.locate(point[None])
        if not _touches(registration, point):
            sight = Sight(located.sights[0])
            where = f"{located.distances[0]:.0f} mm off the surface" if sight == Sight.IN_VIEW else sight.text
            raise InputError(f"the point is {where}")
        views = []
        for glimpse in (self._glimpse(result, registration, None), *reversed(list(self._kept))):
            same = glimpse.result.calibrated_model.calibration is result.calibrated_model.calibration
            if same and glimpse.result.age <= MAX_AGE_S and (pixel := glimpse.pixel_of(point)):
                (row, column), padded, side = (
                    pixel,
                    np.pad(glimpse.brightness, _PATCH, "edge"),
                    2 * _PATCH + 1,
                )
                views.append((glimpse.result, row, column, padded[row : row + side, column : column + side]))
        # The tracker does not say where the shaft or the hand is, but they pass, and the tissue stays.
        usual = np.median([patch for *_, patch in views], axis=0) if views else np.zeros(1)
        for frame, row, column, patch in views:
            if np.abs(patch - usual).mean() <= _MAX_CHANGE * usual.mean():
                return frame, row, column
        raise ConflictError(
            "no recent frame shows that place uncovered; take the pointer away, and try again"
        )

    def _glimpse(self, result: FrameResult, registration: Registration, config: object) -> _Glimpse:
        assert result.cube
        assert result.map
        light, tip = replace(result, cube=None, map=None), self._pointer.tip(time.monotonic())
        return _Glimpse(
            light, result.cube.brightness, registration, tip, result.map.labels, result.map.classes, config
        )


def _touches(registration: Registration, point: np.ndarray | None) -> bool:
    if point is None:
        return False
    sights, _, distances = registration.locate(point[None])
    return bool(sights[0] == Sight.IN_VIEW and distances[0] <= _MAX_DISTANCE_MM)
