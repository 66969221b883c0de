"""What every way of running a graph offers."""

from typing import Protocol

from ...core.kernels.gpu import Array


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
