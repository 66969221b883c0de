"""Keeping a registration true from frame to frame: by the picture, or by a tracker."""

import statistics
import threading
import time
from collections import deque
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ....core.errors import InputError
from ....models.tracking.motion import locate
from ....models.tracking.pose import Pose
from ....navigation.camera import Camera
from ....navigation.coordinates import lengths, transformed
from ....navigation.pointer import STALE_S
from ....navigation.registering import Matches, followed
from ....navigation.registration import Registration
from ...faults import ConflictError
from ..results import FrameResult

_STILL_PIXELS, _STILL_MM = 2.0, 0.5  # Breathing moves the brain by about half of that.
_SUDDEN_S = 3.0  # A camera is knocked within this time. What creeps may be the brain.
_SETTLE_S = 1.5
_GIVE_UP_S = 2.0
_SEARCH_S = 1.0
_JITTER_MM = 0.1
_UNRECOGNISED = "the picture is not the one that was registered: the view is covered, or the camera has moved"


class CameraPoses:
    """The recent poses of a tracked camera's marker."""

    def __init__(self) -> None:
        self._poses: deque[tuple[float, np.ndarray]] = deque(maxlen=512)

    def add(self, pose: np.ndarray) -> None:
        self._poses.append((time.monotonic(), pose))

    def lose(self) -> None:
        self._poses.clear()

    def at(self, moment: float) -> np.ndarray | None:
        """The pose nearest in time. None if there is none, or if they have stopped coming."""
        poses = list(self._poses)
        if not poses or time.monotonic() - poses[-1][0] > STALE_S:
            return None
        when, pose = min(poses, key=lambda entry: abs(entry[0] - moment))
        return pose if abs(when - moment) <= 2 * STALE_S else None


class TrackedCamera:
    def __init__(self, registration: Registration, hand_eye: np.ndarray, poses: CameraPoses) -> None:
        """`hand_eye` is 4×4, from camera coordinates to its marker's."""
        self.registration, self.hand_eye, self._poses = registration, hand_eye, poses
        self.failure = None

    def registration_for(self, result: FrameResult | None) -> Registration:
        """By the pose nearest in time to the frame, or else the newest."""
        if (marker := self._poses.at(result.frame.arrived if result else time.monotonic())) is None:
            raise ConflictError("the camera's tracked pose went stale, or its marker is hidden")
        pose, last = marker @ self.hand_eye, self.registration
        field = np.array([(50, 0, 400), (-50, 0, 400), (0, 50, 400)])
        if lengths(transformed(pose, field) - transformed(last.camera.pose, field)).max() > _JITTER_MM:
            try:
                self.registration = last = last.seen_by(Camera.at(last.camera.lens, pose))
            except InputError as error:
                raise ConflictError(str(error)) from error
        return last


@dataclass(frozen=True, eq=False)
class Anchor:
    """The picture that the pairs' pixels belong to, and a frame of the same view whose pose is known."""

    brightness: np.ndarray
    pose: Pose | None
    to_picture: np.ndarray | None = None  # A homography from that frame, if it is a later one.


class FixedCamera:
    """Follows a small, sudden move. Any other change of the picture stops answers, and then ends it."""

    def __init__(self, first: Registration, anchor: Anchor) -> None:
        self.registration = self._first = first
        self.anchor = anchor
        self.failure: str | None = None  # Why it can never hold again.
        self._lock = threading.Lock()
        self._judged: FrameResult | None = None
        self._doubt: str | None = None if anchor.pose else _UNRECOGNISED
        self._misfits: deque[tuple[float, float]] = deque()
        self._settling_until, self._searched = 0.0, 0.0
        self._crept = False
        self._failing_since: float | None = None

    def registration_for(self, result: FrameResult | None) -> Registration:
        """Checked against this frame, or else the last one."""
        with self._lock:
            doubt = self._doubt
            if result and self._judged and result.frame.number < self._judged.frame.number:
                matches = self._matches(result)
                doubt = (
                    None
                    if matches and self._misfit(matches) <= 1
                    else "the camera has moved since that frame"
                )
            elif result and not (self._judged and result.frame is self._judged.frame):
                self._judged = replace(result, cube=None, map=None)
                doubt = self._doubt = self._judge(self._matches(result), result.frame.arrived)
            if doubt := self.failure or doubt:
                raise ConflictError(doubt)
            return self.registration

    def search(self, result: FrameResult) -> None:
        """Look for the registered picture in a view that the motion estimate cannot link to it, as after a restart."""
        linked = self.anchor.pose and result.pose and result.pose.view is self.anchor.pose.view
        if linked or not (result.pose and result.cube) or time.monotonic() < self._searched + _SEARCH_S:
            return
        self._searched = time.monotonic()
        found = locate(self.anchor.brightness, result.cube.brightness)
        if found and (matches := Matches.of(self._first, *found)):
            homography, _ = cv2.findHomography(found.now, found.before)
            with self._lock:
                self._misfits.clear()
                # Judged by the matches themselves: the homography would hide a parallax.
                if self._judge(matches, result.frame.arrived) is None:
                    self.anchor = Anchor(self.anchor.brightness, result.pose, homography)

    def _matches(self, result: FrameResult) -> Matches | None:
        anchor = self.anchor
        if not (
            anchor.pose and result.pose and (found := result.pose.matches(anchor.pose)) and len(found.now)
        ):
            return None
        before = found.before
        if anchor.to_picture is not None:
            before = cv2.perspectiveTransform(before[None], anchor.to_picture)[0]
        return Matches.of(self._first, before, found.now)

    def _misfit(self, matches: Matches) -> float:
        """As a share of what a still camera allows."""
        still = max(_STILL_PIXELS * self._first.pixel_mm, _STILL_MM)
        return float(np.quantile(matches.misfit(self.registration.camera), 0.75)) / still

    def _judge(self, matches: Matches | None, now: float) -> str | None:
        """Follow the camera if need be. Returns why the registration does not hold for this frame."""
        if matches is None:
            return _UNRECOGNISED
        misfit, recent = self._misfit(matches), self._misfits
        sudden = not recent or misfit - statistics.median(value for _, value in recent) > 0.5
        self._crept = misfit > 1 and (self._crept or not (sudden or now < self._settling_until))
        try:
            if self._crept:
                raise InputError(
                    "the picture has crept: the brain has shifted, or the camera has moved slowly"
                )
            if misfit > 1 or (misfit > 0.3 and now < self._settling_until):
                camera, error = followed(self._first.camera, matches)
                accuracy = self._first.accuracy and self._first.accuracy.widened(error)
                self.registration = replace(self._first.seen_by(camera), accuracy=accuracy)
                self._settling_until = now + _SETTLE_S if misfit > 1 else self._settling_until
                recent.clear()
                misfit = self._misfit(matches)
        except InputError as error:  # A hand that presses on the brain may let go again.
            self._failing_since = self._failing_since or now
            self.failure = str(error) if now - self._failing_since > _GIVE_UP_S else None
            return str(error)
        self._failing_since = None
        recent.append((now, misfit))
        while recent[0][0] < now - _SUDDEN_S:
            recent.popleft()
        return None
