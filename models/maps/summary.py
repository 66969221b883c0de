"""A map and a model in words, the same in files and over HTTP."""

from collections import defaultdict
from typing import Self

import numpy as np
from pydantic import BaseModel, Field
from pydantic_core import to_json

from ...core.kernels.parallel import kernel
from ...core.tissue import UNDECIDED, Role, label_names, with_role
from ..card import Accuracy, ModelCard, Provenance
from ..model import Model
from .mapping import CalibratedModel, Display, TissueMap
from .regions import MeasuredRegion, Scale, regions

NOT_AS_TAUGHT = (
    "this picture is not like the one that the model was taught on, so nothing is decided; teach it again"
)


class ModelSummary(BaseModel):
    id: str
    name: str
    kind: str
    engine: str
    classes: dict[int, str]
    bands: int
    wavelengths_nm: list[float] | None
    taught: bool
    roles: dict[str, Role] = Field(description="By class name. A critical class must not be missed.")
    shows_healthy: bool = Field(description="Whether the default map can show a harmless class.")
    withheld: dict[str, str] = Field(description="The classes that the default map never shows, and why.")
    accuracy: Accuracy | None
    provenance: Provenance

    @classmethod
    def of(cls, model: Model) -> Self:
        card = model.card
        return cls(
            id=model.id,
            name=model.name,
            engine=model.engine.name,
            taught=model.taught,
            roles={card.classes[label]: role for label, role in card.roles.items()},
            shows_healthy=card.shows_healthy,
            withheld={card.classes[label]: reason for label, reason in card.rules.withheld.items()},
            **{
                name: getattr(card, name)
                for name in ("kind", "classes", "bands", "wavelengths_nm", "accuracy", "provenance")
            },
        )


class MapSummary(BaseModel):
    rows: int
    columns: int
    classes: dict[int, str] = Field(description="The name of each label value.")
    shares: dict[str, float] = Field(description="Each label's share of all pixels.")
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
        if tissue_map.doubt:
            notes.append(f"nothing is shown as healthy, because {tissue_map.doubt}")
        elif tissue_map.matches_teaching is False:
            notes.append(NOT_AS_TAUGHT)
        if not display.plain:
            notes += evidence_notes(model.card)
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


class Measurements(BaseModel):
    """Tumour stands for each critical class. Millimetres are null without a scale."""

    pixel_mm: float | None = Field(description="The width of a pixel at the picture's centre.")
    regions: list[MeasuredRegion] = Field(
        description="What is shown as tumour, the largest first, without specks."
    )
    possible_regions: list[MeasuredRegion] = Field(
        description="What may be tumour: that, with all that is undecided between tumour and something else."
    )


def measurements(tissue_map: TissueMap, card: ModelCard, scale: Scale | None) -> Measurements:
    """The regions of each critical class in a map that the model of `card` made."""
    labels, (first, second), shown, possible = tissue_map.labels, tissue_map.candidates, [], []
    for label in with_role(Role.CRITICAL, card.roles) if tissue_map.cube.spatial else ():
        doubtful = (labels == UNDECIDED) & ((first == label) | (second == label))
        shown += (own := regions(labels == label, card.classes[label], scale))
        possible += (
            regions(doubtful | (labels == label), card.classes[label], scale) if doubtful.any() else own
        )
    pixel_mm = scale.pixel_mm if scale and np.isfinite(scale.pixel_mm) else None
    return Measurements(pixel_mm=pixel_mm, regions=shown, possible_regions=possible)


class MeasuredMap(Measurements, MapSummary):
    @classmethod
    def measure(
        cls,
        tissue_map: TissueMap,
        calibrated_model: CalibratedModel,
        display: Display,
        scale: Scale | None,
        *,
        from_frame: bool,
    ) -> Self:
        summary = MapSummary.of(tissue_map, calibrated_model, display, from_frame=from_frame)
        return cls(**vars(summary), **vars(measurements(tissue_map, calibrated_model.model.card, scale)))

    def file_content(self) -> bytes:
        """JSON with a line for each field. Indenting every corner of the outlines would take four times the room."""
        lines = (b'  "%s": %s' % (name.encode(), to_json(value, inf_nan_mode="null")) for name, value in self)
        return b"{\n%s\n}\n" % b",\n".join(lines)


def evidence_notes(card: ModelCard) -> list[str]:
    """Sentences on the classes that the default map never shows, and those that it shows untested."""
    names = defaultdict(list)
    for label, reason in sorted(card.rules.withheld.items()):
        names[reason].append(card.classes[label])
    notes = [
        f"{', '.join(these)} {'stay' if len(these) > 1 else 'stays'} undecided until taught: {reason}"
        for reason, these in names.items()
    ]
    if untested := ", ".join(card.classes[label] for label in card.rules.untested):
        notes.append(f"an earlier version made the model, and never tested it for {untested}; train it again")
    return notes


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
