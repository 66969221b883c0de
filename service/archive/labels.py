"""Labelled frames on disk, with the manifest and class table that `cortimap train` reads."""

import csv
import io
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from ...camera.cube import Cube
from ...camera.formats.cubes import StoredCube, write_cube
from ...camera.formats.images import read_image
from ...core.errors import InputError, reading
from ...core.files import read_versioned, sync, visible_files, write_whole
from ...core.tables import as_text_cell, read_records, whole_number
from ...core.tissue import BRAIN_CLASSES, UNDECIDED, canonical_name, find_label
from ...models.maps.colours import png_bytes
from ...models.teaching.labelling import Region, Stroke

FORMAT_VERSION = 2
_CLASS_TABLE, _MANIFEST = "classes.csv", "manifest.csv"
Report = Callable[[InputError], object]


class LabelledFrame(BaseModel):
    name: str = ""  # That of its files.
    labelled_by: str
    saved: datetime
    recording: str | None = None
    frame: int = Field(description="The frame's number.")
    patient: str | None = None
    other_patient: bool = Field(default=False, description="It was not taken in the case that holds it.")
    simulated: bool


class LabelRecord(LabelledFrame):
    """Version 1 has no strokes, no classes of one's own and no patient."""

    format_version: int = FORMAT_VERSION
    calibration: str
    regions: list[Region | Stroke]


def read_labels(folder: Path, name: str) -> LabelRecord:
    record = read_versioned(folder / "labels" / f"{name}.json", LabelRecord, FORMAT_VERSION, "label record")
    return record.model_copy(update={"name": name})


def read_labelled_cube(folder: Path, name: str) -> Cube:
    stored = read_image(path := folder / "labels" / f"{name}.cube.tif")
    if not isinstance(stored, StoredCube):
        raise InputError(f"{path}: is not a cube")
    return stored.normalised()


def labelled_frames(folder: Path, report: Report) -> list[LabelledFrame]:
    """In the order that they were last saved. A damaged one is reported, and left out."""
    frames = []
    for path in visible_files(folder / "labels", "*.json"):
        try:
            frames.append(LabelledFrame(**vars(read_labels(folder, path.stem))))
        except InputError as error:
            report(error)
    return sorted(frames, key=lambda frame: frame.saved)


def patient_of(folder: Path, report: Report) -> str:
    """The ID that a case's own labels were last saved under, or else the case's id. One case is one patient."""
    stated = [
        frame.patient
        for frame in labelled_frames(folder, report)
        if frame.patient and not frame.other_patient
    ]
    return stated[-1] if stated else folder.name


def known_classes(root: Path, names: Iterable[str]) -> dict[int, str]:
    """The brain's classes, the data folder's own, and `names`. A class has one label in every case."""
    classes = dict(BRAIN_CLASSES)
    for path in (*root.glob(_CLASS_TABLE), *root.glob(f"cases/[!.]*/{_CLASS_TABLE}")):
        classes |= {code: name for code, name, _ in _read_classes(path)}
    for name in map(canonical_name, names):
        if find_label(name, classes) is None:
            if (
                name in ("", "unlabelled", "unlabeled", "undecided", "no reading")
                or max(classes) + 1 >= UNDECIDED
            ):
                raise InputError(f"there cannot be a class named {name!r}")
            classes[max(classes) + 1] = name
    return classes


def write_labels(
    folder: Path, record: LabelRecord, cube: Cube, labels: np.ndarray, classes: dict[int, str], report: Report
) -> None:
    """Write or replace one frame's labels. The record comes last: only frames that have one are in the manifest."""
    if not set(used := np.unique(labels[labels > 0]).tolist()) <= set(BRAIN_CLASSES):
        listed = _read_classes(folder / _CLASS_TABLE) if (folder / _CLASS_TABLE).exists() else []
        rows = {code: (code, classes[code], "") for code in (*BRAIN_CLASSES, *used)} | {
            row[0]: row for row in listed
        }
        _write_table(folder / _CLASS_TABLE, [("code", "name", "role"), *sorted(rows.values())])
    stem = folder / "labels" / record.name
    if not (path := stem.with_suffix(".cube.tif")).exists():
        write_cube(path, cube, reflectance=True, durable=True)
    write_whole(stem.with_suffix(".png"), png_bytes(labels))
    write_whole(stem.with_suffix(".json"), record.model_dump_json(exclude={"name"}).encode())
    _write_manifest(folder, report)


def remove_labels(folder: Path, name: str, report: Report) -> None:
    stem = folder / "labels" / name
    stem.with_suffix(".json").unlink()
    _write_manifest(folder, report)
    for suffix in (".png", ".cube.tif"):
        stem.with_suffix(suffix).unlink(missing_ok=True)
    sync(stem.parent)


def _read_classes(path: Path) -> list[tuple[int, str, str]]:
    """Code, name and role. The roles are the user's to fill in, so they are kept as they are."""
    with reading(path, "class table"):
        return [
            (
                whole_number(record, "code"),
                canonical_name(record.fields["name"]),
                record.fields.get("role", ""),
            )
            for record in read_records(path, ["code", "name"])
        ]


def _write_manifest(folder: Path, report: Report) -> None:
    own = patient_of(folder, report)
    rows = [
        (
            frame.patient if frame.other_patient else own,
            frame.name,
            f"labels/{frame.name}.cube.tif",
            f"labels/{frame.name}.png",
            "yes" if frame.simulated else "no",
        )
        for frame in labelled_frames(folder, report)
    ]
    if rows:
        _write_table(folder / _MANIFEST, [("patient", "capture", "image", "labels", "simulated"), *rows])
    else:
        (folder / _MANIFEST).unlink(missing_ok=True)


def _write_table(path: Path, rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([as_text_cell(str(cell)) for cell in row] for row in rows)
    write_whole(path, text.getvalue().encode())
