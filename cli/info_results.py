"""What `cortimap info` says of the files that cortimap writes, and of its settings."""

import json
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from ..core.errors import InputError, reading, require_extra, size_text
from ..core.files import MAX_FRAME_VALUES, read_limited, visible_files

Facts = dict[str, Any]

_MAX_TEXT_BYTES, _MAX_ANATOMY_BYTES = 2**26, 2**29
_JSON_KINDS = {  # By keys that only this kind has.
    "a map's summary": {"shares", "classes"},
    "a snapshot's record": {"captured", "mark"},
    "a case": {"id", "started", "references"},
    "a replay's comparison": {"frames_differing"},
    "an evaluation's figures": {"kinds"},
    "a cube's wavelengths": {"wavelengths_nm"},
    "taught points": {"entries"},
    "a labelled frame's record": {"regions"},
    "a lens": {"focal_px"},
    "the peaks of spectra": {"peaks"},
    "a search's checkpoint": {"fitness"},
}


def _text(path: Path) -> str:
    return read_limited(path, _MAX_TEXT_BYTES).decode("utf-8-sig")


def _brief(value: Any) -> Any:
    """Short, flat values as they are, and others by their length."""
    if not isinstance(value, dict | list):
        return value
    items = list(value.values() if isinstance(value, dict) else value)
    flat = len(items) <= 12 and not any(isinstance(item, dict | list) for item in items)
    return value if flat else f"{len(items)} entries"


def describe_json(path: Path) -> Facts:
    with reading(path, "JSON file"):
        if not isinstance(fields := json.loads(_text(path)), dict):
            return {"holds": "JSON", "content": _brief(fields)}
    kind = next((kind for kind, keys in _JSON_KINDS.items() if keys <= set(fields)), "JSON")
    return {"holds": kind} | {
        name: _brief(value) for name, value in fields.items() if name not in ("holds", "file")
    }


def describe_audit(path: Path) -> Facts:
    with reading(path, "audit trail"):
        lines = _text(path).splitlines()
    events = [match[1] for line in lines if (match := re.search(r'"type": "([^"]*)".*}$', line))]
    return {
        "holds": "an audit trail",
        "events": dict(Counter(events)),
        "cut_lines": len(lines) - len(events) or None,
    }


def describe_settings(path: Path) -> Facts:
    """Names only, because a value may be a token."""
    with reading(path, "TOML file"):
        return {"holds": "settings", "sets": list(tomllib.loads(_text(path)))}


def describe_report(path: Path) -> Facts:
    with reading(path, "report"):
        title = re.search(r"<title>(.*?)</title>", _text(path))
    return {"holds": "a report", "title": title and title[1]}


def describe_video(path: Path) -> Facts:
    import cv2

    video = cv2.VideoCapture(str(path.absolute()))
    frames, fps, rows, columns = map(
        video.get,
        (cv2.CAP_PROP_FRAME_COUNT, cv2.CAP_PROP_FPS, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH),
    )
    video.release()
    if min(frames, fps) <= 0:
        raise InputError(f"{path}: not a readable video; it may be cut off or damaged")
    size = size_text((int(rows), int(columns)))
    return {"holds": "a video", "frames": int(frames), "seconds": frames / fps, "size": size}


def describe_dicom(path: Path) -> Facts:
    require_extra("dicom", "pydicom")
    import pydicom

    with reading(path, "DICOM file"):
        dataset = pydicom.dcmread(path, stop_before_pixels=True)
        return {
            "holds": f"DICOM {dataset.SOPClassUID.name.removesuffix(' Storage')}",
            "description": dataset.get("SeriesDescription"),
            "size": size_text((dataset.get("Rows", 0), dataset.get("Columns", 0))),
            "frames": int(dataset.get("NumberOfFrames", 1)),
            "segments": [segment.SegmentLabel for segment in dataset.get("SegmentSequence", [])] or None,
        }


def describe_volume(path: Path) -> Facts:
    import numpy as np

    from ..navigation.formats.volumes import parse_volume

    with reading(path, "volume"):
        values, matrix = parse_volume(read_limited(path, _MAX_ANATOMY_BYTES))
    return {
        "holds": "a volume",
        "size": size_text(values.shape),
        "voxel_mm": np.linalg.norm(matrix[:3, :3], axis=0).tolist(),
        "values": f"{values.min():g} to {values.max():g}",
    }


def describe_surface(path: Path) -> Facts:
    import numpy as np

    from ..navigation.formats.meshes import parse_surface

    with reading(path, "surface"):
        content = read_limited(path, _MAX_ANATOMY_BYTES)
        surface = parse_surface(
            content, "RAS" if b"SPACE=RAS" in content[:1000] else "LPS"
        )  # Sizes fit both.
    points, faces = (
        (surface, None) if isinstance(surface, np.ndarray) else (surface.vertices, len(surface.faces))
    )
    return {
        "holds": "a surface",
        "points": len(points),
        "faces": faces,
        "extent_mm": np.ptp(points, axis=0).tolist(),
    }


def members_of(path: Path) -> list[str]:
    import zipfile

    with reading(path, "archive"), zipfile.ZipFile(path) as archive:
        return archive.namelist()


def describe_archive(path: Path) -> Facts:
    return {"holds": "an archive", "files": _brief(members_of(path))}


def describe_picture(path: Path) -> Facts | None:
    """For a PNG or .npy that is a colour picture, labels or a map of figures. None if it is a frame or a cube."""
    import numpy as np

    from ..camera.formats.arrays import format_of, read_npy, read_png
    from ..core.layers import PERFUSION_LAYERS

    with reading(path, "frame or cube"):
        if (format_ := format_of(path)) not in ("png", "npy"):
            return None
        values = read_png(path, MAX_FRAME_VALUES) if format_ == "png" else read_npy(path)
    facts = {"size": size_text(values.shape)}
    if layer := next((one for one in PERFUSION_LAYERS if path.name.endswith(f"{one.name}.npy")), None):
        known = values[np.isfinite(values)]
        facts |= {"unit": layer.unit, "known": f"{known.size / values.size:.0%}"}
        limits = {"values": f"{known.min():+.0f} to {known.max():+.0f}"} if known.size else {}
        return {"holds": f"a {layer.name.replace('-', ' ')}"} | facts | limits
    if format_ == "png" and values.ndim == 3:
        if values.shape[2] > 2 and np.ptp(values[..., :3], axis=2).any():
            return {"holds": "a colour picture"} | facts
        values = values[..., 0]
    if values.ndim == 2 and values.dtype.kind in "bui":
        # A sensor's noise leaves many more values, or at least no patches of one.
        patches = np.mean(values[:, 1:] == values[:, :-1]) > 0.7 if values.shape[1] > 1 else False
        if (patches or "labels" in path.name) and len(
            (found := np.unique(values, return_counts=True))[0]
        ) <= 32:
            return (
                {"holds": "labels"}
                | facts
                | {"pixels": dict(zip(*(each.tolist() for each in found), strict=True))}
            )
    elif values.ndim != 3 and not (values.ndim == 2 and values.min() >= 0 and values.max() > 2):
        limits = (reduce(values, axis=None) for reduce in (np.fmin.reduce, np.fmax.reduce))
        return {"holds": "an array"} | facts | {"values": "{:g} to {:g}".format(*limits)}
    return None


def describe_folder(path: Path) -> Facts:
    """A folder of no special kind, by how many files of each suffix lie at any depth."""
    suffixes = Counter(file.suffix.lower() or "without a suffix" for file in visible_files(path, "**/*"))
    return {"holds": "files", "files": dict(suffixes.most_common())}
