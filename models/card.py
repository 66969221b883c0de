"""What a model file says about itself, in its ONNX metadata: one JSON value per key."""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from .rules import Rules, Spectrum, TeachingPoint, TissueStatistics

FORMAT_VERSION = 1

Classes = Annotated[dict[Annotated[int, Field(ge=1, le=254)], str], Field(min_length=2)]


class Provenance(BaseModel):
    """How a model came to be."""

    software: str = Field(default_factory=lambda: f"cortimap {version('cortimap')}")
    created: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    patients: list[str] = []
    captures: list[str] = []
    samples: int = 0
    simulated: bool = False
    settings: dict[str, Any] = {}
    base_model: str | None = Field(default=None, description="The model that this one was taught from.")
    points: list[TeachingPoint] = []


class Accuracy(BaseModel):
    """Measured on patients that the scored models had not seen, and averaged over them."""

    patients: int
    shown: dict[str, float | None] = Field(description="With the default smoothing and rules.")
    plain: dict[str, float | None]


class ModelCard(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    kind: str
    classes: Classes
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

    @model_validator(mode="after")
    def _check_band_counts(self) -> Self:
        """The kernels check no bounds."""
        spectra: list[Spectrum] = [] if self.wavelengths_nm is None else [self.wavelengths_nm]
        if novelty := self.rules.novelty:
            spectra += [*novelty.axes, *novelty.centres]
        if healthy_similarity := self.rules.healthy_similarity:
            spectra += [*healthy_similarity.whitening, healthy_similarity.centre]
        if tissues := self.tissues:
            spectra += [*tissues.means.values(), *tissues.spreads.values(), *tissues.covariance]
        if any(len(spectrum) != self.bands for spectrum in spectra):
            raise ValueError(f"every spectrum in the metadata needs {self.bands} bands")
        return self

    @property
    def wavelengths(self) -> np.ndarray | None:
        return None if self.wavelengths_nm is None else np.array(self.wavelengths_nm)

    @property
    def labels(self) -> np.ndarray:
        """The label of each output channel."""
        return np.array(sorted(self.classes), np.uint8)
