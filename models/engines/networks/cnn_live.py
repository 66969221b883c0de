"""`cnn-live`: its ONNX graph, and the kernel that runs it.

The kernel takes each row through all the layers at once. The two layers that look at neighbours read small rings
of the rows before, which stay in the cache, so no layer is ever held for the whole picture.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx

from ....core.kernels import simd
from ....core.kernels.parallel import Share, inlined, parallel_kernel, read_only, shared_range
from ....core.kernels.simd import LANES, Vector
from ...onnx_file import INPUT, GraphWriter
from ..gaps import FILL_REACH, fill_gaps_in_row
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

CHANNELS = 32
NEAR, FAR = 1, 3  # The dilations of the two 3×3 layers.

_NEAR_ROWS, _FAR_ROWS = 2 * NEAR + 1, 2 * FAR + 1
_PREFETCH_ROWS = CONTEXT + FILL_REACH + 1


class CnnLiveWeights(NamedTuple):
    """In the graph's order, and in the shapes of ONNX's Conv. Normalisations are folded in."""

    spectral: np.ndarray
    spectral_biases: np.ndarray
    near_spatial: np.ndarray
    near: np.ndarray
    near_biases: np.ndarray
    far_spatial: np.ndarray
    far: np.ndarray
    far_biases: np.ndarray
    scores: np.ndarray
    score_biases: np.ndarray

    @staticmethod
    def shapes(bands: int, classes: int) -> list[tuple[int, ...]]:
        separable = [(CHANNELS, 1, 3, 3), (CHANNELS, CHANNELS, 1, 1), (CHANNELS,)]
        return [(CHANNELS, bands, 1, 1), (CHANNELS,), *separable * 2, (classes, CHANNELS, 1, 1), (classes,)]

    @staticmethod
    def among(constants: list[np.ndarray]) -> list[np.ndarray]:
        """Those of a graph's floating-point constants that would be these weights."""
        return constants

    def graph(self) -> onnx.GraphProto:
        """The ONNX graph from a (1, bands, rows, columns) cube to (1, classes, rows, columns) probabilities."""
        graph = GraphWriter()
        image = graph.add("Conv", pad_edges(graph, INPUT), self.spectral, self.spectral_biases)
        for dilation, (spatial, *mixing) in ((NEAR, self[2:5]), (FAR, self[5:8])):
            image = graph.add("Conv", image, spatial, group=CHANNELS, dilations=(dilation, dilation))
            image = graph.add("Relu", graph.add("Conv", image, *mixing))
        scores = graph.add("Conv", image, self.scores, self.score_biases)
        return with_softmax(graph, scores, (self.spectral.shape[1], len(self.scores)))

    def compiled(self) -> Callable[[np.ndarray, np.ndarray], None]:
        """A function that fills (rows, classes, columns) with the probabilities of (rows, bands, columns)."""
        layers = tuple(pack_layer(self[first], self[first + 1]) for first in (0, 3, 6, 8))
        spatial = np.stack([self.near_spatial, self.far_spatial]).reshape(2, CHANNELS, 3, 3)
        return partial(_run_cnn_live, layers, read_only(spatial))


