"""The forest as a GPU wants it, with a thread for each pixel."""

import math

import numpy as np

from ....core.kernels.gpu import Array
from ....core.kernels.pixel_kernel import PixelKernel, Tiles
from .layout import RANK_OFFSET


@PixelKernel
def add_votes(
    row: int,
    column: int,
    tiles: Tiles,
    data: Array,
    splits: Array,
    roots: Array,
    mixed_shares: Array,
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
        index, at_leaf = np.int64(roots[tree]), False
        while not at_leaf:
            split = splits[index]
            band = split["band"]
            above = data[row, band, column] > thresholds[band, np.int64(split["rank"]) + RANK_OFFSET]
            index = np.int64(split["right"] if above else split["left"])
            at_leaf = split["leaves"] & (2 if above else 1) != 0
        if index < len(roots) * classes:
            own[index - tree * classes] += 1
        else:
            for label in range(classes):
                own[label] += mixed_shares[index - len(roots) * classes, label]
    for label in range(classes):
        votes[row, label, column] = own[label]
