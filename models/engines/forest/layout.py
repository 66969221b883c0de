"""Trees laid out for the forest kernel.

A value is replaced by its rank: how many of the forest's thresholds on its band lie below it. Comparing
ranks gives exactly the same answers, and a rank has half the bits. The trees are packed in parts, each of as
many as keep every rank within 16 bits; all but the largest forests are one part.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....core.kernels.simd import LANES

MAX_THRESHOLDS = 2**16 - 1
RANK_OFFSET = 2**15  # AVX2 compares signed integers only.

# Bit 0 of `leaves` is set if the left child is a leaf, bit 1 if the right one is.
SPLIT = np.dtype(
    [("left", "u4"), ("right", "u4"), ("rank", "i2"), ("band", "u2"), ("leaves", "u4")], align=True
)


class Tree(NamedTuple):
    """One entry per node, parents before children. A value up to the threshold goes left."""

    left: np.ndarray  # Negative at a leaf.
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    shares: np.ndarray  # (nodes, classes)


class PackedTrees(NamedTuple):
    """A child is a row of `splits`, or a leaf's number.

    A pure leaf's number is tree × classes + class. Higher numbers are the rows of `mixed_shares`, in order.
    """

    splits: np.ndarray
    roots: np.ndarray
    mixed_shares: np.ndarray  # (impure leaves, classes padded to whole vectors)
    thresholds: np.ndarray  # (bands, n), each band's in rising order, then infinity.
    scales: np.ndarray  # (bands, 2): a value's bucket is (value − first) × second.
    bucket_ranks: np.ndarray  # (bands, buckets): a rank that no value in the bucket is below.


def join(trees: Sequence[Tree]) -> Tree:
    """All the trees' nodes in one set of arrays, with their indices unchanged."""
    return Tree(*(np.concatenate(parts) for parts in zip(*trees, strict=True)))


def fits_one_part(trees: Sequence[Tree]) -> bool:
    """Whether each band has few enough thresholds for one `PackedTrees`."""
    bands = np.concatenate([tree.feature[tree.left >= 0] for tree in trees])
    return np.bincount(bands, minlength=1).max() < MAX_THRESHOLDS - len(trees)


def pack(trees: Sequence[Tree], bands: int) -> list[PackedTrees]:
    """The trees in the kernel's layout, in as many parts as their thresholds need."""
    if fits_one_part(trees):
        return [_pack_part([tree if len(tree.left) > 1 else _as_stump(tree) for tree in trees], bands)]
    return pack(trees[: len(trees) // 2], bands) + pack(trees[len(trees) // 2 :], bands)


def _as_stump(leaf: Tree) -> Tree:
    """The kernel starts every tree at a split."""
    left, right, zeros = np.array([1, -1, -1]), np.array([2, -1, -1]), np.zeros(3, int)
    return Tree(left, right, zeros, zeros.astype(np.float32), leaf.shares.repeat(3, axis=0))


def _pack_part(trees: Sequence[Tree], bands: int) -> PackedTrees:
    whole, sizes = join(trees), [len(tree.left) for tree in trees]
    tree = np.repeat(np.arange(len(trees)), sizes)
    roots = np.cumsum(sizes) - sizes
    split, classes = whole.left >= 0, whole.shares.shape[1]
    mixed = ~split & ((whole.shares.max(axis=1) != 1) | (np.count_nonzero(whole.shares, axis=1) != 1))
    number = tree * classes + whole.shares.argmax(axis=1)
    number[split] = np.arange(np.count_nonzero(split))
    number[mixed] = len(trees) * classes + np.arange(np.count_nonzero(mixed))
    left, right = (np.stack([whole.left, whole.right]) + roots[tree])[:, split]
    splits = np.zeros(len(left), SPLIT)
    splits["left"], splits["right"], splits["band"] = number[left], number[right], whole.feature[split]
    splits["leaves"] = ~split[left] + 2 * ~split[right]

    values, distinct = whole.threshold[split].astype(np.float32), []
    for band in range(bands):
        here = splits["band"] == band
        levels, ranks = np.unique(values[here], return_inverse=True)
        splits["rank"][here] = ranks - RANK_OFFSET
        distinct.append(levels)
    mixed_shares = np.pad(whole.shares[mixed], ((0, 0), (0, -classes % LANES)))
    return PackedTrees(splits, number[roots].astype(np.uint32), mixed_shares, *_rank_tables(distinct))


def _rank_tables(distinct: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    buckets = max(map(len, distinct))
    thresholds = np.full((len(distinct), buckets + LANES), np.inf, np.float32)
    scales, bucket_ranks = (
        np.zeros((len(distinct), 2), np.float32),
        np.zeros((len(distinct), buckets), np.uint16),
    )
    for band, levels in enumerate(distinct):
        thresholds[band, : len(levels)] = levels
        if len(levels) > LANES:
            # Outliers would crowd the rest into few buckets.
            low, high = levels[LANES // 2], levels[-LANES // 2]
            scales[band] = low, (buckets - 1) / max(float(high) - float(low), 1e-20)
            # The kernel's own float32 arithmetic, so that both agree at a bucket's edge.
            own = np.clip((levels - scales[band, 0]) * scales[band, 1], 0, buckets - 1).astype(int)
            bucket_ranks[band] = np.searchsorted(own, np.arange(buckets))
    return thresholds, scales, bucket_ranks
