"""Which wavenumbers spoke for a grade."""

from collections.abc import Callable

import numpy as np
import onnx

from ..models.onnx_file import OUTPUT, SPECTRUM
from .card import IMAGE
from .preparation import shapes_of

_WINDOWS = 63
_LEAST_PROBABILITY = 1e-30


def support_by_wavenumber(
    corrected: np.ndarray, rivals: np.ndarray, model: Callable[[np.ndarray], np.ndarray], target: int
) -> np.ndarray:
    """Return by how much each part of the mean of (scans, points) raises the log-odds of class `target`: (points,).

    Half of the parts at a time are swapped for those of `rivals`, the other classes' z-scored (points,) mean.
    In a Hadamard design each part's effect stands apart from the others'. Parts that speak against get 0.
    """
    from scipy.linalg import hadamard

    own, points = shapes_of(corrected).mean(axis=0), corrected.shape[1]
    count = min(_WINDOWS, points // 2)
    distances = np.linspace(0, count - 1, points) - np.arange(count)[:, None]
    windows = np.cos(np.pi / 2 * np.clip(distances, -1, 1)) ** 2  # They sum to 1, and leave no edges.
    signs = hadamard(_WINDOWS + 1)[:, 1 : count + 1]
    signs = np.vstack([signs, -signs])
    blends = rivals + ((signs > 0) @ windows) * (own - rivals)
    logs = np.log(
        np.fmax(model(blends * corrected.std(axis=1).mean() + corrected.mean()), _LEAST_PROBABILITY)
    )
    odds = logs[:, target] - np.delete(logs, target, axis=1).max(axis=1)
    return np.maximum(2 * odds @ signs / len(signs), 0) @ windows


def first_stage(content: bytes) -> bytes:
    """Return CLARA's ONNX model cut down to its first stage, in which each pooled class has the pool's probability."""
    model = onnx.load_model_from_string(content)
    graph, from_image, nodes = model.graph, {IMAGE}, []
    for node in graph.node:
        if from_image.intersection(node.input):
            from_image.update(node.output)
        else:
            nodes.append(node)
    product = next(node for node in graph.node if OUTPUT in node.output)
    nodes.append(onnx.helper.make_node("Identity", product.input[:1], [OUTPUT]))
    used = {name for node in nodes for name in node.input}
    ends = (
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)]
        for name in (SPECTRUM, OUTPUT)
    )
    constants = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, next(ends), next(ends), constants))
    return model.SerializeToString()


def activation_profile(planes: np.ndarray, target: int, points: int) -> np.ndarray:
    """Return one class's (points,) activation along the spectrum, from 0 to 1.

    `planes` are (classes, rows, columns) class activation maps, whose columns are wavenumbers.
    """
    columns = (planes[target] - planes.mean(axis=0)).mean(axis=0)
    along = np.interp((np.arange(points) + 0.5) / points * len(columns) - 0.5, range(len(columns)), columns)
    return np.maximum(along, 0) / max(along.max(), 1e-12)
