"""The connected regions of a map, outlined and measured."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
from pydantic import BaseModel, Field

from ...core.errors import InputError
from ...core.kernels.parallel import kernel

SPECK_PIXELS = 20  # A patch of fewer is no region: smoothing leaves noise of about this size.
_MIN_PLACED_SHARE = 0.98  # Of a region, for its area to be given.


class Scale(Protocol):
    """What the picture's pixels measure on the tissue. A registration is one."""

    @property
    def pixel_mm(self) -> Any:
        """The width of one at the picture's centre, as a float. The checker takes no cached property for one."""
        ...

    def patient_points(self, pixels: np.ndarray) -> np.ndarray:
        """(n, 2 or 3) places in mm of (n, 2) pixels; NaN where it is not known."""
        ...

    def areas(self, pixels: np.ndarray) -> np.ndarray:
        """(n,) mm² that each of (n, 2) pixels covers; NaN where it is not known."""
        ...


@dataclass(frozen=True)
class EvenScale:
    """Flat tissue that faces the camera."""

    pixel_mm: float

    def __post_init__(self) -> None:
        if not 1e-6 <= self.pixel_mm <= 1e3:
            raise InputError(f"a pixel is {self.pixel_mm} mm wide; expected a positive width of up to 1000")

    def patient_points(self, pixels: np.ndarray) -> np.ndarray:
        return pixels * self.pixel_mm

    def areas(self, pixels: np.ndarray) -> np.ndarray:
        return np.full(len(pixels), self.pixel_mm**2)


class Patch(NamedTuple):
    rings: list[np.ndarray]  # (corners, 2) rows and columns along the pixels' edges. The outer one is first.
    area_pixels: int
    numbers: np.ndarray  # Of each pixel's patch, with a border of one pixel.
    number: int

    def area_mm2(self, scale: Scale | None) -> float | None:
        """None without a scale, or if part of the patch lies where that knows no surface."""
        if scale is None:
            return None
        start, end = ((edge(self.rings[0], axis=0) + 1.5).astype(int) for edge in (np.min, np.max))
        own = self.numbers[start[0] : end[0], start[1] : end[1]] == self.number
        areas = scale.areas(np.argwhere(own) + start - 1)
        return float(np.nansum(areas)) if np.isfinite(areas).mean() >= _MIN_PLACED_SHARE else None


def patches(mask: np.ndarray, min_area: int) -> list[Patch]:
    """The side-connected patches of at least `min_area` pixels in a bool (rows, columns) mask, the largest first."""
    if not mask.any():
        return []
    bordered = cv2.copyMakeBorder(mask.astype(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    count, numbers = cv2.connectedComponents(bordered, connectivity=4)
    areas, corners, rings = _trace(numbers, count, min(min_area, mask.size + 1))
    found: dict[int, Patch] = {}
    for number, start, end, _ in sorted(rings.tolist(), key=lambda ring: -ring[3]):
        if number not in found:
            found[number] = Patch([], int(areas[number]), numbers, number)
        found[number].rings.append(corners[start:end])
    return sorted(found.values(), key=lambda patch: (-patch.area_pixels, patch.number))


@kernel
def _trace(numbers: np.ndarray, count: int, min_area: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each patch's area, all corners, and for each ring its patch, its span of corners and the area within it.

    A ring is walked with its patch on the left hand, and keeps pixels together that touch at a corner.
    """
    areas, walked = np.zeros(count, np.int64), np.zeros(numbers.shape, np.bool_)
    left_edges, edges = np.empty((numbers.size // 2, 2), np.int32), 0
    for row in range(1, len(numbers) - 1):
        for column in range(1, numbers.shape[1] - 1):
            if numbers[row, column]:
                areas[numbers[row, column]] += 1
                if not numbers[row, column - 1]:
                    left_edges[edges, 0], left_edges[edges, 1], edges = row, column, edges + 1
    corners, rings, used, closed = np.empty((4 * edges, 2)), np.empty((edges, 4), np.int64), 0, 0
    for edge in range(edges):
        row, column = left_edges[edge, 0], left_edges[edge, 1]
        number = numbers[row, column]
        if walked[row, column] or areas[number] < min_area:
            continue
        y, x, down, across, start, area, turned = row, column, 1, 0, used, 0, True
        while not (down == 1 and walked[y, x]):
            if turned:
                corners[used, 0], corners[used, 1], used = y - 1.5, x - 1.5, used + 1
            walked[y, x] |= down == 1
            y, x, area, turned = y + down, x + across, area + x * down, True
            if numbers[y + (down + across - 1) // 2, x + (across - down - 1) // 2] == number:
                down, across = across, -down
            elif numbers[y + (down - across - 1) // 2, x + (across + down - 1) // 2] != number:
                down, across = -across, down
            else:
                turned = False
        rings[closed, 0], rings[closed, 1], rings[closed, 2], rings[closed, 3] = (
            number,
            start,
            used,
            abs(area),
        )
        closed += 1
    return areas, corners, rings[:closed]


class MeasuredRegion(BaseModel):
    tissue: str
    outline: list[tuple[float, float]] = Field(
        description="Corners as (row, column), along the pixels' edges."
    )
    holes: list[list[tuple[float, float]]]
    area_pixels: int = Field(description="Without the holes.")
    diameter_pixels: float = Field(description="The longest straight line between two of its corners.")
    area_mm2: float | None
    diameter_mm: float | None


def regions(mask: np.ndarray, tissue: str, scale: Scale | None) -> list[MeasuredRegion]:
    """The regions of a bool (rows, columns) mask, the largest first. Specks are left out."""
    found = []
    for patch in patches(mask, SPECK_PIXELS):
        outer, *holes = patch.rings
        hull = cv2.convexHull(outer.astype(np.float32))[:, 0].astype(np.float64)
        diameter = _longest(scale.patient_points(hull)) if scale else math.nan
        found.append(
            MeasuredRegion.model_construct(  # Checking each corner would take longer than finding it.
                tissue=tissue,
                outline=_pairs(outer),
                holes=[_pairs(hole) for hole in holes],
                area_pixels=patch.area_pixels,
                diameter_pixels=_longest(hull),
                area_mm2=patch.area_mm2(scale),
                diameter_mm=None if math.isnan(diameter) else diameter,
            )
        )
    return found


def _pairs(ring: np.ndarray) -> list[tuple[float, float]]:
    return list(zip(*ring.T.tolist(), strict=True))


def _longest(points: np.ndarray) -> float:
    steps = points[:, None] - points
    return math.sqrt(np.einsum("abx,abx->ab", steps, steps).max())
