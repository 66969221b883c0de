"""The archive of cases, and their recordings frame by frame."""

import asyncio
from dataclasses import replace
from datetime import datetime
from typing import Annotated

import numpy as np
from fastapi import Path, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from ....camera.formats.arrays import read_png
from ....camera.frame import Origin
from ....camera.picture import colour_picture, raw_picture, sharp_picture
from ....camera.recording.format import SUFFIX
from ....core.errors import reading
from ....core.layers import LABELS, PICTURE
from ....core.tissue import NO_READING, UNDECIDED
from ....models.maps.mapping import CalibratedModel, TissueMap
from ....models.model import Model
from ...archive import catalogue
from ...archive.playback import Mark, RecordedFrame
from ...archive.report import case_report
from ...cases.snapshots import read_snapshot
from ...faults import ConflictError
from ...live.queries import PixelAnswer, pixel_answer
from ..access import Permission
from ..context import Name, context_of
from ..packets import PictureRequest, band_facts, jpeg_bytes, pack
from ..replies import PACKET_RESPONSES, packet_reply
from ..routing import declared_router, needs

router = declared_router("Archive", "/v1")
Index = Annotated[int, Path(ge=0, description="The frame's index in the recording, from 0.")]
OtherModel = Annotated[str | None, Query(description="By name. The default is the map that was shown.")]
Width = Annotated[int | None, Query(description="Adds a sharp picture, as in the stream.")]
_REPORT_HEADERS = {"Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'"}


class RecordingFacts(BaseModel):
    frames: int
    seconds: float
    complete: bool
    started: datetime | None = Field(description="When its first frame was recorded.")
    marks: list[Mark]
    times_ms: list[int] | None = Field(description="Each frame's, from the first. Only with ?times=true.")


@router.get("/cases")
@needs(Permission.WATCH)
def list_cases(
    request: Request, offset: Annotated[int, Query(ge=0)] = 0, limit: Annotated[int, Query(ge=1, le=200)] = 20
) -> catalogue.CasePage:
    """The stored cases, the newest first."""
    return catalogue.case_page(context_of(request).station.data, offset, limit)


@router.get("/cases/{name}")
@needs(Permission.WATCH)
def describe_case(request: Request, name: Name) -> catalogue.CaseContents:
    """A case's recordings, snapshots and labelled frames, by its id."""
    data = context_of(request).station.data
    return catalogue.contents_of(data, catalogue.folder_of(data, name))


@router.get("/cases/{name}/report", response_class=HTMLResponse)
@needs(Permission.WATCH)
def report_case(
    request: Request, name: Name, utc_offset_minutes: Annotated[int, Query(gt=-1440, lt=1440)] = 0
) -> Response:
    """The case as one self-contained page. It carries the case's name."""
    data = context_of(request).station.data
    return HTMLResponse(
        case_report(data, catalogue.folder_of(data, name), utc_offset_minutes), headers=_REPORT_HEADERS
    )


@router.delete("/cases/{name}", status_code=204)
@needs(Permission.CONTROL)
def delete_case(request: Request, name: Name) -> None:
    """Delete an ended case with all its files, for good."""
    context = context_of(request)
    station = context.station
    context.playback.close()
    catalogue.delete_case(station.data, catalogue.folder_of(station.data, name), station.case.id)
    station.case.audit("another case deleted", case=name)


@router.get("/recordings")
@needs(Permission.WATCH)
def list_recordings(request: Request) -> list[catalogue.StoredRecording]:
    """The newest first."""
    return [
        catalogue.StoredRecording.of(path)
        for path in context_of(request).station.data.all("recordings", SUFFIX)
    ]


@router.get("/recordings/{name}")
@needs(Permission.WATCH)
def describe_recording(request: Request, name: Name, times: bool = False) -> RecordingFacts:
    """Its length so far, and where it has teaching, alarms and labelled frames."""
    playback = context_of(request).playback
    marks, recording = playback.marks(name), playback.recording(name)
    seconds = recording.frame_seconds
    return RecordingFacts(
        frames=len(seconds),
        seconds=seconds.max(initial=0),
        complete=recording.complete,
        started=datetime.fromtimestamp(recording.start_ns / 1e9).astimezone() if len(seconds) else None,
        marks=marks,
        times_ms=np.rint(1000 * seconds).astype(int).tolist() if times else None,
    )


