"""Snapshots, and their export as DICOM."""

import asyncio
import io
import zipfile
from typing import Literal

from fastapi import Request, Response

from ....navigation.formats.dicom import dicom_bytes
from ....navigation.formats.stored import PLACEMENT_FILE, placement_bytes
from ...cases.snapshots import SnapshotRecord, list_records, read_snapshot, save_snapshot
from ...faults import ConflictError, NotFoundError
from ...links import dicom
from ..access import Permission
from ..context import Name, audited, case_of, context_of
from ..replies import BINARY, PNG
from ..routing import declared_router, needs

ZIP = "application/zip"

router = declared_router("Snapshots", "/v1/snapshots")


@router.post("", status_code=201)
@needs(Permission.CONTROL)
async def take_snapshot(request: Request, frame: int | None = None) -> SnapshotRecord:
    """Save the live frame, or a held one, with its picture and map, and its place in the patient if known."""
    mapped = await context_of(request).mapped(frame)

    def save() -> SnapshotRecord:
        with audited(request, "snapshot taken") as action:
            registration = action.case.navigation.registration_if_any(mapped.result)
            placement = registration and {
                PLACEMENT_FILE: placement_bytes(registration.placed, registration.camera)
            }
            record = save_snapshot(action.case.writable_folder(), mapped, action.case.id, placement)
            action.details["name"] = action.case.last_snapshot = record.name
        return record

    return await asyncio.to_thread(save)


@router.get("")
@needs(Permission.WATCH)
def list_snapshots(request: Request) -> list[SnapshotRecord]:
    """The newest first. A damaged one is left out, and named in the state's `damaged`."""
    return list(list_records(context_of(request).station.data))


@router.get("/{name}/{part}.png", response_class=Response, responses={200: {"content": {PNG: BINARY}}})
@needs(Permission.WATCH)
def snapshot_image(
    request: Request, name: Name, part: Literal["picture", "map", "sharp", "outlined", "perfusion"]
) -> Response:
    """A snapshot's picture, map or perfusion; or its picture at the sensor's resolution, plain or outlined."""
    if not (path := context_of(request).station.data.find("snapshots", name) / f"{part}.png").exists():
        raise NotFoundError(f"the snapshot {name} has no {part}.png")
    return Response(path.read_bytes(), media_type=PNG)


@router.post("/{name}/dicom", response_class=Response, responses={200: {"content": {ZIP: BINARY}}})
@needs(Permission.CONTROL)
def export_dicom(request: Request, name: Name, patient: dicom.Patient, send: bool = False) -> Response:
    """Secondary Capture and Segmentation files, zipped. With `send`, they also go to the configured DICOM peer."""
    station = context_of(request).station
    datasets = dicom.to_dicom(read_snapshot(station.data.find("snapshots", name)), patient)
    if send:
        if station.settings.dicom_peer is None:
            raise ConflictError("the service was started without --dicom-peer")
        dicom.send(list(datasets.values()), station.settings.dicom_peer)
    case_of(request).audit("snapshot exported", name=name, sent=send)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file_name, dataset in datasets.items():
            archive.writestr(file_name, dicom_bytes(dataset))
    return Response(buffer.getvalue(), media_type=ZIP)
