"""Taught points that stay on their tissue, and what they say about how it has changed.

Every change is measured from the spectra that the surgeon taught, never from an earlier reading, so it cannot creep.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, Self

import cv2
import numpy as np

from ...camera.cube import Cube
from ...core.tissue import Role, label_of
from ..maps.healthy_similarity import whitening
from ..model import Model
from ..teaching.learning import Lesson, statistics_of
from .motion import Motion
from .pose import Pose
from .texture import OTHER_SURFACE, STEP, difference_at, patches

_MIN_READABLE = 0.5
_NEARNESS = 0.2  # A pixel's distance counts as this much relative error in brightness.
_BRIGHTNESS_TOLERANCE = np.log(1.3)
_MAX_RESPONSE = 2.5  # One tissue may answer a change of the whole field this much more than the others.
_TOLERANCE = 2.0  # This and all distances below are in standard deviations of one tissue's pixels.
_TOLERATED_SHARE = 0.5  # Of the field's change.
_SHARED_NOISE = 2.0  # Neighbouring pixels are estimated from some of the same cells.
_FLOOR = 0.01
_SIDESTEPS = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
_CORNERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])


class PointState(StrEnum):
    TRACKED = "tracked"
    COVERED = "covered"  # By glare, gauze or an instrument, or resected.
    CHANGED = "changed"  # Unlike the rest of the field, as under blood.
    LOST = "lost"  # Out of the picture, or the view is not recognised.


@dataclass(frozen=True, eq=False)
class TaughtPoint:
    """A lesson, with what is needed to find and to judge it in another frame."""

    lesson: Lesson
    texture: np.ndarray  # Of its whole frame.
    brightness: np.ndarray  # Of each of the lesson's pixels.
    beside: np.ndarray  # (4, bands + 1): how its reading would change one pixel up, down, left and right.
    field: np.ndarray  # (bands + 1,): how the whole field had changed between the first point and this one.

    @classmethod
    def of(cls, lesson: Lesson, cube: Cube, texture: np.ndarray, field: np.ndarray) -> Self:
        places = np.clip(lesson.places + _SIDESTEPS[:, None], 0, np.subtract(cube.shape, 1))
        values = _values(cube, places)
        values = np.where(np.isnan(values[..., :1]), values[0], values)
        own, *others = _logarithm(values.mean(axis=1))
        return cls(lesson, texture, values[0, :, -1], others - own, field)


class Reading(NamedTuple):
    states: list[PointState]
    lessons: list[
        Lesson
    ]  # As they are now. One that is set aside is the taught one, changed as the field has.
    field: np.ndarray  # The change in log spectrum, and last in log brightness, since the first point.


class PlacedPoints:
    """Points in the tissue coordinates of one view."""

    def __init__(
        self,
        base: Model,
        points: Sequence[TaughtPoint],
        motion: Motion,
        earlier: "PlacedPoints | None" = None,
    ) -> None:
        """`motion` must have a pose. Frames that `earlier` has found in this view are not looked for again."""
        assert motion.pose
        self.points, self.view = points, motion.pose.view
        self.roles = np.array(
            [base.card.roles.get(label_of(p.lesson.point.tissue, base.card.classes)) for p in points]
        )
        at_stake = [group for role in (Role.HARMLESS, Role.CRITICAL) if (group := self.roles == role).any()]
        self._groups = np.array([group / group.sum() for group in at_stake or [np.ones(len(points))]])
        known = earlier._poses if earlier and earlier.view is self.view else {}
        self._poses: dict[int, Pose | None] = {}
        for point in points:
            if (key := id(point.texture)) not in self._poses:
                self._poses[key] = known.get(key) or motion.locate(point.texture)
        self._metric = _metric(base)
        self._found = np.array([self.pose_of(point) is not None for point in points])
        self._starts = np.cumsum([0, *(len(point.lesson.places) for point in points)])
        centres = np.array([(point.lesson.point.row, point.lesson.point.column) for point in points], float)
        around = patches(centres)
        poses = [self.pose_of(point) or motion.pose for point in points]
        self._centres, self._around = (
            np.array([pose.to_tissue(own) for pose, own in zip(poses, places, strict=True)])
            for places in (centres, around)
        )
        self._pixels = np.vstack(
            [pose.to_tissue(point.lesson.places) for pose, point in zip(poses, points, strict=True)]
        )
        self._patterns = np.array([_pattern(p.texture, own) for p, own in zip(points, around, strict=True)])
        self._taught = np.array(
            [_logarithm(np.c_[p.lesson.spectra, p.brightness].mean(axis=0)) - p.field for p in points]
        )
        self._levels = np.concatenate([p.brightness * np.exp(-p.field[-1]) for p in points])
        self._noise = np.array([_noise(point.lesson.spectra, self._metric) for point in points])
        # A point on or by a thin vessel reads differently after half a pixel of motion.
        beside = np.array([point.beside for point in points])
        self._slack = np.linalg.norm(beside[..., :-1] @ self._metric.T, axis=-1).max(axis=1) / 2
        self._level_slack = np.abs(beside[..., -1]).max(axis=1) / 2

    def pose_of(self, point: TaughtPoint) -> Pose | None:
        """Of the frame that it was taught on."""
        return self._poses[id(point.texture)]

    def positions(self, pose: Pose) -> np.ndarray:
        """(points, 2) rows and columns in this frame; NaN for a point whose own frame was not found."""
        return np.where(self._found[:, None], pose.to_frame(self._centres), np.nan)

    def read(self, cube: Cube, motion: Motion, field: np.ndarray) -> Reading:
        """The points in this frame. `field` is the last that was measured, and stands if no point can be seen."""
        pose, starts = motion.pose, self._starts[:-1]
        assert pose
        assert motion.texture is not None
        exact = pose.to_frame(self._pixels)
        # Of the four pixels around each place, the one of the right brightness keeps a thin vessel pure.
        corners = np.clip(np.floor(exact).astype(int) + _CORNERS[:, None], 0, np.subtract(cube.shape, 1))
        rows, columns = np.moveaxis(corners, -1, 0)
        misses = np.abs(cube.brightness[rows, columns] / (self._levels * np.exp(field[-1])) - 1)
        misses += _NEARNESS * np.square(corners - exact).sum(axis=-1) + np.isnan(cube.data[rows, 0, columns])
        places = corners[misses.argmin(axis=0), np.arange(len(exact))]
        values = _values(cube, places)
        usable = pose.contains(exact) & ~np.isnan(values[:, 0])
        counts, spectra = np.add.reduceat(usable, starts, dtype=int), values[:, :-1]
        sums = np.add.reduceat(np.where(usable[:, None], values, 0), starts)
        changes = _logarithm(sums / np.maximum(counts, 1)[:, None]) - self._taught

        in_view = self._found & pose.contains(pose.to_frame(self._centres))
        same = (
            difference_at(self._patterns, _pattern(motion.texture, pose.to_frame(self._around)))
            < OTHER_SURFACE
        )
        seen = in_view & same & (counts >= _MIN_READABLE * np.diff(self._starts))
        # What must not be missed is judged by the other tissues, so that it cannot vouch for itself.
        witnesses = others if (others := seen & (self.roles != Role.CRITICAL)).any() else seen
        if witnesses.any():
            field = np.median(changes[witnesses], axis=0)
        tracked = seen & self._agrees(changes, field)
        lessons = []
        for number, point in enumerate(self.points):
            own = np.arange(*self._starts[number : number + 2])
            own = own[usable[own]]
            lessons.append(
                replace(point.lesson, spectra=spectra[own], places=places[own])
                if tracked[number]
                else carried(point, field)
            )
        order = [PointState.LOST, PointState.COVERED, PointState.CHANGED, PointState.TRACKED]
        return Reading([order[n] for n in np.sum([in_view, seen, tracked], axis=0)], lessons, field)

    def summary(self, lessons: Sequence[Lesson]) -> np.ndarray:
        """(tissues, bands): the whitened mean of each of the tissues at stake. See `gap`."""
        means = _logarithm(np.array([lesson.spectra.sum(axis=0) / len(lesson.spectra) for lesson in lessons]))
        return self._groups @ means @ self._metric.T

    @property
    def noise(self) -> float:
        """The `gap` that noise alone should give, judged by one frame."""
        return float(np.max(self._groups**2 @ self._noise))

    def _agrees(self, changes: np.ndarray, field: np.ndarray) -> np.ndarray:
        own, common = changes[:, :-1] @ self._metric.T, self._metric @ field[:-1]
        size = np.linalg.norm(common)
        response = np.clip(own @ common / (size**2 + 1e-12), 0, _MAX_RESPONSE)
        unexplained = np.linalg.norm(own - response[:, None] * common, axis=1)
        return (unexplained < _TOLERANCE + np.sqrt(self._noise) + self._slack + _TOLERATED_SHARE * size) & (
            np.abs(changes[:, -1] - field[-1]) < _BRIGHTNESS_TOLERANCE + self._level_slack
        )


def gap(this: np.ndarray, that: np.ndarray) -> float:
    """The squared distance between two summaries, for the tissue that has moved most."""
    return float(np.square(this - that).sum(axis=1).max())


def misfit(this: np.ndarray, that: np.ndarray, noise: float) -> float:
    """How far the tissues have moved, beyond anything that noise would explain."""
    return max(gap(this, that) - 2 * noise, 0) ** 0.5


def carried(point: TaughtPoint, field: np.ndarray) -> Lesson:
    """The point's lesson, as it would be had it changed with the whole field."""
    spectra = point.lesson.spectra * np.exp(field - point.field)[:-1]
    return replace(point.lesson, spectra=spectra / np.sqrt(np.square(spectra).mean(axis=1, keepdims=True)))


