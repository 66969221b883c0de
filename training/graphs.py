"""Writing an ONNX graph, node by node."""

from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node


class GraphWriter:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}

    def add(
        self, operator: str, *inputs: str | np.ndarray, name: str | None = None, **attributes: Any
    ) -> str:
        """Add a node, and return its output's name. Arrays become constants."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = name or f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: np.ndarray) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants[name] = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        return name
