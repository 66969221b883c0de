"""A snapshot is a folder with one frame, its picture and its map."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from ..camera.array_files import npy_bytes, read_npy, read_png, tiff_bytes
from ..camera.frame import Origin
from ..camera.picture import colour_picture
from ..core.errors import reading, validated
from ..core.files import check_version, read_limited, write_whole
from ..models.colours import png_bytes, stamped
from ..models.summary import MapSummary
from .data_folder import new_name
from .view import Mapped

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


def save_snapshot(parent: Path, mapped: Mapped, case: str | None) -> SnapshotRecord:
    view, picture = mapped.view, colour_picture(mapped.map.cube)
    record = SnapshotRecord(
        name=new_name(),
        case=case,
        frame=view.frame.number,
        captured=datetime.fromtimestamp(view.frame.captured_ns / 1e9, UTC),
        source=view.frame.origin,
        mark=view.stamp,
        map=MapSummary.of(mapped.map, view.setup, view.display),
    )
    files = {
        "frame.tif": tiff_bytes(view.frame.pixels),
        "picture.png": png_bytes(stamped(picture, view.stamp) if view.stamp else picture),
        "map.png": png_bytes(mapped.picture()),
        "labels.npy": npy_bytes(mapped.map.labels),
        SNAPSHOT_FILE: record.model_dump_json(indent=2).encode(),
    }
    scratch = parent / "snapshots" / f".{record.name}"
    try:
        for name, content in files.items():
            write_whole(scratch / name, content)
        scratch.rename(scratch.with_name(record.name))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return record


def read_record(folder: Path) -> SnapshotRecord:
    with reading(folder / SNAPSHOT_FILE, "snapshot"):
        fields = json.loads(read_limited(folder / SNAPSHOT_FILE, 2**20))
        check_version(fields.get("format_version"), FORMAT_VERSION)
        return validated(SnapshotRecord, fields)


def read_snapshot(folder: Path) -> Snapshot:
    record = read_record(folder)
    with reading(folder, "snapshot"):
        return Snapshot(
            record,
            read_png(folder / "picture.png"),
            read_png(folder / "map.png"),
            np.array(read_npy(folder / "labels.npy")),
        )
