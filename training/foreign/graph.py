"""Someone else's ONNX graph, tidied so that it can stand inside one of ours."""

import contextlib
import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import onnx
from onnx import compose, helper, inliner, numpy_helper, version_converter

from ...core.errors import InputError
from ...models.engines.runtime import open_session
from ...models.model import runtime_refusals
from ...models.onnx_file import OPSETS

_PREFIX = "imported/"
_REAL = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16)


@dataclass(frozen=True, eq=False)
class ForeignGraph:
    """It has one input and one output, of any size."""

    model: onnx.ModelProto
    shape: tuple[int | None, ...]  # Of the input, as the file declares it. None: any.
    labels: list[int] | list[str] | None  # Of the output's channels, if the file states them.

    @classmethod
    def of(cls, model: onnx.ModelProto) -> Self:
        """Raises InputError unless ONNX Runtime takes it, and it has one input and one output of real numbers."""
        original = _session(model)
        if len(inputs := original.get_inputs()) != 1:
            raise InputError(f"has the inputs {[one.name for one in inputs]}; expected one, for the spectra")
        model = inliner.inline_local_functions(model)
        if _opsets(model).get("", OPSETS[""]) < OPSETS[""]:
            model = version_converter.convert_version(model, OPSETS[""])
        graph, labels = model.graph, _labels(model.graph)
        _remove_zip_maps(graph)
        outputs = [value for value in graph.output if value.type.tensor_type.elem_type in _REAL]
        outputs = [value for value in outputs if "prob" in value.name.lower()] or outputs
        if len(outputs) != 1:
            names = [value.name for value in graph.output]
            raise InputError(f"has the outputs {names}; expected one with a real number for each class")
        given = next(value for value in graph.input if value.name == inputs[0].name)
        tidy = helper.make_graph(
            _needed_for(outputs[0].name, graph), "imported", [_sizeless(given)], [_sizeless(outputs[0])]
        )
        tidy.initializer.extend(graph.initializer)
        model.graph.CopyFrom(compose.add_prefix_graph(tidy, _PREFIX))
        shape = tuple(size if isinstance(size, int) else None for size in inputs[0].shape)
        return cls(model, shape, labels)._for_any_batch()

    def _for_any_batch(self) -> Self:
        """An export with fixed sizes builds its example's count into its reshapes. Freed, if that changes no result."""
        if not self.shape or None in self.shape:
            return self
        freed = type(self)(copy.deepcopy(self.model), self.shape, self.labels)
        constants = {tensor.name: tensor for tensor in freed.model.graph.initializer}
        constants |= {
            n.output[0]: n.attribute[0].t
            for n in freed.model.graph.node
            if n.op_type == "Constant" and n.attribute[0].HasField("t")
        }
        for node in freed.model.graph.node:
            if node.op_type == "Reshape" and (tensor := constants.get(node.input[1])):
                sizes = numpy_helper.to_array(tensor)
                if sizes.size and sizes[0] in (0, self.shape[0]):
                    tensor.CopyFrom(
                        numpy_helper.from_array(np.r_[0, sizes[1:]], tensor.name)
                    )  # 0: as it comes.
                    del node.attribute[:]
        examples = np.random.default_rng(0).normal(1, 0.1, (2, *(size or 0 for size in self.shape)))
        with contextlib.suppress(InputError):
            expected, found = np.concatenate([*map(self.run, examples)]), freed.run(np.concatenate(examples))
            if found.shape == expected.shape and np.allclose(found, expected, atol=1e-4):
                return freed
        return self

    @property
    def input(self) -> onnx.ValueInfoProto:
        return self.model.graph.input[0]

    @property
    def output(self) -> onnx.ValueInfoProto:
        return self.model.graph.output[0]

    @property
    def opsets(self) -> dict[str, int]:
        """Those of a file that holds this graph and our nodes."""
        own = _opsets(self.model)
        return own | {domain: max(version, own.get(domain, 0)) for domain, version in OPSETS.items()}

    def run(self, values: np.ndarray) -> np.ndarray:
        """Its output in stock ONNX Runtime."""
        dtype = helper.tensor_dtype_to_np_dtype(self.input.type.tensor_type.elem_type)
        with runtime_refusals(f"fails on an input of {values.shape}; export it with dynamic sizes"):
            return self._session.run(None, {self.input.name: np.ascontiguousarray(values, dtype)})[0]

    def ending_at(self, name: str) -> Self:
        """The part that computes this tensor."""
        model = copy.deepcopy(self.model)
        nodes = _needed_for(name, self.model.graph)
        del model.graph.node[:]
        model.graph.node.extend(nodes)
        model.graph.output[0].CopyFrom(onnx.ValueInfoProto(name=name))
        return type(self)(model, self.shape, self.labels)

    @cached_property
    def _session(self) -> Any:
        return _session(self.model)


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    """A node's attributes as Python values, by name."""
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _session(model: onnx.ModelProto) -> Any:
    with runtime_refusals():
        return open_session(model.SerializeToString())


def _opsets(model: onnx.ModelProto) -> dict[str, int]:
    return {opset.domain: opset.version for opset in model.opset_import}


def _labels(graph: onnx.GraphProto) -> list[int] | list[str] | None:
    """The last node that names classes has the last word. Some converters keep them in a constant instead."""
    for attribute in (attribute for node in reversed(graph.node) for attribute in node.attribute):
        if attribute.name.startswith("classlabels_"):
            return list(attribute.ints) or [name.decode() for name in attribute.strings]
    return next(
        (numpy_helper.to_array(t).ravel().tolist() for t in graph.initializer if t.name == "classes"),
        None,
    )


def _remove_zip_maps(graph: onnx.GraphProto) -> None:
    """skl2onnx turns probabilities into a list of dictionaries by default."""
    sources = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "ZipMap"}
    for value in graph.output:
        if value.name in sources:
            value.CopyFrom(helper.make_tensor_value_info(sources[value.name], onnx.TensorProto.FLOAT, None))


def _needed_for(name: str, graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return [node for node in graph.node if node.op_type != "ZipMap"]  # A subgraph may read any tensor.
    wanted, nodes = {name}, []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            nodes.append(node)
    return nodes[::-1]


def _sizeless(value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, None)
