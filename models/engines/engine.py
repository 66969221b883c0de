"""What every way of running a graph offers."""

from typing import Protocol

from ...core.kernels.gpu import Array


class Engine(Protocol):
    """Runs one graph."""

    @property
    def name(self) -> str: ...

    @property
    def shape(self) -> tuple[int, int]:
        """Bands in, classes out."""
        ...

    def probabilities(self, data: Array) -> Array:
        """(rows, bands, columns) to (rows, classes, columns), on the same device. NaN pixels stay NaN."""
        ...
