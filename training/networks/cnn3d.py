"""The paper's 3D-CNN (Urbanos et al. 2021, section 2.5).

The paper gives the patch, the filter counts and the order of layers. Our choices: kernels of 3×3 pixels, over 6
of 25 bands and then over 3; pooling by two; two dense layers of 64.
Its drop-out of "0.3% and 0.5%" is read as 0.3 and 0.5.
"""

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ...core.errors import InputError
from ...models.engines.networks.cnn3d import (
    DENSE,
    FIRST_FILTERS,
    SECOND_FILTERS,
    Cnn3dWeights,
    depth_and_span,
)
from .export import PatchNetwork, folded_weights, to_numpy
from .patches import SIDE

_MIN_BANDS = 10


def _block(inputs: int, filters: int, bands: int) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, filters, (bands, 3, 3)).to(memory_format=torch.channels_last_3d)  # pyright: ignore[reportCallIssue]
    return nn.Sequential(convolution, nn.BatchNorm3d(filters), nn.MaxPool3d((2, 1, 1)), nn.ReLU())


class Cnn3d(PatchNetwork):
    def __init__(self, mean: np.ndarray, spread: np.ndarray, classes: int) -> None:
        super().__init__(mean, spread, classes)
        if self.bands < _MIN_BANDS:
            raise InputError(f"the data has {self.bands} bands; cnn3d needs at least {_MIN_BANDS}")
        self.depth, span = depth_and_span(self.bands)
        self.width = 6 * self.depth * SECOND_FILTERS
        self.first, self.second = _block(1, FIRST_FILTERS, span), _block(FIRST_FILTERS, SECOND_FILTERS, 3)
        self.dense = nn.Sequential(
            nn.Flatten(),
            *(nn.Linear(SECOND_FILTERS * self.depth * (SIDE - 4) ** 2, DENSE), nn.ReLU(), nn.Dropout(0.3)),
            *(nn.Linear(DENSE, DENSE), nn.ReLU(), nn.Dropout(0.5)),
            nn.Linear(DENSE, classes),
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

    def graph(self) -> onnx.GraphProto:
        first, first_biases = folded_weights(self.first[0], self.first[1])
        second, second_biases = folded_weights(self.second[0], self.second[1])
        g0, g1, g2 = np.moveaxis(second, 2, 0)
        dense, dense_biases = folded_weights(self.dense[1])
        dense = dense.reshape(DENSE, SECOND_FILTERS, self.depth, SIDE - 4, SIDE - 4).swapaxes(1, 2)
        (hidden, hidden_biases), (scores, score_biases) = map(folded_weights, (self.dense[4], self.dense[7]))
        return Cnn3dWeights(
            *(to_numpy(self.mean), to_numpy(self.spread), first[:, 0], first_biases),
            *((g0 + g1 + g2) / 2, second_biases, (g0 - g1 + g2) / 2, g0, g2),
            *(dense.reshape(DENSE, -1, SIDE - 4, SIDE - 4), dense_biases),
            *(hidden[..., None, None], hidden_biases, scores[..., None, None], score_biases),
        ).graph()
