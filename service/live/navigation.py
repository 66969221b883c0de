"""The registration in force, and when it stops holding."""

import io
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from ...core.errors import InputError
from ...core.files import check_version
from ...navigation import stillness
from ...navigation.registration import Intrinsics, Plane, Registration, plane_ahead
from ..faults import ConflictError
from .feed import LiveFeed
from .guards import CASE_WAITING
from .results import FrameResult

FORMAT_VERSION = 1
POSE_STALE_S = 1.0
_ALARM_S = 30.0


class RegistrationReport(BaseModel):
    method: Literal["points", "pose"]
    surface: str = "The surface is taken as a plane."
    residual_mm: float | None = Field(
        description="The RMS miss of the point pairs. Four pairs only show how flat they lie."
    )
    misses_mm: list[float] = []
    pixel_mm: float = Field(description="A pixel's width at the picture's centre.")


@dataclass(eq=False)
class _Registered:
    registration: Registration
    report: RegistrationReport
    landmarks: list[np.ndarray] | None = None  # Of an untracked camera.
    intrinsics: Intrinsics | None = None  # Of a tracked one, with its recent (time, registration) pairs.
    track: deque[tuple[float, Registration]] = field(default_factory=lambda: deque(maxlen=128))
    checked_frame: int = 0
    verified: bool = True


class Navigation:
    def __init__(self, live: LiveFeed, audit: Callable[..., None]) -> None:
        self._live, self._audit = live, audit
        self._current: _Registered | None = None
        self._dropped: tuple[float, str] | None = None

    @property
    def registered(self) -> bool:
        return self._current is not None

    @property
    def revision(self) -> object:
        """Replaced whenever `to_bytes` would give something else."""
        return self._current

    @property
    def alarm(self) -> str | None:
        recent = self._dropped and self._current is None and time.monotonic() - self._dropped[0] < _ALARM_S
        return self._absence() if recent else None

    @property
    def report(self) -> RegistrationReport:
        return self._required().report

    def to_bytes(self) -> bytes | None:
        """The registration, for a case to keep. A tracked camera's lasts only as long as its poses come."""
        current = self._current
        if current is None or current.landmarks is None:
            return None
        registration, buffer = current.registration, io.BytesIO()
        np.savez(
            buffer,
            format_version=FORMAT_VERSION,
            plane=np.vstack(registration.plane),
            to_plane=registration.to_plane,
            shape=registration.shape,
            landmarks=current.landmarks,
            report=current.report.model_dump_json(),
        )
        return buffer.getvalue()

    def restore(self, content: bytes) -> None:
        """Take back what `to_bytes` gave. It answers nothing until the picture shows that it still holds."""
        with np.load(io.BytesIO(content), allow_pickle=False) as saved:
            check_version(int(saved["format_version"]), FORMAT_VERSION)
            plane = Plane(saved["plane"][0], saved["plane"][1:])
            registration = Registration.checked(plane, saved["to_plane"], tuple(saved["shape"].tolist()))
            report = RegistrationReport.model_validate_json(str(saved["report"]))
            self._current = _Registered(registration, report, list(saved["landmarks"]), verified=False)

    def register_points(
        self, pixels: np.ndarray, patient: np.ndarray, frame: int | None
    ) -> RegistrationReport:
        result = self._live.seen(frame)
        cube = result.calibrated_model.cube_of(result.frame.pixels)
        registration, misses = Registration.from_points(pixels, patient, cube.shape)
        residual = float(np.sqrt(np.mean(misses**2)))
        report = RegistrationReport(
            method="points", residual_mm=residual, misses_mm=misses.tolist(), pixel_mm=_pixel_mm(registration)
        )
        self._current = _Registered(registration, report, landmarks=stillness.landmarks(cube.brightness))
        return report

    def register_pose(
        self, intrinsics: Intrinsics, pose: np.ndarray, distance: float, normal: np.ndarray | None
    ) -> RegistrationReport:
        """The plane stays where it is in the patient when later poses move the camera."""
        shape = self._live.mapped().map.cube.shape
        registration = Registration.from_pose(intrinsics, pose, plane_ahead(pose, distance, normal), shape)
        report = RegistrationReport(method="pose", residual_mm=None, pixel_mm=_pixel_mm(registration))
        current = _Registered(registration, report, intrinsics=intrinsics)
        current.track.append((time.monotonic(), registration))
        self._current = current
        return report

    def update_pose(self, pose: np.ndarray) -> None:
        current = self._required()
        if current.intrinsics is None:
            raise ConflictError("the registration is by points; poses need one by intrinsics")
        try:
            moved = Registration.from_pose(
                current.intrinsics, pose, current.registration.plane, current.registration.shape
            )
        except InputError as error:
            self.drop(str(error))
            raise
        current.track.append((time.monotonic(), moved))

    def registration_for(self, result: FrameResult) -> Registration:
        """For a tracked camera, by the pose nearest in time to the frame."""
        current = self._required()
        if result.cube is None or result.cube.shape != current.registration.shape:
            raise ConflictError("the picture's size has changed since the registration")
        if not current.verified:
            raise ConflictError("the registration is being checked against the picture")
        if current.intrinsics is None:
            return current.registration
        return min(list(current.track), key=lambda entry: abs(entry[0] - result.frame.arrived))[1]

    def drop(self, reason: str) -> None:
        if self._current is not None:
            self._current, self._dropped = None, (time.monotonic(), reason)
            self._audit("registration dropped", reason=reason)
            self._live.notify()

    def explain_absence(self, reason: str) -> None:
        """Say why there is no registration, without an alarm."""
        self._dropped = -math.inf, reason

    def check(self) -> None:
        """Call it several times a second."""
        self._drop_if_pose_is_stale()
        current, result = self._current, self._live.fresh()
        if (
            current
            and current.landmarks
            and result
            and result.cube
            and result.withheld != CASE_WAITING
            and result.frame.number != current.checked_frame
        ):
            current.checked_frame = result.frame.number
            if (
                stillness.has_moved(current.landmarks, stillness.landmarks(result.cube.brightness))
                and current is self._current
            ):
                self.drop("the picture shows that the camera has moved")
            current.verified = True

    def _drop_if_pose_is_stale(self) -> None:
        current = self._current
        if current and current.track and time.monotonic() - current.track[-1][0] > POSE_STALE_S:
            self.drop("the camera's tracked pose went stale")

    def _required(self) -> _Registered:
        self._drop_if_pose_is_stale()
        if (current := self._current) is None:
            raise ConflictError(self._absence())
        return current

    def _absence(self) -> str:
        return (
            f"the registration was dropped: {self._dropped[1]}"
            if self._dropped
            else "the camera is not registered"
        )


def _pixel_mm(registration: Registration) -> float:
    centre = np.array(registration.shape) / 2
    return float(
        np.linalg.norm(np.subtract(*registration.patient_points(centre + np.array([(0, 0), (0, 1)]))))
    )
