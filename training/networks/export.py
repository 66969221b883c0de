"""Writing trained layers into a fully convolutional ONNX graph."""

from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node
from torch import Tensor, nn

from ...models.onnx_file import INPUT, OUTPUT, image_graph
from .patches import CONTEXT


def array(tensor: Tensor | None) -> np.ndarray:
    assert tensor is not None
    return tensor.detach().cpu().double().numpy()


def folded(layer: Any, norm: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """A layer's weights and biases, with the batch normalisation that follows it folded in."""
    weights = array(layer.weight)
    biases = np.zeros(len(weights)) if layer.bias is None else array(layer.bias)
    if norm is None:
        return weights, biases
    scale = array(norm.weight) / np.sqrt(array(norm.running_var) + norm.eps)
    return (weights.T * scale).T, (biases - array(norm.running_mean)) * scale + array(norm.bias)


class GraphWriter:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add a node, and return its output's name. Arrays become constants."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self._nodes.append(
            make_node(operator, names, [f"{operator.lower()}_{len(self._nodes)}"], **attributes)
        )
        return self._nodes[-1].output[0]

    def _constant(self, values: np.ndarray) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants[name] = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        return name

    def pad_edges(self, image: str) -> str:
        """Repeat the border, so that every pixel has a whole patch."""
        return self.add("Pad", image, np.array([0, 0, CONTEXT, CONTEXT] * 2), mode="edge")

    def finish(self, scores: str, *, bands: int, classes: int) -> onnx.GraphProto:
        # Spelled out: ONNX Runtime's Softmax transposes the image twice, and is several times slower.
        channels = np.array([1])
        powers = self.add("Exp", self.add("Sub", scores, self.add("ReduceMax", scores, channels)))
        self._nodes.append(make_node("Div", [powers, self.add("ReduceSum", powers, channels)], [OUTPUT]))
        return image_graph(self._nodes, self._constants, bands=bands, classes=classes)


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
        return (patches - self.mean) / self.spread

    def write(self, graph: GraphWriter, cube: str) -> str:
        """Add the nodes from a cube to its (1, classes, rows, columns) scores."""
        raise NotImplementedError

    def graph(self) -> onnx.GraphProto:
        writer = GraphWriter()
        return writer.finish(self.write(writer, INPUT), bands=self.bands, classes=self.classes)
