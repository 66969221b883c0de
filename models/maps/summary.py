"""A map and a model in words, the same in files and over HTTP."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from ...core.kernels.parallel import kernel
from ...core.tissue import UNDECIDED, label_names
from ..card import Accuracy, Provenance
from ..model import Model
from .mapping import CalibratedModel, Display, TissueMap, healthy_rule


class ModelSummary(BaseModel):
    id: str
    name: str
    kind: str
    engine: str
    classes: dict[int, str]
    bands: int
    wavelengths_nm: list[float] | None
    taught: bool
    shows_healthy: bool = Field(
        description="False if the model has not earned the right to, or has no such class."
    )
    accuracy: Accuracy | None
    provenance: Provenance

    @classmethod
    def of(cls, model: Model) -> Self:
        card = model.card
        rule = healthy_rule(card.classes, card.rules.healthy_from)
        return cls(
            id=model.id,
            name=model.name,
            engine=model.engine.name,
            taught=model.taught,
            shows_healthy=rule.healthy >= 0 and card.rules.healthy_from is not None,
            **{
                name: getattr(card, name)
                for name in ("kind", "classes", "bands", "wavelengths_nm", "accuracy", "provenance")
            },
        )


class MapSummary(BaseModel):
    rows: int
    columns: int
    classes: dict[int, str] = Field(description="The name of each label value.")
    shares: dict[str, float] = Field(description="Of all pixels.")
    undecided_between: dict[str, float] = Field(
        description="The undecided share, by its two likeliest tissues."
    )
    display: Display
    model: str
    calibration: str | None = Field(description="The identity of the sensor and references; null for a cube.")
    simulated: bool
    notes: list[str]

    @classmethod
    def of(
        cls,
        tissue_map: TissueMap,
        calibrated_model: CalibratedModel,
        display: Display,
        *,
        from_frame: bool = True,
    ) -> Self:
        calibration, model = calibrated_model.calibration if from_frame else None, calibrated_model.model
        notes = []
        if tissue_map.cube.wavelengths is None:
            notes.append("the cube has no wavelengths; its bands were taken to be the model's")
        if model.card.provenance.simulated:
            notes.append("the model was trained on simulated data")
        if model.taught:
            notes.append("the model was taught on one patient, and is wrong on any other")
        rule = healthy_rule(model.card.classes, model.card.rules.healthy_from)
        if not display.plain and rule.shown_from == np.inf and rule.healthy >= 0:
            notes.append(
                "healthy tissue is undecided: the model has not earned it on unseen patients; teach it"
            )
        return cls(
            rows=tissue_map.cube.shape[0],
            columns=tissue_map.cube.shape[1],
            classes=label_names(tissue_map.classes),
            shares=tissue_map.shares,
            undecided_between=_undecided_between(tissue_map),
            display=display,
            model=model.id,
            calibration=calibration.id if calibration else None,
            simulated=calibrated_model.simulated,
            notes=notes,
        )


def _undecided_between(tissue_map: TissueMap) -> dict[str, float]:
    classes, size = tissue_map.classes, tissue_map.labels.size
    first, second = tissue_map.candidates
    counts = _undecided_pairs(tissue_map.labels.ravel(), first.ravel(), second.ravel(), max(classes))
    return {
        f"{classes[one]} or {classes[other]}" if one else "unlike any trained tissue": counts[one, other]
        / size
        for one, other in np.argwhere(counts).tolist()
    }


@kernel
def _undecided_pairs(labels: np.ndarray, first: np.ndarray, second: np.ndarray, highest: int) -> np.ndarray:
    counts = np.zeros((highest + 1, highest + 1), np.int64)
    for pixel in range(len(labels)):
        if labels[pixel] == UNDECIDED:
            counts[min(first[pixel], second[pixel]), max(first[pixel], second[pixel])] += 1
    return counts
