"""A model file, opened and ready to run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
import onnx

from ..core.errors import InputError, in_brief, reading
from ..core.files import content_id, read_limited
from .card import FORMAT_VERSION, ModelCard, upgraded
from .engines.blend import Blend, split_blend
from .engines.engine import Engine, check_probabilities
from .engines.forest.graph import Forest
from .engines.linear import Linear
from .engines.networks.engine import Network
from .engines.runtime import Runtime, open_session
from .onnx_file import INPUT, MAX_MODEL_BYTES, OPSETS, OUTPUT, image_graph, parse, serialise

_TRIAL_SHAPE = (9, 12)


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
        if engine is None and (self.engine.name == Runtime.name or not _declared_as_ours(graph, self.card)):
            _try_in_stock_runtime(content, self.card)

    @classmethod
    def load(cls, path: Path) -> Self:
        """The model in an ONNX file, named after it. Raises InputError if the file is unsound."""
        with reading(path, "ONNX model"):
            return cls(read_limited(path, MAX_MODEL_BYTES), path.stem)

    @classmethod
    def from_graph(
        cls, graph: onnx.GraphProto, card: ModelCard, name: str | None = None, engine: Engine | None = None
    ) -> Self:
        """The model of a new file that holds this graph and card."""
        return cls(serialise(graph, card), name or card.kind, engine=engine)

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
    if kernel := Linear.from_graph(graph) or Forest.from_graph(graph):
        return kernel

    def runtime() -> Runtime:
        with runtime_refusals():
            return Runtime(serialise(graph, card), context=card.context, width=card.width)

    return Network.from_graph(graph, (card.bands, len(card.classes)), for_gpu=runtime) or runtime()


@contextmanager
def runtime_refusals(consequence: str = "ONNX Runtime refuses it") -> Iterator[None]:
    """Report whatever ONNX Runtime raises as a fault of the graph. Its errors share no class."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{consequence}: {in_brief(error)}") from error


def _declared_as_ours(graph: onnx.GraphProto, card: ModelCard) -> bool:
    """The kernels check nodes and constants. With the rest as we write it too, ONNX Runtime takes the file."""
    ours = image_graph([], {}, bands=card.bands, classes=len(card.classes))
    declared = [*graph.input, *graph.output, *graph.value_info]
    return card.opsets == OPSETS and declared == [*ours.input, *ours.output]


def _try_in_stock_runtime(content: bytes, card: ModelCard) -> None:
    random = np.random.default_rng(0)
    means = list(card.tissues.means.values()) if card.tissues else np.ones((1, card.bands))
    spectra = random.choice(means, _TRIAL_SHAPE) + random.normal(0, 0.02, (*_TRIAL_SHAPE, card.bands))
    with runtime_refusals():
        found = open_session(content, threads=1).run(
            None, {INPUT: spectra.transpose(2, 0, 1)[None].astype(np.float32)}
        )[0]
    if found.shape != (expected := (1, len(card.classes), *_TRIAL_SHAPE)):
        raise InputError(f"gives {found.shape} for a cube of {_TRIAL_SHAPE}; expected {expected}")
    check_probabilities(found.reshape(expected[1], -1).T)
