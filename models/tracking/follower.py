"""Maps of a stream of frames: the motion, the teaching kept current, and what may not be shown."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel, Field

from ...camera.cube import Cube
from ...core.layers import FIRST, LABELS, SECOND, Layer
from ...core.tissue import UNDECIDED, Role, Roles, with_role
from ..engines.compute import Compute
from ..maps.mapping import CalibratedModel, Display, TissueMap, map_image
from ..maps.smoothing import NEWEST_WEIGHT, TemporalState
from ..model import Model
from .motion import Motion, Sample
from .places import MAY_BE_CRITICAL, MAY_BE_HARMLESS, PlaceMemory, needs
from .points import PlacedPoints, PointState
from .pose import Pose
from .renewal import CurrentTeaching, Doubt, Submit, at_once
from .teaching import Teaching

HELD = Layer("held", stored=True)  # In recordings: 1 where tracking made a pixel undecided.

_SEEK_S = 0.5
_REMEMBER_S = 1.0
_STILL = 0.5  # Pixels.
_MAX_LAG = 0.75
_NEVER_HARMLESS = np.array(MAY_BE_CRITICAL, np.uint8)


class TrackedPoint(BaseModel):
    row: float | None = Field(description="Where its tissue lies in this frame. Null if that is not known.")
    column: float | None
    tissue: str
    state: PointState = Field(description="Only a tracked point keeps the teaching current.")
    frame: int | None = Field(description="The frame that it was taught on.")
    warning: str | None


@dataclass(frozen=True, eq=False)
class Tracking:
    """What following the tissue found in one frame."""

    motion: Motion
    given: Model | None = None  # The model that the map's own is, or is a renewal of. None without a map.
    doubt: Doubt | None = None
    doubt_s: float = 0.0  # For how long healthy has been withdrawn.
    allowed: np.ndarray | None = None  # See `PlaceMemory.allowed`. One value may stand for all pixels.
    placed: PlacedPoints | None = None
    states: tuple[PointState, ...] = ()

    @property
    def points(self) -> list[TrackedPoint]:
        taught = self.given.card.provenance.points if self.given and self.states else []
        pose = self.motion.pose
        places = self.placed.positions(pose) if self.placed and pose else np.full((len(taught), 2), np.nan)
        return [
            TrackedPoint(
                **point.model_dump(exclude={"row", "column"}),
                row=None if np.isnan(row) else row,
                column=None if np.isnan(row) else column,
                state=state,
            )
            for point, (row, column), state in zip(taught, places.round(2).tolist(), self.states, strict=True)
        ]

    def held_in(self, tissue_map: TissueMap) -> np.ndarray | None:
        """uint8 (rows, columns): 1 where this frame's map shows what it may not. None if it nowhere does."""
        if self.given is None or self.allowed is None or tissue_map.plain:
            return None
        barred = (needs(tissue_map.labels, self.given.card.roles) & ~self.allowed) > 0
        return barred.view(np.uint8) if barred.any() else None

    def applied_to(self, tissue_map: TissueMap) -> TissueMap:
        """A map of this frame that was made again, as it may be shown."""
        return _shown(tissue_map, self.held_in(tissue_map), self)


class Followed(NamedTuple):
    """One frame's map, with all that a recording needs to make it again."""

    map: TissueMap
    calibrated_model: CalibratedModel  # With the teaching as last renewed.
    continues: bool  # Whether the last frame's temporal state went into it,
    shifts: np.ndarray | None  # and how that was moved.
    held: np.ndarray | None
    tracking: Tracking


class _Tracked(NamedTuple):
    """What a frame's motion settles for its map."""

    used: CalibratedModel
    taught: CurrentTeaching | None
    past: TemporalState | None
    shifts: np.ndarray | None


