"""The blur as a GPU wants it, with a thread for each pixel. The CPU's is built around caches and vector lanes."""

import numpy as np

from ...core.kernels.gpu import Array
from ...core.kernels.pixel_kernel import PixelKernel, Tiles


@PixelKernel
def blur_along(
    row: int, column: int, _: Tiles, values: Array, weights: Array, taps: Array, sums: Array
) -> None:
    """`sums` has one channel more, for the weights."""
    channels, columns, reach = values.shape[1], values.shape[2], len(taps) // 2
    for channel in range(channels + 1):
        total = np.float32(0)
        for x in range(max(column - reach, 0), min(column + reach + 1, columns)):
            if weights[row, x] > 0:
                value = values[row, channel, x] if channel < channels else np.float32(1)
                total += value * weights[row, x] * taps[x - column + reach]
        sums[row, channel, column] = total


@PixelKernel
def blur_down(row: int, column: int, _: Tiles, sums: Array, taps: Array, result: Array) -> None:
    rows, channels, reach, weight = result.shape[0], result.shape[1], len(taps) // 2, np.float32(0)
    for channel in range(channels, -1, -1):
        total = np.float32(0)
        for y in range(max(row - reach, 0), min(row + reach + 1, rows)):
            total += sums[y, channel, column] * taps[y - row + reach]
        if channel == channels:
            weight = total
        else:
            result[row, channel, column] = total / weight


@PixelKernel
def block_means(
    row: int, column: int, _: Tiles, values: Array, weights: Array, side: int, means: Array, totals: Array
) -> None:
    rows, channels, columns = values.shape
    for channel in range(channels, -1, -1):
        total = np.float32(0)
        for y in range(row * side, min((row + 1) * side, rows)):
            for x in range(column * side, min((column + 1) * side, columns)):
                if weights[y, x] > 0:
                    total += weights[y, x] * (values[y, channel, x] if channel < channels else np.float32(1))
        if channel == channels:
            totals[row, column] = total
        else:
            means[row, channel, column] = total / totals[row, column]
