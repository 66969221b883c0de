"""What a model file says about itself, in its ONNX metadata: one JSON value per key."""

from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from ..core.tissue import Role, Roles, brain_roles, unstated_roles, with_role
from .onnx_file import OPSETS
from .rules import EVEN_ODDS, Rules, Spectrum, TeachingPoint, TissueStatistics

FORMAT_VERSION = 2
BLANK = "blank"  # The kind of a model that knows no tissue yet. Not even its plain map shows one.

Classes = Annotated[dict[Annotated[int, Field(ge=1, le=254)], str], Field(min_length=2)]


class Provenance(BaseModel):
    """How a model came to be."""

    software: str = Field(default_factory=cache(lambda: f"cortimap {version('cortimap')}"))
    created: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    patients: list[str] = []
    captures: list[str] = []
    samples: int = 0
    simulated: bool = False
    settings: dict[str, Any] = {}
    base_model: str | None = Field(default=None, description="The model that this one was taught from.")
    points: list[TeachingPoint] = []


class Accuracy(BaseModel):
    """Means over patients, each scored by a model and thresholds that were chosen without them."""

    patients: int
    shown: dict[str, float | None] = Field(description="With the default smoothing and rules.")
    plain: dict[str, float | None]
    worst: dict[str, float | None] = Field(default={}, description="Each shown figure's worst patient.")
    worst_plain: dict[str, float | None] = {}
    never_shown: list[str] = Field(default=[], description="Errors towards these are 0 for that reason only.")


class ModelCard(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    kind: str
    classes: Classes
    roles: Roles = Field(default={}, description="By label. With any missing, nothing is shown untaught.")
    bands: int = Field(ge=1)
    wavelengths_nm: list[FiniteFloat] | None = Field(description="Null if the training data had none.")
    context: int | None = Field(
        default=None, ge=0, description="How many pixels away the graph looks. If known, it runs in strips."
    )
    width: int = Field(
        default=64, ge=1, description="Values per pixel in the widest layer, to size the strips."
    )
    provenance: Provenance = Field(default_factory=Provenance)
    accuracy: Accuracy | None = None
    rules: Rules = Field(default_factory=Rules)
    tissues: TissueStatistics | None = None
    opsets: dict[str, int] = Field(default=OPSETS, exclude=True)  # The file states them itself.

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        rules = self.rules
        if unknown := {*self.roles, *rules.minimum_odds, *rules.withheld, *rules.untested} - {*self.classes}:
            raise ValueError(f"the roles or rules name the label {min(unknown)}, which is not a class")
        return self

    @model_validator(mode="after")
    def _check_band_counts(self) -> Self:
        """The kernels check no bounds."""
        spectra: list[Spectrum] = [] if self.wavelengths_nm is None else [self.wavelengths_nm]
        if novelty := self.rules.novelty:
            spectra += [*novelty.axes, *novelty.centres]
        if healthy_similarity := self.rules.healthy_similarity:
            spectra += [*healthy_similarity.whitening, healthy_similarity.centre]
        if picture := self.rules.taught_picture:
            spectra += [*picture.whitening, *picture.spectra]
            if len(picture.whitening) != self.bands:
                raise ValueError("the taught picture's whitening must be square")
        if tissues := self.tissues:
            spectra += [*tissues.means.values(), *tissues.spreads.values(), *tissues.covariance]
        if any(len(spectrum) != self.bands for spectrum in spectra):
            raise ValueError(f"every spectrum in the metadata needs {self.bands} bands")
        return self

    @property
    def wavelengths(self) -> np.ndarray | None:
        """(bands,) in nm, or None if the training data had none."""
        return None if self.wavelengths_nm is None else np.array(self.wavelengths_nm)

    @property
    def labels(self) -> np.ndarray:
        """The label of each output channel."""
        return np.array(sorted(self.classes), np.uint8)

    @property
    def shows_healthy(self) -> bool:
        """Whether the default map can show a harmless class."""
        return any(label in self.rules.minimum_odds for label in with_role(Role.HARMLESS, self.roles))


def upgraded(card: ModelCard) -> ModelCard:
    """The card in today's format. Version 1 had no guarantee, so its harmless class is no longer shown."""
    if card.format_version == FORMAT_VERSION:
        return card
    roles = brain_roles(card.classes)
    if reason := unstated_roles(card.classes, roles):
        withheld = dict.fromkeys(card.classes, reason)
    else:
        reason = (
            "it was taught by an earlier version, which kept no record of the picture; teach it again"
            if card.provenance.points
            else "its threshold is from an earlier version, and has no guarantee; train it again"
        )
        withheld = dict.fromkeys(with_role(Role.HARMLESS, roles), reason)
    shown = [label for label in card.classes if label not in withheld]
    rules = {
        "minimum_odds": dict.fromkeys(shown, EVEN_ODDS),
        "merged_blood_odds": EVEN_ODDS if shown else None,
        "withheld": withheld,
        "untested": shown,
    }
    return card.model_copy(
        update={
            "format_version": FORMAT_VERSION,
            "roles": roles,
            "rules": card.rules.model_copy(update=rules),
            # Its shown figures were scored on the patients that chose the threshold.
            "accuracy": card.accuracy and card.accuracy.model_copy(update={"shown": {}}),
        }
    )