class Follower:
    """Holds all that one stream remembers. For one thread; `submit` runs the renewals of teaching beside it."""

    def __init__(self, submit: Submit, compute: Compute | None = None, motion: Motion | None = None) -> None:
        self._submit, self._compute = submit, compute
        self._motion = motion or Motion()
        self._given: CalibratedModel | None = None
        self._used: CalibratedModel | None = None
        self._taught: CurrentTeaching | None = None
        self._memory: PlaceMemory | None = None
        self._allowed: tuple[PlaceMemory, Pose, np.ndarray] | None = None
        self._sought: tuple[Teaching | None, float] = None, -np.inf
        self._last: Followed | None = None
        self._lag: np.ndarray | float = 0.0

    def follow(self, cube: Cube, seconds: float) -> Tracking:
        """Only the motion, for a frame that gets no map. `seconds` is on a steady clock."""
        self._motion = self._motion.follow(cube.brightness, seconds)
        return Tracking(self._motion)

    def map(
        self,
        calibrated_model: CalibratedModel,
        teaching: Teaching | None,
        cube: Cube,
        seconds: float,
        display: Display,
        *,
        continues: bool = True,
    ) -> Followed:
        """The next frame's map. `teaching`, if any, is what made the model.

        Without `continues`, nothing is smoothed with the last frame.
        """
        if calibrated_model is not self._given:
            self._change_to(calibrated_model, teaching)
            continues = False
        track = cache(lambda: self._track(calibrated_model, teaching, cube, seconds, continues))
        # The model is nearly always the last frame's, so the map is started before the motion is known.
        expected = self._used if continues and self._used else track().used
        tissue_map = map_image(expected, cube, display, lambda: track().past, self._compute)
        (used, taught, state, shifts), motion, last = track(), self._motion, self._last
        if used is not expected:
            tissue_map = map_image(used, cube, display, state, self._compute)
        if taught:
            taught.note(tissue_map)

        doubt = None if display.plain else _doubt(motion, teaching, taught)
        before = last and last.tracking
        tracking = Tracking(
            motion,
            calibrated_model.model,
            doubt,
            before.doubt_s + seconds - before.motion.seconds if doubt and before and before.doubt else 0.0,
            None
            if display.plain
            else self._allow(tissue_map, used.model.card.roles, doubt, teaching is not None),
            taught and taught.placed,
            tuple(
                taught.reading.states
                if taught
                else [PointState.LOST] * len(teaching.points if teaching else ())
            ),
        )
        held = tracking.held_in(tissue_map)
        continued = bool(state and last and last.map.device == tissue_map.device)
        self._last = Followed(_shown(tissue_map, held, tracking), used, continued, shifts, held, tracking)
        return self._last

    def _track(
        self, given: CalibratedModel, teaching: Teaching | None, cube: Cube, seconds: float, continues: bool
    ) -> _Tracked:
        self.follow(cube, seconds)
        taught = teaching and self._in_view(teaching)
        motion, model = self._motion, given.model
        if taught and not (motion.blurred and taught.reading.states):
            taught.keep_current(cube, motion, self._submit)
        if self._taught and self._taught.teaching is teaching:
            model = self._taught.model
        if self._used is None or self._used.model is not model:
            self._used = CalibratedModel(model, given.calibration)
        state, shifts = self._past(motion.pose) if continues else (None, None)
        return _Tracked(self._used, taught, state and state.shifted(shifts), shifts)

    def _change_to(self, calibrated_model: CalibratedModel, teaching: Teaching | None) -> None:
        """Taught points are read again at once. Without any, a new model or white starts the memory afresh."""
        before, self._given, self._used = self._given, calibrated_model, calibrated_model
        if teaching and self._taught:
            self._taught.read_at = -np.inf
        elif before is None or _basis(before) != _basis(calibrated_model):
            self._taught = self._memory = None

    def _in_view(self, teaching: Teaching) -> CurrentTeaching | None:
        """The teaching, placed in this frame's view. None if it cannot be."""
        motion, earlier, newest = self._motion, self._taught, teaching.points[-1]
        if motion.pose is None:
            return None
        if earlier and earlier.teaching is teaching:
            return earlier if earlier.placed.view is motion.pose.view else None
        if self._sought[0] is teaching and motion.seconds - self._sought[1] < _SEEK_S:
            return None
        self._sought = teaching, motion.seconds
        if motion.locate(newest.texture) is None:
            return None
        placed = PlacedPoints(teaching.base, teaching.points, motion, earlier and earlier.placed)
        pose = placed.pose_of(newest)
        assert pose
        first = map_image(CalibratedModel(teaching.model), teaching.cube)
        held = self._still_held(teaching, pose, first)
        sample = Sample(newest.texture, pose, motion.seconds)
        self._memory = PlaceMemory.of(first, teaching.base.card.roles, sample, held)
        self._taught, self._motion = CurrentTeaching(teaching, placed), motion.keeping_view()
        return self._taught

    def _still_held(self, teaching: Teaching, pose: Pose, first: TissueMap) -> np.ndarray | None:
        """Places that had drifted to healthy under the last teaching stay held, unless a new point says healthy."""
        earlier, memory, roles = self._taught, self._memory, teaching.base.card.roles
        if not (earlier and memory and earlier.placed.view is pose.view):
            return None
        if earlier.model.card.wavelengths_nm != teaching.model.card.wavelengths_nm:
            return None
        drifted = needs(
            map_image(CalibratedModel(earlier.model), teaching.cube).labels, earlier.model.card.roles
        )
        held = drifted & ~memory.allowed(pose) & needs(first.labels, roles) & MAY_BE_HARMLESS
        patches = cv2.connectedComponents(cv2.morphologyEx(held, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)))[
            1
        ]
        harmless = [first.classes[label] for label in with_role(Role.HARMLESS, roles)]
        released = [
            patches[point.lesson.point.row, point.lesson.point.column]
            for point in teaching.points
            if point.texture is teaching.points[-1].texture and point.lesson.point.tissue in harmless
        ]
        return ~np.isin(patches, [0, *released])

    def _past(self, pose: Pose | None) -> tuple[TemporalState | None, np.ndarray | None]:
        """The last temporal state, and the whole pixels by which it has fallen behind the tissue."""
        last = self._last
        before = last and last.tracking.motion.pose
        if not (last and before and pose and before.view is pose.view and last.map.temporal_state):
            return None, None
        lag = pose.steps(before) + (self._lag if last.continues else 0)
        shifts = (np.rint(lag) * (np.abs(lag) > _MAX_LAG)).astype(np.int16)
        self._lag = (lag - shifts) * (1 - NEWEST_WEIGHT)
        return last.map.temporal_state, shifts if shifts.any() else None

    def _allow(self, tissue_map: TissueMap, roles: Roles, doubt: Doubt | None, taught: bool) -> np.ndarray:
        """The flags of each pixel, or one value for all."""
        motion, memory, pose = self._motion, self._memory, self._motion.pose
        if pose is None or motion.texture is None:
            return _NEVER_HARMLESS
        sample = Sample(motion.texture, pose, motion.seconds)
        trusted = doubt is None and tissue_map.matches_teaching is not False
        if memory is None or memory.sample.pose.view is not pose.view:
            if taught or not trusted:
                return _NEVER_HARMLESS
            memory = PlaceMemory.of(tissue_map, roles, sample)
        elif motion.seconds - memory.sample.seconds >= _REMEMBER_S:
            memory = memory.updated(tissue_map, roles, sample, trusted=trusted)
        self._memory, last = memory, self._allowed
        if not last or last[0].latest is not memory.latest or np.abs(pose.steps(last[1])).max() > _STILL:
            self._allowed = last = memory, pose, memory.allowed(pose)
        return last[2] & _NEVER_HARMLESS if doubt else last[2]


