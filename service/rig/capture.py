"""Taking frames and references from the live source."""

import contextlib
import itertools
import queue
from collections.abc import Generator, Iterator
from datetime import UTC, datetime

import numpy as np
from pydantic import BaseModel, Field

from ...camera.calibration.checks import MAX_DETAIL, check_reference, detail
from ...camera.calibration.references import Conditions, Reference, ReferenceKind, average_frames
from ...camera.frame import Frame, Origin
from ...camera.sensor import Sensor
from ...camera.settings import CameraSettings
from ...camera.sources.base import ExposureControl, Source
from ...core.errors import InputError
from ..faults import ConflictError
from ..live.feed import MAX_STALE_S, LiveFeed

_MAX_FLICKER = 0.01  # Of the full scale, between the frames' means.
_SHORTER = 4  # Times, for the test of a dark.
_FRAMES_TO_SETTLE = 5


class ReferenceRequest(BaseModel):
    frames: int = Field(default=32, ge=1, le=256, description="How many to average.")
    distance_cm: float | None = Field(default=None, gt=0, le=1000)
    angle_deg: float | None = Field(default=None, ge=-180, le=180)


def exposure_control(live: LiveFeed) -> ExposureControl:
    if live.source is None or live.source.exposure_control is None:
        raise ConflictError("this source has no exposure or gain")
    return live.source.exposure_control


def capture_reference(
    live: LiveFeed, sensor: Sensor, kind: ReferenceKind, request: ReferenceRequest
) -> tuple[Reference, Reference | None]:
    """The mean of the next frames and, for a dark, the same view at a shorter exposure if the camera has one."""
    if live.source is None or live.source.origin == Origin.REPLAY:
        raise ConflictError("references can only be taken from a camera or the simulator")
    with in_view(live.source, kind):
        reference = _steady_mean(live, sensor, kind, request)
        return reference, _at_shorter_exposure(live, reference) if kind == "dark" else None


def frame_at(live: LiveFeed, exposure_us: float | None) -> Frame:
    """Set the exposure, and return the first frame that was wholly taken with it."""
    settings = exposure_control(live).configure(exposure_us, None)
    return _settled_frame(live, settings)


@contextlib.contextmanager
def in_view(source: Source | None, kind: ReferenceKind) -> Iterator[None]:
    """The simulator has nobody to hold the target, so it does that itself."""
    scene = source and source.scene
    if scene:
        scene.view = kind
    try:
        yield
    finally:
        if scene:
            scene.view = "scene"


def _steady_mean(live: LiveFeed, sensor: Sensor, kind: ReferenceKind, request: ReferenceRequest) -> Reference:
    levels: list[float] = []
    with contextlib.closing(_next_frames(live)) as frames:
        first = next(frames)  # It may have been exposed before the request.

        def steady() -> Iterator[np.ndarray]:
            for frame in itertools.islice(frames, request.frames):
                if frame.settings != first.settings or frame.origin != first.origin:
                    raise ConflictError("the camera's settings changed while the reference was taken")
                levels.append(float(frame.pixels[::7, ::7].mean()))
                yield frame.pixels

        full_scale = sensor.full_scale(first.pixels.dtype)
        pixels = average_frames(steady(), full_scale=full_scale)
    conditions = Conditions(
        kind=kind,
        camera=first.settings,
        taken=datetime.now(UTC),
        simulated=first.origin == Origin.SIMULATED,
        **request.model_dump(),
    )
    reference = Reference(pixels, f"the new {kind}", conditions)
    check_reference(sensor, reference, kind)
    if (flicker := np.ptp(levels) / full_scale) > _MAX_FLICKER * (3 if kind == "white" else 1):
        raise InputError(f"the view changed by {flicker:.0%} while the {kind} was taken; hold it steady")
    if kind == "dark" and (contrast := detail(sensor, pixels)) > MAX_DETAIL:
        raise InputError(f"the dark shows detail of {contrast:.0%} contrast; expected a covered lens")
    return reference


def _at_shorter_exposure(live: LiveFeed, dark: Reference) -> Reference | None:
    if (exposure_us := dark.conditions.camera.exposure_us) is None:
        return None
    try:
        frame = frame_at(live, exposure_us / _SHORTER)
    except InputError:  # The camera has no exposure that short.
        return None
    finally:
        frame_at(live, exposure_us)
    return Reference(frame.pixels, dark.name, Conditions(camera=frame.settings))


def _settled_frame(live: LiveFeed, settings: CameraSettings) -> Frame:
    with contextlib.closing(_next_frames(live)) as frames:
        for frame in itertools.islice(frames, 1, _FRAMES_TO_SETTLE):
            if not frame.settings.conflicts(settings):
                return frame
    raise ConflictError("the camera does not keep the exposure that it was given")


def _next_frames(live: LiveFeed) -> Generator[Frame]:
    waiting: queue.Queue[Frame] = queue.Queue(2)

    def offer(frame: Frame) -> None:
        with contextlib.suppress(queue.Full):
            waiting.put_nowait(frame)

    with live.tapped(offer):
        while True:
            try:
                yield waiting.get(timeout=MAX_STALE_S)
            except queue.Empty:
                raise live.silence().refusal() from None
