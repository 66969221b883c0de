"""Linear models: their ONNX graph, and the kernel that runs it.

Each component has a linear score. A softmax turns the scores into shares, and a class's probability is
the sum of its components' shares. The SVM has one component per class; a taught model, one per point.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import onnx
from onnx.helper import make_node

from ...core.kernels import simd
from ...core.kernels.gpu import Array, empty_on_same_device
from ...core.kernels.parallel import inlined
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
from ..onnx_file import INPUT, OUTPUT, constants_of, image_graph
from .engine import check_probabilities

_NODES = [
    make_node("Conv", [INPUT, "weights", "biases"], ["scores"]),
    make_node("Softmax", ["scores"], ["shares"], axis=1),
    make_node("Conv", ["shares", "membership"], [OUTPUT]),
]


class PackedLinear(NamedTuple):
    weights: np.ndarray
    biases: np.ndarray
    membership: np.ndarray


@dataclass(frozen=True, eq=False)
class Linear:
    weights: np.ndarray  # (components, bands)
    biases: np.ndarray  # (components,)
    membership: np.ndarray  # (classes, components)

    name = "compiled linear kernel"

    @classmethod
    def from_graph(cls, graph: onnx.GraphProto) -> Self | None:
        """The engine for a graph that `graph` made, or None for any other."""
        if list(graph.node) != _NODES:
            return None
        constants = constants_of(graph)
        weights, biases, membership = (constants[name] for name in ("weights", "biases", "membership"))
        if weights.shape[2:] + membership.shape[2:] != (1, 1, 1, 1):
            return None
        if not weights.shape[:1] == biases.shape == membership.shape[1:2]:
            return None
        if not all(values.dtype == np.float32 and np.isfinite(values).all() for values in constants.values()):
            return None
        check_probabilities(membership[:, :, 0, 0].T)
        return cls(weights[:, :, 0, 0], biases, membership[:, :, 0, 0])

    @classmethod
    def indifferent(cls, bands: int, classes: int) -> Self:
        """The model that finds every class as likely as any other."""
        return cls(np.zeros((classes, bands)), np.zeros(classes), np.eye(classes))

    @property
    def shape(self) -> tuple[int, int]:
        return self.weights.shape[1], len(self.membership)

    def graph(self) -> onnx.GraphProto:
        """The ONNX graph that computes the same probabilities."""
        constants = {
            "weights": self.weights[:, :, None, None].astype(np.float32),
            "biases": self.biases.astype(np.float32),
            "membership": self.membership[:, :, None, None].astype(np.float32),
        }
        return image_graph(_NODES, constants, bands=self.shape[0], classes=self.shape[1])

    @cached_property
    def packed(self) -> PackedLinear:
        return PackedLinear(
            simd.pack_matrix(self.weights), self.biases.astype(np.float32), simd.pack_matrix(self.membership)
        )

    @property
    def tile(self) -> int:
        """The vectors of scratch space that `store_probabilities` needs."""
        return max(*self.shape, len(self.biases))

    def probabilities(self, data: Array) -> Array:
        result = empty_on_same_device(data, (data.shape[0], self.shape[1], data.shape[2]))
        _run_linear(data.shape, data, self.packed, result, tile=self.tile)
        return result


@inlined
def store_probabilities(row: int, column: int, tiles: Tiles, linear: PackedLinear, result: Array) -> None:
    """Of the spectra in the first tile, which stay there."""
    spectra, scores, sums = tiles
    simd.matrix_product(linear.weights, spectra, scores)
    best = simd.splat(-np.inf)
    for component in range(len(linear.biases)):
        best = simd.maximum(best, simd.load(scores, (component,)) + linear.biases[component])
    total = simd.splat(0.0)
    for component in range(len(linear.biases)):
        share = simd.exp(simd.load(scores, (component,)) + linear.biases[component] - best)
        simd.store(scores, (component,), share)
        total += share
    simd.matrix_product(linear.membership, scores, sums)
    scale = 1.0 / total
    for label in range(result.shape[1]):
        simd.store(result, (row, label, column), simd.load(sums, (label,)) * scale)


@PixelKernel
def _run_linear(
    row: int, column: int, tiles: Tiles, data: Array, linear: PackedLinear, result: Array
) -> None:
    simd.load_tile(data, row, column, tiles[0])
    store_probabilities(row, column, tiles, linear, result)
