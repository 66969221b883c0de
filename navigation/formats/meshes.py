"""Surfaces from files: STL, PLY and OBJ meshes, point clouds, and masks."""

import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...camera.formats.arrays import Upload, format_of, read_npy
from ...core.errors import InputError, size_text
from ..coordinates import MAX_COORDINATE_MM, System, convert, lengths, transformed
from ..surface import Mesh, SurfaceKind, without_unused
from .volumes import Volume, parse_volume, volume_format

MAX_FACES = MAX_POINTS = 2_000_000
_MIN_SIZE_MM = 5.0
_MASK_BLUR_MM = 0.7


def parse_surface(content: bytes, system: System | None) -> Mesh | np.ndarray:
    """A mesh, a mask's surface, or a cloud's (n, 3) points, in LPS. Call it within `reading`.

    A mask states its own coordinates. Other files need `system`, unless 3D Slicer wrote it into their header.
    """
    if volume_format(content):
        return mask_surface(parse_volume(content), "mask")
    stated = re.search(rb"SPACE=(LPS|RAS)", content[:1000])
    own = stated and ("LPS" if stated[1] == b"LPS" else "RAS")
    if own and system and own != system:
        raise InputError(f"says that it is in {own}, not {system}")
    if (system := system or own) is None:
        raise InputError("does not name its coordinates; expected system=LPS or system=RAS")
    vertices, faces = _parse_geometry(content)
    if (
        len(vertices) > MAX_POINTS * 3
        or len(faces) > MAX_FACES
        or (len(vertices) > MAX_POINTS and not len(faces))
    ):
        raise InputError(f"has {len(faces) or len(vertices):,} faces or points; the limit is {MAX_FACES:,}")
    if len(faces):
        if faces.min() < 0 or faces.max() >= len(vertices):
            raise InputError("has a face whose corner does not exist")
        vertices, faces = without_unused(vertices, faces)
    else:  # Depth cameras write NaN or zeros where they saw nothing.
        vertices = vertices[np.isfinite(vertices).all(axis=1) & vertices.any(axis=1)]
    if not (len(vertices) and np.abs(vertices).max() <= MAX_COORDINATE_MM):
        raise InputError("holds no points, or some that are not millimetres in a patient")
    if (size := np.ptp(vertices, axis=0).max()) < _MIN_SIZE_MM:
        raise InputError(f"is {size:.3g} across; expected millimetres, not metres")
    vertices = convert(vertices, system)
    return Mesh.exact(vertices, faces, "mesh") if len(faces) else vertices


def mask_surface(volume: Volume, kind: SurfaceKind) -> Mesh:
    """The smoothed boundary of the voxels that are not zero, with normals that point outwards."""
    from scipy import ndimage
    from skimage.measure import marching_cubes

    mask = volume.values != 0
    if volume.values.dtype.kind == "f":
        mask &= ~np.isnan(volume.values)
    if not 0 < (share := np.count_nonzero(mask) / mask.size) <= 0.9:
        raise InputError(f"is not zero in {share:.0%} of its voxels; expected a mask, with zero outside")
    marked = [np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    box = tuple(slice(along[0], along[-1] + 1) for along in marked)
    spacing = lengths(volume.matrix[:3, :3].T)
    blur = np.maximum(
        _MASK_BLUR_MM / spacing, 0.5
    )  # Without it, the voxels' steps would add a tenth to areas.
    margin = int(2 * blur.max()) + 1
    field = ndimage.gaussian_filter(np.pad(mask[box], margin).astype(np.float32), blur, mode="constant")
    if field.max() <= 0.5:
        raise InputError("marks only scattered voxels; expected a solid mask")
    step = max(1, int(0.8 / spacing.max()))
    corners, faces, _, _ = marching_cubes(field, 0.5, step_size=step, allow_degenerate=False)
    if len(faces) > MAX_FACES:
        raise InputError(f"has a surface of {len(faces):,} faces; the limit is {MAX_FACES:,}")
    vertices = transformed(volume.matrix, corners + [part.start - margin for part in box])
    enclosed = np.linalg.det((vertices - vertices.mean(axis=0))[faces]).sum()
    return Mesh.exact(vertices, faces if enclosed > 0 else faces[:, ::-1], kind)


def ply_bytes(
    vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray, labels: np.ndarray, comments: Sequence[str]
) -> bytes:
    """A mesh in LPS whose vertices have RGB colours and labels."""
    import trimesh

    mesh: Any = trimesh.Trimesh(
        vertices, faces, vertex_colors=colours, vertex_attributes={"label": labels}, process=False
    )
    lines = "".join(f"comment {line}\n" for line in ("SPACE=LPS", *comments)).encode(
        "ascii", "backslashreplace"
    )
    return mesh.export(file_type="ply").replace(b"element ", lines + b"element ", 1)


def _parse_geometry(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Vertices, and faces if there are any."""
    import trimesh

    no_faces = np.empty((0, 3), int)
    if format_of(upload := Upload(content, "it")) == "npy":
        points = read_npy(upload, 3 * MAX_POINTS)
        if points.ndim < 2 or points.shape[-1] != 3:
            raise InputError(f"holds a {size_text(points.shape)} array; expected points of three values")
        return points.reshape(-1, 3).astype(np.float64), no_faces
    if len(content) == 84 + 50 * int.from_bytes(content[80:84], "little"):
        kind = "stl"
    else:
        text = content.removeprefix(b"\xef\xbb\xbf").lstrip()
        kind = "ply" if text[:3] == b"ply" else "stl" if text[:5].lower() == b"solid" else "obj"
        if kind == "obj" and not re.search(rb"^v[ \t]", text, re.MULTILINE):
            raise InputError(
                "has unknown content; expected STL, PLY, OBJ, points as .npy, or a NIfTI or NRRD mask"
            )
        content = text.replace(b"\t", b" ") if kind == "obj" else text  # trimesh would skip such lines.
    scene: Any = trimesh.load_scene(io.BytesIO(content), kind, process=False, skip_materials=True)
    if not scene.geometry:
        return np.empty((0, 3)), no_faces
    found = scene.to_geometry()
    return np.asarray(found.vertices, np.float64), np.asarray(getattr(found, "faces", no_faces))