def follow_once(
    calibrated_model: CalibratedModel, teaching: Teaching, cube: Cube, display: Display, motion: Motion
) -> Followed:
    """The map of an earlier frame, whose motion is known, with the teaching made current for it."""
    follower = Follower(at_once, motion=motion)
    follower.map(calibrated_model, teaching, cube, motion.seconds, display)  # A renewal counts from the next.
    return follower.map(calibrated_model, teaching, cube, motion.seconds, display, continues=False)


def withheld(tissue_map: TissueMap, held: np.ndarray, roles: Roles) -> TissueMap:
    """The map with the pixels that are 1 in `held` undecided, between what they look like and its opposite."""
    harmless, critical = (with_role(role, roles) for role in (Role.HARMLESS, Role.CRITICAL))
    labels, second, first = (tissue_map.layers[layer] for layer in (LABELS, SECOND, FIRST))
    opposite = np.zeros(256, np.uint8)
    opposite[harmless], opposite[critical] = [*critical, 0][0], [*harmless, 0][0]
    labels, second, places = labels.copy(), second.copy(), np.flatnonzero(held.view(bool))
    labels.ravel()[places], second.ravel()[places] = UNDECIDED, opposite[first.ravel()[places]]
    return replace(tissue_map, layers=tissue_map.layers | {LABELS: labels, SECOND: second})


def _shown(tissue_map: TissueMap, held: np.ndarray | None, tracking: Tracking) -> TissueMap:
    if tracking.given and held is not None:
        tissue_map = withheld(tissue_map, held, tracking.given.card.roles)
    relevant = (
        tracking.doubt and tracking.given and tracking.given.card.shows_healthy and not tissue_map.plain
    )
    return replace(tissue_map, doubt=tracking.doubt.advice) if relevant and tracking.doubt else tissue_map


def _basis(calibrated_model: CalibratedModel) -> tuple[str, str | None]:
    return calibrated_model.model.id, calibrated_model.calibration and calibrated_model.calibration.id


def _doubt(motion: Motion, teaching: Teaching | None, taught: CurrentTeaching | None) -> Doubt | None:
    if motion.pose is None:
        return Doubt.VIEW_LOST
    if motion.blurred:
        return Doubt.BLURRED
    return taught.doubt if taught else Doubt.POINTS_LOST if teaching else None
