"""One pass over a cube, for all that is asked of each spectrum: its probabilities, and its novelty."""

import numpy as np

from ...core.kernels import simd
from ...core.kernels.gpu import Array, empty_on_same_device
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
from ..engines.blend import Blend
from ..engines.engine import Engine
from ..engines.linear import Linear, PackedLinear, store_probabilities
from .novelty import FoldedRule, distance_of, tile_for

_NO_MODEL = Linear(np.zeros((1, 1)), np.zeros(0), np.zeros((1, 1)))  # It has no components.


def screen(
    data: Array, engine: Engine, rule: FoldedRule, probabilities: Array | None = None
) -> tuple[Array, Array]:
    """The engine's (rows, classes, columns) probabilities, unless they are given, and `novelty.distances`."""
    head = engine.head if isinstance(engine, Blend) else engine
    linear = head if probabilities is None and isinstance(head, Linear) else _NO_MODEL
    rows, _, columns = data.shape
    shares = empty_on_same_device(data, (rows if len(linear.biases) else 1, linear.shape[1], columns))
    distances, tile = empty_on_same_device(data, (rows, columns)), max(linear.tile, tile_for(rule))
    _screen(data.shape, data, linear.packed, rule, shares, distances, tile=tile)
    if linear is not _NO_MODEL:
        return engine.under(shares, data) if isinstance(engine, Blend) else shares, distances
    return engine.probabilities(data) if probabilities is None else probabilities, distances


@PixelKernel
def _screen(
    row: int,
    column: int,
    tiles: Tiles,
    data: Array,
    linear: PackedLinear,
    rule: FoldedRule,
    shares: Array,
    distances: Array,
) -> None:
    simd.load_tile(data, row, column, tiles[0])
    if len(linear.biases):
        store_probabilities(row, column, tiles, linear, shares)
    simd.store(distances, (row, column), distance_of(tiles, rule))
