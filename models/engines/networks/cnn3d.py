"""`cnn3d`: its ONNX graph, and the kernels that run it.

Neighbouring patches share their convolutions, and a dense layer becomes one more. The spectral axis, `depth`, is
the batch axis, so that every convolution is a two-dimensional one.

Pooling takes the larger of two neighbouring outputs of the second layer, which come from four inputs d0 to d3.
Winograd's F(2, 3) gives both with four convolutions instead of six: the four `terms`. The kernels use minimal
filtering across the picture too, for that layer and the dense one, and so do a fifth of the graph's multiplications.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx

from ....core.kernels import simd
from ....core.kernels.parallel import Share, inlined, parallel_kernel, shared_range
from ....core.kernels.simd import LANES
from ...onnx_file import INPUT, GraphWriter
from ..gaps import filled_planes
from .layers import (
    CONTEXT,
    LINEAR,
    RECTIFIED,
    RUN,
    mix_channels,
    pack_layer,
    pad_edges,
    store_probabilities,
    with_softmax,
)
from .winograd import (
    CHUNK,
    POINTS,
    ROWS_AT_ONCE,
    TILE,
    TO_POINTS,
    aligned_zeros,
    evaluated_filters,
    multiply_points,
    multiply_rows,
    to_pixels,
    transform,
)

FIRST_FILTERS, SECOND_FILTERS, DENSE = 128, 256, CHUNK

_TERMS = ((1, 2, 1), (2, 1, -1), (0, 2, -1), (3, 1, -1))  # Each is one input, plus or minus another.
_SECOND_STEP, _DENSE_STEP = TILE - 2, TILE - 4  # The pixels that a tile gives, along each side.
_STRIP_ROWS = 12  # Whole tiles of both layers.
_RING_ROWS = _STRIP_ROWS + 4
_MAX_COLUMNS = 212  # Wider strips would leave the cache.
_TILE_VALUES = POINTS * CHUNK


def depth_and_span(bands: int) -> tuple[int, int]:
    """The depth after both poolings, and the bands under a first filter: 3 to 6, so that pooling drops none."""
    depth = max((bands - 6) // 4, 1)
    return depth, bands - 4 * depth - 3


class Cnn3dWeights(NamedTuple):
    """In the graph's order, and in the shapes of ONNX's Conv. Batch normalisations are folded in."""

    mean: np.ndarray
    spread: np.ndarray
    first: np.ndarray
    first_biases: np.ndarray
    shared: np.ndarray  # Filters d1 + d2.
    second_biases: np.ndarray
    opposed: np.ndarray  # d2 − d1
    lower: np.ndarray  # d0 − d2
    upper: np.ndarray  # d3 − d1
    dense: np.ndarray
    dense_biases: np.ndarray
    hidden: np.ndarray
    hidden_biases: np.ndarray
    scores: np.ndarray
    score_biases: np.ndarray

    @staticmethod
    def shapes(bands: int, classes: int) -> list[tuple[int, ...]]:
        (depth, span), term = depth_and_span(bands), (SECOND_FILTERS, FIRST_FILTERS, 3, 3)
        return [
            *[(bands, 1, 1)] * 2,
            *[(FIRST_FILTERS, span, 3, 3), (FIRST_FILTERS,), term, (SECOND_FILTERS,), term, term, term],
            *[(DENSE, depth * SECOND_FILTERS, 5, 5), (DENSE,), (DENSE, DENSE, 1, 1), (DENSE,)],
            *[(classes, DENSE, 1, 1), (classes,)],
        ]

    @staticmethod
    def among(constants: list[np.ndarray]) -> list[np.ndarray]:
        """Those of a graph's floating-point constants that would be these weights. It holds the first layer twice."""
        return constants[:4] + constants[6:]

    def graph(self) -> onnx.GraphProto:
        """The ONNX graph from a (1, bands, rows, columns) cube to (1, classes, rows, columns) probabilities."""
        graph, (depth, span) = GraphWriter(), depth_and_span(len(self.mean))
        image = graph.add("Div", graph.add("Sub", INPUT, self.mean), self.spread)
        planes = graph.add("Squeeze", pad_edges(graph, image), np.array([0]))
        windows = 2 * np.arange(2 * depth + 2)[:, None] + np.arange(span)
        pair = [
            graph.add("Conv", graph.add("Gather", planes, windows + step), self.first, self.first_biases)
            for step in (0, 1)
        ]
        image = graph.add("Relu", graph.add("Max", *pair))
        d0, d1, d2, d3 = (graph.add("Gather", image, 2 * np.arange(depth) + offset) for offset in range(4))
        shared = graph.add("Conv", graph.add("Add", d1, d2), self.shared, self.second_biases)
        opposed = graph.add("Conv", graph.add("Sub", d2, d1), self.opposed)
        lower = graph.add("Add", graph.add("Conv", graph.add("Sub", d0, d2), self.lower), opposed)
        upper = graph.add("Sub", graph.add("Conv", graph.add("Sub", d3, d1), self.upper), opposed)
        image = graph.add("Relu", graph.add("Add", shared, graph.add("Max", lower, upper)))
        image = graph.add("Reshape", image, np.array([1, -1, 0, 0]))
        image = graph.add("Conv", image, self.dense, self.dense_biases)
        for layer in ((self.hidden, self.hidden_biases), (self.scores, self.score_biases)):
            image = graph.add("Conv", graph.add("Relu", image), *layer)
        return with_softmax(graph, image, (len(self.mean), len(self.scores)))

    def compiled(self) -> Callable[[np.ndarray, np.ndarray], None]:
        """A function that fills (rows, classes, columns) with the probabilities of (rows, bands, columns)."""
        return _Strips(self).run


