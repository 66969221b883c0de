"""The one optimiser step of every torch network."""

import numpy as np
import torch
from torch import nn


def training_step(
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    inputs: np.ndarray,
    targets: np.ndarray,
    micro_batch: int,
) -> None:
    """Update `network` in place, on the mean cross-entropy of (batch, …) inputs and (batch,) class numbers.

    Gradients add up over `micro_batch` inputs at a time, to bound memory. Batch normalisation sees only those.
    """
    device = next(network.parameters()).device
    parts = (torch.from_numpy(array).to(device).split(micro_batch) for array in (inputs, targets))
    optimiser.zero_grad()
    for part, truth in zip(*parts, strict=True):
        (nn.functional.cross_entropy(network(part), truth, reduction="sum") / len(inputs)).backward()
    optimiser.step()
