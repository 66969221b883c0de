"""A forest kernel in which sets of pixels, not single pixels, walk down the trees.

A few vector comparisons at a split part a whole block's set in two. The cost is the number of splits that
a block visits, so pixels are first sorted by their leaf in the first tree: alike pixels then share a block,
which visits a third as many.

Many trees descend together, level by level. Both parts of a split go to the next two slots, and a bit flags
those that are not empty. No branch or address depends on a comparison, so visits overlap in the CPU.
"""

from typing import Any

import numpy as np
from numba import uint64

from ....core.kernels import simd
from ....core.kernels.parallel import Share, inlined, kernel, parallel_kernel, shared_range
from ....core.kernels.pixel_sets import (
    BLOCK,
    SET_BITS,
    SET_LANES,
    members,
    merge_set,
    split_set,
    trailing_zeros,
)
from ....core.kernels.simd import LANES
from .layout import RANK_OFFSET, PackedTrees

_TREES_AT_ONCE = 8
_WORD = 64
_AT_SPLIT, _AT_LEAF = 0, 1
_UNREADABLE = -1


def add_votes(packed: PackedTrees, data: np.ndarray, votes: np.ndarray) -> None:
    """Add the trees' votes on (rows, bands, columns) to (rows, classes, columns), skipping NaN pixels."""
    rows, bands, columns = data.shape
    ranks, keys = np.empty((rows * columns, bands), np.int16), np.empty(rows * columns, np.int32)
    _rank_pixels(data, packed.thresholds, packed.scales, packed.bucket_ranks, packed.splits, ranks, keys)
    _vote(ranks, _sorted_pixels(keys), packed.splits, packed.roots, packed.mixed_shares, votes)


@inlined
def _rank(value: float, band: int, start: Any, thresholds: np.ndarray) -> int:
    while True:
        below = simd.count_less(simd.load(thresholds, (band, start)), value)
        start += below
        if below < LANES:
            return start


@inlined
def _first_leaves(ranks: np.ndarray, splits: np.ndarray, walkers: np.ndarray, keys: np.ndarray) -> None:
    """Walk (pixel, split) pairs down the first tree together, and leave a key that names each one's leaf."""
    active = len(walkers)
    while active:
        count, active = active, 0
        for walker in range(count):
            pixel, index = walkers[walker, 0], walkers[walker, 1]
            split: Any = splits[index]
            side = ranks[pixel, split.band] > split.rank
            keys[pixel] = 2 * index + side
            walkers[active, 0], walkers[active, 1] = pixel, split.left + side * (split.right - split.left)
            active += 1 - ((split.leaves >> side) & 1)


@parallel_kernel
def _rank_pixels(
    share: Share,
    data: np.ndarray,
    thresholds: np.ndarray,
    scales: np.ndarray,
    bucket_ranks: np.ndarray,
    splits: np.ndarray,
    ranks: np.ndarray,
    keys: np.ndarray,
) -> None:
    rows, bands, columns = data.shape
    last_bucket = bucket_ranks.shape[1] - 1
    buckets, walkers = np.empty(columns + LANES, np.uint16), np.empty((columns, 2), np.uint32)
    for row in shared_range(share, rows):
        first = row * columns
        for band in range(bands):
            for column in range(0, columns, LANES):
                bucket = (simd.load(data, (row, band, column)) - scales[band, 0]) * scales[band, 1]
                simd.store(buckets, (column,), simd.minimum(simd.maximum(bucket, 0.0), last_bucket))
            for column in range(columns):
                start = np.int64(bucket_ranks[band, buckets[column]])
                rank = _rank(data[row, band, column], band, start, thresholds)
                ranks[uint64(first + column), band] = rank - RANK_OFFSET
        for column in range(columns):
            walkers[column, 0], walkers[column, 1] = first + column, 0
        _first_leaves(ranks, splits, walkers, keys)
        for column in range(columns):
            if np.isnan(data[row, 0, column]):
                keys[first + column] = _UNREADABLE


@kernel
def _sorted_pixels(keys: np.ndarray) -> np.ndarray:
    """The readable pixels, by counting sort."""
    starts = np.zeros(keys.max() + 2, np.int64)
    for key in keys:
        if key != _UNREADABLE:
            starts[key + 1] += 1
    starts = np.cumsum(starts)
    order = np.empty(starts[-1], np.uint32)
    for pixel, key in enumerate(keys):
        if key != _UNREADABLE:
            order[starts[key]] = pixel
            starts[key] += 1
    return order


