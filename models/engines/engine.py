"""What every way of running a graph offers."""

from typing import Protocol

import numpy as np

from ...core.errors import InputError
from ...core.kernels.gpu import Array

_TOLERANCE = 5e-3


class Engine(Protocol):
    """Runs one graph."""

    @property
    def name(self) -> str:
        """What runs the graph, in words for users."""
        ...

    @property
    def shape(self) -> tuple[int, int]:
        """The number of bands that it takes, and of classes that it gives."""
        ...

    def probabilities(self, data: Array) -> Array:
        """(rows, bands, columns) to (rows, classes, columns), on the same device. NaN pixels stay NaN."""
        ...


def check_probabilities(shares: np.ndarray, advice: str = "") -> None:
    """Raise InputError unless each row of (samples, classes) sums to 1, with no negative value."""
    sums = shares.sum(axis=1)
    if not (np.all(np.abs(sums - 1) <= _TOLERANCE) and np.all(shares >= -_TOLERANCE)):
        raise InputError(
            f"gives values from {shares.min():.3g} that sum to {sums[np.abs(sums - 1).argmax()]:.3g}; "
            f"expected probabilities that sum to 1{advice}"
        )