def _metric(base: Model) -> np.ndarray:
    """Whitens a change of log spectrum, less the common factor that normalising takes out."""
    statistics = statistics_of(base)
    usual = np.mean(list(statistics.means.values()), axis=0)
    return (
        whitening(np.array(statistics.covariance)) * usual @ (np.eye(len(usual)) - usual**2 / (usual @ usual))
    )


def _values(cube: Cube, places: np.ndarray) -> np.ndarray:
    """(..., bands + 1): the spectrum and the brightness at (..., 2) places."""
    rows, columns = np.moveaxis(places, -1, 0)
    return np.concatenate(
        [cube.spectra[rows, columns], cube.brightness[rows, columns, None]], -1, dtype=float
    )


def _logarithm(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, _FLOOR))


def _log_mean(spectra: np.ndarray) -> np.ndarray:
    return _logarithm(spectra.mean(axis=0))


def _noise(spectra: np.ndarray, metric: np.ndarray) -> float:
    """The squared distance to expect between two readings of the mean. A lone pixel has a tissue's whole spread."""
    scatter = np.square((_logarithm(spectra) - _log_mean(spectra)) @ metric.T).sum()
    return float(2 * _SHARED_NOISE * (scatter + len(metric)) / len(spectra) ** 2)


def _pattern(texture: np.ndarray, places: np.ndarray) -> np.ndarray:
    at = ((places + 0.5) / STEP - 0.5).astype(np.float32).reshape(-1, places.shape[-2], 2)
    values = cv2.remap(texture, at[..., 1], at[..., 0], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return values.reshape(places.shape[:-1])
