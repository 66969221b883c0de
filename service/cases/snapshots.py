"""A snapshot is a folder with one frame, its pictures and its map."""

import shutil
from collections.abc import Iterator, Mapping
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
from ...models.maps.drawing import outlined
from ...models.maps.summary import MapSummary
from ..data_folder import DataFolder, new_name
from ..live.results import MappedFrame

FORMAT_VERSION = 1
SNAPSHOT_FILE, OUTLINED_FILE = "snapshot.json", "outlined.png"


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
    outlined: np.ndarray | None = None  # The sharp picture with the borders. Older snapshots have none.


def save_snapshot(
    parent: Path, mapped: MappedFrame, case: str | None, beside: Mapping[str, bytes] | None = None
) -> SnapshotRecord:
    """Write a new folder in `parent`/snapshots, with any files `beside`, whole or not at all. Returns its record."""
    result, sharp = mapped.result, mapped.result.sharp_picture()
    pictures = {
        "picture.png": (colour_picture(mapped.map.cube), result.stamp),
        "sharp.png": (sharp, result.stamp),
        OUTLINED_FILE: (
            outlined(sharp, mapped.map.labels, mapped.map.classes),
            " ".join(word for word in (result.stamp, result.display.plain and "PLAIN") if word),
        ),
    }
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
        **{
            name: png_bytes(stamped(pixels, mark) if mark else pixels)
            for name, (pixels, mark) in pictures.items()
        },
        "map.png": png_bytes(mapped.picture()),
        **{f"{layer.name}.npy": npy_bytes(values) for layer, values in result.layers.items() if layer.stored},
        **(beside or {}),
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
            read_png(folder / OUTLINED_FILE) if (folder / OUTLINED_FILE).exists() else None,
        )
