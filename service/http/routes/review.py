"""Stored recordings, and labelling their frames."""

import asyncio
from pathlib import PurePath
from typing import Annotated

import numpy as np
from fastapi import Path, Query, Request, Response
from pydantic import BaseModel, Field

from ....camera.picture import colour_picture
from ....camera.recording.format import SUFFIX
from ....core.layers import LABELS, PICTURE
from ....core.tissue import BRAIN_CLASSES
from ....models.teaching.labelling import Region, label_map, spectral_angles
from ...cases.record import CASE_FILE
from ...cases.review import Labelling
from ...data_folder import SAFE_NAME
from ...faults import ConflictError
from ..access import Permission
from ..context import Name, audited, case_of, context_of
from ..packets import MEDIA_TYPE, pack
from ..replies import BINARY, PACKET_RESPONSES, packet_reply
from ..routing import declared_router, needs

_BYTES = "application/octet-stream"

router = declared_router("Review and labelling", "/v1")


class StoredRecording(BaseModel):
    name: str
    case: str | None
    bytes: int


class RecordingFacts(BaseModel):
    frames: int
    seconds: float
    complete: bool


class FrameChoice(BaseModel):
    recording: str | None = Field(
        default=None, pattern=SAFE_NAME, description="The default is the live stream."
    )
    frame: int | None = Field(
        default=None, ge=0, description="A place in the recording, or a recent live frame's number."
    )


class LabellingState(BaseModel):
    name: str
    regions: list[Region]
    pixels: dict[str, int]


class Signature(BaseModel):
    labelled_by: str = Field(min_length=1, max_length=200)
    patient: str | None = Field(
        default=None,
        pattern=r"^\w[\w .-]{0,63}$",
        description="The ID under which training knows the patient. By default the id of the case in which "
        "the frame was first taken; a replay of files needs one.",
    )


@router.get("/recordings")
@needs(Permission.WATCH)
def list_recordings(request: Request) -> list[StoredRecording]:
    """The newest first."""
    return [
        StoredRecording(
            name=path.stem,
            case=path.parents[1].name if (path.parents[1] / CASE_FILE).exists() else None,
            bytes=path.stat().st_size,
        )
        for path in context_of(request).station.data.all("recordings", SUFFIX)
    ]


@router.get("/recordings/{name}")
@needs(Permission.WATCH)
def describe_recording(request: Request, name: Name) -> RecordingFacts:
    """Its length so far."""
    recording = context_of(request).review.recording(name)
    return RecordingFacts(
        frames=len(recording), seconds=recording.frame_seconds.max(initial=0), complete=recording.complete
    )


@router.get("/recordings/{name}/frames/{place}", response_class=Response, responses=PACKET_RESPONSES)
@needs(Permission.WATCH)
async def recorded_frame(
    request: Request,
    name: Name,
    place: Annotated[int, Path(ge=0)],
    model: Annotated[
        str | None, Query(description="By name; the default is the model that was in force.")
    ] = None,
) -> Response:
    """One frame's picture, and its map computed afresh, without smoothing over time."""
    context = context_of(request)
    chosen = context.station.library.get(model) if model else None
    async with context.uploads.turn:
        result = await asyncio.to_thread(
            context.review.frame_result, name, place, chosen, case_of(request).basis.model
        )
        return packet_reply(await context.remapped(result))


def _labelling(request: Request) -> Labelling:
    if (labelling := case_of(request).labelling) is None:
        raise ConflictError("no frame is being labelled")
    return labelling


def _state(labelling: Labelling) -> LabellingState:
    counts = np.bincount(label_map(labelling.cube, labelling.regions).ravel(), minlength=256)
    pixels = {name: int(counts[label]) for label, name in BRAIN_CLASSES.items() if counts[label]}
    return LabellingState(name=labelling.name, regions=labelling.regions, pixels=pixels)


@router.post("/labelling", status_code=201)
@needs(Permission.CONTROL)
def start_labelling(request: Request, choice: FrameChoice) -> LabellingState:
    """Choose the frame to label. Unsaved regions of the previous one are dropped."""
    context = context_of(request)
    case = case_of(request)
    if choice.recording:
        result = context.review.frame_result(choice.recording, choice.frame or 0, None, case.basis.model)
        folder = first_case = context.review.recording(choice.recording).path.parents[1]
        if context.review.is_replay(choice.recording, choice.frame or 0):
            first_case = folder.with_name(PurePath(result.frame.case).name) if result.frame.case else None
    else:
        result, folder = context.live.seen(choice.frame), case.writable_folder()
        first_case = folder
        if result.reason or result.frame.origin == "REPLAY":
            raise ConflictError(
                result.reason or "a replay does not show this case's patient; label it from its recording"
            )
    calibration = result.frame.calibration or case.basis.rig.calibration
    if (
        calibration is None
        or result.calibrated_model.calibration is None
        or calibration.id != result.calibrated_model.calibration.id
    ):
        raise ConflictError("the references have changed since that frame")
    origin: dict[str, object] = {
        "recording": choice.recording,
        "frame": result.frame.number,
        "calibration": calibration.id,
    }
    with audited(request, "labelling started", **origin):
        case.labelling = Labelling(
            calibration.to_cube(result.frame.pixels),
            folder,
            origin,
            calibration.white.conditions.simulated,
            first_case,
        )
    return _state(_labelling(request))


@router.get("/labelling/frame", response_class=Response, responses=PACKET_RESPONSES)
@needs(Permission.WATCH)
def labelling_frame(request: Request) -> Response:
    """The picture, followed by one more plane: the labels so far."""
    labelling = _labelling(request)
    layers = {PICTURE: colour_picture(labelling.cube), LABELS: label_map(labelling.cube, labelling.regions)}
    return Response(pack({}, layers, BRAIN_CLASSES), media_type=MEDIA_TYPE)


@router.get("/labelling/angles", response_class=Response, responses={200: {"content": {_BYTES: BINARY}}})
@needs(Permission.WATCH)
def angles(request: Request, row: int, column: int) -> Response:
    """Every pixel's spectral angle to this one, as little-endian float32 in radians, for a live slider."""
    return Response(
        spectral_angles(_labelling(request).cube, row, column).astype("<f4").tobytes(), media_type=_BYTES
    )


@router.post("/labelling/regions")
@needs(Permission.CONTROL)
def add_region(request: Request, region: Region) -> LabellingState:
    """Label everything within the threshold of the reference pixel, and inside the outline if there is one."""
    labelling = _labelling(request)
    with audited(request, "region labelled", **region.model_dump(exclude={"outline"})):
        labelling.add(region)
    return _state(labelling)


@router.delete("/labelling/regions/last")
@needs(Permission.CONTROL)
def undo_region(request: Request) -> LabellingState:
    """Undo the last region."""
    labelling = _labelling(request)
    with audited(request, "region undone"):
        if not labelling.regions:
            raise ConflictError("there is no region to undo")
        labelling.regions.pop()
    return _state(labelling)


@router.post("/labelling/save")
@needs(Permission.CONTROL)
def save_labels(request: Request, signature: Signature) -> LabellingState:
    """Write the cube and its labels into the case's folder, which `cortimap train` then takes as it is."""
    labelling, station = _labelling(request), context_of(request).station
    with audited(request, "labels saved", name=labelling.name):
        station.data.claim()
        labelling.save(signature.labelled_by, signature.patient)
    return _state(labelling)
