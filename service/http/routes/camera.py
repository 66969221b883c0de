import asyncio
from typing import Literal

from fastapi import Request
from pydantic import BaseModel, Field

from ....camera.calibration.checks import check_reference
from ....camera.calibration.references import Conditions, ReferenceKind, read_reference
from ....camera.recording.format import SUFFIX
from ....camera.settings import CameraSettings
from ....core.errors import InputError
from ...data_folder import SAFE_NAME
from ...faults import ConflictError
from ...live.reference_capture import (
    Exposure,
    ReferenceRequest,
    capture_reference,
    judge_exposure,
    required_sensor,
)
from ...state import State, current_state
from ..access import Permission
from ..context import context_of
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


@router.get("/camera/exposure")
@needs(Permission.WATCH)
def exposure(request: Request) -> Exposure:
    """The newest frame's histogram, and the exposure to use if it shows the white target."""
    context = context_of(request)
    return judge_exposure(context.live.seen(None).frame, context.station.rig)


@router.patch("/camera")
@needs(Permission.CONTROL)
def change_camera(request: Request, change: CameraChange) -> CameraSettings:
    """Set exposure or gain, and read them back. Maps then stop until there are references for the new values."""
    station = context_of(request).station
    control = station.live.source and station.live.source.exposure_control
    if control is None:
        raise ConflictError("this source has no exposure or gain")
    with station.audited("camera set") as details:
        station.pin_references()
        settings = control.configure(change.exposure_us, change.gain_db)
        details |= settings.model_dump()
    return settings


@router.post("/references/{kind}")
@needs(Permission.CONTROL)
def take_reference(
    request: Request, kind: ReferenceKind, wanted: ReferenceRequest | None = None
) -> Conditions:
    """Average frames from the live source, check them, save them and use them."""
    station = context_of(request).station
    station.writable_folder()
    reference = capture_reference(
        station.live, required_sensor(station.rig), kind, wanted or ReferenceRequest()
    )
    station.use_reference(kind, reference)
    return reference.conditions


@router.put("/references/{kind}")
@needs(Permission.CONTROL, upload=True)
async def upload_reference(request: Request, kind: ReferenceKind) -> Conditions:
    """Use a reference from a frame file."""
    context = context_of(request)
    station = context.station

    def use() -> Conditions:
        reference = read_reference(upload, raw_shape=station.rig.frame_shape)
        check_reference(required_sensor(station.rig), reference, kind)
        frame = station.live.last_frame
        if frame and (frame.pixels.shape, frame.pixels.dtype) != (
            reference.pixels.shape,
            reference.pixels.dtype,
        ):
            raise InputError(
                f"the upload is {reference.pixels.shape} {reference.pixels.dtype}; "
                f"the frames are {frame.pixels.shape} {frame.pixels.dtype}"
            )
        station.use_reference(kind, reference)
        return reference.conditions

    async with context.uploads.received(request) as upload:
        return await asyncio.to_thread(use)


@router.put("/source")
@needs(Permission.CONTROL)
def choose_source(request: Request, choice: SourceChoice) -> State:
    """The service never falls back by itself. Whatever is not the camera is marked REPLAY."""
    station = context_of(request).station
    if choice.use == "recording":
        name = station.data.find("recordings", choice.recording or "", SUFFIX)
    elif (name := getattr(station.settings, choice.use)) is None:
        raise ConflictError(f"the service was started without --{choice.use}")
    station.choose_source(str(name))
    return current_state(station)


@router.put("/simulator", status_code=204)
@needs(Permission.CONTROL)
def change_simulator(request: Request, change: SimulatorChange) -> None:
    """Hold the white target in the simulator's view, cover its lens, or switch on its theatre lamps."""
    station = context_of(request).station
    if (scene := station.live.source and station.live.source.scene) is None:
        raise ConflictError("the source is not the simulator")
    with station.audited("simulator set", **change.model_dump()):
        scene.view, scene.theatre_lamps = change.view, change.theatre_lamps
