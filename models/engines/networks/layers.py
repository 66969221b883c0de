"""What both networks share: the two ends of their graphs, and layers that mix one pixel's channels.

Those layers work on runs of `RUN` neighbouring pixels, laid out as (channels, RUN) in a flat array.
"""

from typing import Any

import numpy as np
import onnx

from ....core.kernels import simd
from ....core.kernels.parallel import inlined
from ....core.kernels.simd import LANES
from ...onnx_file import OUTPUT, GraphWriter, image_graph
from .products import block_product

CONTEXT = 4  # Pixels that a network sees on each side.
RUN = 3 * LANES
OUTPUTS_AT_ONCE = 8
LINEAR, RECTIFIED = -np.inf, 0.0  # A layer's floor.

_multiply = block_product(OUTPUTS_AT_ONCE, RUN // LANES)


def pad_edges(graph: GraphWriter, image: str) -> str:
    """Return the name of `image` with its border repeated, so that every pixel has a whole patch."""
    return graph.add("Pad", image, np.array([0, 0, CONTEXT, CONTEXT] * 2), mode="edge")


def with_softmax(graph: GraphWriter, scores: str, shape: tuple[int, int]) -> onnx.GraphProto:
    """The finished graph, given the name of its logits and its (bands, classes)."""
    channels = np.array([1])
    # Spelled out: ONNX Runtime's Softmax transposes the image twice, and is several times slower.
    powers = graph.add("Exp", graph.add("Sub", scores, graph.add("ReduceMax", scores, channels)))
    graph.add("Div", powers, graph.add("ReduceSum", powers, channels), name=OUTPUT)
    return image_graph(graph.nodes, graph.constants, bands=shape[0], classes=shape[1])


def pack_layer(weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """A 1×1 convolution for `mix_channels`: (outputs, inputs + 1), with the biases last and spare rows of 0."""
    matrix = np.column_stack([weights[:, :, 0, 0], biases])
    return np.pad(matrix, ((0, -len(matrix) % OUTPUTS_AT_ONCE), (0, 0))).astype(np.float32)


@inlined
def mix_channels(layer: np.ndarray, source: Any, target: Any, floor: float) -> None:
    """Apply a packed layer to a run. `source` and `target` are (flat array, start, stride between channels)."""
    (outputs, stride), (array, start, step) = layer.shape, target
    for first in range(0, outputs, OUTPUTS_AT_ONCE):
        _multiply(
            (layer, first * stride, stride), source, stride - 1, (array, start + first * step, step), floor
        )


@inlined
def store_probabilities(
    scores: np.ndarray, data: np.ndarray, row: int, first: int, result: np.ndarray
) -> None:
    """The softmax of a run's scores, which are overwritten. A pixel with no reading in `data` gets NaN."""
    classes = result.shape[1]
    for lane in range(0, min(RUN, result.shape[2] - first), LANES):
        best, total = simd.splat(-np.inf), simd.splat(0.0)
        for label in range(classes):
            best = simd.maximum(best, simd.load_whole(scores, label * RUN + lane))
        for label in range(classes):
            power = simd.exp(simd.load_whole(scores, label * RUN + lane) - best)
            simd.store_whole(scores, label * RUN + lane, power)
            total += power
        scale = simd.if_less(simd.load(data, (row, 0, first + lane)), np.inf, 1.0 / total, np.nan)
        for label in range(classes):
            simd.store(
                result, (row, label, first + lane), simd.load_whole(scores, label * RUN + lane) * scale
            )
