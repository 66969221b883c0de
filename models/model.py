"""A model file, opened and ready to run."""

from pathlib import Path
from typing import Self

import onnx

from ..core.errors import InputError, reading
from ..core.files import content_id, read_limited
from .card import FORMAT_VERSION, ModelCard, upgraded
from .engines.blend import Blend, split_blend
from .engines.engine import Engine
from .engines.forest.graph import Forest
from .engines.linear import Linear
from .engines.runtime import Runtime
from .onnx_file import INPUT, MAX_MODEL_BYTES, OUTPUT, parse, serialise


class Model:
    """Never changed once made. The file's bytes are its only source of truth, and its identity."""

    def __init__(self, content: bytes, name: str, *, engine: Engine | None = None) -> None:
        """Pass an `engine` only if it is known to run this very graph."""
        self.content, self.name, self.id = content, name, content_id(content)
        graph, stored = parse(content, ModelCard, FORMAT_VERSION, INPUT)
        self.card = upgraded(stored)
        if (names := [value.name for value in (*graph.input, *graph.output)]) != [INPUT, OUTPUT]:
            raise InputError(f"has the inputs and outputs {names}; expected {INPUT} and {OUTPUT}")
        self.engine = engine or _engine_for(graph, self.card)
        if self.engine.shape != (expected := (self.card.bands, len(self.card.classes))):
            raise InputError(
                f"its graph has (bands, classes) {self.engine.shape}; its metadata says {expected}"
            )

    @classmethod
    def load(cls, path: Path) -> Self:
        """The model in an ONNX file, named after it. Raises InputError if the file is unsound."""
        with reading(path, "ONNX model"):
            return cls(read_limited(path, MAX_MODEL_BYTES), path.stem)

    @classmethod
    def from_graph(cls, graph: onnx.GraphProto, card: ModelCard, name: str | None = None) -> Self:
        """The model of a new file that holds this graph and card."""
        return cls(serialise(graph, card), name or card.kind)

    def graph(self) -> onnx.GraphProto:
        """A fresh copy of the file's graph."""
        return onnx.load_model_from_string(self.content).graph

    def with_card(self, **changes: object) -> Self:
        """A new model with the same graph, and these fields of the card replaced."""
        card = self.card.model_copy(update=changes)
        return type(self)(serialise(self.graph(), card), self.name, engine=self.engine)

    @property
    def taught(self) -> bool:
        return bool(self.card.provenance.points)


def _engine_for(graph: onnx.GraphProto, card: ModelCard) -> Engine:
    if parts := split_blend(graph):
        return Blend(_engine_for(parts[0], card), parts[1])
    return (
        Linear.from_graph(graph)
        or Forest.from_graph(graph)
        or Runtime(serialise(graph, card), context=card.context, width=card.width)
    )