@inlined
def _visit_splits(block: np.ndarray, splits: np.ndarray, slots: int, level: Any, below: Any) -> Any:
    """Part every set that waits at a split. Returns how many slots the level below has."""
    (sets, indices, flags), (parts, next_indices, next_flags) = level, below
    posted = uint64(0)
    for word in range(-(-slots // _WORD)):
        waiting, flags[word, _AT_SPLIT] = flags[word, _AT_SPLIT], 0
        while waiting:
            slot = uint64(word * _WORD) + trailing_zeros(waiting)
            waiting &= waiting - uint64(1)
            split: Any = splits[indices[slot]]
            leaves = uint64(split.leaves)
            next_indices[posted], next_indices[posted + uint64(1)] = split.left, split.right
            simd.prefetch(splits, (split.left,))
            simd.prefetch(splits, (split.right,))
            occupied = split_set(block, split.band, split.rank, sets, slot, parts, posted)
            next_word, shift = posted // uint64(_WORD), posted % uint64(_WORD)
            next_flags[next_word, _AT_SPLIT] |= (occupied & ~leaves) << shift
            next_flags[next_word, _AT_LEAF] |= (occupied & leaves) << shift
            posted += uint64(2)
    return np.int64(posted)


@inlined
def _visit_leaves(
    slots: int, level: Any, reached: np.ndarray, mixed_shares: np.ndarray, votes: np.ndarray
) -> None:
    """Sets at pure leaves are pooled in `reached`; those at mixed leaves vote pixel by pixel."""
    sets, indices, flags = level
    for word in range(-(-slots // _WORD)):
        waiting, flags[word, _AT_LEAF] = flags[word, _AT_LEAF], 0
        while waiting:
            slot = uint64(word * _WORD) + trailing_zeros(waiting)
            waiting &= waiting - uint64(1)
            if indices[slot] < len(reached):
                merge_set(sets, slot, reached, indices[slot])
            else:
                _vote_shares(sets.view(np.uint64), slot, mixed_shares, indices[slot] - len(reached), votes)


@inlined
def _vote_shares(words: np.ndarray, slot: int, shares: np.ndarray, leaf: int, votes: np.ndarray) -> None:
    for word in range(BLOCK // _WORD):
        bits = words[slot, word]
        while bits:
            bit = uint64(word * _WORD) + trailing_zeros(bits)
            bits &= bits - uint64(1)
            pixel = bit % uint64(SET_BITS) * uint64(SET_LANES) + bit // uint64(SET_BITS)
            for label in range(0, shares.shape[1], LANES):
                simd.store(
                    votes, (pixel, label), simd.load(votes, (pixel, label)) + simd.load(shares, (leaf, label))
                )


@kernel
def _new_level() -> Any:
    slots = 2 * BLOCK * _TREES_AT_ONCE  # A tree's sets are disjoint, and each has two parts.
    return (
        np.empty((slots, SET_LANES), np.uint16),
        np.empty(slots, np.uint32),
        np.zeros((slots // _WORD, 2), np.uint64),
    )


@parallel_kernel
def _vote(
    share: Share,
    ranks: np.ndarray,
    order: np.ndarray,
    splits: np.ndarray,
    roots: np.ndarray,
    mixed_shares: np.ndarray,
    result: np.ndarray,
) -> None:
    bands, (_, classes, columns), trees = ranks.shape[1], result.shape, len(roots)
    block, reached = np.empty((bands, BLOCK), np.int16), np.empty((trees * classes, SET_LANES), np.uint16)
    pure_votes = np.empty((classes, BLOCK), np.float32)
    mixed_votes = np.empty((BLOCK, mixed_shares.shape[1]), np.float32)
    level, below = _new_level(), _new_level()
    for number in shared_range(share, -(-len(order) // BLOCK)):
        pixels = order[number * BLOCK : (number + 1) * BLOCK]
        for index in range(BLOCK):
            pixel = pixels[min(index, len(pixels) - 1)]
            for band in range(bands):
                block[band, index] = ranks[pixel, band]
        reached.fill(0)
        mixed_votes.fill(0)
        _descend(block, splits, roots, mixed_shares, level, below, reached, mixed_votes)
        _count_members(reached, pure_votes)
        for index, pixel in enumerate(pixels):
            row, column = divmod(pixel, columns)
            for label in range(classes):
                result[row, label, column] += pure_votes[label, index] + mixed_votes[index, label]


@inlined
def _descend(
    block: np.ndarray,
    splits: np.ndarray,
    roots: np.ndarray,
    mixed_shares: np.ndarray,
    level: Any,
    below: Any,
    reached: np.ndarray,
    mixed_votes: np.ndarray,
) -> None:
    for first in range(0, len(roots), _TREES_AT_ONCE):
        slots = min(_TREES_AT_ONCE, len(roots) - first)
        sets, indices, flags = level
        for slot in range(slots):
            sets[slot].fill(2**SET_BITS - 1)
            indices[slot] = roots[first + slot]
        flags[0, _AT_SPLIT] = (1 << slots) - 1
        while slots:
            slots = _visit_splits(block, splits, slots, level, below)
            level, below = below, level
            _visit_leaves(slots, level, reached, mixed_shares, mixed_votes)


@inlined
def _count_members(reached: np.ndarray, votes: np.ndarray) -> None:
    classes = len(votes)
    for label in range(classes):
        for first in range(0, BLOCK, LANES):
            total = simd.splat(0.0)
            for leaf in range(label, len(reached), classes):
                total += members(reached, leaf, first)
            simd.store(votes, (label, first), total)
