"""The FTIR paper's networks in ordinary torch: the peer of the compiled trainer, and the tests' reference."""

import numpy as np
import torch
from torch import Tensor, nn

from cortimap.training.spectra.selu.kernel import BATCH, layer_weights
from cortimap.training.spectra.selu.network import Network


class PlainNetwork(nn.Module):
    """Starts from the weights of `network`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.layers = network.layers
        self.weights = nn.ModuleList(
            nn.ParameterList(torch.tensor(part) for part in layer_weights(layer, network.weights))
            for layer in self.layers
        )
        self.plan = [
            (*map(int, (one["size"], one["stride"], one["windows"])), float(one["keep"]))
            for one in self.layers
        ]

    def forward(self, spectra: Tensor) -> Tensor:
        values = spectra  # (batch, positions × channels)
        for number, ((size, stride, windows, keep), (matrix, biases, recurrent)) in enumerate(
            zip(self.plan, self.weights, strict=True)
        ):
            if len(recurrent):
                steps = (
                    values[:, : windows * size].view(len(values), windows, size) @ matrix + biases
                ).unbind(1)
                values = steps[0]
                for step in steps[1:]:
                    values = torch.addmm(step, torch.selu(values), recurrent)
            elif values.shape[1] == len(matrix):
                values = torch.addmm(biases, values, matrix)
            else:
                filters = matrix.view(size, -1, len(biases)).permute(2, 1, 0)
                planes = values.view(len(values), -1, filters.shape[1]).transpose(1, 2)
                values = nn.functional.conv1d(planes, filters, biases, stride).transpose(1, 2).flatten(1)
            if number < len(self.plan) - 1:
                values = nn.functional.alpha_dropout(torch.selu(values), 1 - keep, self.training)
        return values

    def fit(
        self, values: np.ndarray, targets: np.ndarray, orders: np.ndarray, rate: float, epsilon: float
    ) -> None:
        optimiser = torch.optim.Adagrad(self.parameters(), rate, eps=epsilon)
        inputs, truth = torch.from_numpy(values), torch.from_numpy(targets)
        for order in torch.from_numpy(orders):
            for rows in order.split(BATCH):
                optimiser.zero_grad()
                nn.functional.cross_entropy(self(inputs[rows]), truth[rows]).backward()
                optimiser.step()
        self.eval()
