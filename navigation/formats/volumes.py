"""Volumes in the patient: NIfTI and NRRD files."""

import gzip
import io
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError, size_text
from ...core.files import check_array_size
from ...core.layers import Colour
from ..coordinates import convert_matrix

MAX_VOXELS = 2**27  # 512×512×512.
_NRRD_SPACES = {
    "left-posterior-superior": (1, 1, 1),
    "right-anterior-superior": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "lps": (1, 1, 1),
    "ras": (-1, -1, 1),
    "las": (1, -1, 1),
}


class Volume(NamedTuple):
    values: np.ndarray  # (i, j, k)
    matrix: np.ndarray  # 4×4, from (i, j, k) to LPS.


class Segment(NamedTuple):
    """What a label value means."""

    name: str
    colour: Colour


def volume_format(content: bytes) -> str | None:
    """One of nifti, nrrd and dicom, by content."""
    if content.startswith(b"NRRD"):
        return "nrrd"
    if content[128:132] == b"DICM":
        return "dicom"
    is_nifti = content.startswith(b"\x1f\x8b") or content[344:347] == b"n+1" or content[4:7] == b"n+2"
    return "nifti" if is_nifti else None


def parse_volume(content: bytes) -> Volume:
    """A NIfTI or NRRD file, or all segments of a DICOM Segmentation. Call it within `reading`."""
    match volume_format(content):
        case "nifti":
            volume = _parse_nifti(content)
        case "nrrd":
            volume = _parse_nrrd(content)
        case "dicom":
            from .dicom import parse_segmentation

            volume = parse_segmentation(content)
        case _:
            raise InputError("has unknown content; expected NIfTI, NRRD or a DICOM Segmentation")
    spacings = np.linalg.svdvals(volume.matrix[:3, :3]) if np.isfinite(volume.matrix).all() else np.zeros(1)
    if not (spacings.min() >= 0.01 and spacings.max() <= 20):
        raise InputError(f"has voxels of {spacings.min():g} to {spacings.max():g} mm; expected 0.01 to 20 mm")
    return volume


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 3 or math.prod(shape[3:]) != 1:
        raise InputError(f"holds a {size_text(shape)} array; expected one volume of three dimensions")
    check_array_size(shape, MAX_VOXELS)


def _parse_nifti(content: bytes) -> Volume:
    import nibabel

    stream: Any = gzip.GzipFile(fileobj=io.BytesIO(content)) if content[0] == 0x1F else io.BytesIO(content)
    kind = nibabel.Nifti2Image if stream.read(7)[4:] == b"n+2" else nibabel.Nifti1Image
    stream.seek(0)
    image: Any = kind.from_stream(stream)
    _check_shape(image.shape)
    if not (image.header["sform_code"] or image.header["qform_code"]):
        raise InputError("does not say where it lies in the patient: it has neither an sform nor a qform")
    unit = {"meter": 1e3, "micron": 1e-3}.get(image.header.get_xyzt_units()[0], 1)
    matrix = convert_matrix(np.diag([unit, unit, unit, 1]) @ image.affine, "RAS")
    return Volume(np.asarray(image.dataobj).reshape(image.shape[:3]), matrix)


def _parse_nrrd(content: bytes) -> Volume:
    import nrrd

    header: Any = nrrd.read_header(stream := io.BytesIO(content))
    if "data file" in header or "datafile" in header:
        raise InputError("keeps its voxels in another file; expected one .nrrd file")
    _check_shape(shape := tuple(header["sizes"].tolist()))
    signs = _NRRD_SPACES.get(header.get("space", "").lower())
    if signs is None or "space directions" not in header or "space origin" not in header:
        raise InputError(
            "does not say where it lies in the patient: expected a space, its directions and origin"
        )
    body, encoding = content[stream.tell() :], header["encoding"]
    if encoding in ("gzip", "gz"):  # Here, where its size can be bounded.
        body, header["encoding"] = gzip.GzipFile(fileobj=io.BytesIO(body)).read(8 * math.prod(shape)), "raw"
    elif encoding != "raw":
        raise InputError(f"has the encoding {encoding}; expected raw or gzip")
    values = nrrd.read_data(header, io.BytesIO(body))
    matrix = np.c_[np.array(header["space directions"])[:3].T, header["space origin"]] * np.c_[list(signs)]
    return Volume(values.reshape(shape[:3]), np.r_[matrix, [[0, 0, 0, 1]]])


def nifti_bytes(labels: Volume, description: str, *, compressed: bool) -> bytes:
    import nibabel

    affine = convert_matrix(labels.matrix, "RAS")
    image: Any = nibabel.Nifti1Image(labels.values, affine)
    image.set_sform(affine, "scanner")
    image.set_qform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.header.set_intent("label")
    image.header["descrip"] = description.encode()[:79]
    return gzip.compress(image.to_bytes(), 1) if compressed else image.to_bytes()


def colour_table_bytes(segments: Mapping[int, Segment], description: str) -> bytes:
    """3D Slicer's .ctbl, since NIfTI holds no names."""
    lines = (
        f"{label} {'_'.join(name.split())} {red} {green} {blue} 255\n"
        for label, (name, (red, green, blue)) in segments.items()
    )
    return f"# {description}\n0 none 0 0 0 0\n{''.join(lines)}".encode()


def nrrd_bytes(labels: Volume, segments: Mapping[int, Segment], description: str) -> bytes:
    """With the fields that make 3D Slicer open it as a segmentation, with names and colours."""
    import nrrd

    header = {
        "space": "left-posterior-superior",
        "space directions": labels.matrix[:3, :3].T,
        "space origin": labels.matrix[:3, 3],
        "kinds": ["domain"] * 3,
        "content": description,
    }
    extent = " ".join(str(end) for size in labels.values.shape for end in (0, size - 1))
    for number, (label, (name, colour)) in enumerate(segments.items()):
        fields = {
            "ID": f"label_{label}",
            "Name": " ".join(name.split())
            .encode("ascii", "backslashreplace")
            .decode(),  # NRRD headers are ASCII.
            "Color": " ".join(f"{channel / 255:.4f}" for channel in colour),
            "LabelValue": label,
            "Layer": 0,
            "Extent": extent,
        }
        header |= {f"Segment{number}_{key}": str(value) for key, value in fields.items()}
    nrrd.write(stream := io.BytesIO(), labels.values, header, compression_level=1)
    return stream.getvalue()
