"""What both networks need to hand their trained layers over to a fully convolutional graph."""

from typing import Any

import numpy as np
import onnx
from torch import Tensor, nn


def to_numpy(tensor: Tensor | None) -> np.ndarray:
    """Return the tensor as a float64 array of the same shape."""
    assert tensor is not None
    return tensor.detach().cpu().double().numpy()


def folded_weights(layer: Any, norm: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return a layer's (outputs, …) weights and (outputs,) biases, with the batch normalisation `norm` folded in."""
    weights = to_numpy(layer.weight)
    biases = np.zeros(len(weights)) if layer.bias is None else to_numpy(layer.bias)
    if norm is None:
        return weights, biases
    scale = to_numpy(norm.weight) / np.sqrt(to_numpy(norm.running_var) + norm.eps)
    return (weights.T * scale).T, (biases - to_numpy(norm.running_mean)) * scale + to_numpy(norm.bias)


class PatchNetwork(nn.Module):
    """Maps (patches, bands, 9, 9) to the centre pixels' class scores."""

    mean: Tensor
    spread: Tensor
    width: int  # Values per pixel that the exported graph holds at once.

    def __init__(self, mean: np.ndarray, spread: np.ndarray, classes: int) -> None:
        super().__init__()
        self.bands, self.classes = len(mean), classes
        self.register_buffer("mean", Tensor(mean)[:, None, None])
        self.register_buffer("spread", Tensor(spread)[:, None, None])

    def standardised(self, patches: Tensor) -> Tensor:
        """Return (patches, bands, 9, 9) with each band z-scored by the training data's mean and deviation."""
        return (patches - self.mean) / self.spread

    def graph(self) -> onnx.GraphProto:
        """Return the ONNX graph from a (1, bands, rows, columns) cube to (1, classes, rows, columns) probabilities."""
        raise NotImplementedError
