"""What a spectra model says about itself, in its ONNX metadata."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..models.card import Accuracy, Classes, Provenance
from ..models.rules import KEYED_BY_ALIAS, NoveltyRule
from .choices import Baseline
from .preparation import Preparation
from .wavelet import Wavelet

FORMAT_VERSION = 2  # Version 1 knows neither despiking, alignment nor the air.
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
    warnings: Annotated[
        list[str], Field(description="What the training data's labels are confounded with.")
    ] = []

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        """The kernels check no bounds."""
        sizes = {len(spectrum) for spectrum in (*self.novelty.axes, *self.novelty.centres)}
        if sizes | ({self.wavelet.points} if self.wavelet else set()) != {self.preparation.points}:
            raise ValueError(f"every spectrum in the metadata needs {self.preparation.points} points")
        steps = self.preparation
        if steps.align and len(steps.learned.template) != max(steps.points - 2 * steps.margin - 1, 1):
            raise ValueError("the template for alignment does not fit the axis")
        if steps.baseline == Baseline.EMSC and len(steps.learned.mean) != steps.points:
            raise ValueError("the reference for EMSC does not fit the axis")
        if not set(self.second_stage) <= set(self.classes):
            raise ValueError("second_stage names a label that the model lacks")
        return self
