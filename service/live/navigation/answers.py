"""Answers about one map in the patient: the tissue at points, and the tumour's outlines."""

from functools import lru_cache
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field

from ....core.tissue import find_label
from ....models.maps.mapping import TissueMap
from ....models.maps.regions import patches
from ....navigation.coordinates import System, convert
from ....navigation.plan import Plan
from ....navigation.registration import Registration, Sight
from ..queries import tissues_at

_NO_TISSUE = {"label": None, "tissue": None, "between": [], "probabilities": None}


class PointAnswer(BaseModel):
    status: Literal["in view", "outside the view", "far from the surface", "hidden from the camera"]
    surface_distance_mm: float | None = Field(description="To the visible surface; null if none is near.")
    pixel: tuple[float, float] | None = Field(description="Row and column.")
    label: int | None
    tissue: str | None
    between: list[str]
    probabilities: dict[str, float] | None
    tumour_distance_mm: float | None = Field(
        description="Along the surface to the nearest pixel shown as tumour. Undecided pixels may be tumour too."
    )
    plan_depth_mm: float | None = Field(description="How far under this place the plan lies, if it does.")
    error_bound_mm: float | None = Field(description="The 95% bound of this pixel's place, if it is known.")


def point_answers(
    tissue_map: TissueMap, registration: Registration, plan: Plan | None, points: np.ndarray
) -> list[dict[str, Any]]:
    """The fields of a `PointAnswer` for each of (n, 3) points in LPS."""
    sights, pixels, distances = registration.locate(points)
    seen = np.flatnonzero(sights == Sight.IN_VIEW)
    rows, columns = np.floor(pixels[seen] + 0.5).astype(int).T
    mask, rim = _tumour(tissue_map)
    to_tumour, depths, bounds = np.full((3, len(points)), np.nan)
    along = np.where(mask[rows, columns], 0, registration.distances_to(pixels[seen], rim))
    to_tumour[seen] = np.hypot(along, distances[seen])
    if plan:
        depths[seen] = plan.depths(registration, pixels[seen])
    if registration.accuracy:
        bounds[seen] = registration.accuracy.bounds_at(points[seen])
    statuses, tissues = [sight.text for sight in Sight], iter(tissues_at(tissue_map, rows, columns))
    numbers = np.c_[distances, to_tumour, depths, bounds].round(3)
    return [
        {
            "status": statuses[sight],
            "surface_distance_mm": distance,
            "pixel": None if sight else pixel,
            **(_NO_TISSUE if sight else next(tissues)),
            "tumour_distance_mm": tumour,
            "plan_depth_mm": depth,
            "error_bound_mm": bound,
        }
        for sight, pixel, (distance, tumour, depth, bound) in zip(
            sights.tolist(),
            pixels.tolist(),
            np.where(np.isnan(numbers), np.array(None), numbers).tolist(),
            strict=True,
        )
    ]


@lru_cache(1)
def _tumour(tissue_map: TissueMap) -> tuple[np.ndarray, np.ndarray]:
    """Its mask, and its rim's (n, 2) pixels."""
    mask = (tissue_map.labels == find_label("tumour", tissue_map.classes)).astype(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return mask, np.ascontiguousarray(np.concatenate([*contours, np.empty((0, 1, 2), int)])[:, 0, ::-1])


class Ring(BaseModel):
    pixels: list[tuple[float, float]] = Field(
        description="Corners as (row, column), along the pixels' edges."
    )
    millimetres: list[tuple[float, float, float]] | None = Field(
        description="The corners on the surface; null if any lies beyond it."
    )


class Outline(Ring):
    holes: list[Ring]
    area_pixels: int
    area_mm2: float | None = Field(description="On the surface; null if part of the region lies beyond it.")


def tumour_outlines(
    tissue_map: TissueMap, registration: Registration | None, system: System, min_area: int
) -> list[Outline]:
    """The largest first."""

    def ring(pixels: np.ndarray) -> Ring:
        points = convert(registration.patient_points(pixels), system) if registration else np.array(np.nan)
        return Ring(
            pixels=pixels.tolist(), millimetres=points.tolist() if np.isfinite(points).all() else None
        )

    return [
        Outline(
            **vars(ring(patch.rings[0])),
            holes=[ring(hole) for hole in patch.rings[1:]],
            area_pixels=patch.area_pixels,
            area_mm2=patch.area_mm2(registration),
        )
        for patch in patches(_tumour(tissue_map)[0], min_area)
    ]
