"""Teaching again from the tracked points, whenever they no longer read as they were taught."""

import contextlib
import statistics
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from enum import StrEnum

import numpy as np

from ...camera.cube import Cube
from ...core.errors import InputError
from ...core.tissue import Role
from ..maps.mapping import TissueMap
from ..model import Model
from .motion import Motion
from .points import PlacedPoints, PointState, Reading, gap, misfit
from .teaching import STALE, Teaching

Submit = Callable[[Callable[[], Model]], Future[Model]]

_READ_S = 0.5
_RETRY_S, _PARDON_S = 1.0, 60.0
_UNFIT = 1.5  # The misfit at which healthy is withdrawn until the points are taught again.


class Doubt(StrEnum):
    """Why nothing is shown as healthy."""

    VIEW_LOST = "view-lost"
    BLURRED = "blurred"
    POINTS_LOST = "points-lost"
    POINTS_COVERED = "points-covered"
    POINTS_CHANGED = "points-changed"
    RENEWING = "renewing"

    @property
    def advice(self) -> str:
        """For the operator: the cause, and what to do."""
        return _ADVICE[self]


_ADVICE = {
    Doubt.VIEW_LOST: "the view is covered, blurred or moving: uncover it, focus, and hold the camera still",
    Doubt.BLURRED: "the picture is blurred: focus, and hold the camera still",
    Doubt.POINTS_LOST: "the taught points cannot be found: uncover them, aim the camera as it was, or teach again",
    Doubt.POINTS_COVERED: "the taught points are covered or changed: uncover them, rinse, or teach again",
    Doubt.POINTS_CHANGED: "the tumour's points have changed unlike the rest: rinse, or teach tumour again",
    Doubt.RENEWING: "the tissue or the light has changed, and the teaching is catching up: if this stays, teach again",
}


class CurrentTeaching:
    """One teaching in one view. `model` is the surgeon's own while that fits, and else its latest renewal."""

    def __init__(self, teaching: Teaching, placed: PlacedPoints) -> None:
        self.teaching, self.placed = teaching, placed
        self.model, self.reading = teaching.model, Reading([], teaching.lessons, teaching.points[-1].field)
        self.read_at = self._renewed_at = self._own_rejected_at = -np.inf
        # Summaries of the points: as taught, as the model knows them, and as last read.
        self._taught = self._known = self._seen = placed.summary(teaching.lessons)
        self._noise = deque([placed.noise] * 2, maxlen=7)  # The gaps between one reading and the next.
        self._misfit, self._rejected = 0.0, False
        self._unusable: Doubt | None = None
        self._renewal: tuple[Future[Model], np.ndarray] | None = None

    @property
    def doubt(self) -> Doubt | None:
        return self._unusable or (Doubt.RENEWING if self._misfit > _UNFIT or self._rejected else None)

    def keep_current(self, cube: Cube, motion: Motion, submit: Submit) -> None:
        """Call it for each frame that has a pose in this view. It never waits for a renewal."""
        if self._renewal and self._renewal[0].done():
            (future, summary), self._renewal = self._renewal, None
            with contextlib.suppress(InputError):  # Nothing in that frame was like tissue. The misfit stands.
                self.model, self._known = future.result(), summary
            self._misfit = self._misfit_of(self._known)
        if motion.seconds - self.read_at < _READ_S:
            return
        self.reading, self.read_at = self.placed.read(cube, motion, self.reading.field), motion.seconds
        teaching, lessons, before = self.teaching, self.reading.lessons, self._seen
        self._seen, self._unusable = (
            self.placed.summary(lessons),
            _unusable(self.reading.states, self.placed.roles),
        )
        self._noise.append(gap(self._seen, before))
        fits = self._misfit_of(self._taught) < STALE
        if fits and self._rejected and self.model is teaching.model:
            self._own_rejected_at = motion.seconds
        if fits and motion.seconds - self._own_rejected_at > _PARDON_S:
            self.model, self._known, self._renewal = teaching.model, self._taught, None
        self._misfit = self._misfit_of(self._known)
        unlike = self._rejected and motion.seconds - self._renewed_at >= _RETRY_S
        if (self._misfit >= STALE or unlike) and not self._renewal and not self._unusable:
            self._renewal = submit(lambda: teaching.renewed(cube, lessons)), self._seen
            self._renewed_at = motion.seconds

    def note(self, tissue_map: TissueMap) -> None:
        """A model that finds the picture unlike its own is renewed too, though the points may have moved little."""
        self._rejected = tissue_map.matches_teaching is False

    def _misfit_of(self, summary: np.ndarray) -> float:
        return misfit(self._seen, summary, statistics.median_low(self._noise))


def _unusable(states: list[PointState], roles: np.ndarray) -> Doubt | None:
    """Why points in these states cannot vouch for healthy tissue, if they cannot."""
    tracked, changed = (
        np.array([one == state for one in states]) for state in (PointState.TRACKED, PointState.CHANGED)
    )
    if not (tracked[roles == Role.HARMLESS].any() or 2 * tracked.sum() >= len(states)):
        return Doubt.POINTS_LOST if set(states) == {PointState.LOST} else Doubt.POINTS_COVERED
    critical = roles == Role.CRITICAL
    return Doubt.POINTS_CHANGED if changed[critical].any() and not tracked[critical].any() else None


def at_once(job: Callable[[], Model]) -> Future[Model]:
    """A `Submit` for work on files, where nothing is live. The renewal counts from the next frame."""
    future: Future[Model] = Future()
    try:
        future.set_result(job())
    except InputError as error:
        future.set_exception(error)
    return future
