"""The paper's 3D-CNN (Urbanos et al. 2021, section 2.5).

The paper gives the patch, the filter counts and the order of layers. Our choices: kernels of 3×3 pixels, over 6
of 25 bands and then over 3; pooling by two; two dense layers of 64.
Its drop-out of "0.3% and 0.5%" is read as 0.3 and 0.5.
"""

import numpy as np
import torch
from torch import Tensor, nn

from ...core.errors import InputError
from ..graphs import GraphWriter
from .export import PatchNetwork, folded_weights, pad_edges, to_numpy
from .patches import SIDE

_FILTERS = (128, 256)
_DENSE = 64
_MIN_BANDS = 10


def _block(inputs: int, filters: int, bands: int) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, filters, (bands, 3, 3)).to(memory_format=torch.channels_last_3d)  # pyright: ignore[reportCallIssue]
    return nn.Sequential(convolution, nn.BatchNorm3d(filters), nn.MaxPool3d((2, 1, 1)), nn.ReLU())


class Cnn3d(PatchNetwork):
    def __init__(self, mean: np.ndarray, spread: np.ndarray, classes: int) -> None:
        super().__init__(mean, spread, classes)
        if self.bands < _MIN_BANDS:
            raise InputError(f"the data has {self.bands} bands; cnn3d needs at least {_MIN_BANDS}")
        self.depth = (self.bands - 6) // 4
        self.span = self.bands - 4 * self.depth - 3  # From 3 to 6, so that pooling drops no band.
        self.width = 6 * self.depth * _FILTERS[1]
        self.first, self.second = _block(1, _FILTERS[0], self.span), _block(*_FILTERS, 3)
        self.dense = nn.Sequential(
            nn.Flatten(),
            *(nn.Linear(_FILTERS[1] * self.depth * (SIDE - 4) ** 2, _DENSE), nn.ReLU(), nn.Dropout(0.3)),
            *(nn.Linear(_DENSE, _DENSE), nn.ReLU(), nn.Dropout(0.5)),
            nn.Linear(_DENSE, classes),
        )

    def forward(self, patches: Tensor) -> Tensor:
        """Return the (patches, classes) logits of (patches, bands, 9, 9)."""
        return self.dense(
            self.second(
                self.first(
                    self.standardised(patches)[:, None].contiguous(memory_format=torch.channels_last_3d)
                )
            )
        )

    def write(self, graph: GraphWriter, cube: str) -> str:
        """Add the nodes to `graph`, and return the name of the (1, classes, rows, columns) logits.

        Neighbouring patches share their convolutions, and a dense layer becomes one more. The spectral axis is
        the batch axis, so that every convolution is a fast two-dimensional one.
        """
        image = graph.add("Div", graph.add("Sub", cube, to_numpy(self.mean)), to_numpy(self.spread))
        planes = graph.add("Squeeze", pad_edges(graph, image), np.array([0]))
        weights, biases = folded_weights(self.first[0], self.first[1])
        windows = 2 * np.arange(2 * self.depth + 2)[:, None] + np.arange(self.span)
        pair = [
            graph.add("Conv", graph.add("Gather", planes, windows + step), weights[:, 0], biases)
            for step in (0, 1)
        ]
        image = _write_second_block(
            graph, graph.add("Relu", graph.add("Max", *pair)), self.second, self.depth
        )
        image = graph.add("Reshape", image, np.array([1, -1, 0, 0]))
        weights, biases = folded_weights(self.dense[1])
        weights = weights.reshape(_DENSE, _FILTERS[1], self.depth, SIDE - 4, SIDE - 4).swapaxes(1, 2)
        image = graph.add("Conv", image, weights.reshape(_DENSE, -1, SIDE - 4, SIDE - 4), biases)
        for layer in (self.dense[4], self.dense[7]):
            weights, biases = folded_weights(layer)
            image = graph.add("Conv", graph.add("Relu", image), weights[..., None, None], biases)
        return image


def _write_second_block(graph: GraphWriter, image: str, block: nn.Sequential, depth: int) -> str:
    """Pooling takes the larger of two neighbouring outputs, which come from four inputs d0 to d3.

    Winograd's F(2, 3) gives both with four convolutions instead of six.
    """
    weights, biases = folded_weights(block[0], block[1])
    g0, g1, g2 = np.moveaxis(weights, 2, 0)
    d0, d1, d2, d3 = (graph.add("Gather", image, 2 * np.arange(depth) + offset) for offset in range(4))
    shared = graph.add("Conv", graph.add("Add", d1, d2), (g0 + g1 + g2) / 2, biases)
    opposed = graph.add("Conv", graph.add("Sub", d2, d1), (g0 - g1 + g2) / 2)
    lower = graph.add("Add", graph.add("Conv", graph.add("Sub", d0, d2), g0), opposed)
    upper = graph.add("Sub", graph.add("Conv", graph.add("Sub", d3, d1), g2), opposed)
    return graph.add("Relu", graph.add("Add", shared, graph.add("Max", lower, upper)))
