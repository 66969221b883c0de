"""Pairs that are gathered one by one: someone taps a place, and the surgeon then rests the pointer on it."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....core.errors import InputError
from ....models.tracking.pose import Pose
from ....navigation.fitting.pairs import Pairs
from ....navigation.pointer import Pointer
from ...faults import ConflictError, NotFoundError
from ..results import FrameResult

MIN_PAIRS, MAX_PAIRS = 4, 200


@dataclass(frozen=True, eq=False)
class _Tap:
    pixel: np.ndarray
    when: float
    pose: Pose | None
    marker: np.ndarray | None  # Of a tracked camera.
    point: np.ndarray | None = None

    def pixel_in(self, result: FrameResult) -> np.ndarray | None:
        moved = result.pose.carry(self.pixel[None], self.pose) if result.pose and self.pose else None
        return None if moved is None else moved[0]


class Gathered(NamedTuple):
    pairs: Pairs
    markers: np.ndarray | None


class Pairing:
    def __init__(self, pointer: Pointer) -> None:
        self._pointer, self._taps = pointer, ()

    @property
    def taps(self) -> tuple[_Tap, ...]:
        """The last gets the first rest that began after it."""
        taps = self._taps
        if taps and taps[-1].point is None:
            rest = next((rest for rest in self._pointer.rests if rest.since > taps[-1].when), None)
            return (*taps[:-1], replace(taps[-1], point=rest.point)) if rest else taps
        return taps

    def settle(self) -> None:
        """Keep that rest before the pointer forgets it."""
        before, taps = self._taps, self.taps
        if before is self._taps:
            self._taps = taps

    def tap(self, pixel: np.ndarray, result: FrameResult, marker: np.ndarray | None) -> None:
        """It takes the place of a tap that was never touched."""
        if result.pose is None:
            raise ConflictError("the tissue is not in clear view; uncover it and tap again")
        if not result.pose.contains(pixel):
            raise InputError(f"the pixel ({pixel[0]:g}, {pixel[1]:g}) lies outside the picture")
        if len(touched := [tap for tap in self.taps if tap.point is not None]) >= MAX_PAIRS:
            raise ConflictError(f"there are {MAX_PAIRS} pairs already")
        self._taps = (*touched, _Tap(pixel, time.monotonic(), result.pose, marker))

    def remove(self, number: int | None) -> None:
        """One pair, counted from 1, or all."""
        taps = self.taps
        if number is not None and not 1 <= number <= len(taps):
            raise NotFoundError(f"there is no pair {number}")
        self._taps = () if number is None else taps[: number - 1] + taps[number:]

    def gathered(self, result: FrameResult) -> Gathered:
        """With each pixel where its tissue lies in this frame, unless a tracker saw the camera at every tap."""
        taps = [tap for tap in self.taps if tap.point is not None]
        if len(taps) < MIN_PAIRS:
            raise ConflictError(
                f"{len(taps)} places have been tapped and touched; expected at least {MIN_PAIRS}"
            )
        points = np.array([tap.point for tap in taps])
        if all(tap.marker is not None for tap in taps):
            return Gathered(
                Pairs(np.array([tap.pixel for tap in taps]), points), np.array([tap.marker for tap in taps])
            )
        pixels = [tap.pixel_in(result) for tap in taps]
        if any(pixel is None for pixel in pixels):
            raise ConflictError("the view is covered, or is not the one in which the places were tapped")
        return Gathered(Pairs(np.array(pixels), points), None)
