"""Our network for the live stream: spectral mixing, then two separable convolutions that span 9×9 pixels."""

import numpy as np
import onnx
from torch import Tensor, nn

from ...models.engines.networks.cnn_live import CHANNELS, FAR, NEAR, CnnLiveWeights
from .export import PatchNetwork, folded_weights, to_numpy


def _separable(dilation: int) -> nn.Sequential:
    spatial = nn.Conv2d(CHANNELS, CHANNELS, 3, dilation=dilation, groups=CHANNELS, bias=False)
    nn.init.normal_(spatial.weight, 1 / 9, 0.05)  # Near a mean: noise is what neighbours help against most.
    return nn.Sequential(
        spatial, nn.Conv2d(CHANNELS, CHANNELS, 1, bias=False), nn.BatchNorm2d(CHANNELS), nn.ReLU()
    )


class CnnLive(PatchNetwork):
    width = 3 * CHANNELS

    def __init__(self, mean: np.ndarray, spread: np.ndarray, classes: int) -> None:
        super().__init__(mean, spread, classes)
        self.spectral = nn.Conv2d(self.bands, CHANNELS, 1)
        self.near, self.far = _separable(NEAR), _separable(FAR)
        self.scores = nn.Conv2d(CHANNELS, classes, 1)

    def forward(self, patches: Tensor) -> Tensor:
        """Return the (patches, classes) logits of (patches, bands, 9, 9)."""
        return self.scores(self.far(self.near(self.spectral(self.standardised(patches))))).flatten(1)

    def graph(self) -> onnx.GraphProto:
        weights, biases = folded_weights(self.spectral)
        weights = weights / to_numpy(self.spread)
        layers = [weights, biases - (weights * to_numpy(self.mean)).sum(axis=(1, 2, 3))]
        for block in (self.near, self.far):
            layers += [folded_weights(block[0])[0], *folded_weights(block[1], block[2])]
        return CnnLiveWeights._make([*layers, *folded_weights(self.scores)]).graph()