class _Strips:
    """Runs the network strip by strip. The second layer's last rows wait in a ring for the dense layer."""

    def __init__(self, weights: Cnn3dWeights) -> None:
        self._weights, self._depth = weights, depth_and_span(len(weights.mean))[0]
        self._first = aligned_zeros(weights.first[0].size, FIRST_FILTERS)
        self._first[:] = weights.first.reshape(FIRST_FILTERS, -1).T
        self._second = evaluated_filters([weights.shared, weights.opposed, weights.lower, weights.upper])
        self._dense = evaluated_filters([weights.dense])
        self._last = pack_layer(*weights[-4:-2]), pack_layer(*weights[-2:])

    def run(self, data: np.ndarray, result: np.ndarray) -> None:
        weights, depth, (rows, _, columns) = self._weights, self._depth, data.shape
        planes = (filled_planes(data) - weights.mean) / weights.spread
        width = _rounded_up(-(-columns // -(-columns // _MAX_COLUMNS)), _DENSE_STEP)  # Equal strips.
        across, dense_across = -(-(width + 4) // _SECOND_STEP), width // _DENSE_STEP
        ring = aligned_zeros(_RING_ROWS, across * _SECOND_STEP, depth * SECOND_FILTERS)
        tiles, products = _room_for(self._second, _STRIP_ROWS // _SECOND_STEP * across * depth)
        dense_tiles, dense_products = _room_for(self._dense, _STRIP_ROWS // _DENSE_STEP * dense_across)
        for left in range(0, columns, width):
            for top in range(0, rows + 4, _STRIP_ROWS):
                count = -(-min(_STRIP_ROWS, rows + 4 - top) // _SECOND_STEP) * across
                _first_layer(
                    planes, self._first, weights.first_biases, depth, top, left, across, count, tiles
                )
                multiply_points(tiles, self._second, count * depth, products)
                _pool_second_layer(products, to_pixels(3), weights.second_biases, top, count, ring)
                start, end = max(top - 4, 0), min(top - 4 + _STRIP_ROWS, rows)
                count = -(-(end - start) // _DENSE_STEP) * dense_across
                _evaluate_ring(ring, start, dense_across, count, dense_tiles)
                multiply_points(dense_tiles, self._dense, count, dense_products)
                place = start, end, left, min(left + width, columns), dense_across
                _last_layers(
                    dense_products, to_pixels(5), weights.dense_biases, self._last, place, data, result
                )


def _rounded_up(count: int, step: int) -> int:
    return count + -count % step


def _room_for(filters: np.ndarray, tiles: int) -> tuple[np.ndarray, np.ndarray]:
    """What `multiply_points` reads and writes."""
    (points, chunks, inputs, _), room = filters.shape, _rounded_up(tiles, ROWS_AT_ONCE)
    room += 1  # Odd, or a tile's points would compete for the same few places in the cache.
    return aligned_zeros(points, room, inputs), aligned_zeros(points, room, chunks * CHUNK)


@inlined
def _gather_patches(planes: np.ndarray, top: int, left: int, patches: np.ndarray) -> None:
    """Each of a tile's pixels as (bands, 3, 3), so that a first filter covers neighbouring values."""
    bands, rows, columns = planes.shape
    for pixel in range(POINTS):
        for tap in range(9):
            y = min(max(top + pixel // TILE + tap // 3 - CONTEXT, 0), rows - 1)
            x = min(max(left + pixel % TILE + tap % 3 - CONTEXT, 0), columns - 1)
            for band in range(bands):
                patches[pixel, band, tap] = planes[band, y, x]


@parallel_kernel
def _first_layer(
    share: Share,
    planes: np.ndarray,
    filters: np.ndarray,
    biases: np.ndarray,
    depth: int,
    top: int,
    left: int,
    across: int,
    count: int,
    tiles: np.ndarray,
) -> None:
    """Write the evaluated terms of `count` tiles to (terms × points, tiles × depth, channels)."""
    pixels, stride = POINTS + -POINTS % ROWS_AT_ONCE, len(planes) * 9
    patches, pair = np.zeros((pixels, len(planes), 9), np.float32), simd.aligned_empty(2 * pixels * CHUNK)
    pooled = simd.aligned_empty((2 * depth + 2) * _TILE_VALUES)
    term, scratch = simd.aligned_empty(_TILE_VALUES), simd.aligned_empty(_TILE_VALUES)
    point_step = tiles.shape[1] * FIRST_FILTERS
    for tile in shared_range(share, count):
        _gather_patches(
            planes, top + tile // across * _SECOND_STEP, left + tile % across * _SECOND_STEP, patches
        )
        for chunk in range(0, FIRST_FILTERS, CHUNK):
            for band in range(4 * depth + 4):
                for pixel in range(0, pixels, ROWS_AT_ONCE):
                    window, target = (patches, pixel * stride + band * 9, stride), (band % 2 * pixels + pixel)
                    multiply_rows(
                        window,
                        (filters, chunk, FIRST_FILTERS),
                        len(filters),
                        (pair, target * CHUNK, CHUNK),
                        None,
                    )
                for at in range(0, band % 2 * _TILE_VALUES, LANES):
                    best = simd.maximum(simd.load_whole(pair, at), simd.load_whole(pair, pixels * CHUNK + at))
                    best += simd.load_whole(biases, chunk + at % CHUNK)
                    simd.store_whole(pooled, band // 2 * _TILE_VALUES + at, simd.maximum(best, 0.0))
            for level in range(depth):
                for number in range(len(_TERMS)):
                    one, other, sign = _TERMS[number]
                    for at in range(0, _TILE_VALUES, LANES):
                        base = simd.load_whole(pooled, (2 * level + one) * _TILE_VALUES + at)
                        added = simd.load_whole(pooled, (2 * level + other) * _TILE_VALUES + at)
                        simd.store_whole(term, at, simd.multiply_add(added, sign, base))
                    start = number * POINTS * point_step + (tile * depth + level) * FIRST_FILTERS + chunk
                    source = term, 0, CHUNK, TILE * CHUNK, TILE
                    transform(TO_POINTS, source, 0, scratch, (tiles, start, point_step))


@parallel_kernel
def _pool_second_layer(
    share: Share,
    products: np.ndarray,
    matrix: np.ndarray,
    biases: np.ndarray,
    top: int,
    count: int,
    ring: np.ndarray,
) -> None:
    """From the terms' products to the rows from `top` of the (rows, columns, depth × channels) ring."""
    (_, columns, channels), point_step = ring.shape, products.shape[1] * SECOND_FILTERS
    terms, scratch = simd.aligned_empty(len(_TERMS) * _TILE_VALUES), simd.aligned_empty(_TILE_VALUES)
    for tile in shared_range(share, count):
        tile_row, tile_column = divmod(tile, columns // _SECOND_STEP)
        for chunk in range(0, channels, CHUNK):
            for number in range(len(_TERMS)):
                start = number * POINTS * point_step + tile * channels + chunk
                source = products, start, point_step, TILE * point_step, TILE
                transform(matrix, source, 0, scratch, (terms, number * _TILE_VALUES, CHUNK))
            for pixel in range(_SECOND_STEP**2):
                row = (top + tile_row * _SECOND_STEP + pixel // _SECOND_STEP) % _RING_ROWS
                column = tile_column * _SECOND_STEP + pixel % _SECOND_STEP
                for lane in range(0, CHUNK, LANES):
                    at = pixel * CHUNK + lane
                    opposed = simd.load_whole(terms, _TILE_VALUES + at)
                    lower = simd.load_whole(terms, 2 * _TILE_VALUES + at) + opposed
                    upper = simd.load_whole(terms, 3 * _TILE_VALUES + at) - opposed
                    shared = simd.load_whole(terms, at) + simd.load_whole(
                        biases, chunk % SECOND_FILTERS + lane
                    )
                    value = simd.maximum(shared + simd.maximum(lower, upper), 0.0)
                    simd.store_whole(ring, (row * columns + column) * channels + chunk + lane, value)


@parallel_kernel
def _evaluate_ring(
    share: Share, ring: np.ndarray, top: int, across: int, count: int, tiles: np.ndarray
) -> None:
    """Write the dense layer's evaluated inputs to (points, tiles, channels)."""
    (rows, columns, channels), scratch = ring.shape, simd.aligned_empty(_TILE_VALUES)
    for number in shared_range(share, count):
        tile_column, tile_row = divmod(number, count // across)  # Downwards first: those tiles overlap.
        for chunk in range(0, channels, CHUNK):
            source = ring, tile_column * _DENSE_STEP * channels + chunk, channels, columns * channels, rows
            target = tiles, (tile_row * across + tile_column) * channels + chunk, tiles.shape[1] * channels
            transform(TO_POINTS, source, top + tile_row * _DENSE_STEP, scratch, target)


@parallel_kernel
def _last_layers(
    share: Share,
    products: np.ndarray,
    matrix: np.ndarray,
    biases: np.ndarray,
    layers: Any,
    place: Any,
    data: np.ndarray,
    result: np.ndarray,
) -> None:
    """From the dense layer's products to the probabilities within `place`: top, bottom, left, right, tiles across.

    The last run may write on past `right`. The next strip overwrites that.
    """
    (top, bottom, left, right, across), point_step = place, products.shape[1] * DENSE
    pixels, scratch = simd.aligned_empty(_TILE_VALUES), simd.aligned_empty(_TILE_VALUES)
    runs, hidden = np.zeros((_DENSE_STEP, DENSE, RUN), np.float32), simd.aligned_empty(DENSE * RUN)
    scores, runs_across = simd.aligned_empty(len(layers[1]) * RUN), -(-(right - left) // RUN)
    for number in shared_range(share, -(-(bottom - top) // _DENSE_STEP) * runs_across):
        tile_row, first = number // runs_across, number % runs_across * RUN
        for column in range(first, min(first + RUN, right - left), _DENSE_STEP):
            start = (tile_row * across + column // _DENSE_STEP) * DENSE
            source = products, start, point_step, TILE * point_step, TILE
            transform(matrix, source, 0, scratch, (pixels, 0, DENSE))
            for at in range(_DENSE_STEP**2 * DENSE):
                (y, x), channel = divmod(at // DENSE, _DENSE_STEP), at % DENSE
                runs[y, channel, column - first + x] = max(pixels[at] + biases[channel], np.float32(0))
        for y in range(min(_DENSE_STEP, bottom - top - tile_row * _DENSE_STEP)):
            mix_channels(layers[0], (runs, y * DENSE * RUN, RUN), (hidden, 0, RUN), RECTIFIED)
            mix_channels(layers[1], (hidden, 0, RUN), (scores, 0, RUN), LINEAR)
            store_probabilities(scores, data, top + tile_row * _DENSE_STEP + y, left + first, result)
