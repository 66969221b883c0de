"""ONNX files with their description in the metadata: how they are put together and checked."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from pydantic import BaseModel

from ..core.errors import InputError, M, reading, validated
from ..core.files import check_version, read_limited

MAX_MODEL_BYTES = 2**30
INPUT, SPECTRUM, OUTPUT = "cube", "spectrum", "probabilities"
OPSET, ML_OPSET, IR_VERSION = 18, 3, 9  # Pinned: onnx's defaults run ahead of ONNX Runtime.
OPSETS = {"": OPSET, "ai.onnx.ml": ML_OPSET}


class GraphWriter:
    """Writes a graph node by node."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}

    def add(
        self, operator: str, *inputs: str | np.ndarray, name: str | None = None, **attributes: Any
    ) -> str:
        """Add a node, and return its output's name. Arrays become constants."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = name or f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: np.ndarray) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants[name] = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        return name


def image_graph(
    nodes: Sequence[onnx.NodeProto], constants: dict[str, np.ndarray], *, bands: int, classes: int
) -> onnx.GraphProto:
    """A graph from a cube of any size to its probabilities."""

    def image(name: str, channels: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, channels, "rows", "columns"])

    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    return helper.make_graph(nodes, "cortimap", [image(INPUT, bands)], [image(OUTPUT, classes)], tensors)


def constants_of(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    """The graph's constant tensors, by name."""
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}


def serialise(graph: onnx.GraphProto, card: BaseModel) -> bytes:
    """The content of an ONNX file with this graph, and each of the card's fields as JSON in its metadata."""
    opsets = [helper.make_opsetid(*pair) for pair in getattr(card, "opsets", OPSETS).items()]
    ir_version = max(IR_VERSION, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
    model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version, producer_name="cortimap")
    fields = card.model_dump(mode="json")
    fields["format_version"] = fields.pop("format_version", None)  # Last, so that any cut loses it.
    helper.set_model_props(model, {key: json.dumps(value) for key, value in fields.items()})
    return model.SerializeToString()


def takes_spectra(path: Path) -> bool:
    """Whether the file holds a model of single spectra, not of cubes."""
    with reading(path, "ONNX model"):
        graph = onnx.load_model_from_string(read_limited(path, MAX_MODEL_BYTES)).graph
        return any(value.name == SPECTRUM for value in graph.input)


def parse(content: bytes, card: type[M], newest: int, takes: str) -> tuple[onnx.GraphProto, M]:
    """The graph, whose input must be named `takes`, and its metadata as a `card` of version up to `newest`."""
    model = onnx.load_model_from_string(content)
    keys = {field.alias or name for name, field in card.model_fields.items()}
    fields = {entry.key: json.loads(entry.value) for entry in model.metadata_props if entry.key in keys}
    if "format_version" not in fields:
        raise InputError(
            "has no cortimap metadata; it is cut off, or was not made by cortimap and needs `cortimap import`"
        )
    if (found := model.graph.input[0].name) != takes:
        raise InputError(f"is a model that takes a {found}; expected one that takes a {takes}")
    check_version(fields["format_version"], newest)
    if not 3 <= model.ir_version <= onnx.IR_VERSION:
        raise InputError(f"has ONNX version {model.ir_version}; expected 3 to {onnx.IR_VERSION}")
    _refuse_external_data(model)
    if "opsets" in keys:
        fields["opsets"] = {opset.domain: opset.version for opset in model.opset_import}
    return model.graph, validated(card, fields)


def _refuse_external_data(message: Any) -> None:
    """A tensor anywhere in the file could otherwise make the runtime read some other file."""
    if isinstance(message, onnx.TensorProto) and (message.external_data or message.data_location):
        raise InputError(
            f"keeps the tensor {message.name!r} in another file; expected one self-contained file"
        )
    for field in message.DESCRIPTOR.fields:
        if field.message_type is None:
            continue
        if field.is_repeated:
            for child in getattr(message, field.name):
                _refuse_external_data(child)
        elif message.HasField(field.name):
            _refuse_external_data(getattr(message, field.name))
