"""Answers about one map's pixels."""

from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from ...camera.frame import Origin
from ...core.tissue import NO_READING, UNDECIDED, label_names
from ...models.maps.mapping import TissueMap
from .results import FrameResult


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


def tissues_at(tissue_map: TissueMap, rows: np.ndarray, columns: np.ndarray) -> list[dict[str, Any]]:
    """The fields of a `Tissue` for each pixel."""
    classes = tissue_map.classes
    names, class_names = label_names(classes), list(classes.values())
    planes = (plane[rows, columns].tolist() for plane in (tissue_map.labels, *tissue_map.candidates))
    return [
        {
            "label": label,
            "tissue": names[label],
            "between": [classes[first], classes[second]] if label == UNDECIDED and first else [],
            "probabilities": dict(zip(class_names, probabilities, strict=True)) if first else None,
        }
        for label, first, second, probabilities in zip(
            *planes, tissue_map.probabilities[rows, :, columns].tolist(), strict=True
        )
    ]


class PixelAnswer(Tissue):
    row: int
    column: int
    spectrum: list[float] | None
    wavelengths_nm: list[float] | None


def pixel_answer(tissue_map: TissueMap, row: int, column: int) -> PixelAnswer:
    spectrum, wavelengths = tissue_map.cube.spectrum_at(row, column), tissue_map.cube.wavelengths
    (tissue,) = tissues_at(tissue_map, np.array([row]), np.array([column]))
    return PixelAnswer(
        **tissue,
        row=row,
        column=column,
        spectrum=None if tissue["label"] == NO_READING else spectrum.tolist(),
        wavelengths_nm=None if wavelengths is None else wavelengths.tolist(),
    )
