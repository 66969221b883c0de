"""Answers about one map: at a pixel, at a point in the patient, and the tumour's outlines."""

import math
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field

from ...camera.frame import Origin
from ...core.tissue import NO_READING, UNDECIDED, find_label, label_names
from ...models.maps.mapping import TissueMap
from ...navigation.registration import Registration, System, convert
from .results import FrameResult

MAX_PLANE_DISTANCE_MM = 5.0


class FrameFacts(BaseModel):
    frame: int
    captured_ns: int = Field(description="Since 1970.")
    age_ms: float
    source: Origin
    model: str
    calibration: str | None = Field(description="The identity of the sensor and references.")


def frame_facts(result: FrameResult) -> FrameFacts:
    frame, calibration = result.frame, result.calibrated_model.calibration
    return FrameFacts(
        frame=frame.number,
        captured_ns=frame.captured_ns,
        age_ms=round(1000 * result.age, 2),
        source=frame.origin,
        model=result.calibrated_model.model.id,
        calibration=calibration and calibration.id,
    )


class Tissue(BaseModel):
    label: int
    tissue: str
    between: list[str] = Field(
        description="If undecided, the two likeliest tissues; none if it is unlike them all."
    )
    probabilities: dict[str, float] | None = Field(
        description="Null with no reading, or unlike any trained tissue."
    )


def tissue_at(tissue_map: TissueMap, row: int, column: int) -> Tissue:
    label, first, second = (plane.item(row, column) for plane in (tissue_map.labels, *tissue_map.candidates))
    classes = tissue_map.classes
    probabilities = (
        dict(zip(classes.values(), tissue_map.probabilities[row, :, column].tolist(), strict=True))
        if first
        else None
    )
    between = [classes[first], classes[second]] if label == UNDECIDED and first else []
    return Tissue(
        label=label, tissue=label_names(classes)[label], between=between, probabilities=probabilities
    )


class PixelAnswer(Tissue):
    row: int
    column: int
    spectrum: list[float] | None
    wavelengths_nm: list[float] | None


def pixel_answer(tissue_map: TissueMap, row: int, column: int) -> PixelAnswer:
    spectrum, wavelengths = tissue_map.cube.spectrum_at(row, column), tissue_map.cube.wavelengths
    tissue = tissue_at(tissue_map, row, column)
    return PixelAnswer(
        **vars(tissue),
        row=row,
        column=column,
        spectrum=None if tissue.label == NO_READING else spectrum.tolist(),
        wavelengths_nm=None if wavelengths is None else wavelengths.tolist(),
    )


class PointAnswer(BaseModel):
    status: Literal["in view", "outside the view", "far from the surface"]
    plane_distance_mm: float
    pixel: tuple[float, float] | None = Field(default=None, description="Row and column.")
    label: int | None = None
    tissue: str | None = None
    between: list[str] = []
    probabilities: dict[str, float] | None = None
    tumour_distance_mm: float | None = Field(
        default=None,
        description="To the nearest pixel shown as tumour, if any. Undecided pixels may be tumour too.",
    )


def _tumour(tissue_map: TissueMap) -> np.ndarray:
    return (tissue_map.labels == find_label("tumour", tissue_map.classes)).astype(np.uint8)


@lru_cache(1)
def _tumour_rim(tissue_map: TissueMap, registration: Registration) -> tuple[np.ndarray, np.ndarray]:
    """The rim's points in the patient, and their squared lengths."""
    contours, _ = cv2.findContours(_tumour(tissue_map), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    rim = registration.patient_points(np.concatenate([*contours, np.empty((0, 1, 2))])[:, 0, ::-1])
    return rim, np.square(rim).sum(axis=1)


def point_answers(
    tissue_map: TissueMap, registration: Registration, points: np.ndarray, system: System
) -> list[PointAnswer]:
    points = convert(points, system)
    (pixels, heights), (rows, columns) = registration.locate(points), registration.shape
    answers = []
    for point, (y, x), height in zip(points, pixels.tolist(), heights.tolist(), strict=True):
        if height > MAX_PLANE_DISTANCE_MM:
            answers.append(PointAnswer(status="far from the surface", plane_distance_mm=height))
        elif not (-0.5 <= y < rows - 0.5 and -0.5 <= x < columns - 0.5):
            answers.append(PointAnswer(status="outside the view", plane_distance_mm=height))
        else:
            tissue = tissue_at(tissue_map, math.floor(y + 0.5), math.floor(x + 0.5))
            distance = (
                height
                if tissue.tissue == "tumour"
                else _rim_distance(point, *_tumour_rim(tissue_map, registration))
            )
            answers.append(
                PointAnswer(
                    status="in view",
                    plane_distance_mm=height,
                    pixel=(y, x),
                    tumour_distance_mm=distance,
                    **vars(tissue),
                )
            )
    return answers


def _rim_distance(point: np.ndarray, rim: np.ndarray, lengths: np.ndarray) -> float | None:
    return math.dist(point, rim[(lengths - rim @ (2 * point)).argmin()]) if len(rim) else None


class Ring(BaseModel):
    pixels: list[tuple[float, float]] = Field(
        description="Corners as (row, column), along the pixels' edges."
    )
    millimetres: list[tuple[float, float, float]] | None


class Outline(Ring):
    holes: list[Ring]
    area_pixels: int
    area_mm2: float | None


def tumour_outlines(
    tissue_map: TissueMap, registration: Registration | None, system: System, min_area: int
) -> list[Outline]:
    """The largest first."""
    _, regions, boxes, _ = cv2.connectedComponentsWithStats(_tumour(tissue_map), connectivity=4)
    outlines = []
    for number, (left, top, width, height, area) in enumerate(boxes.tolist()):
        if number == 0 or area < min_area:
            continue
        region = (regions[top : top + height, left : left + width] == number).astype(np.uint8)
        # At twice the size, the contour through pixel centres rounds to the true pixels' edges.
        contours, _ = cv2.findContours(
            region.repeat(2, 0).repeat(2, 1), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        corners = [
            (c[:, 0, ::-1] + 1) // 2 - 0.5 + (top, left)
            for c in sorted(contours, key=cv2.contourArea, reverse=True)
        ]
        corners = [ring[np.any(ring != np.roll(ring, 1, axis=0), axis=1)] for ring in corners]
        patient = [
            None if registration is None else convert(registration.patient_points(ring), system)
            for ring in corners
        ]
        outer, *holes = (
            Ring(pixels=a.tolist(), millimetres=None if b is None else b.tolist())
            for a, b in zip(corners, patient, strict=True)
        )
        areas = [
            float(np.linalg.norm(np.cross(ring, np.roll(ring, 1, axis=0)).sum(axis=0)) / 2)
            for ring in patient
            if ring is not None
        ]
        outlines.append(
            Outline(
                **vars(outer),
                holes=holes,
                area_pixels=area,
                area_mm2=areas[0] - sum(areas[1:]) if areas else None,
            )
        )
    return sorted(outlines, key=lambda outline: -outline.area_pixels)
