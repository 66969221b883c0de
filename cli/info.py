import contextlib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ..core.errors import InputError, reading, size_text
from ..core.progress import showing_progress, tracked
from . import info_results as results
from . import options
from .info_results import Facts
from .output import report_error

_BY_SUFFIX = {
    ".json": results.describe_json,
    ".jsonl": results.describe_audit,
    ".toml": results.describe_settings,
    ".html": results.describe_report,
    ".mp4": results.describe_video,
    ".dcm": results.describe_dicom,
    **dict.fromkeys((".nii", ".gz", ".nrrd"), results.describe_volume),
    **dict.fromkeys((".stl", ".ply", ".obj"), results.describe_surface),
}
_DAMAGE = "lost_to_damage"
_LISTS = {
    "clicks": {"row", "column", "tissue"},
    "a class table": {"code", "name"},
    "a label sheet": {"file", "label"},
}


def info(
    files: Annotated[list[Path], Argument(help="Files or folders.")],
    matrix: options.Matrix = None,
    as_json: Annotated[bool, Option("--json", help="One JSON object a file.")] = False,
) -> None:
    """Describe any file that cortimap reads or writes. Exits with 1 if a recording is damaged."""
    from pydantic_core import to_json

    status = 0
    for path in files:
        try:
            facts = {name: value for name, value in _describe(path, matrix).items() if value is not None}
        except InputError as error:
            report_error(error)
            status = 2
            continue
        status = max(status, int(_DAMAGE in facts))
        if as_json:
            print(to_json({"file": str(path)} | facts).decode())
        else:
            print(
                path,
                *(f"  {name.replace('_', ' ')}: {_text(value)}" for name, value in facts.items()),
                sep="\n",
            )
    if status:
        raise Exit(status)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return (
            ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item not in (None, [], {}))
            or "none"
        )
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1e4 else str(value)


def _describe(path: Path, matrix: str | None) -> Facts:
    from ..camera.formats.envi import envi_header
    from ..camera.formats.images import SUFFIXES
    from ..camera.formats.sensors import is_imec_file

    if not path.exists():
        raise InputError(f"{path}: no such file")
    if path.is_dir():
        return _folder(path)
    match path.suffix.lower():
        case ".onnx":
            return _model(path)
        case ".mcap":
            return _recording(path)
        case suffix if suffix in _BY_SUFFIX:
            return _BY_SUFFIX[suffix](path)
        case ".zip" if not _holds_member(path, ".xml") and _holds_member(path, ".dcm"):
            return results.describe_archive(path)
        case ".xml" if path.with_suffix("").is_file() and path.stem.lower().endswith(".raw"):
            return _images(path.with_suffix(""))
        case ".xml" | ".zip" | ".dat" | "" if envi_header(path) is None and is_imec_file(path):
            return _sensor(path, matrix)
        case ".csv" | ".tsv":
            return _table(path)
        case ".mat":
            return _matlab(path)
        case suffix if suffix in SUFFIXES or envi_header(path):
            return results.describe_picture(path) or _images(path)
        case ".npz" if not _holds_member(path, "x.npy"):
            return results.describe_archive(path)
        case _:
            return _spectra(path)


def _holds_member(path: Path, name: str) -> bool:
    """Whether a zip has a file of this name, or with this suffix."""
    return any(name in (member.lower(), Path(member).suffix.lower()) for member in results.members_of(path))


def _folder(path: Path) -> Facts:
    from ..service.cases.record import CASE_FILE
    from ..service.cases.snapshots import SNAPSHOT_FILE, read_record
    from ..training.datasets.discovery import read_cohort
    from ..training.datasets.manifest import MANIFEST

    if (path / SNAPSHOT_FILE).exists():
        return {"holds": "a snapshot"} | read_record(path).model_dump(mode="json")
    facts = results.describe_folder(path)
    if any(path.rglob(MANIFEST)) or any(path.rglob("*ID*C*.mat")):
        facts = _cohort(read_cohort([path]))
    return facts | results.describe_json(path / CASE_FILE) if (path / CASE_FILE).exists() else facts


def _cohort(cohort: Any) -> Facts:
    pixels = {name: int(cohort.counts[label]) for label, name in cohort.classes.items()}
    return {
        "holds": "labelled data",
        "patients": len(cohort.patients),
        "captures": len(cohort.captures),
        "bands": cohort.bands,
        "pixels": pixels,
    }


def _model(path: Path) -> Facts:
    from ..models.maps.summary import ModelSummary
    from ..models.model import Model
    from ..models.onnx_file import takes_spectra
    from ..spectra.grader import Grader
    from ..training.metrics import key_metrics

    if takes_spectra(path):
        facts = Grader.load(path).card.model_dump(
            mode="json", exclude={"novelty": True, "wavelet": True, "preparation": {"learned"}}
        )
    else:
        facts = ModelSummary.of(Model.load(path)).model_dump(mode="json")
    provenance, accuracy = facts.pop("provenance"), facts.pop("accuracy") or {}
    titles = {
        "shown": "unseen_patients_shown",
        "worst": "worst_patient_shown",
        "plain": "unseen_patients_plain",
    }
    figures = {
        title: {name: accuracy[key][name] for name in key_metrics(accuracy[key])}
        for key, title in titles.items()
        if accuracy.get(key)
    } | {"never_shown": accuracy.get("never_shown") or None}
    return {"holds": "a model"} | facts | provenance | {"points": len(provenance["points"]) or None} | figures


