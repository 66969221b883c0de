"""The camera: its exposure, references and source."""

import asyncio
from typing import Literal

from fastapi import Request
from pydantic import BaseModel, Field

from ....camera.calibration.checks import check_reference
from ....camera.calibration.plausibility import dark_doubt, white_doubt
from ....camera.calibration.references import Conditions, Reference, ReferenceKind, read_reference
from ....camera.recording.format import SUFFIX
from ....camera.settings import CameraSettings
from ....core.errors import InputError
from ...cases.earlier_whites import earlier_whites
from ...data_folder import SAFE_NAME
from ...faults import ConflictError
from ...rig.capture import ReferenceRequest, capture_reference
from ...rig.exposure import Exposure, find_exposure, judge_exposure
from ...state import State, current_state
from ..access import Permission
from ..context import audited, case_of, context_of
from ..routing import declared_router, needs

router = declared_router("Camera", "/v1")


class CameraChange(BaseModel):
    exposure_us: float | None = Field(default=None, ge=1, le=2e6)
    gain_db: float | None = Field(default=None, ge=-100, le=100)


class SourceChoice(BaseModel):
    use: Literal["source", "fallback", "recording"] = Field(
        description="What --source or --fallback named, or a stored recording."
    )
    recording: str | None = Field(default=None, pattern=SAFE_NAME)


class SimulatorChange(BaseModel):
    view: Literal["scene", "white", "dark"] = "scene"
    theatre_lamps: float = Field(
        default=0, ge=0, le=2, description="Their share of the halogen light at 660 nm."
    )
    occlusion: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="Clips an artery: at 1, its territory's saturation is 30 points lower.",
    )


@router.get("/camera/exposure")
@needs(Permission.WATCH)
def exposure(request: Request) -> Exposure:
    """The newest frame's histogram, and the exposure to use if it shows the white target."""
    return judge_exposure(context_of(request).live.seen(None).frame, case_of(request).basis.rig)


@router.post("/camera/exposure")
@needs(Permission.CONTROL)
def set_exposure(request: Request) -> CameraSettings:
    """Find and set the exposure for the white target in view. Any other view is refused, and nothing changes."""
    station, case = context_of(request).station, case_of(request)
    case.refuse_while_waiting()
    with station.camera_lock:
        station.steer_camera()
        return station.set_camera(case, find_exposure(station.live, case.basis.rig), None)


@router.patch("/camera")
@needs(Permission.CONTROL)
def change_camera(request: Request, change: CameraChange) -> CameraSettings:
    """Set exposure or gain, and read them back. Maps then stop until there are references for the new values."""
    return context_of(request).station.set_camera(case_of(request), change.exposure_us, change.gain_db)


@router.post("/camera/restore")
@needs(Permission.CONTROL)
def restore_camera(request: Request) -> State:
    """Go back to the last whole pair of references, with their exposure and gain."""
    with audited(request, "calibration restored") as action:
        action.case.go_back()
    (station := context_of(request).station).steer_camera()
    return current_state(station)


@router.post("/references/{kind}")
@needs(Permission.CONTROL)
def take_reference(
    request: Request, kind: ReferenceKind, wanted: ReferenceRequest | None = None
) -> Conditions:
    """Average frames from the live source, check them, save them and use them.

    One that is doubtful but not provably wrong gives 409 with the code `reference-doubted`, and can be confirmed.
    """
    station, case = context_of(request).station, case_of(request)
    case.writable_folder()
    with station.camera_lock:
        station.steer_camera()
        taken = capture_reference(
            station.live, case.basis.rig.required_sensor, kind, wanted or ReferenceRequest()
        )
    return _use(request, kind, *taken)


@router.put("/references/{kind}")
@needs(Permission.CONTROL, upload=True)
async def upload_reference(request: Request, kind: ReferenceKind) -> Conditions:
    """Use a reference from a frame file, with the same checks."""
    context, rig = context_of(request), case_of(request).basis.rig

    def use() -> Conditions:
        reference = read_reference(upload, raw_shape=rig.frame_shape)
        check_reference(rig.required_sensor, reference, kind)
        frame, pixels = context.live.last_frame, reference.pixels
        if frame and (frame.pixels.shape, frame.pixels.dtype) != (pixels.shape, pixels.dtype):
            raise InputError(
                f"the upload is {pixels.shape} {pixels.dtype}; the frames are {frame.pixels.shape} {frame.pixels.dtype}"
            )
        return _use(request, kind, reference)

    async with context.uploads.received(request) as upload:
        return await asyncio.to_thread(use)


@router.post("/references/{kind}/confirm")
@needs(Permission.CONTROL)
def confirm_reference(request: Request, kind: ReferenceKind) -> Conditions:
    """Use the reference that the state lists as unconfirmed: a doubted one, or the last case's."""
    with audited(request, "reference confirmed", kind=kind) as action:
        reference = action.case.confirm_reference(kind)
        action.details["reference"] = reference.id
    context_of(request).station.steer_camera()
    return reference.conditions


def _use(
    request: Request, kind: ReferenceKind, reference: Reference, shorter: Reference | None = None
) -> Conditions:
    case = case_of(request)
    sensor, dark = case.basis.rig.required_sensor, case.basis.rig.dark
    if kind == "dark":
        doubt = dark_doubt(sensor, reference, shorter)
    else:
        earlier = earlier_whites(reference, case.basis, context_of(request).station.data)
        doubt = white_doubt(sensor, reference, dark, earlier, new_light=case.light.changed)
    if doubt:
        with audited(request, "reference doubted", kind=kind, reference=reference.id, doubt=doubt):
            case.offer_reference(kind, reference, doubt)
        raise ConflictError(f"this may not be a true {kind}: {doubt}", "reference-doubted")
    with audited(request, "reference saved", kind=kind, reference=reference.id):
        case.use_reference(kind, reference)
    return reference.conditions


@router.put("/source")
@needs(Permission.CONTROL)
def choose_source(request: Request, choice: SourceChoice) -> State:
    """The service never falls back by itself. Whatever is not the camera is marked REPLAY."""
    station = context_of(request).station
    if choice.use == "recording":
        name = station.data.find("recordings", choice.recording or "", SUFFIX)
    elif (name := station.settings.source if choice.use == "source" else station.settings.fallback) is None:
        raise ConflictError(f"the service was started without --{choice.use}")
    station.choose_source(case_of(request), str(name))
    return current_state(station)


@router.put("/simulator", status_code=204)
@needs(Permission.CONTROL)
def change_simulator(request: Request, change: SimulatorChange) -> None:
    """Hold the white target in the simulator's view, cover its lens, switch on its theatre lamps, or clip an artery."""
    source = context_of(request).live.source
    if source is None or source.scene is None:
        raise ConflictError("the source is not the simulator")
    with audited(request, "simulator set", **change.model_dump()):
        source.scene.view, source.scene.theatre_lamps = change.view, change.theatre_lamps
        if change.occlusion is not None:
            source.scene.occlude(change.occlusion)
