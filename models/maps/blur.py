"""Local means of (rows, channels, columns) arrays in which some pixels do not count."""

from functools import cache

import numpy as np

from ...core.kernels import simd
from ...core.kernels.gpu import Array, empty_on_same_device, on_gpu, to_host
from ...core.kernels.parallel import Share, direction_of, inlined, parallel_kernel, shared_range
from ...core.kernels.simd import LANES, Vector
from . import blur_gpu

_STRIP = 4  # Rows that are filtered together, so that each value that is loaded serves them all.
_BATCH = 64  # Places that a thread takes at a time.
_1, _2, _3 = map(np.uint64, (1, 2, 3))  # Numba checks a signed index for being negative.


@cache
def _taps(sigma: float) -> np.ndarray:
    reach = int(2.4 * sigma + 0.5)
    return np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2).astype(np.float32)


def local_mean(values: Array, weights: Array, sigma: float) -> Array:
    """The Gaussian mean under float32 `weights` (rows, columns). NaN where no weight is in reach.

    A pixel of weight 0 may hold NaN.
    """
    rows, channels, columns = values.shape
    result = empty_on_same_device(values, values.shape)
    if on_gpu(values):
        sums = empty_on_same_device(values, (rows, channels + 1, columns))
        blur_gpu.blur_along(values.shape, values, weights, _taps(sigma), sums)
        blur_gpu.blur_down(values.shape, sums, _taps(sigma), result)
    else:
        _local_mean(values, weights, _taps(sigma), result)
    return result


@inlined
def _weighted(values: np.ndarray, weights: np.ndarray, row: int, channel: int, column: int) -> Vector:
    """The channel after the last is the weights themselves."""
    weight = simd.load(weights, (row, column))
    if channel == values.shape[1]:
        return weight
    return simd.if_less(0.0, weight, simd.load(values, (row, channel, column)) * weight, 0.0)


@inlined
def _filter_down(
    values: np.ndarray, weights: np.ndarray, top: int, channel: int, taps: np.ndarray, lines: np.ndarray
) -> None:
    """One channel of a strip, into the four `lines` from their middle tap on. `taps` has three zeros at each end."""
    rows, columns = weights.shape
    reach, length = len(taps) // 2 - (_STRIP - 1), len(lines) // _STRIP
    for column in range(0, columns, LANES):
        a = b = c = d = simd.splat(0.0)
        for source in range(max(top - reach, 0), min(top + reach + _STRIP, rows)):
            value, tap = _weighted(values, weights, source, channel, column), np.uint64(source - top + reach)
            a, b = simd.multiply_add(value, taps[tap + _3], a), simd.multiply_add(value, taps[tap + _2], b)
            c, d = simd.multiply_add(value, taps[tap + _1], c), simd.multiply_add(value, taps[tap], d)
        for line, total in enumerate((a, b, c, d)):
            simd.store_whole(lines, line * length + reach + column, total)


@inlined
def _filter_along(lines: np.ndarray, column: int, taps: np.ndarray) -> tuple[Vector, ...]:
    length = len(lines) // _STRIP
    a = b = c = d = simd.splat(0.0)
    for step in range(len(taps)):
        tap, start = taps[step], column + step
        a = simd.multiply_add(simd.load_whole(lines, start), tap, a)
        b = simd.multiply_add(simd.load_whole(lines, start + length), tap, b)
        c = simd.multiply_add(simd.load_whole(lines, start + 2 * length), tap, c)
        d = simd.multiply_add(simd.load_whole(lines, start + 3 * length), tap, d)
    return a, b, c, d


