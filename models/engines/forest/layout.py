"""Trees laid out for the forest kernel.

A value is replaced by its rank: how many of the forest's thresholds on its band lie below it. Comparing ranks gives
exactly the same answers. A rank has a coarse digit and a fine one. For a block of pixels, a table holds the set whose
digit is at least n, for each band, both digits and every n. A split that sends ranks from (c, f) to the right then
sends coarse[c + 1] | coarse[c] & fine[f].

The trees are packed in parts, each of as many as keep every rank within 16 bits; all but the largest forests are one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....core.kernels.simd import LANES

RANK_BITS = 16
MAX_THRESHOLDS = 2**RANK_BITS - 1
TREES_AT_ONCE = 8
TOP_LEAVES = 16  # Pixels are sorted by the first four levels of three trees.
LEFT, RIGHT, COARSE, FINE = range(4)

_SORTING_TREES = 3


class Tree(NamedTuple):
    """One entry per node, parents before children. A value up to the threshold goes left."""

    left: np.ndarray  # Negative at a leaf.
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    shares: np.ndarray  # (nodes, classes)


class PackedTrees(NamedTuple):
    """A child is a row of `splits`, or the complement (~) of a leaf's number.

    A pure leaf's number is its tree's place among those that descend together × classes + class. Higher numbers are
    the rows of `mixed_shares`, in order.
    """

    splits: np.ndarray  # (splits, 4): both children, and the numbers of two sets in the table.
    roots: np.ndarray
    mixed_shares: np.ndarray  # (impure leaves, classes padded to whole vectors)
    split_bands: np.ndarray  # (splits,) for the GPU, which compares values.
    split_thresholds: np.ndarray
    fine_bits: int  # In the table, each band has `coarse_sets`, and then 2 ** fine_bits.
    coarse_sets: int
    top_bands: (
        np.ndarray
    )  # (sorting trees, TOP_LEAVES): the root is node 1, and n has the children 2n and 2n + 1.
    top_thresholds: np.ndarray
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
    children: np.ndarray = np.column_stack([whole.left, whole.right]) + roots[tree, None]
    levels: list[np.ndarray] = [roots]
    while len(levels[-1]):
        below: np.ndarray = children[levels[-1]].ravel()
        levels.append(below[split[below]])
    nodes = np.concatenate(levels)
    nodes = nodes[
        np.argsort(tree[nodes] // TREES_AT_ONCE, kind="stable")
    ]  # In the order of the kernel's visits.

    mixed = ~split & ((whole.shares.max(axis=1) != 1) | (np.count_nonzero(whole.shares, axis=1) != 1))
    number = ~(tree % TREES_AT_ONCE * classes + whole.shares.argmax(axis=1))
    number[nodes] = np.arange(len(nodes))
    number[mixed] = ~(TREES_AT_ONCE * classes + np.arange(np.count_nonzero(mixed)))

    band, values = whole.feature[nodes], whole.threshold[nodes].astype(np.float32)
    distinct, least_right = [], np.empty(len(nodes), int)
    for here in (band == one for one in range(bands)):
        thresholds, ranks = np.unique(values[here], return_inverse=True)
        least_right[here] = ranks + 1
        distinct.append(thresholds)
    highest = int(least_right.max())
    fine_bits = highest.bit_length() // 2
    coarse_sets = (highest >> fine_bits) + 2
    first_set, (coarse, fine) = band * (coarse_sets + 2**fine_bits), np.divmod(least_right, 2**fine_bits)
    splits = np.column_stack([number[children[nodes]], first_set + coarse, first_set + coarse_sets + fine])
    return PackedTrees(
        splits.astype(np.int32),
        number[roots].astype(np.int32),
        np.pad(whole.shares[mixed], ((0, 0), (0, -classes % LANES))),
        *(band.astype(np.int32), values, fine_bits, coarse_sets),
        *_tops(trees[:_SORTING_TREES]),
        *_rank_tables(distinct),
    )


def _tops(trees: Sequence[Tree]) -> tuple[np.ndarray, np.ndarray]:
    """The bands and thresholds of the trees' first levels. Below a leaf, everything goes left."""
    bands = np.zeros((len(trees), TOP_LEAVES), np.uint32)
    thresholds = np.full(bands.shape, np.inf, np.float32)
    for number, tree in enumerate(trees):
        nodes = {1: 0}
        for place in range(1, TOP_LEAVES):
            if (node := nodes.get(place)) is not None and tree.left[node] >= 0:
                bands[number, place], thresholds[number, place] = tree.feature[node], tree.threshold[node]
                nodes |= {2 * place: tree.left[node], 2 * place + 1: tree.right[node]}
    return bands, thresholds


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
