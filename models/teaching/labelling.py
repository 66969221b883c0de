"""The paper's labelling method (section 2.3): everything within a spectral angle of a reference pixel.

A brush and an eraser correct the result.
"""

from collections.abc import Sequence
from typing import Annotated

import cv2
import numpy as np
from pydantic import BaseModel, Field

from ...camera.cube import Cube
from ...core.errors import InputError
from ...core.tissue import BRAIN_CLASSES, UNLABELLED, label_of

Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]
_NEAR = 3  # Pixels.


class Region(BaseModel):
    row: int
    column: int
    tissue: str = Field(max_length=100, examples=["tumour"])
    threshold: float = Field(
        ge=0, le=np.pi, description="The largest spectral angle, in radians.", examples=[0.03]
    )
    outline: Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=3, max_length=10_000)] | None = (
        Field(default=None, description="Corners as (row, column). Only pixels inside are labelled.")
    )


class Stroke(BaseModel):
    path: Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=1, max_length=10_000)] = Field(
        description="Points as (row, column)."
    )
    radius: int = Field(ge=0, le=100, description="In pixels.")
    tissue: str | None = Field(max_length=100, description="Null erases.")


def spectral_angles(cube: Cube, row: int, column: int) -> np.ndarray:
    """(rows, columns) in radians; NaN where there is no reading."""
    reference = cube.spectrum_at(row, column)
    if np.isnan(reference[0]):
        raise InputError(f"the pixel ({row}, {column}) has no reading")
    # From the chord, because the arc cosine of a float32 near 1 has few digits left.
    offsets = cube.data - reference[:, None]
    chords = np.sqrt(np.einsum("rbc,rbc->rc", offsets, offsets) / cube.bands)
    return 2 * np.arcsin(np.minimum(chords / 2, 1))


def noise_angle(angles: np.ndarray, row: int, column: int) -> float:
    """A threshold in radians that reaches as far as the noise at this pixel: the median angle to its neighbours."""
    around = angles[max(row - _NEAR, 0) : row + _NEAR + 1, max(column - _NEAR, 0) : column + _NEAR + 1]
    return float(np.nanmedian(around))


def label_map(
    cube: Cube, regions: Sequence[Region | Stroke], classes: dict[int, str] = BRAIN_CLASSES
) -> np.ndarray:
    """uint8 (rows, columns). Later regions paint over earlier ones, so to undo one is to leave it out."""
    labels = np.full(cube.shape, UNLABELLED, np.uint8)
    for region in regions:
        chosen = _brushed(cube.shape, region) if isinstance(region, Stroke) else _alike(cube, region)
        labels[chosen] = UNLABELLED if region.tissue is None else label_of(region.tissue, classes)
    return labels * cube.readable


def _alike(cube: Cube, region: Region) -> np.ndarray:
    chosen = spectral_angles(cube, region.row, region.column) <= region.threshold
    if region.outline:
        chosen &= cv2.fillPoly(np.zeros(cube.shape, np.uint8), [_as_xy(region.outline)], 1) > 0
    return chosen


def _brushed(shape: tuple[int, int], stroke: Stroke) -> np.ndarray:
    path = _as_xy([stroke.path[0], *stroke.path])  # A lone point is a dab.
    return cv2.polylines(np.zeros(shape, np.uint8), [path], False, 1, 2 * stroke.radius + 1) > 0


def _as_xy(places: Sequence[tuple[float, float]]) -> np.ndarray:
    return np.ascontiguousarray(np.rint(places).astype(np.int32)[:, ::-1])
