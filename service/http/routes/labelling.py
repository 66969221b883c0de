"""Labelling frames for training. Each client has a draft of its own: see X-Cortimap-Client."""

from datetime import datetime
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from fastapi import Request, Response
from pydantic import BaseModel, Field

from ....camera.frame import Origin
from ....camera.picture import colour_picture
from ....core.layers import LABELS, PICTURE
from ....models.teaching.labelling import Region, Stroke, noise_angle, spectral_angles
from ...archive.labelling import MAX_REGIONS, Draft
from ...archive.labels import remove_labels
from ...cases.record import CASE_FILE, append_audit, audit_line
from ...data_folder import SAFE_NAME
from ...faults import ConflictError
from ..access import Permission
from ..context import Name, case_of, client_of, context_of
from ..packets import pack
from ..replies import BINARY, PACKET_RESPONSES, fact_headers, packet_reply
from ..routing import declared_router, needs

_BYTES = "application/octet-stream"
router = declared_router("Labelling", "/v1")


class FrameChoice(BaseModel):
    recording: str | None = Field(
        default=None, pattern=SAFE_NAME, description="The default is the live stream."
    )
    frame: int | None = Field(
        default=None, ge=0, description="An index in the recording, or a recent live frame's number."
    )
    labelled: str | None = Field(
        default=None, pattern=SAFE_NAME, description="Or the name of a labelled frame."
    )


class LabellingState(BaseModel):
    name: str
    regions: list[Region | Stroke]
    pixels: dict[str, int]
    revision: datetime | None = Field(description="When the frame's labels were last saved.")
    labelled_by: str
    patient: str | None


class Regions(BaseModel):
    regions: list[Region | Stroke] = Field(max_length=MAX_REGIONS)


class Signature(BaseModel):
    labelled_by: str = Field(min_length=1, max_length=200)
    patient: str | None = Field(
        default=None,
        pattern=r"^\w[\w .-]{0,63}$",
        description="The ID under which training knows the patient. By default the id of the case in which "
        "the frame was first taken; a replay of files, or a frame from outside a case, needs one.",
    )
    replaces: datetime | None = Field(
        default=None, description="The revision that was edited, if not the draft's own."
    )


@router.post("/labelling", status_code=201)
@needs(Permission.CONTROL)
def start_labelling(request: Request, choice: FrameChoice) -> LabellingState:
    """Choose the frame to label. It opens with its saved labels. This client's earlier draft is dropped."""
    context, case = context_of(request), case_of(request)
    data = context.station.data
    if choice.labelled:
        draft = Draft.reopened(
            data, data.find("labels", choice.labelled, ".json").parents[1], choice.labelled
        )
    else:
        draft = _draft_of_frame(request, choice)
    draft.open_case = case if case.stored and case.stored.folder == draft.folder else None
    context.drafts.put(client_of(request), draft)
    return _state(draft)


@router.get("/labelling/frame", response_class=Response, responses=PACKET_RESPONSES)
@needs(Permission.WATCH)
def labelling_frame(request: Request) -> Response:
    """The picture, followed by one more plane: the labels so far."""
    draft = _draft(request)
    layers = {PICTURE: colour_picture(draft.cube), LABELS: draft.labels}
    return packet_reply(pack({"simulated": draft.record.simulated}, layers, draft.classes))


@router.get("/labelling/angles", response_class=Response, responses={200: {"content": {_BYTES: BINARY}}})
@needs(Permission.WATCH)
def angles(request: Request, row: int, column: int) -> Response:
    """Every pixel's spectral angle to this one, as little-endian float32 in radians, for a live slider.

    The header X-Cortimap-Threshold suggests a threshold from the noise around the pixel.
    """
    found = spectral_angles(_draft(request).cube, row, column)
    headers = fact_headers({"threshold": noise_angle(found, row, column)})
    return Response(found.astype("<f4").tobytes(), media_type=_BYTES, headers=headers)


