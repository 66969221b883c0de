"""The service's state, as every screen shows it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from ..camera.calibration.references import Conditions
from ..camera.frame import Origin
from ..camera.recording.writer import LOW_MINUTES, RecordingStatus, free_bytes
from ..camera.settings import CameraSettings
from ..core.choices import Device
from ..models.maps.mapping import Display
from ..models.rules import TeachingPoint
from .settings import PAPER_FPS
from .station import Station

_COMPRESSION = 0.55  # Until a running recording shows its own.


class SourceState(BaseModel):
    origin: Origin
    name: str
    rate_hz: float = Field(description="Frames through the pipeline per second.")
    settings: CameraSettings | None


class ModelState(BaseModel):
    id: str
    name: str
    kind: str
    taught: bool
    simulated: bool
    shows_healthy: bool


class CalibrationState(BaseModel):
    status: Literal["ready", "missing", "mismatched", "light changed"]
    missing: list[str]
    white: Conditions | None
    dark: Conditions | None


class CaseState(BaseModel):
    id: str
    name: str
    started: datetime
    waiting: bool = Field(
        description="After a restart or a long idle spell: teaching is off until it is resumed."
    )


class State(BaseModel):
    live: bool = Field(description="Whether there is a fresh map.")
    reason: str | None = Field(description="Why there is none.")
    stale_ms: float = Field(description="The age beyond which a map must not be shown.")
    source: SourceState | None
    has_fallback: bool
    model: ModelState
    device: Device = Field(description="Where maps are made: cpu or cuda.")
    device_reason: str
    display: Display
    calibration: CalibrationState
    recording: RecordingStatus | None
    disk_minutes: float = Field(description="How long a recording could still run.")
    case: CaseState | None
    points: list[TeachingPoint]
    last_snapshot: str | None
    registered: bool
    alarms: list[str]


def current_state(station: Station) -> State:
    live, case, lessons = station.live, station.case, station.lessons
    result, source, recorder, frame = live.fresh(), live.source, live.recorder, live.last_frame
    model, reason = live.config.calibrated_model.model, live.why_no_map(result)
    recording, minutes, calibration = (
        recorder.status() if recorder else None,
        disk_minutes(station),
        _calibration(station),
    )
    alarms = [
        reason if source else None,
        station.storage_problem,
        station.navigation.alarm,
        station.compute.alarm,
    ]
    if recording and recording.problem:
        alarms.append(f"the recording is losing frames: {recording.problem}")
    if minutes < LOW_MINUTES and source:
        alarms.append(f"the disk has room for under {LOW_MINUTES} minutes of recording")
    references = [conditions for conditions in (calibration.white, calibration.dark) if conditions]
    if source and source.origin == Origin.LIVE and any(c.assumed or c.taken is None for c in references):
        alarms.append("the references do not state their exposure and gain; take new ones to be sure")
    return State(
        live=reason is None,
        reason=reason,
        stale_ms=1000 * live.stale_s,
        source=SourceState(
            origin=source.origin, name=source.name, rate_hz=live.rate, settings=frame and frame.settings
        )
        if source
        else None,
        has_fallback=station.settings.fallback is not None,
        model=ModelState(
            id=model.id,
            name=model.name,
            kind=model.card.kind,
            taught=model.taught,
            simulated=model.card.provenance.simulated,
            shows_healthy=model.card.rules.healthy_from is not None,
        ),
        device=station.compute.device,
        device_reason=station.compute.reason,
        display=station.display,
        calibration=calibration,
        recording=recording,
        disk_minutes=minutes,
        case=case
        and CaseState(
            id=case.record.id, name=case.record.name, started=case.record.started, waiting=lessons is None
        ),
        points=lessons.points if lessons else [],
        last_snapshot=station.last_snapshot,
        registered=station.navigation.registered,
        alarms=[alarm for alarm in alarms if alarm],
    )


def disk_minutes(station: Station) -> float:
    live = station.live
    recorder, frame, period = (
        live.recorder,
        live.last_frame,
        live.source.frame_period if live.source else None,
    )
    rows, columns = station.rig.frame_shape
    frame_bytes = _COMPRESSION * (frame.pixels.nbytes if frame else 2 * rows * columns)
    if recorder and recorder.frames > 50:
        frame_bytes = recorder.status().bytes / recorder.frames
    try:
        free = free_bytes(recorder.path if recorder else station.data.root)
    except OSError:
        return 0
    return round(free / frame_bytes / max(live.rate, 1 / period if period else PAPER_FPS) / 60, 1)


def _calibration(station: Station) -> CalibrationState:
    frame, rig = station.live.last_frame, station.rig
    calibration = (frame and frame.calibration) or rig.calibration
    white, dark = (calibration.white, calibration.dark) if calibration else (rig.white, rig.dark)
    status = "ready" if calibration else "missing"
    if (
        calibration
        and frame
        and any(r.conditions.camera.conflicts(frame.settings) for r in (calibration.white, calibration.dark))
    ):
        status = "mismatched"
    elif calibration and station.live.pipeline.changed_light == calibration.white.id:
        status = "light changed"
    return CalibrationState(
        status=status,
        missing=[] if calibration else rig.missing,
        white=white and white.conditions,
        dark=dark and dark.conditions,
    )
