"""The connected regions of a map, outlined and measured."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
from pydantic import BaseModel, Field

from ...core.errors import InputError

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
    rings: list[
        np.ndarray
    ]  # (corners, 2) rows and columns along the pixels' edges. The first is the outer one.
    pixels: np.ndarray  # (n, 2)

    def area_mm2(self, scale: Scale | None) -> float | None:
        """None without a scale, or if part of the patch lies where that knows no surface."""
        areas = scale.areas(self.pixels) if scale else np.array(np.nan)
        return float(np.nansum(areas)) if np.isfinite(areas).mean() >= _MIN_PLACED_SHARE else None


def patches(mask: np.ndarray, min_area: int) -> list[Patch]:
    """The side-connected patches of at least `min_area` pixels in a bool (rows, columns) mask, the largest first."""
    if not mask.any():
        return []
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    found = []
    for number in np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] >= min_area) + 1:
        left, top, width, height, _ = boxes[number].tolist()
        own = (numbers[top : top + height, left : left + width] == number).view(np.uint8)
        # At twice the size, the contour through pixel centres rounds to the true pixels' edges.
        doubled = cv2.resize(own, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
        contours, _ = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        rings = [
            (c[:, 0, ::-1] + 1) // 2 - 0.5 + (top, left)
            for c in sorted(contours, key=cv2.contourArea, reverse=True)
        ]
        rings = [ring[np.any(ring != np.roll(ring, 1, axis=0), axis=1)] for ring in rings]
        found.append(Patch(rings, np.argwhere(own) + np.array((top, left))))
    return sorted(found, key=lambda patch: -len(patch.pixels))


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
            MeasuredRegion(
                tissue=tissue,
                outline=outer.tolist(),
                holes=[hole.tolist() for hole in holes],
                area_pixels=len(patch.pixels),
                diameter_pixels=_longest(hull),
                area_mm2=patch.area_mm2(scale),
                diameter_mm=None if math.isnan(diameter) else diameter,
            )
        )
    return found


def _longest(points: np.ndarray) -> float:
    return float(np.linalg.norm(points[:, None] - points, axis=2).max())
