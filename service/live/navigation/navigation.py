"""One patient's navigation: what was measured, the registration in force, and when it stops holding."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ....core.errors import InputError, size_text
from ....core.tissue import NO_READING, UNDECIDED
from ....models.maps.mapping import TissueMap
from ....navigation.camera import Camera, Lens
from ....navigation.fitting.pairs import CameraFit, Pairs
from ....navigation.formats.stored import StoredNavigation, navigation_bytes, parse_navigation
from ....navigation.plan import Plan
from ....navigation.pointer import Pointer
from ....navigation.registration import Registration
from ....navigation.surface import Mesh, Plane
from ....navigation.survey import Survey, Touches, on_tissue
from ...faults import ConflictError
from ..feed import LiveFeed
from ..results import FrameResult
from .answers import point_answers
from .cameras import Anchor, CameraPoses, FixedCamera, TrackedCamera
from .glimpses import Glimpses
from .pairing import Pairing
from .reports import RegistrationReport, SurfaceReport

_ALARM_S, _LINK_ALARM_S = 30.0, 5.0
_PATIENCE_S = 5.0  # A hand in the view is no reason for an alarm.


@dataclass(frozen=True, eq=False)
class _InForce:
    survey: Survey = field(default_factory=Survey)
    camera: FixedCamera | TrackedCamera | None = None
    touches: Touches | None = None  # With a camera that pairs placed.
    plane: Plane | None = None  # With one whose pose and distance were given.

    @property
    def fit(self) -> CameraFit | None:
        return self.touches and self.touches.fit_for(self.survey)


class Navigation:
    """One thread at a time may change it. Any may read it, and feed it poses."""

    def __init__(self, live: LiveFeed, audit: Callable[..., None]) -> None:
        self._live, self._audit = live, audit
        self.pointer, self.poses = Pointer(), CameraPoses()
        self.pairing, self.glimpses = Pairing(self.pointer), Glimpses(self.pointer)
        self._now, self._lock = _InForce(), threading.Lock()
        self._config, self._config_since = live.config, 0.0
        self._link_alarms: dict[str, float] = {}
        self._absence, self._dropped_at, self._held_at = "the camera is not registered", -_ALARM_S, 0.0

    @property
    def survey(self) -> Survey:
        return self._now.survey

    @property
    def has_camera(self) -> bool:
        """Whether there is a registration, even if it does not hold at this moment."""
        return self._now.camera is not None

    @property
    def registered(self) -> bool:
        return self.why_not() is None

    @property
    def revision(self) -> object:
        """Replaced whenever `to_bytes` would give something else."""
        return self._now

    @property
    def alarm(self) -> str | None:
        now, camera = time.monotonic(), self._now.camera
        alarms = [text for text, raised in self._link_alarms.items() if now - raised < _LINK_ALARM_S]
        if camera is None and now - self._dropped_at < _ALARM_S:
            alarms.append(self._absence)
        overdue = isinstance(camera, TrackedCamera) or now - self._held_at > _PATIENCE_S
        if camera and overdue and (reason := self.why_not()):
            alarms.append(f"navigation has paused: {reason}")
        return "; ".join(alarms) or None

    def raise_alarm(self, text: str) -> None:
        """For a link to the navigation system. It lasts a few seconds, so raise it for as long as it holds."""
        now = time.monotonic()
        recent = [entry for entry in self._link_alarms.items() if now - entry[1] < _LINK_ALARM_S]
        self._link_alarms = dict(recent[-3:]) | {text: now}

    @property
    def report(self) -> RegistrationReport:
        return _report(self._now, self.registration_for(None))

    def why_not(self) -> str | None:
        try:
            self.registration_for(None)
        except ConflictError as error:
            return str(error)
        return None

    def registration_for(self, result: FrameResult | None) -> Registration:
        """The one that holds for this frame, or for the last one. Raises ConflictError with the reason."""
        if (camera := self._now.camera) is None:
            raise ConflictError(self._absence)
        if result and result.cube and result.cube.shape != camera.registration.shape:
            raise ConflictError("the picture's size has changed since the registration")
        return camera.registration_for(result)

    def registration_if_any(self, result: FrameResult | None) -> Registration | None:
        with contextlib.suppress(ConflictError):
            return self.registration_for(result)

    def tip_answer(
        self, tissue_map: TissueMap, registration: Registration, tip: np.ndarray
    ) -> dict[str, Any]:
        """The fields of a `TipAnswer`. A pointer hides what it touches, and its steel can pass for a tissue."""
        (answer,) = point_answers(tissue_map, registration, self.survey.plan, tip[None])
        covered = answer["label"] in (UNDECIDED, NO_READING)
        if (
            answer["tissue"]
            and not covered
            and self.glimpses.contradict(tip, answer["label"], self._live.config)
        ):
            covered = True
            answer |= {"label": UNDECIDED, "tissue": "undecided", "between": [], "probabilities": None}
        return answer | {"earlier": self.glimpses.earlier(tip, self._live.config) if covered else None}

    # Changes. Each is worked out whole before it takes effect, so a refusal leaves all as it was.

    def register_points(
        self, pairs: Pairs, markers: np.ndarray | None, lens: Lens | None, result: FrameResult
    ) -> RegistrationReport:
        """`markers` are a tracked camera's (n, 4, 4) poses. Without them, its pose at this frame is used if known."""
        cube = result.calibrated_model.cube_of(result.frame.pixels)
        touches, anchor = Touches(pairs, cube.shape, lens, markers), Anchor(cube.brightness, result.pose)
        if markers is None and (marker := self.poses.at(result.frame.arrived)) is not None:
            with contextlib.suppress(InputError):  # Pairs in one plane may still do for a fixed camera.
                tracked = replace(touches, poses=np.array([marker] * len(pairs.pixels)))
                return self._put(self._by_touches(self.survey, tracked, None))
        if markers is None and result.pose is None:
            _ = touches.fit  # A fault of the pairs is the better message.
            raise ConflictError("the tissue is not in clear view, so a move of the camera could not be seen")
        return self._put(self._by_touches(self.survey, touches, anchor))

    def register_pose(
        self, lens: Lens, marker: np.ndarray, hand_eye: np.ndarray, plane: Plane | None
    ) -> RegistrationReport:
        """The surface stays where it is in the patient when later poses move the camera."""
        if lens.shape != (shape := self._live.mapped().map.cube.shape):
            raise InputError(f"the lens file is for cubes of {size_text(lens.shape)}, not {size_text(shape)}")
        changed = self._by_pose(self.survey, Camera.at(lens, marker @ hand_eye), hand_eye, plane)
        self.poses.lose()
        self.poses.add(marker)
        return self._put(changed)

    def use_surface(self, surface: Mesh | np.ndarray | None) -> SurfaceReport:
        """A mesh, or (n, 3) points that update the surface. None forgets all that was measured."""
        now = self._now
        survey = Survey(plan=now.survey.plan) if surface is None else now.survey.with_surface(surface)
        if now.camera is None:
            self._now = _InForce(survey)
            return SurfaceReport.of(survey, None)
        if now.touches:
            changed = self._by_touches(
                survey, now.touches, now.camera.anchor if isinstance(now.camera, FixedCamera) else None
            )
        else:
            assert isinstance(now.camera, TrackedCamera)
            changed = self._by_pose(survey, now.camera.registration.camera, now.camera.hand_eye, now.plane)
        return SurfaceReport.of(changed.survey, self._put(changed))

    def start_sweep(self) -> None:
        self.registration_for(None)
        self.pointer.swept = []

    def finish_sweep(self) -> SurfaceReport:
        swept, self.pointer.swept = self.pointer.swept, None
        if swept is None or (camera := self._now.camera) is None:
            raise ConflictError("no sweep is under way")
        return self.use_surface(on_tissue(np.reshape(swept, (-1, 3)), camera.registration))

    def use_plan(self, plan: Plan | None) -> None:
        with self._lock:
            self._now = replace(self._now, survey=replace(self.survey, plan=plan))

    def drop(self, reason: str, camera: FixedCamera | TrackedCamera | None = None) -> None:
        """End the registration, or only `camera`'s. The surface and the plan stay, as they lie in the patient."""
        with self._lock:
            if self._now.camera is None or camera not in (None, self._now.camera):
                return
            self.explain_absence(reason)
            self._now, self.pointer.swept, self._dropped_at = _InForce(self.survey), None, time.monotonic()
        self._audit("registration dropped", reason=reason)
        self._live.notify()

    def explain_absence(self, reason: str) -> None:
        self._absence = f"the registration was dropped: {reason}"

    def check(self) -> None:
        """Call it several times a second, from any one thread."""
        self.pairing.settle()
        camera, result, config = self._now.camera, self._live.fresh(), self._live.config
        if config is not self._config:  # The newest map may be from before the change.
            self._config, self._config_since = config, time.monotonic()
        if camera is None or result is None:
            return
        if isinstance(camera, FixedCamera):
            camera.search(result)
        if registration := self.registration_if_any(result):
            self._held_at = time.monotonic()
            self.glimpses.observe(
                result, registration, config if result.frame.arrived > self._config_since else None
            )
        if camera.failure:
            self.drop(camera.failure, camera)

    def to_bytes(self) -> bytes | None:
        """For a case to keep. A pose that was given is not kept: its sender gives it again."""
        survey, camera, touches = self.survey, self._now.camera, self._now.touches
        if not (touches or survey.measured or survey.waiting or survey.plan):
            return None
        brightness = camera.anchor.brightness if isinstance(camera, FixedCamera) else None
        return navigation_bytes(StoredNavigation(survey, touches, brightness))

    def restore(self, content: bytes) -> None:
        """Take back what `to_bytes` gave. It answers nothing until the picture, or a pose, shows that it holds."""
        survey, touches, brightness = parse_navigation(content)
        self._now = _InForce(survey)
        if touches:
            self._put(
                self._by_touches(survey, touches, None if brightness is None else Anchor(brightness, None))
            )

    def _by_touches(self, survey: Survey, touches: Touches, anchor: Anchor | None) -> _InForce:
        if touches.poses is None:
            assert anchor
            survey, registration = survey.by_touches(touches, np.eye(4))
            return _InForce(survey, FixedCamera(registration, anchor), touches)
        to_marker, marker = np.linalg.inv(touches.poses[-1]), self.poses.at(time.monotonic())
        survey, registration = survey.by_touches(touches, np.eye(4) if marker is None else marker @ to_marker)
        return _InForce(
            survey, TrackedCamera(registration, to_marker @ touches.fit.camera.pose, self.poses), touches
        )

    def _by_pose(self, survey: Survey, camera: Camera, hand_eye: np.ndarray, plane: Plane | None) -> _InForce:
        survey, registration = survey.by_pose(camera, plane)
        return _InForce(survey, TrackedCamera(registration, hand_eye, self.poses), plane=plane)

    def _put(self, changed: _InForce) -> RegistrationReport:
        assert changed.camera
        registration = changed.camera.registration
        registration.warm_up()
        with self._lock:
            self._now, self._held_at = changed, time.monotonic()
        self._live.notify()
        return _report(changed, registration)


def _report(in_force: _InForce, registration: Registration) -> RegistrationReport:
    hand_eye = in_force.camera.hand_eye if isinstance(in_force.camera, TrackedCamera) else None
    return RegistrationReport.of(registration, in_force.fit, hand_eye)