@router.post("/labelling/regions")
@needs(Permission.CONTROL)
def add_region(request: Request, region: Region | Stroke) -> LabellingState:
    """Label all that is within the threshold of the reference pixel and inside any outline, or brush a stroke.

    A tissue of a new name becomes a class of one's own.
    """
    draft = _draft(request)
    draft.set_regions([*draft.record.regions, region])
    return _state(draft)


@router.put("/labelling/regions")
@needs(Permission.CONTROL)
def set_regions(request: Request, given: Regions) -> LabellingState:
    """Replace all the draft's regions."""
    (draft := _draft(request)).set_regions(given.regions)
    return _state(draft)


@router.delete("/labelling/regions/last")
@needs(Permission.CONTROL)
def undo_region(request: Request) -> LabellingState:
    """Undo the last region."""
    if not (draft := _draft(request)).record.regions:
        raise ConflictError("there is no region to undo")
    draft.set_regions(draft.record.regions[:-1])
    return _state(draft)


@router.post("/labelling/save")
@needs(Permission.CONTROL)
def save_labels(request: Request, signature: Signature) -> LabellingState:
    """Write the cube and its labels into the case's folder, which `cortimap train` then takes as it is.

    They replace the frame's earlier labels. If those have changed meanwhile, 409 has the code `labels-changed`.
    """
    draft = _draft(request)
    draft.save(signature.labelled_by, signature.patient, signature.replaces)
    state = _state(draft)
    _audit(draft.folder, "labels saved", name=state.name, frame=draft.record.frame, pixels=state.pixels)
    return state


@router.delete("/labels/{name}", status_code=204)
@needs(Permission.CONTROL)
def delete_labels(request: Request, name: Name) -> None:
    """Take a labelled frame out of the training data. Its recording stays."""
    data = context_of(request).station.data
    folder = data.find("labels", name, ".json").parents[1]
    data.claim()
    remove_labels(folder, name, data.report_damage)
    _audit(folder, "labels removed", name=name)


def _draft_of_frame(request: Request, choice: FrameChoice) -> Draft:
    context, case = context_of(request), case_of(request)
    if choice.recording:
        recorded = context.playback.frame(choice.recording, choice.frame or 0)
        frame, folder, calibration = recorded.frame, recorded.folder, recorded.frame.calibration
        if calibration is None:
            raise ConflictError(str(recorded.reason))
        first_case = folder if (folder / CASE_FILE).exists() else None
        if recorded.origin == Origin.REPLAY:
            first_case = (
                context.station.data.root / "cases" / PurePath(frame.case).name if frame.case else None
            )
    else:
        result, folder, calibration = (
            context.live.seen(choice.frame),
            case.writable_folder(),
            case.basis.rig.calibration,
        )
        frame, used, first_case = result.frame, result.calibrated_model.calibration, case.stored and folder
        if result.reason or frame.origin == Origin.REPLAY:
            raise ConflictError(
                result.reason or "a replay does not show this case's patient; label it from its recording"
            )
        if calibration is None or used is None or calibration.id != used.id:
            raise ConflictError("the references have changed since that frame")
    return Draft.of_frame(
        context.station.data,
        folder,
        calibration.to_cube(frame.pixels),
        first_case,
        recording=choice.recording,
        frame=frame.number,
        calibration=calibration.id,
        simulated=calibration.white.conditions.simulated,
    )


def _draft(request: Request) -> Draft:
    return context_of(request).drafts.of(client_of(request))


def _state(draft: Draft) -> LabellingState:
    counts, record = np.bincount(draft.labels.ravel(), minlength=256), draft.record
    return LabellingState(
        name=record.name,
        regions=record.regions,
        pixels={name: int(counts[label]) for label, name in draft.classes.items() if counts[label]},
        revision=draft.revision,
        labelled_by=record.labelled_by,
        patient=record.patient,
    )


def _audit(folder: Path, action: str, **details: Any) -> None:
    """In the case that holds the labels, which need not be the open one."""
    append_audit(folder, audit_line({"type": action, **details}))