@router.get("/recordings/{name}/frames/{place}", response_class=Response, responses=PACKET_RESPONSES)
@needs(Permission.WATCH)
async def recorded_frame(
    request: Request,
    name: Name,
    place: Index,
    model: OtherModel = None,
    band: int | None = None,
    width: Width = None,
) -> Response:
    """One frame with the labels and perfusion that were shown, or with `reason` for why none were.

    The other layers, and all of another model's map, are computed afresh, without smoothing over time.
    """
    recorded, used, tissue_map = await _reviewed(request, name, place, model)
    frame, calibration = recorded.frame, recorded.frame.calibration
    simulated = recorded.origin == Origin.SIMULATED or (
        calibration and calibration.white.conditions.simulated
    )
    header = {
        "frame": frame.number,
        "captured_ns": frame.captured_ns,
        "age_ms": 0,
        "source": frame.origin,
        "calibration": calibration and calibration.id,
        "model": used and used.id,
        "model_name": used and _name_of(request, used),
        "simulated": bool(simulated or (used and used.card.provenance.simulated)),
        "plain": recorded.display.plain,
        "reason": None if tissue_map else recorded.reason,
    }
    wanted, sensor = PictureRequest(band=band, width=width), context_of(request).station.defaults.rig.sensor

    def packet() -> bytes:
        if calibration is None:
            fits = sensor and sensor.frame_shape in (None, frame.pixels.shape)
            return pack(header, {PICTURE: raw_picture(sensor, frame.pixels)} if sensor and fits else {})
        cube = calibration.to_cube(frame.pixels)  # At the sensor's own bands, whichever model made the map.
        shown_band, shown_width = wanted.band_of(cube), wanted.width_for(calibration)
        jpeg = (
            jpeg_bytes(sharp_picture(calibration, frame.pixels, shown_width, shown_band))
            if shown_width
            else b""
        )
        layers = {PICTURE: colour_picture(cube, shown_band)} | (tissue_map.layers if tissue_map else {})
        layers |= recorded.perfusion or {}
        return pack(header | band_facts(cube, shown_band), layers, tissue_map and tissue_map.classes, jpeg)

    return packet_reply(await asyncio.to_thread(packet))


@router.get("/snapshots/{name}/packet", response_class=Response, responses=PACKET_RESPONSES)
@needs(Permission.WATCH)
def snapshot_packet(request: Request, name: Name) -> Response:
    """A snapshot's pictures, labels and perfusion, as they were saved."""
    folder = context_of(request).station.data.find("snapshots", name)
    snapshot, sharp = read_snapshot(folder), folder / "sharp.png"
    record, summary = snapshot.record, snapshot.record.map
    header = {
        "frame": record.frame,
        "source": record.source,
        "simulated": summary.simulated,
        "plain": summary.display.plain,
    }
    classes = {
        label: tissue for label, tissue in summary.classes.items() if label not in (NO_READING, UNDECIDED)
    }
    with reading(sharp, "picture"):
        jpeg = jpeg_bytes(read_png(sharp)) if sharp.exists() else b""
    layers = {PICTURE: snapshot.picture, LABELS: snapshot.labels} | (snapshot.perfusion or {})
    return packet_reply(pack(header, layers, classes, jpeg))


@router.get("/recordings/{name}/frames/{place}/point")
@needs(Permission.WATCH)
async def recorded_point(
    request: Request, name: Name, place: Index, row: int, column: int, model: OtherModel = None
) -> PixelAnswer:
    """Tissue, probabilities and spectrum at one pixel of that frame's map."""
    recorded, _, tissue_map = await _reviewed(request, name, place, model)
    if tissue_map is None:
        raise ConflictError(str(recorded.reason))
    return pixel_answer(tissue_map, row, column)


async def _reviewed(
    request: Request, name: str, index: int, model: str | None
) -> tuple[RecordedFrame, Model | None, TissueMap | None]:
    context = context_of(request)
    other = context.station.library.get(model) if model else None
    async with context.uploads.turn:
        recorded = await asyncio.to_thread(context.playback.frame, name, index)
        used, calibration = other or recorded.model, recorded.frame.calibration
        if used is None or calibration is None:
            return recorded, None, None
        tissue_map = await context.classify(
            CalibratedModel(used, calibration), recorded.frame.pixels, recorded.display
        )
    if other is None and recorded.labels is not None:
        tissue_map = replace(tissue_map, layers=tissue_map.layers | {LABELS: recorded.labels})
    return recorded, used, tissue_map


def _name_of(request: Request, model: Model) -> str:
    """A recording knows its models by identity alone."""
    identities = model.id, model.card.provenance.base_model
    names = (known.name for known in context_of(request).station.library.models if known.id in identities)
    return next(names, model.card.kind) + ", taught" * model.taught
