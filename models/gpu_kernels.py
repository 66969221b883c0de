"""The steps whose CPU kernels are built around caches and vector lanes, as a GPU wants them: a thread a pixel."""

import math

import numpy as np

from ..core.gpu import Array
from ..core.pixel_kernel import PixelKernel, Tiles
from .forest_layout import RANK_OFFSET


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


@PixelKernel
def add_votes(
    row: int,
    column: int,
    tiles: Tiles,
    lines: Array,
    splits: Array,
    roots: Array,
    mixed_shares: Array,
    thresholds: Array,
    first: bool,
    votes: Array,
) -> None:
    """Walks the CPU kernel's layout. A warp's pixels are neighbours, so they mostly take the same way."""
    if math.isnan(lines[row, 0, column]):
        return
    own, classes = tiles[0], votes.shape[1]
    for label in range(classes):
        own[label] = 0 if first else votes[row, label, column]
    for tree in range(len(roots)):
        place, at_leaf = np.int64(roots[tree]), False
        while not at_leaf:
            split = splits[place]
            band = split["band"]
            above = lines[row, band, column] > thresholds[band, np.int64(split["rank"]) + RANK_OFFSET]
            place = np.int64(split["right"] if above else split["left"])
            at_leaf = split["leaves"] & (2 if above else 1) != 0
        if place < len(roots) * classes:
            own[place - tree * classes] += 1
        else:
            for label in range(classes):
                own[label] += mixed_shares[place - len(roots) * classes, label]
    for label in range(classes):
        votes[row, label, column] = own[label]
