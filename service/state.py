"""The service's state, as every screen shows it."""

import time
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from ..camera.calibration.light import Light
from ..camera.calibration.references import Conditions, ReferenceKind
from ..camera.frame import Frame, Origin
from ..camera.recording.writer import LOW_MINUTES, RecordingStatus, free_bytes
from ..camera.settings import CameraSettings
from ..core.choices import Device
from ..models.maps.mapping import Display
from ..models.maps.summary import NOT_AS_TAUGHT
from ..models.perfusion.guards import PerfusionDoubt
from ..models.rules import TeachingPoint
from ..models.tracking.follower import TrackedPoint
from ..models.tracking.renewal import Doubt
from .cases.case import Case, CaseStatus
from .live.guards import Reason
from .live.perfusion import PerfusionWatch
from .live.results import FrameResult, MappedFrame
from .settings import PAPER_FPS
from .station import Station

_LASTING_S = 1.5  # A hand that passes is no alarm.
_COMPRESSION = 0.35  # Until a running recording shows its own.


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


class OfferedReference(BaseModel):
    conditions: Conditions
    doubt: str
    case: str | None = Field(description="The name of the ended case that it comes from.")
    case_started: datetime | None


class CalibrationState(BaseModel):
    status: Literal["ready", "missing", "unconfirmed", "mismatched", "light changed"]
    light: Light = Field(description="Unverified while nothing in view was seen under this white.")
    missing: list[str]
    white: Conditions | None
    dark: Conditions | None
    unconfirmed: dict[ReferenceKind, OfferedReference] = Field(
        description="Not used until they are confirmed."
    )
    can_go_back: bool = Field(
        description="Whether POST /v1/camera/restore would bring back an earlier calibration."
    )


class CaseState(BaseModel):
    id: str
    name: str
    started: datetime
    model: str | None
    waiting: bool = Field(
        description="The patient may have changed: there is no map until the case is resumed."
    )
    waiting_because: str | None
    will_wait: bool = Field(description="It is about to wait, unless it is resumed.")


class TrackingState(BaseModel):
    frame: int
    found: bool = Field(description="Whether the view is recognised.")
    doubt: Doubt | None = Field(description="Why nothing is shown as healthy in this frame.")
    advice: str | None
    renewed: bool = Field(description="Whether the points have changed so much that they were taught again.")
    points: list[TrackedPoint]


class RegionState(BaseModel):
    number: int
    row: float | None = Field(description="Where its tissue lies in this frame. Null if that is not known.")
    column: float | None


class PerfusionState(BaseModel):
    baseline_frame: int
    baseline_taken: datetime
    doubt: PerfusionDoubt | None = Field(description="Why no change is shown anywhere in this frame's map.")
    advice: str | None
    shows_blood: bool = Field(description="Without a band at 930 nm or above, that layer stays unknown.")
    regions: list[RegionState]


class State(BaseModel):
    moment_ms: float = Field(description="On the service's steady clock, to tell the newer of two states.")
    live: bool = Field(description="Whether there is a fresh map.")
    reason: str | None = Field(description="Why there is none.")
    reason_code: Reason | None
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
    tracking: TrackingState | None = Field(description="Of the newest frame, if it has a map.")
    perfusion: PerfusionState | None = Field(description="Null without a baseline.")
    last_snapshot: str | None
    registered: bool
    alarms: list[str]
    damaged: list[str] = Field(description="Stored items that were found unreadable, and left out.")


