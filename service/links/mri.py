"""A registered snapshot in the patient's MRI: labels on the scan's grid, and a coloured mesh."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, naming, reading
from ...core.files import read_limited, write_whole
from ...core.tissue import Role, brain_roles, with_role
from ...navigation.formats.dicom import Series, dicom_bytes, read_series, segmentation_of
from ...navigation.formats.meshes import ply_bytes
from ...navigation.formats.stored import PLACEMENT_FILE, parse_placement
from ...navigation.formats.volumes import (
    Volume,
    colour_table_bytes,
    nifti_bytes,
    nrrd_bytes,
    parse_volume,
    volume_format,
)
from ...navigation.placed_map import PlacedMap
from ..cases.snapshots import Snapshot, read_snapshot
from .dicom import describe, description_of, segments_of

_MAX_FILE_BYTES = 2**30
_SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".dcm", ".ply")


def export_to_mri(
    folder: Path, reference: Path | None, out: Path, patient_id: str | None = None
) -> tuple[list[Path], Any]:
    """Write the snapshot in `folder`. Returns the files, and the DICOM Segmentation if one of them is that.

    `out`'s suffix picks the format. Without one it is a folder, and gets the reference's own format.
    """
    snapshot = read_snapshot(folder)
    placed = PlacedMap(_read_placement(folder, snapshot), snapshot.labels)
    suffix = next((suffix for suffix in _SUFFIXES if out.name.lower().endswith(suffix)), None)
    if suffix is None and out.suffix and not out.is_dir():
        raise InputError(f"{out}: expected a folder, or a name that ends in {', '.join(_SUFFIXES)}")
    stem = out.with_name(out.name[: -len(suffix)]) if suffix else out / "tissue-map"
    files, segmentation = {".ply": _mesh_bytes(placed, snapshot)}, None
    if reference and suffix != ".ply":
        grid, own_suffix = _read_reference(reference)
        suffix, segments, about = (
            suffix or own_suffix,
            segments_of(snapshot),
            description_of(snapshot, "tissue map"),
        )
        with naming(reference):
            shape = grid.shape if isinstance(grid, Series) else grid.values.shape
            critical = with_role(Role.CRITICAL, brain_roles(snapshot.record.map.classes))
            labels = Volume(placed.on_grid(shape, grid.matrix, critical), grid.matrix)
            if suffix == ".dcm":
                segmentation = _segmentation(snapshot, labels, grid, patient_id)
                files[suffix] = dicom_bytes(segmentation)
            elif suffix.endswith(".nrrd"):
                files[suffix] = nrrd_bytes(labels, segments, about)
            else:
                files[suffix] = nifti_bytes(labels, about, compressed=suffix.endswith(".gz"))
                files[".ctbl"] = colour_table_bytes(segments, about)
    paths = {stem.with_name(stem.name + suffix): content for suffix, content in files.items()}
    if reference and any(path.exists() and path.samefile(reference) for path in paths):
        raise InputError(f"{reference}: is one of the inputs; choose another --out")
    for path, content in paths.items():
        write_whole(path, content)
    return list(paths), segmentation


def _read_placement(folder: Path, snapshot: Snapshot) -> np.ndarray:
    if not (path := folder / PLACEMENT_FILE).exists():
        raise InputError(
            f"{folder}: was taken while the camera was not registered, so it has no place in the MRI"
        )
    with reading(path, "placement"):
        return parse_placement(read_limited(path, _MAX_FILE_BYTES), snapshot.labels.shape)


def _read_reference(path: Path) -> tuple[Series | Volume, str]:
    """The scan, and the suffix of labels in its own format."""
    if not path.is_dir():
        with reading(path, "NIfTI, NRRD or DICOM file"):
            content = read_limited(path, _MAX_FILE_BYTES)
            if (kind := volume_format(content)) != "dicom":
                return parse_volume(content), ".seg.nrrd" if kind == "nrrd" else ".nii.gz"
    return read_series(path), ".dcm"


def _segmentation(snapshot: Snapshot, labels: Volume, series: Series | Volume, patient_id: str | None) -> Any:
    if not isinstance(series, Series):
        raise InputError("is not DICOM, and a DICOM Segmentation must refer to a series; write NIfTI or NRRD")
    if patient_id not in (None, found := series.datasets[0].get("PatientID")):
        raise InputError(f"is of the patient {found}, not {patient_id}")
    frames = labels.values.T[series.frames]
    segmentation = segmentation_of(series.datasets, frames, segments_of(snapshot), omit_empty_frames=True)
    describe(segmentation, snapshot, "tissue map")
    return segmentation


def _mesh_bytes(placed: PlacedMap, snapshot: Snapshot) -> bytes:
    vertices, faces, labels = placed.mesh()
    colours, segments = np.zeros((256, 3), np.uint8), segments_of(snapshot)
    colours[list(segments)] = [segment.colour for segment in segments.values()]
    names = [f"label {label}: {' '.join(segment.name.split())}" for label, segment in segments.items()]
    return ply_bytes(
        vertices, faces, colours[labels], labels, [description_of(snapshot, "tissue map"), *names]
    )
