"""A base model under a taught linear head, for when only some tissues were taught.

The head has one class more than the base: "like nothing taught". The base model divides that share.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import compose
from onnx.helper import make_node

from ...core.kernels import simd
from ...core.kernels.gpu import Array
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
from ..onnx_file import INPUT, OUTPUT, image_graph
from .engine import Engine
from .linear import Linear

_HEAD, _BASE = "taught/", "base_probabilities"


def _joining_nodes() -> list[onnx.NodeProto]:
    return [
        make_node("Split", [_HEAD + OUTPUT, "taught_sizes"], ["taught_part", "untaught_share"], axis=1),
        make_node("Mul", [_BASE, "untaught_share"], ["base_part"]),
        make_node("Add", ["taught_part", "base_part"], [OUTPUT]),
    ]


def _rename(nodes: list[onnx.NodeProto], old: str, new: str) -> None:
    for names in (names for node in nodes for names in (node.input, node.output)):
        names[:] = [new if name == old else name for name in names]


def blend_graph(base: onnx.GraphProto, head: Linear) -> onnx.GraphProto:
    """One graph that gives the head's classes, and divides its last one as the base graph does."""
    bands, classes = head.shape[0], head.shape[1] - 1
    top = compose.add_prefix_graph(head.graph(), _HEAD, rename_nodes=False, rename_inputs=False)
    nodes = [*base.node, *top.node, *_joining_nodes()]
    graph = image_graph(nodes, {"taught_sizes": np.array([classes, 1])}, bands=bands, classes=classes)
    _rename(graph.node[: len(base.node)], OUTPUT, _BASE)
    graph.initializer.extend([*base.initializer, *top.initializer])
    return graph


def split_blend(graph: onnx.GraphProto) -> tuple[onnx.GraphProto, Linear] | None:
    """The base graph and the head, if `blend_graph` made this graph."""
    if graph.node[-3:] != _joining_nodes():
        return None
    base = onnx.GraphProto(name=graph.name, node=graph.node[:-6], input=graph.input, output=graph.output)
    base.initializer.extend(tensor for tensor in graph.initializer if not tensor.name.startswith("taught"))
    _rename(list(base.node), _BASE, OUTPUT)
    top = onnx.GraphProto(node=graph.node[-6:-3])
    top.initializer.extend(tensor for tensor in graph.initializer if tensor.name.startswith(_HEAD))
    for name in {name for node in top.node for name in (*node.input, *node.output)} - {INPUT}:
        _rename(list(top.node), name, name.removeprefix(_HEAD))
    for tensor in top.initializer:
        tensor.name = tensor.name.removeprefix(_HEAD)
    head = Linear.from_graph(top)
    return None if head is None else (base, head)


@dataclass(frozen=True, eq=False)
class Blend:
    base: Engine
    head: Linear

    @property
    def name(self) -> str:
        return self.base.name

    @property
    def shape(self) -> tuple[int, int]:
        return self.head.shape[0], self.head.shape[1] - 1

    def probabilities(self, data: Array) -> Array:
        return self.under(self.head.probabilities(data), data)

    def under(self, taught: Array, data: Array) -> Array:
        """The probabilities, given those of the head."""
        result = self.base.probabilities(data)
        _join(data.shape, taught, result)
        return result


@PixelKernel
def _join(row: int, column: int, _: Tiles, taught: Array, result: Array) -> None:
    untaught = simd.load(taught, (row, result.shape[1], column))
    for label in range(result.shape[1]):
        here = (row, label, column)
        simd.store(
            result, here, simd.multiply_add(simd.load(result, here), untaught, simd.load(taught, here))
        )
