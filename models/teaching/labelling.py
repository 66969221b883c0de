"""The paper's labelling method (section 2.3): everything within a spectral angle of a reference pixel."""

from collections.abc import Sequence
from typing import Annotated

import cv2
import numpy as np
from pydantic import BaseModel, Field

from ...camera.cube import Cube
from ...core.errors import InputError
from ...core.tissue import BRAIN_CLASSES, UNLABELLED, label_of

Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]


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


def spectral_angles(cube: Cube, row: int, column: int) -> np.ndarray:
    """(rows, columns) in radians; NaN where there is no reading."""
    reference = cube.spectrum_at(row, column)
    if np.isnan(reference[0]):
        raise InputError(f"the pixel ({row}, {column}) has no reading")
    # From the chord, because the arc cosine of a float32 near 1 has few digits left.
    offsets = cube.data - reference[:, None]
    chords = np.sqrt(np.einsum("rbc,rbc->rc", offsets, offsets) / cube.bands)
    return 2 * np.arcsin(np.minimum(chords / 2, 1))


def label_map(cube: Cube, regions: Sequence[Region], classes: dict[int, str] = BRAIN_CLASSES) -> np.ndarray:
    """Later regions paint over earlier ones, so to undo one is to leave it out."""
    labels = np.full(cube.shape, UNLABELLED, np.uint8)
    for region in regions:
        chosen = spectral_angles(cube, region.row, region.column) <= region.threshold
        if region.outline:
            corners = np.rint(region.outline).astype(np.int32)[:, ::-1]
            chosen &= cv2.fillPoly(np.zeros(cube.shape, np.uint8), [np.ascontiguousarray(corners)], 1) > 0
        labels[chosen] = label_of(region.tissue, classes)
    return labels