@parallel_kernel
def _run_cnn_live(
    share: Share, layers: Any, spatial: np.ndarray, data: np.ndarray, result: np.ndarray
) -> None:
    width = -(-(data.shape[2] + 2 * CONTEXT) // RUN) * RUN
    line = simd.aligned_empty(data.shape[1] * width)
    # The last run of a channel reads on into the next channel, for pixels that nothing uses.
    near = simd.aligned_empty(_NEAR_ROWS * CHANNELS * width + LANES)
    far = simd.aligned_empty(_FAR_ROWS * CHANNELS * width + LANES)
    near[-LANES:] = far[-LANES:] = line[:] = 0
    runs = simd.aligned_empty(max(CHANNELS, len(layers[3])) * RUN), simd.aligned_empty(CHANNELS * RUN)
    held = np.full(_NEAR_ROWS + _FAR_ROWS, -1)
    _run_rows(share, layers, spatial, data, line.reshape(-1, 1, width), near, far, runs, held, result)


@inlined
def _run_rows(
    share: Share,
    layers: Any,
    spatial: np.ndarray,
    data: np.ndarray,
    line: np.ndarray,
    near: np.ndarray,
    far: np.ndarray,
    runs: Any,
    held: np.ndarray,
    result: np.ndarray,
) -> None:
    """`held` names the row in each place of the two rings, so a thread may draw rows in any order."""
    width, (first_run, second_run) = line.shape[2], runs
    size, run, other_run = CHANNELS * width, (first_run, 0, RUN), (second_run, 0, RUN)
    previous, steps = -1, width // RUN
    for row in shared_range(share, len(data)):
        ahead, previous = row + (_PREFETCH_ROWS if row > previous else -_PREFETCH_ROWS), row
        for far_row in range(row, row + _FAR_ROWS, FAR):
            if held[_NEAR_ROWS + far_row % _FAR_ROWS] == far_row:
                continue
            held[_NEAR_ROWS + far_row % _FAR_ROWS] = far_row
            for near_row in range(far_row, far_row + _NEAR_ROWS, NEAR):
                if held[near_row % _NEAR_ROWS] == near_row:
                    continue
                held[near_row % _NEAR_ROWS] = near_row
                _pad_row(data, min(max(near_row - CONTEXT, 0), len(data) - 1), line)
                for column in range(0, width, RUN):
                    target = near, near_row % _NEAR_ROWS * size + column, width
                    mix_channels(layers[0], (line, column, width), target, LINEAR)
            for column in range(0, width, RUN):
                simd.prefetch_rows((data, result), len(data), ahead, 1, column // RUN, steps)
                _filter_near(spatial[0], near, width, far_row, column, first_run)
                mix_channels(layers[1], run, (far, far_row % _FAR_ROWS * size + column, width), RECTIFIED)
        for column in range(0, data.shape[2], RUN):
            _filter_far(spatial[1], far, width, row, column, first_run)
            mix_channels(layers[2], run, other_run, RECTIFIED)
            mix_channels(layers[3], other_run, run, LINEAR)
            store_probabilities(first_run, data, row, column, result)


@inlined
def _pad_row(data: np.ndarray, row: int, line: np.ndarray) -> None:
    """Copy a row to (bands, 1, width), with its gaps filled and its ends repeated."""
    _, bands, columns = data.shape
    for band in range(bands):
        start, source = band * line.shape[2] + CONTEXT, (row * bands + band) * columns
        simd.store_whole(line, start, simd.load(data, (row, band, 0)))
        column = LANES - CONTEXT  # From here on, each store fills one cache line.
        while column + LANES < columns:
            simd.store_whole(line, start + column, simd.load_whole(data, source + column))
            column += LANES
        if column < columns:
            simd.store_whole(line, start + column, simd.load(data, (row, band, column)))
    fill_gaps_in_row(data, row, 0, columns, line, 0, CONTEXT)
    for band in range(bands):
        for margin in range(CONTEXT):
            line[band, 0, margin] = line[band, 0, CONTEXT]
            line[band, 0, CONTEXT + columns + margin] = line[band, 0, CONTEXT + columns - 1]


def _spatial_filter(dilation: int) -> Callable[..., None]:
    """A helper that applies each channel's own 3×3 filter to the run whose first window is at (top, column)."""
    rows, reach = 2 * dilation + 1, 2 * dilation

    @inlined
    def add_row(weights: Any, values: Vector, following: Vector, total: Vector) -> Vector:
        """Shifting in the registers is faster than loading across cache lines."""
        total = simd.multiply_add(values, weights[0], total)
        total = simd.multiply_add(simd.from_lane(values, following, dilation), weights[1], total)
        return simd.multiply_add(simd.from_lane(values, following, reach), weights[2], total)

    @inlined
    def apply(
        weights: np.ndarray, ring: np.ndarray, width: int, top: int, column: int, run: np.ndarray
    ) -> None:
        size = CHANNELS * width
        starts = top % rows * size, (top + dilation) % rows * size, (top + reach) % rows * size
        for channel in range(CHANNELS):
            a = b = c = simd.splat(0.0)
            for y in range(3):
                start, taps = starts[y] + channel * width + column, weights[channel, y]
                first, second = simd.load_whole(ring, start), simd.load_whole(ring, start + LANES)
                third, beyond = simd.load_whole(ring, start + 2 * LANES), simd.load_whole(ring, start + RUN)
                a, b = add_row(taps, first, second, a), add_row(taps, second, third, b)
                c = add_row(taps, third, beyond, c)
            simd.store_whole(run, channel * RUN, a)
            simd.store_whole(run, channel * RUN + LANES, b)
            simd.store_whole(run, channel * RUN + 2 * LANES, c)

    return apply


_filter_near, _filter_far = _spatial_filter(NEAR), _spatial_filter(FAR)
