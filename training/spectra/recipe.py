"""What to train on spectra, and what one stage of a model is given and hands back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.choices import Baseline, Scaling, SpectraKind
from ...spectra.preparation import Preparation
from ...spectra.wavelet import Wavelet
from ..datasets.folds import group_folds
from ..graphs import GraphWriter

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
    steps_given: dict[str, Any] = field(default_factory=dict)  # Fields of `Preparation` that the user chose.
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
        return f"{self.kind} cascade" if self.cascade and self.kind != SpectraKind.CLARA else str(self.kind)

    def preparation(self, frame: Preparation) -> Preparation:
        """That of the kind's paper, but for what the user chose."""
        baseline = Baseline.RUBBER_BAND if self.kind in _FTIR_KINDS else Baseline.NONE
        return frame.model_copy(update={"baseline": baseline, "scaling": Scaling.Z_SCORE} | self.steps_given)


class Task(NamedTuple):
    """Prepared spectra with their channels, which count from 0 and all occur."""

    values: np.ndarray
    channels: np.ndarray
    subjects: np.ndarray

    @property
    def classes(self) -> int:
        return int(self.channels.max()) + 1

    def only(self, rows: np.ndarray) -> "Task":
        return Task(self.values[rows], self.channels[rows], self.subjects[rows])

    def folds(self, count: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Training and validation rows, by subject. A fold that would take a whole class away is left out."""

        def complete(groups: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            numbers = group_folds(groups, count, seed, self.channels)
            for fold in np.unique(numbers):
                if len(np.unique(self.channels[numbers != fold])) == self.classes:
                    yield np.flatnonzero(numbers != fold), np.flatnonzero(numbers == fold)

        everything = np.arange(len(self.channels))
        return list(complete(self.subjects)) or list(complete(everything)) or [(everything, everything)]


class Stage(NamedTuple):
    write: Callable[[GraphWriter], str]  # Adds the nodes from the graph's inputs to (spectra, classes).
    settings: dict[str, Any]
    wavelet: Wavelet | None = None
