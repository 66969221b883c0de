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
from ...core.layers import PERFUSION_LAYERS, Layers
from ...models.maps.colours import png_bytes, stamped
from ...models.maps.drawing import outlined
from ...models.maps.summary import MapSummary
from ...models.perfusion.figure import perfusion_figure
from ..data_folder import DataFolder, new_name
from ..live.results import MappedFrame

FORMAT_VERSION = 1
SNAPSHOT_FILE, OUTLINED_FILE, PERFUSION_FILE = "snapshot.json", "outlined.png", "perfusion.png"


class SnapshotRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    case: str | None
    frame: int
    captured: datetime
    source: Origin
    mark: str | None  # REPLAY or SIMULATED, unless it shows the patient.
    map: MapSummary
    perfusion_baseline: str | None = None  # If it has perfusion layers: ../../perfusion/baseline-<this>.tif.


class Snapshot(NamedTuple):
    record: SnapshotRecord
    picture: np.ndarray
    colour_map: np.ndarray
    labels: np.ndarray
    outlined: np.ndarray | None = None  # The sharp picture with the borders. Older snapshots have none.
    perfusion: Layers | None = None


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
        perfusion_baseline=result.perfusion and result.perfusion.baseline,
    )
    if result.perfusion:
        figure = perfusion_figure(pictures["picture.png"][0], result.perfusion.layers)
        pictures[PERFUSION_FILE] = figure, result.stamp
    files = {
        "frame.tif": tiff_bytes(result.frame.pixels),
        **{
            name: png_bytes(stamped(pixels, mark) if mark else pixels, photograph=True)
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
    record, files = read_record(folder), {layer: folder / f"{layer.name}.npy" for layer in PERFUSION_LAYERS}
    with reading(folder, "snapshot"):
        return Snapshot(
            record,
            read_png(folder / "picture.png"),
            read_png(folder / "map.png"),
            np.array(read_npy(folder / "labels.npy")),
            read_png(folder / OUTLINED_FILE) if (folder / OUTLINED_FILE).exists() else None,
            {layer: np.array(read_npy(path), np.float32) for layer, path in files.items() if path.exists()},
        )
