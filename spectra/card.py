"""What a spectra model says about itself, in its ONNX metadata."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..models.card import Accuracy, Classes, Provenance
from ..models.rules import KEYED_BY_ALIAS, NoveltyRule
from .preparation import Preparation
from .wavelet import Wavelet

FORMAT_VERSION = 1
IMAGE, ACTIVATION = "image", "activation"  # CLARA's second input and output.


class SpectraCard(BaseModel):
    model_config = ConfigDict(frozen=True) | KEYED_BY_ALIAS

    format_version: int = FORMAT_VERSION
    kind: str
    classes: Classes
    preparation: Preparation
    second_stage: Annotated[
        list[int], Field(description="The labels that a cascade's first stage pools, and its second parts.")
    ] = []
    wavelet: Wavelet | None = None
    novelty: Annotated[NoveltyRule, Field(alias="familiarity")]
    provenance: Provenance = Field(default_factory=Provenance)
    accuracy: Accuracy | None = None

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        """The kernels check no bounds."""
        sizes = {len(spectrum) for spectrum in (*self.novelty.axes, *self.novelty.centres)}
        if sizes | ({self.wavelet.points} if self.wavelet else set()) != {self.preparation.points}:
            raise ValueError(f"every spectrum in the metadata needs {self.preparation.points} points")
        if not set(self.second_stage) <= set(self.classes):
            raise ValueError("second_stage names a label that the model lacks")
        return self
