"""Recognising the graphs of our own networks. On the CPU, kernels run them in float32."""

from collections.abc import Callable
from functools import cache
from typing import Self

import numpy as np
import onnx

from ....core.kernels.gpu import Array, on_gpu
from ....core.kernels.parallel import read_only
from ...onnx_file import constants_of
from ..engine import Engine
from .cnn3d import Cnn3dWeights
from .cnn_live import CnnLiveWeights


class Network:
    name = "compiled network kernels"

    def __init__(
        self, weights: CnnLiveWeights | Cnn3dWeights, shape: tuple[int, int], for_gpu: Callable[[], Engine]
    ) -> None:
        self.shape, self._for_cpu, self._for_gpu = shape, cache(weights.compiled), cache(for_gpu)

    @classmethod
    def from_graph(
        cls, graph: onnx.GraphProto, shape: tuple[int, int], for_gpu: Callable[[], Engine]
    ) -> Self | None:
        """The engine for a graph of (bands, classes) that is node for node as we write it, or None for any other."""
        if not any(node.op_type == "Pad" for node in graph.node):
            return None  # Before any constant is decoded: a foreign graph's may be large.
        constants = [values for values in constants_of(graph).values() if values.dtype == np.float32]
        for kind in (CnnLiveWeights, Cnn3dWeights):
            found = kind.among(constants)
            if [values.shape for values in found] == kind.shapes(*shape):
                ours = kind(*found).graph()
                same = ours.node == graph.node and ours.initializer == graph.initializer
                if same and all(np.isfinite(values).all() for values in found):
                    return cls(kind(*found), shape, for_gpu)
        return None

    def probabilities(self, data: Array) -> Array:
        if on_gpu(data):
            return self._for_gpu().probabilities(data)
        result = np.empty((data.shape[0], self.shape[1], data.shape[2]), np.float32)
        self._for_cpu()(read_only(data), result)
        return result
