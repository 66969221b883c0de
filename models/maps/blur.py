"""Local means of (rows, channels, columns) arrays in which some pixels do not count."""

from functools import cache

import numpy as np

from ...core.kernels import simd
from ...core.kernels.gpu import Array, empty_on_same_device, on_gpu, to_host
from ...core.kernels.parallel import Share, inlined, parallel_kernel, shared_range, thread_count
from ...core.kernels.simd import LANES
from . import blur_gpu

_STRIP = 16  # Rows that a thread takes at a time.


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
        _local_mean(values, weights, _taps(sigma), max(_STRIP, -(-rows // (2 * thread_count()))), result)
    return result


@inlined
def _filter_row(
    values: np.ndarray, weights: np.ndarray, row: int, taps: np.ndarray, padded: np.ndarray, ring: np.ndarray
) -> None:
    """Filter one row's weighted channels, and last its weights, along the row into its place in the ring."""
    channels, columns = values.shape[1:]
    reach = len(taps) // 2
    for channel in range(channels + 1):
        for column in range(0, columns, LANES):
            weight = simd.load(weights, (row, column))
            value = simd.load(values, (row, channel, column)) if channel < channels else simd.splat(1.0)
            simd.store(padded, (reach + column,), simd.if_less(0.0, weight, value * weight, 0.0))
        for tile in range(0, ring.shape[2], 2):
            # Two tiles at once hide the latency of the sums.
            first = second = simd.splat(0.0)
            for tap in range(len(taps)):
                first = simd.multiply_add(simd.load_whole(padded, tile * LANES + tap), taps[tap], first)
                second = simd.multiply_add(
                    simd.load_whole(padded, (tile + 1) * LANES + tap), taps[tap], second
                )
            simd.store(ring, (row % len(taps), channel, tile), first)
            simd.store(ring, (row % len(taps), channel, tile + 1), second)


@inlined
def _filter_down(
    ring: np.ndarray, taps: np.ndarray, row: int, scales: np.ndarray, result: np.ndarray
) -> None:
    rows, channels, columns = result.shape
    reach = len(taps) // 2
    top, bottom = max(row - reach, 0), min(row + reach + 1, rows)
    for channel in range(channels, -1, -1):  # The weights first: the others divide by them.
        for tile in range(0, ring.shape[2], 2):
            first = second = simd.splat(0.0)
            slot = top % len(taps)
            for source in range(top, bottom):
                tap = taps[source - row + reach]
                first = simd.multiply_add(simd.load(ring, (slot, channel, tile)), tap, first)
                second = simd.multiply_add(simd.load(ring, (slot, channel, tile + 1)), tap, second)
                slot = slot + 1 if slot + 1 < len(taps) else 0
            for index, total in ((tile, first), (tile + 1, second)):
                if channel == channels:
                    simd.store(scales, (index,), 1.0 / total)
                elif index * LANES < columns:
                    simd.store(result, (row, channel, index * LANES), total * simd.load(scales, (index,)))


@parallel_kernel
def _local_mean(
    share: Share,
    values: np.ndarray,
    weights: np.ndarray,
    taps: np.ndarray,
    strip: int,
    result: np.ndarray,
) -> None:
    rows, channels, columns = values.shape
    reach, tiles = len(taps) // 2, 2 * -(-columns // (2 * LANES))
    padded, scales = np.zeros(tiles * LANES + len(taps), np.float32), simd.new_tile(tiles)
    ring = np.empty((len(taps), channels + 1, tiles, LANES), np.float32)
    for number in shared_range(share, -(-rows // strip)):
        ready = max(number * strip - reach, 0)
        for row in range(number * strip, min((number + 1) * strip, rows)):
            while ready < min(row + reach + 1, rows):
                _filter_row(values, weights, ready, taps, padded, ring)
                ready += 1
            _filter_down(ring, taps, row, scales, result)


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
    sums = np.zeros(columns + BLOCK_SIDE * LANES, np.float32)
    for block in shared_range(share, len(means)):
        for channel in range(channels, -1, -1):
            for column in range(0, columns, LANES):
                total = simd.splat(0.0)
                for row in range(block * BLOCK_SIDE, min((block + 1) * BLOCK_SIDE, rows)):
                    weight = simd.load(weights, (row, column))
                    value = (
                        simd.load(values, (row, channel, column)) if channel < channels else simd.splat(1.0)
                    )
                    total += simd.if_less(0.0, weight, value * weight, 0.0)
                simd.store(sums, (column,), total)
            for column in range(0, means.shape[2], LANES):
                a, b, c, d = simd.load_interleaved(sums, (column * BLOCK_SIDE,), (0, 1, 2, 3))
                total = a + b + c + d
                if channel == channels:
                    simd.store(totals, (block, column), total)
                else:
                    simd.store(means, (block, channel, column), total / simd.load(totals, (block, column)))