def _recording(path: Path) -> Facts:
    from ..camera.recording.reader import DamageError, Recording

    with Recording(path) as recording, showing_progress():
        losses, first = recording.losses(tracked(range(len(recording)), "Checking", len(recording))), None
        for index in range(len(recording)):
            with contextlib.suppress(DamageError):
                first = recording.frame_header(index)
                break
        return {
            "holds": "a recording" if recording.complete else "a recording that was cut off",
            "frames": len(recording),
            "maps": recording.map_count,
            "layers": recording.layer_counts or None,
            "seconds": float(recording.frame_seconds.max(initial=0)),
            "source": first and first.origin,
            "size": first and size_text(first.shape),
            "attachments": recording.attachment_names,
            "events": dict(Counter(event["type"] for event in recording.events())),
            "gaps": losses.never_recorded,
            _DAMAGE: losses.damage or None,
        }


def _sensor(path: Path, matrix: str | None) -> Facts:
    from ..camera.formats.sensors import matrix_names, read_sensor
    from ..camera.wavelengths import describe_bands

    names = [matrix] if matrix else matrix_names(path)
    sensors = [read_sensor(path, matrix=name) for name in names or [None]]
    sensor = sensors[0]
    return {
        "holds": "a sensor",
        "sensor_id": sensor.serial_number,
        "mosaic": size_text(sensor.pattern),
        "origin": sensor.origin,
        "frame": sensor.frame_shape and size_text(sensor.frame_shape),
        "cube": sensor.frame_shape and size_text(sensor.cube_shape(sensor.frame_shape)),
        "bit_depth": sensor.bit_depth,
        "matrices": {
            name: describe_bands(each.wavelengths)
            for name, each in zip(names or ["unnamed"], sensors, strict=True)
        },
    }


def _table(path: Path) -> Facts:
    from ..core.tables import MAX_TABLE_BYTES, read_rows
    from ..training.datasets.discovery import read_cohort

    if path.stat().st_size > MAX_TABLE_BYTES:
        return _spectra(path)
    with reading(path, "table"):
        rows = read_rows(path)
    words = {cell.lower() for row in rows[:10] for cell in row.cells}
    if {"patient", "labels"} <= words:
        return _cohort(read_cohort([path]))
    for content, columns in _LISTS.items():
        if columns <= words and len(rows[0].cells) < 12:
            return {"holds": content, "rows": len(rows) - 1}
    try:
        return _sensor(path, None)
    except InputError as as_sensor:
        try:
            return _spectra(path)
        except InputError as error:
            raise InputError(f"{as_sensor}; as spectra,{str(error).removeprefix(f'{path}:')}") from error


def _spectra(path: Path) -> Facts:
    from ..spectra.formats.files import read_spectra
    from ..spectra.preparation import flag_of

    spectra = read_spectra(path)
    axis = spectra[0].wavenumbers
    return {
        "holds": "spectra",
        "spectra": len(spectra),
        "wavenumbers": f"{len(axis)} from {axis[0]:g} to {axis[-1]:g} cm-1",
        "labels": dict(Counter(spectrum.label for spectrum in spectra if spectrum.label)) or None,
        "subjects": len({spectrum.subject for spectrum in spectra} - {""}) or None,
        "flagged": dict(Counter(filter(None, (flag_of(spectrum.values) for spectrum in spectra)))) or None,
    }


def _matlab(path: Path) -> Facts:
    from ..camera.formats.arrays import mat_shapes

    with reading(path, "MATLAB file"):
        shapes = mat_shapes(path)
    if any(len(shape) == 3 for shape in shapes.values()):
        return _images(path)
    content = (
        "a SLIM Brain pixel table"
        if "data" in shapes
        else "a SLIM Brain label map"
        if "groundTruthMap" in shapes
        else "arrays"
    )
    return {"holds": content, "variables": {name: size_text(shape) for name, shape in shapes.items()}}


def _images(path: Path) -> Facts:
    import numpy as np

    from ..camera.calibration.references import read_conditions
    from ..camera.formats.images import read_images
    from ..camera.formats.stored_cube import StoredCube
    from ..camera.sensor import PAPER_FRAME_SHAPE
    from ..camera.wavelengths import describe_bands

    images = read_images(path, raw_shape=PAPER_FRAME_SHAPE)
    first = next(images)
    values = first.values if isinstance(first, StoredCube) else first
    limits = [float(reduce(values, axis=None)) for reduce in (np.fmin.reduce, np.fmax.reduce)]
    facts = {
        "size": size_text(values.shape),
        "type": values.dtype.name,
        "values": "{:g} to {:g}".format(*limits),
    }
    if isinstance(first, StoredCube):
        return (
            {"holds": "a cube"}
            | facts
            | {"wavelengths": "none" if first.wavelengths is None else describe_bands(first.wavelengths)}
        )
    if (conditions := read_conditions(path)).kind:
        return {"holds": "a reference"} | facts | conditions.model_dump(mode="json")
    return {"holds": "raw frames", "frames": 1 + sum(1 for _ in images)} | facts