def current_state(station: Station) -> State:
    moment_ms, live, case = 1000 * time.monotonic(), station.live, station.case
    source, frame, model = live.source, live.last_frame, live.config.calibrated_model.model
    result, recorder = live.fresh(), case.recorder
    withheld = live.withheld(result)
    recording, minutes = recorder and recorder.status(), disk_minutes(station)
    calibration, absence = (
        _calibration(case, frame),
        case.presence.absence() if case.status == CaseStatus.OPEN else None,
    )
    alarms = [withheld and source and withheld.message, case.storage_problem, case.navigation.alarm]
    alarms += [
        station.compute.alarm,
        *(station.data.damaged if case.status == CaseStatus.NONE else case.losses),
    ]
    if result and result.map and result.map.doubt and result.tracking:
        if result.tracking.doubt_s >= _LASTING_S:
            alarms.append(f"nothing is shown as healthy, because {result.map.doubt}")
    elif result and result.map and result.map.matches_teaching is False:
        alarms.append(NOT_AS_TAUGHT)
    if absence:
        alarms.append(f"{absence.cause}: confirm that this is still the same patient, or maps will stop")
    if recording and recording.problem:
        alarms.append(f"the recording is losing frames: {recording.problem}")
    if minutes < LOW_MINUTES and source:
        alarms.append(f"the disk has room for under {LOW_MINUTES} minutes of recording")
    references = [conditions for conditions in (calibration.white, calibration.dark) if conditions]
    if source and source.origin == Origin.LIVE and any(c.assumed or c.taken is None for c in references):
        alarms.append("the references do not state their exposure and gain; take new ones to be sure")
    return State(
        moment_ms=moment_ms,
        live=withheld is None,
        reason=withheld and withheld.message,
        reason_code=withheld and withheld.reason,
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
            shows_healthy=model.card.shows_healthy,
        ),
        device=station.compute.device,
        device_reason=station.compute.reason,
        display=case.basis.display,
        calibration=calibration,
        recording=recording,
        disk_minutes=minutes,
        case=case.stored
        and CaseState(
            **case.stored.record.model_dump(include={"id", "name", "started", "model"}),
            waiting=case.status == CaseStatus.WAITING,
            waiting_because=case.waiting_because,
            will_wait=absence is not None,
        ),
        points=case.points,
        tracking=tracking_state(MappedFrame(result, result.map)) if result and result.map else None,
        perfusion=(watch := case.basis.perfusion) and perfusion_state(watch, result),
        last_snapshot=case.last_snapshot,
        registered=case.navigation.registered,
        damaged=station.data.damaged,
        alarms=[alarm for alarm in alarms if alarm],
    )


def tracking_state(mapped: MappedFrame) -> TrackingState:
    result, tracking = mapped.result, mapped.result.tracking
    assert tracking is not None
    doubt = tracking.doubt if tracking.given and tracking.given.card.shows_healthy else None
    return TrackingState(
        frame=result.frame.number,
        found=result.pose is not None,
        doubt=doubt,
        advice=doubt and doubt.advice,
        renewed=tracking.given not in (None, result.calibrated_model.model),
        points=tracking.points,
    )


def perfusion_state(watch: PerfusionWatch, result: FrameResult | None) -> PerfusionState:
    change, record = result and result.perfusion, watch.record
    places, doubt = watch.regions_in(change), change and change.doubt
    return PerfusionState(
        baseline_frame=record.frame,
        baseline_taken=record.taken,
        doubt=doubt,
        advice=doubt and doubt.advice,
        shows_blood=watch.shows_blood,
        regions=[
            RegionState(number=number, row=row, column=column)
            for number in sorted(record.regions)
            for row, column in [places.get(number, (None, None))]
        ],
    )


def disk_minutes(station: Station) -> float:
    """How many minutes of recording the disk has room for, at the present rate."""
    live = station.live
    recorder, frame, period = (
        station.case.recorder,
        live.last_frame,
        live.source.frame_period if live.source else None,
    )
    rows, columns = station.case.basis.rig.frame_shape
    frame_bytes = _COMPRESSION * (frame.pixels.nbytes if frame else 2 * rows * columns)
    if recorder and recorder.frames > 50:
        frame_bytes = recorder.status().bytes / recorder.frames
    try:
        free = free_bytes(recorder.path if recorder else station.data.root)
    except OSError:
        return 0
    return round(free / frame_bytes / max(live.rate, 1 / period if period else PAPER_FPS) / 60, 1)


def _calibration(case: Case, frame: Frame | None) -> CalibrationState:
    basis, rig = case.basis, case.basis.rig
    calibration = (frame and frame.calibration) or rig.calibration
    white, dark = (calibration.white, calibration.dark) if calibration else (rig.white, rig.dark)
    if calibration is None:
        status = "unconfirmed" if set(rig.missing) & set(basis.offers) else "missing"
    elif frame and any(
        one.conditions.camera.conflicts(frame.settings) for one in (calibration.white, calibration.dark)
    ):
        status = "mismatched"
    else:
        status = (
            "light changed" if case.light.changed and frame and frame.origin != Origin.REPLAY else "ready"
        )
    return CalibrationState(
        status=status,
        light=case.light.state.light,
        missing=[] if calibration else rig.missing,
        white=white and white.conditions,
        dark=dark and dark.conditions,
        unconfirmed={
            kind: OfferedReference(
                conditions=offer.reference.conditions,
                doubt=offer.doubt,
                case=offer.case and offer.case.name,
                case_started=offer.case and offer.case.started,
            )
            for kind, offer in basis.offers.items()
        },
        can_go_back=status == "mismatched" or basis.previous_rig is not None,
    )