@parallel_kernel
def _local_mean(
    share: Share, values: np.ndarray, weights: np.ndarray, taps: np.ndarray, result: np.ndarray
) -> None:
    rows, channels, columns = values.shape
    runs, ahead = -(-columns // LANES), direction_of(share)
    lines, scales = np.zeros(_STRIP * (runs * LANES + len(taps)), np.float32), simd.new_tile(_STRIP * runs)
    padded = np.zeros(len(taps) + 2 * (_STRIP - 1), np.float32)
    for tap in range(len(taps)):
        padded[tap + _STRIP - 1] = taps[tap]
    for strip in shared_range(share, -(-rows // _STRIP)):
        top, next_top = strip * _STRIP, (strip + ahead) * _STRIP
        next_source = next_top + ahead * (len(taps) // 2)
        for channel in range(channels, -1, -1):  # The weights first: the others divide by them.
            _filter_down(values, weights, top, channel, padded, lines)
            for run in range(runs):
                step, steps = (channels - channel) * runs + run, (channels + 1) * runs
                simd.prefetch_rows((values, weights), rows, next_source, _STRIP, step, steps)
                simd.prefetch_rows((result,), rows, next_top, _STRIP, step, steps)
                for line, total in enumerate(_filter_along(lines, run * LANES, taps)):
                    place = (run * _STRIP + line,)
                    if channel == channels:
                        simd.store(scales, place, 1.0 / total)
                    elif top + line < rows:
                        simd.store(
                            result, (top + line, channel, run * LANES), total * simd.load(scales, place)
                        )


def local_mean_at(values: np.ndarray, weights: np.ndarray, sigma: float, places: np.ndarray) -> np.ndarray:
    """`local_mean` as float64 (places, channels), for (places, 2) rows and columns. `sigma` is at most 3."""
    result = np.empty((len(places), values.shape[1]))
    _local_mean_at(values, weights, _taps(sigma), places, result)
    return result


@parallel_kernel
def _local_mean_at(
    share: Share,
    values: np.ndarray,
    weights: np.ndarray,
    taps: np.ndarray,
    places: np.ndarray,
    result: np.ndarray,
) -> None:
    """One vector spans the window's width."""
    window, along, reach = simd.new_tile(len(taps)), np.zeros(2 * LANES, np.float32), len(taps) // 2
    for tap in range(len(taps)):
        along[tap] = taps[tap]
    for batch in shared_range(share, -(-len(places) // _BATCH)):
        for place in range(batch * _BATCH, min((batch + 1) * _BATCH, len(places))):
            row, column = places[place, 0], places[place, 1]
            top, left, total = max(row - reach, 0), max(column - reach, 0), simd.splat(0.0)
            height = min(row + reach + 1, len(values)) - top
            across = simd.load_whole(along, left - column + reach)
            for line in range(height):
                weight = simd.load(weights, (top + line, left)) * across * taps[top + line - row + reach]
                simd.store(window, (line,), weight)
                total += weight
            scale = np.float32(1) / simd.total(total)
            for channel in range(values.shape[1]):
                total = simd.splat(0.0)
                for line in range(height):
                    weight, value = simd.load(window, (line,)), simd.load(values, (top + line, channel, left))
                    total += simd.if_less(0.0, weight, value * weight, 0.0)
                result[place, channel] = simd.total(total) * scale


BLOCK_SIDE = 4


def block_means(values: Array, weights: Array) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of each 4×4 block, and its total weight. They are few, and come to the host."""
    rows, columns = (-(-size // BLOCK_SIDE) for size in weights.shape)
    means, totals = (
        empty_on_same_device(values, (rows, values.shape[1], columns)),
        empty_on_same_device(values, (rows, columns)),
    )
    if on_gpu(values):
        blur_gpu.block_means(totals.shape, values, weights, BLOCK_SIDE, means, totals)
    else:
        _block_means(values, weights, means, totals)
    return to_host(means), to_host(totals)


@parallel_kernel
def _block_means(
    share: Share,
    values: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    totals: np.ndarray,
) -> None:
    rows, channels, columns = values.shape
    sums, runs = np.zeros(columns + BLOCK_SIDE * LANES, np.float32), -(-columns // LANES)
    for block in shared_range(share, len(means)):
        following = (block + direction_of(share)) * BLOCK_SIDE
        for channel in range(channels, -1, -1):
            for run in range(runs):
                column, step = run * LANES, (channels - channel) * runs + run
                simd.prefetch_rows(
                    (values, weights), rows, following, BLOCK_SIDE, step, (channels + 1) * runs
                )
                total = simd.splat(0.0)
                for row in range(block * BLOCK_SIDE, min((block + 1) * BLOCK_SIDE, rows)):
                    total += _weighted(values, weights, row, channel, column)
                simd.store(sums, (column,), total)
            for column in range(0, means.shape[2], LANES):
                a, b, c, d = simd.load_interleaved(sums, (column * BLOCK_SIDE,), (0, 1, 2, 3))
                total = a + b + c + d
                if channel == channels:
                    simd.store(totals, (block, column), total)
                else:
                    simd.store(means, (block, channel, column), total / simd.load(totals, (block, column)))
