"""What one stage of a model is fitted on, and what the fit returns."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...models.onnx_file import GraphWriter
from ...spectra.wavelet import Wavelet
from ..datasets.folds import group_folds


class TrainingSet(NamedTuple):
    """Prepared (spectra, points) values, their subjects, and their targets: classes from 0, which all occur."""

    values: np.ndarray
    targets: np.ndarray
    subjects: np.ndarray

    @property
    def classes(self) -> int:
        """The number of classes."""
        return int(self.targets.max()) + 1

    def subset(self, rows: np.ndarray) -> "TrainingSet":
        """Return the spectra at `rows`, which are indices or a mask."""
        return TrainingSet(self.values[rows], self.targets[rows], self.subjects[rows])

    def folds(self, count: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each fold's training and validation row indices, split by subject.

        A fold that would take a whole class out of training is left out. If none remains, the split is by
        spectrum.
        """

        def complete(groups: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            numbers = group_folds(groups, count, seed, self.targets)
            for fold in np.unique(numbers):
                if len(np.unique(self.targets[numbers != fold])) == self.classes:
                    yield np.flatnonzero(numbers != fold), np.flatnonzero(numbers == fold)

        everything = np.arange(len(self.targets))
        return list(complete(self.subjects)) or list(complete(everything)) or [(everything, everything)]


class Stage(NamedTuple):
    """One fitted classifier: a whole model, or half of a cascade."""

    write: Callable[[GraphWriter], str]  # Adds the nodes from the graph's inputs to (spectra, classes).
    settings: dict[str, Any]
    wavelet: Wavelet | None = None
