"""Our network for the live stream: spectral mixing, then two separable convolutions that span 9×9 pixels."""

import numpy as np
from torch import Tensor, nn

from ..graphs import GraphWriter
from .export import PatchNetwork, folded_weights, pad_edges, to_numpy

_CHANNELS = 32


def _separable(dilation: int) -> nn.Sequential:
    spatial = nn.Conv2d(_CHANNELS, _CHANNELS, 3, dilation=dilation, groups=_CHANNELS, bias=False)
    nn.init.normal_(spatial.weight, 1 / 9, 0.05)  # Near a mean: noise is what neighbours help against most.
    return nn.Sequential(
        spatial, nn.Conv2d(_CHANNELS, _CHANNELS, 1, bias=False), nn.BatchNorm2d(_CHANNELS), nn.ReLU()
    )


class CnnLive(PatchNetwork):
    width = 3 * _CHANNELS

    def __init__(self, mean: np.ndarray, spread: np.ndarray, classes: int) -> None:
        super().__init__(mean, spread, classes)
        self.spectral = nn.Conv2d(self.bands, _CHANNELS, 1)
        self.near, self.far = _separable(1), _separable(3)
        self.scores = nn.Conv2d(_CHANNELS, classes, 1)

    def forward(self, patches: Tensor) -> Tensor:
        """Return the (patches, classes) logits of (patches, bands, 9, 9)."""
        return self.scores(self.far(self.near(self.spectral(self.standardised(patches))))).flatten(1)

    def write(self, graph: GraphWriter, cube: str) -> str:
        """Add the nodes to `graph`, and return the name of the (1, classes, rows, columns) logits."""
        weights, biases = folded_weights(self.spectral)
        weights = weights / to_numpy(self.spread)
        image = graph.add(
            "Conv",
            pad_edges(graph, cube),
            weights,
            biases - (weights * to_numpy(self.mean)).sum(axis=(1, 2, 3)),
        )
        for block in (self.near, self.far):
            image = graph.add(
                "Conv", image, folded_weights(block[0])[0], group=_CHANNELS, dilations=block[0].dilation
            )
            image = graph.add("Relu", graph.add("Conv", image, *folded_weights(block[1], block[2])))
        return graph.add("Conv", image, *folded_weights(self.scores))
