"""What to train on spectra. The command line reads its defaults here, so nothing heavy is imported."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.choices import SpectraKind
from ...spectra.choices import Baseline, Scaling, Technique

if TYPE_CHECKING:
    from ...spectra.preparation import Preparation

FOLDS, REPEATS = 5, 3  # Of cross-validation.
SELU_KINDS = (SpectraKind.FNN2, SpectraKind.FNN4, SpectraKind.FNN8, SpectraKind.RNN, SpectraKind.FTIR_CNN)
TORCH_KINDS = (SpectraKind.CLARA, SpectraKind.ANN, SpectraKind.CNN)
_FTIR_KINDS = (
    *(SpectraKind.SVM, SpectraKind.LOGISTIC, SpectraKind.TREE, SpectraKind.FOREST, SpectraKind.BAYES),
    *SELU_KINDS,
)


@dataclass(frozen=True)
class SpectraRecipe:
    kind: SpectraKind
    seed: int = 0
    preparation_overrides: dict[str, Any] = field(default_factory=dict)  # Chosen by the user.
    cascade: bool = False
    second_stage: tuple[int, ...] = ()  # In a cascade; if empty, the two classes most often confused.
    steps: int = 1000  # Of the ANN and the 1D CNN.
    image_steps: int = 20
    backbone: str = "microsoft/resnet-18"
    search: bool = False
    individuals: int = 30
    generations: int = 30
    checkpoints: Path | None = None

    @property
    def name(self) -> str:
        """The model's name in reports, such as "lda cascade"."""
        return f"{self.kind} cascade" if self.cascade and self.kind != SpectraKind.CLARA else str(self.kind)

    def preparation(self, resampling: "Preparation") -> "Preparation":
        """Return `resampling` with the steps of its technique and the kind's paper, unless the user chose others."""
        baseline = Baseline.RUBBER_BAND if self.kind in _FTIR_KINDS else Baseline.NONE
        raman, infrared = (resampling.technique == each for each in (Technique.RAMAN, Technique.FTIR))
        steps = {"despike": raman, "align": raman, "suppress_air": infrared, "baseline": baseline}
        return resampling.model_copy(update=steps | {"scaling": Scaling.Z_SCORE} | self.preparation_overrides)
