"""A foreign graph to one of ours that gives the same probabilities."""

import numpy as np
import onnx
from scipy.special import softmax

from ...core.errors import InputError
from ...models.card import ModelCard
from ...models.engines.engine import Engine, check_probabilities
from ...models.engines.forest.graph import Forest
from ...models.engines.linear import Linear
from ...models.engines.runtime import Runtime
from ...models.onnx_file import serialise
from ..recipe import Fitted
from . import kernels
from .graph import ForeignGraph
from .layouts import Layout, wrapped

_TOLERANCE = 2e-3
_TIES = 0.005  # The share of pixels that may differ: one on a tree's threshold can fall either way.


def probabilities_of(
    foreign: ForeignGraph, layout: Layout, spectra: np.ndarray, *, logits: bool
) -> np.ndarray:
    """(rows, columns, its outputs) in stock ONNX Runtime. Raises InputError if they are not probabilities."""
    scores = layout.run(foreign, spectra).astype(np.float64)
    shares = softmax(scores, axis=2) if logits else scores
    check_probabilities(
        shares.reshape(-1, shares.shape[2]), "" if logits else "; if they are scores, add --logits"
    )
    return shares


def converted(
    foreign: ForeignGraph,
    layout: Layout,
    membership: np.ndarray,
    spectra: np.ndarray,
    expected: np.ndarray,
    *,
    logits: bool,
) -> Fitted:
    """Our quickest graph that turns (rows, columns, bands) `spectra` into the `expected` probabilities."""
    bands, settings = spectra.shape[2], {"layout": layout.name}
    for graph in kernels.candidates(foreign, membership, bands) if layout.context == 0 else ():
        if (engine := _kernel_for(graph)) and _agrees(engine, spectra, expected):
            return Fitted(graph, settings)
    graph = wrapped(foreign, layout, membership, bands=bands, logits=logits)
    bare = ModelCard.model_construct(opsets=foreign.opsets)
    if not _agrees(
        Runtime(serialise(graph, bare), context=layout.context, width=layout.width), spectra, expected
    ):
        raise InputError(
            "gives other probabilities inside cortimap than by itself; is it random, as with dropout on?"
        )
    return Fitted(graph, settings, layout.context, layout.width, foreign.opsets)


def _kernel_for(graph: onnx.GraphProto) -> Engine | None:
    try:
        return Linear.from_graph(graph) or Forest.from_graph(graph)
    except InputError:  # Boosted trees look like a forest, but their leaves hold no probabilities.
        return None


def _agrees(engine: Engine, spectra: np.ndarray, expected: np.ndarray) -> bool:
    found = engine.probabilities(np.ascontiguousarray(spectra.swapaxes(1, 2), np.float32)).swapaxes(1, 2)
    return bool(np.mean(np.abs(found - expected).max(axis=2) <= _TOLERANCE) >= 1 - _TIES)


def trial_picture(spectra: np.ndarray) -> np.ndarray:
    """(43, 37, bands) from (pixels, bands): real spectra, and mixtures of them, which lie near the boundaries."""
    random = np.random.default_rng(0)
    first, second = random.choice(spectra, (2, 43, 37))
    return np.where(random.random((43, 37, 1)) < 0.5, first, (first + second) / 2).astype(np.float32)
