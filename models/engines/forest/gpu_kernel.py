"""The forest as a GPU wants it, with a thread for each pixel."""

import math

import numpy as np

from ....core.kernels.gpu import Array
from ....core.kernels.pixel_kernel import PixelKernel, Tiles
from .layout import LEFT, RIGHT, TREES_AT_ONCE


@PixelKernel
def add_votes(
    row: int,
    column: int,
    tiles: Tiles,
    data: Array,
    splits: Array,
    roots: Array,
    mixed_shares: Array,
    bands: Array,
    thresholds: Array,
    first: bool,
    votes: Array,
) -> None:
    """Walks the CPU kernel's layout. A warp's pixels are neighbours, so they mostly take the same way."""
    if math.isnan(data[row, 0, column]):
        return
    own, classes = tiles[0], votes.shape[1]
    for label in range(classes):
        own[label] = 0 if first else votes[row, label, column]
    for tree in range(len(roots)):
        node = np.int64(roots[tree])
        while node >= 0:
            node = np.int64(
                splits[node, RIGHT if data[row, bands[node], column] > thresholds[node] else LEFT]
            )
        if ~node < TREES_AT_ONCE * classes:
            own[~node % classes] += 1
        else:
            for label in range(classes):
                own[label] += mixed_shares[~node - TREES_AT_ONCE * classes, label]
    for label in range(classes):
        votes[row, label, column] = own[label]
