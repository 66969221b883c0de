"""A map as OpenIGTLink messages. All are in RAS: 3D Slicer takes everything as that, whatever it is marked."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ...core.tissue import NO_READING, find_label
from ...navigation.coordinates import convert, convert_matrix
from ...navigation.placed_map import PlacedMap
from ...navigation.registration import Registration
from ..live.results import FrameResult, MappedFrame
from . import igtl_messages as igtl

_MESH_VERTICES = 8000  # At most about so many, so that a slow link and Slicer keep up.
_VOXEL_MM = 1.0
_MAX_VOXELS = 2**18


class Output(NamedTuple):
    kind: str
    message: bytes
    blank: Callable[[], bytes]  # The message that takes it off a viewer's screen.


Outputs = dict[str, Output]  # By device name.


@lru_cache(1)
def images(result: FrameResult, registration: Registration | None) -> Outputs:
    """On the camera's own grid always; on a plane in the patient while registered. Made once for all clients."""
    assert result.map is not None
    outputs = {}
    for name, picture in (("Labels", result.map.labels), ("Colours", _colours(result))):
        outputs[name] = _image(name, picture[None], np.eye(4), result)
        if registration:
            flat, matrix = registration.flattened(picture)
            outputs[f"Patient{name}"] = _image(
                f"Patient{name}", flat[None], convert_matrix(matrix, "RAS"), result
            )
    return outputs


@lru_cache(1)
def solids(result: FrameResult, registration: Registration) -> Outputs:
    """The map on its surface, its tumour alone, and a colour volume that any slice can cut."""
    assert result.map is not None
    labels, colours = result.map.labels, _colours(result)
    tumour, thinned = labels == find_label("tumour", result.map.classes), _thinning(labels.shape)
    pixels = np.arange(labels.size).reshape(labels.shape)
    outputs = {}
    for name, points, numbers in (
        ("PatientSurface", registration.placed, pixels[thinned]),
        (
            "PatientTumour",
            np.where(tumour[..., None], registration.placed, np.nan),
            pixels[_box_around(tumour)],
        ),
    ):
        vertices, faces, used = PlacedMap(points.reshape(-1, 3)[numbers], numbers).mesh()
        attributes = {
            "Labels": labels.reshape(-1, 1)[used],
            "Colours": np.c_[colours.reshape(-1, 3)[used] / 255, np.ones(len(used))],
        }
        message = igtl.polydata_message(
            name, convert(vertices, "RAS"), faces, attributes, result.frame.captured_ns
        )
        blank = partial(igtl.polydata_message, name, vertices[:0], faces[:0], {})
        outputs[name] = Output("POLYDATA", message, blank)
    if shell := _shell(registration):
        shape, matrix, placed, voxels = shell
        volume = np.zeros((*shape, 3), np.uint8)
        # Tumour comes last, so that no voxel loses it.
        for chosen in (labels.ravel()[placed] != NO_READING, tumour.ravel()[placed]):
            volume.reshape(-1, 3)[voxels[chosen]] = colours.reshape(-1, 3)[placed[chosen]]
        outputs["PatientVolume"] = _image("PatientVolume", volume, matrix, result)
    return outputs


@lru_cache(1)
def _colours(result: FrameResult) -> np.ndarray:
    assert result.map is not None
    return MappedFrame(result, result.map).picture()


def _image(name: str, voxels: np.ndarray, matrix: np.ndarray, result: FrameResult) -> Output:
    message = igtl.image_message(name, voxels, matrix, result.frame.captured_ns)
    return Output("IMAGE", message, lambda: igtl.image_message(name, np.zeros_like(voxels), matrix))


def _thinning(shape: tuple[int, ...]) -> tuple[slice, slice]:
    step = int(np.ceil(np.sqrt(shape[0] * shape[1] / _MESH_VERTICES)))
    return np.s_[::step, ::step]


def _box_around(mask: np.ndarray) -> tuple[slice, slice]:
    """Thinned only as far as its size demands, as a small remnant matters most."""
    step = int(np.ceil(np.sqrt(max(np.count_nonzero(mask), 1) / _MESH_VERTICES)))
    rows, columns = (np.flatnonzero(mask.any(axis=axis)).tolist() or [0] for axis in (1, 0))
    return np.s_[rows[0] : rows[-1] + 1 : step, columns[0] : columns[-1] + 1 : step]


@lru_cache(1)
def _shell(registration: Registration) -> tuple[tuple[int, ...], np.ndarray, np.ndarray, np.ndarray] | None:
    """A grid along the camera's axes: its (slices, rows, columns) and matrix, the placed pixels, and their voxels."""
    points = registration.placed.reshape(-1, 3)
    if not len(placed := np.flatnonzero(np.isfinite(points[:, 0]))):
        return None
    axes = np.linalg.qr(registration.camera.pose[:3, :3])[0]
    axes[:, 2] *= np.linalg.det(axes)
    local = axes.T @ points[placed].T
    low, size = local.min(axis=1), np.ptp(local, axis=1)
    step = max(_VOXEL_MM, 1.5 * registration.pixel_mm, float(np.cbrt(np.prod(size + 1) / _MAX_VOXELS)))
    cells = np.rint((local - low[:, None]) / step).astype(int)[::-1]
    shape = tuple((cells.max(axis=1) + 1).tolist())
    matrix = np.r_[np.c_[axes * step, axes @ low], [[0, 0, 0, 1]]]
    return shape, convert_matrix(matrix, "RAS"), placed, np.asarray(np.ravel_multi_index(tuple(cells), shape))
