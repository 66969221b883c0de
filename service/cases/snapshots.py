"""A snapshot is a folder with one frame, its picture and its map."""

import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from ...camera.formats.arrays import npy_bytes, read_npy, read_png, tiff_bytes
from ...camera.frame import Origin
from ...camera.picture import colour_picture
from ...core.errors import InputError, reading
from ...core.files import read_versioned, sync, write_whole
from ...models.maps.colours import png_bytes, stamped
from ...models.maps.summary import MapSummary
from ..data_folder import DataFolder, new_name
from ..live.results import MappedFrame

FORMAT_VERSION = 1
SNAPSHOT_FILE = "snapshot.json"


class SnapshotRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    case: str | None
    frame: int
    captured: datetime
    source: Origin
    mark: str | None  # REPLAY or SIMULATED, unless it shows the patient.
    map: MapSummary


class Snapshot(NamedTuple):
    record: SnapshotRecord
    picture: np.ndarray
    colour_map: np.ndarray
    labels: np.ndarray


def save_snapshot(parent: Path, mapped: MappedFrame, case: str | None) -> SnapshotRecord:
    result, picture = mapped.result, colour_picture(mapped.map.cube)
    record = SnapshotRecord(
        name=new_name(),
        case=case,
        frame=result.frame.number,
        captured=datetime.fromtimestamp(result.frame.captured_ns / 1e9, UTC),
        source=result.frame.origin,
        mark=result.stamp,
        map=MapSummary.of(mapped.map, result.calibrated_model, result.display),
    )
    files = {
        "frame.tif": tiff_bytes(result.frame.pixels),
        "picture.png": png_bytes(stamped(picture, result.stamp) if result.stamp else picture),
        "map.png": png_bytes(mapped.picture()),
        **{f"{layer.name}.npy": npy_bytes(values) for layer, values in result.layers.items() if layer.stored},
        SNAPSHOT_FILE: record.model_dump_json(indent=2).encode(),
    }
    scratch = parent / "snapshots" / f".{record.name}"
    try:
        for name, content in files.items():
            write_whole(scratch / name, content)
        scratch.rename(scratch.with_name(record.name))
        sync(scratch.parent)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return record


def read_record(folder: Path) -> SnapshotRecord:
    return read_versioned(folder / SNAPSHOT_FILE, SnapshotRecord, FORMAT_VERSION, "snapshot")


def list_records(data: DataFolder) -> Iterator[SnapshotRecord]:
    """The newest first. A damaged one is reported to `data`, and left out."""
    for folder in data.all("snapshots"):
        try:
            yield read_record(folder)
        except InputError as error:
            data.report_damage(error)


def read_snapshot(folder: Path) -> Snapshot:
    record = read_record(folder)
    with reading(folder, "snapshot"):
        return Snapshot(
            record,
            read_png(folder / "picture.png"),
            read_png(folder / "map.png"),
            np.array(read_npy(folder / "labels.npy")),
        )
