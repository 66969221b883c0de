"""Writing trained layers into a fully convolutional ONNX graph."""

from typing import Any

import numpy as np
import onnx
from torch import Tensor, nn

from ...models.onnx_file import INPUT, OUTPUT, image_graph
from ..graphs import GraphWriter
from .patches import CONTEXT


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


def pad_edges(graph: GraphWriter, image: str) -> str:
    """Return the name of `image` with its border repeated by 4 pixels, so that every pixel has a whole patch."""
    return graph.add("Pad", image, np.array([0, 0, CONTEXT, CONTEXT] * 2), mode="edge")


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

    def write(self, graph: GraphWriter, cube: str) -> str:
        """Add the nodes to `graph`, and return the name of the (1, classes, rows, columns) logits."""
        raise NotImplementedError

    def graph(self) -> onnx.GraphProto:
        """Return the ONNX graph from a (1, bands, rows, columns) cube to (1, classes, rows, columns) probabilities."""
        graph, channels = GraphWriter(), np.array([1])
        scores = self.write(graph, INPUT)
        # Spelled out: ONNX Runtime's Softmax transposes the image twice, and is several times slower.
        powers = graph.add("Exp", graph.add("Sub", scores, graph.add("ReduceMax", scores, channels)))
        graph.add("Div", powers, graph.add("ReduceSum", powers, channels), name=OUTPUT)
        return image_graph(graph.nodes, graph.constants, bands=self.bands, classes=self.classes)
