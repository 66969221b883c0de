"""Taking white and dark references from the live source, and judging the exposure."""

import contextlib
import queue
from collections.abc import Generator, Iterator
from datetime import UTC, datetime

import numpy as np
from pydantic import BaseModel, Field

from ...camera.calibration.checks import MAX_DETAIL, check_reference, detail, suggest_exposure
from ...camera.calibration.references import Conditions, Reference, ReferenceKind, average_frames
from ...camera.frame import Frame, Origin
from ...camera.sensor import Sensor
from ...camera.settings import CameraSettings
from ...camera.sources.base import Source
from ...core.errors import InputError
from ..faults import ConflictError, UnavailableError
from .feed import MAX_STALE_S, LiveFeed
from .rig import CameraRig

_MAX_FLICKER = 0.01  # Of the full scale, between the frames' means.
_HISTOGRAM_BINS = 64


class ReferenceRequest(BaseModel):
    frames: int = Field(default=32, ge=1, le=256, description="How many to average.")
    distance_cm: float | None = Field(default=None, gt=0, le=1000)
    angle_deg: float | None = Field(default=None, ge=-180, le=180)


class Exposure(BaseModel):
    histogram: list[int] = Field(description="Of the newest frame's raw values, from 0 to `full_scale`.")
    full_scale: int
    saturated: float = Field(description="The share of raw values at full scale.")
    settings: CameraSettings
    suggested_exposure_us: float | None = Field(
        description="Meaningful while the white target fills the view."
    )
    suggestion_is_final: bool = Field(
        description="False if the frame is too bright or dark to tell; apply it and ask again."
    )


def required_sensor(rig: CameraRig) -> Sensor:
    if rig.sensor is None:
        raise ConflictError("the service was started without --sensor")
    return rig.sensor


def judge_exposure(frame: Frame, rig: CameraRig) -> Exposure:
    sensor = frame.calibration.sensor if frame.calibration else required_sensor(rig)
    full_scale, values = sensor.full_scale(frame.pixels.dtype), sensor.cells(frame.pixels)[::2, ::2].ravel()
    counts = np.bincount(
        np.minimum(values, full_scale).astype(np.int64) * _HISTOGRAM_BINS // (full_scale + 1),
        minlength=_HISTOGRAM_BINS,
    )
    suggestion, final = None, False
    if frame.settings.exposure_us:
        dark_level = float(np.median(rig.dark.pixels[::16, ::16])) if rig.dark else 0
        suggestion, final = suggest_exposure(sensor, frame.pixels, frame.settings.exposure_us, dark_level)
    return Exposure(
        histogram=counts.tolist(),
        full_scale=full_scale,
        saturated=float(np.mean(values >= full_scale)),
        settings=frame.settings,
        suggested_exposure_us=suggestion and round(suggestion, -1),
        suggestion_is_final=final,
    )


def capture_reference(
    live: LiveFeed, sensor: Sensor, kind: ReferenceKind, request: ReferenceRequest
) -> Reference:
    if live.source is None or live.source.origin == Origin.REPLAY:
        raise ConflictError("references can only be taken from a camera or the simulator")
    levels: list[float] = []
    with _in_view(live.source, kind), contextlib.closing(_next_frames(live, request.frames + 1)) as frames:
        first = next(frames)  # It may have been exposed before the request.

        def steady() -> Iterator[np.ndarray]:
            for frame in frames:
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


def _next_frames(live: LiveFeed, count: int) -> Generator[Frame]:
    waiting: queue.Queue[Frame] = queue.Queue(2)

    def offer(frame: Frame) -> None:
        with contextlib.suppress(queue.Full):
            waiting.put_nowait(frame)

    with live.tapped(offer):
        for _ in range(count):
            try:
                yield waiting.get(timeout=MAX_STALE_S)
            except queue.Empty:
                raise UnavailableError(live.why_no_map(None)) from None


@contextlib.contextmanager
def _in_view(source: Source, kind: ReferenceKind) -> Iterator[None]:
    """The simulator has nobody to hold the target, so it does that itself."""
    scene = source.scene
    if scene:
        scene.view = kind
    try:
        yield
    finally:
        if scene:
            scene.view = "scene"
