"""A forest kernel in which sets of pixels, not single pixels, walk down the trees.

A split parts a whole block's set in two, with three sets from the block's table: see `layout`. The cost is the number
of splits that a block visits, so pixels are first sorted by their way through the tops of a few trees: alike pixels
then share a block, which visits a third as many.

Several trees descend together, level by level. Both parts of a split go to the next two slots, and the slots that are
not empty are listed afterwards. No branch or address depends on a comparison, so visits overlap in the CPU.
"""

from typing import Any

import numpy as np
from numba import uint64

from ....core.kernels import simd
from ....core.kernels.parallel import Share, inlined, kernel, parallel_kernel, shared_range
from ....core.kernels.simd import LANES
from .layout import COARSE, FINE, LEFT, RANK_BITS, RIGHT, TOP_LEAVES, TREES_AT_ONCE, PackedTrees
from .pixel_sets import (
    BLOCK,
    WORD_BITS,
    everyone,
    having_bit,
    in_both,
    in_either,
    in_one,
    list_leaves,
    list_splits,
    members,
    occupancy,
    trailing_zeros,
)

_ROWS_AT_ONCE = 4  # For so long, a band's thresholds stay in the nearest cache.
_WORD = 64
_UNREADABLE = -1


def add_votes(packed: PackedTrees, data: np.ndarray, first: bool, votes: np.ndarray) -> None:
    """Add the trees' votes on (rows, bands, columns) to (rows, classes, columns), skipping NaN pixels.

    The `first` trees overwrite what is there.
    """
    rows, bands, columns = data.shape
    ranks, places = np.empty((rows * columns, bands), np.uint16), np.empty(rows * columns, np.int32)
    _rank_pixels(data, packed, ranks, places)
    order = _sort_pixels(places, TOP_LEAVES ** len(packed.top_bands))
    sorted_votes = np.empty((len(order), votes.shape[1]), np.float32)
    _vote(ranks, order, packed, sorted_votes)
    _unsort(sorted_votes, places, first, votes)


@inlined
def _rank(value: float, start: Any, thresholds: np.ndarray) -> Any:
    while True:
        below = simd.count_less(simd.load_whole(thresholds, start), value)
        start += below
        if below < LANES:
            return start


@inlined
def _sorting_key(data: np.ndarray, row: int, column: int, packed: PackedTrees, nodes: np.ndarray) -> Any:
    """Where 16 pixels leave the top of each of the first trees, as the digits of one number."""
    key = simd.splat(0.0)
    for tree in range(len(packed.top_bands)):
        for node in range(TOP_LEAVES - 1, 0, -1):
            values = simd.load(data, (row, packed.top_bands[tree, node], column))
            left, right = simd.load(nodes, (2 * node,)), simd.load(nodes, (2 * node + 1,))
            simd.store(nodes, (node,), simd.if_less(packed.top_thresholds[tree, node], values, right, left))
        key = key * TOP_LEAVES + simd.load(nodes, (1,))
    return simd.if_less(simd.load(data, (row, 0, column)), np.inf, key, _UNREADABLE)


@parallel_kernel
def _rank_pixels(
    share: Share, data: np.ndarray, packed: PackedTrees, ranks: np.ndarray, keys: np.ndarray
) -> None:
    nodes = simd.new_tile(2 * TOP_LEAVES)
    for leaf in range(TOP_LEAVES):
        nodes[TOP_LEAVES + leaf] = leaf
    buckets = np.empty(data.shape[2], np.uint16)
    _rank_rows(share, data, packed, nodes, buckets, ranks, keys.reshape(len(data), -1))


@inlined
def _rank_rows(
    share: Share,
    data: np.ndarray,
    packed: PackedTrees,
    nodes: np.ndarray,
    buckets: np.ndarray,
    ranks: np.ndarray,
    keys: np.ndarray,
) -> None:
    (rows, bands, columns), last_bucket = data.shape, packed.bucket_ranks.shape[1] - 1
    for number in shared_range(share, -(-rows // _ROWS_AT_ONCE)):
        top, bottom = number * _ROWS_AT_ONCE, min((number + 1) * _ROWS_AT_ONCE, rows)
        for band in range(bands):
            thresholds, starts, (low, scale) = (
                packed.thresholds[band],
                packed.bucket_ranks[band],
                packed.scales[band],
            )
            for row in range(top, bottom):
                values, own_ranks = data[row, band], ranks[row * columns :]
                for column in range(0, columns, LANES):
                    bucket = (simd.load(values, (column,)) - low) * scale
                    simd.store(buckets, (column,), simd.minimum(simd.maximum(bucket, 0.0), last_bucket))
                for column in range(columns):
                    own_ranks[column, band] = _rank(
                        values[column], np.int64(starts[buckets[column]]), thresholds
                    )
        for row in range(top, bottom):
            for column in range(0, columns, LANES):
                simd.store(keys, (row, column), _sorting_key(data, row, column, packed, nodes))


@kernel
def _sort_pixels(keys: np.ndarray, limit: int) -> np.ndarray:
    """The readable pixels, by counting sort. Each one's key is replaced by its place among them."""
    starts = np.zeros(limit + 1, np.uint32)
    for key in keys:
        if key != _UNREADABLE:
            starts[key + 1] += 1
    for key in range(limit):
        starts[key + 1] += starts[key]
    order = np.empty(starts[limit], np.uint32)
    for pixel, key in enumerate(keys):
        if key != _UNREADABLE:
            keys[pixel] = starts[key]
            order[starts[key]] = pixel
            starts[key] += 1
    return order


@parallel_kernel
def _unsort(
    share: Share, sorted_votes: np.ndarray, places: np.ndarray, first: bool, votes: np.ndarray
) -> None:
    rows, classes, columns = votes.shape
    for row in shared_range(share, rows):
        for column in range(columns):
            simd.prefetch(sorted_votes, (max(places[row * columns + column], 0), 0))
        for column in range(columns):
            place = places[row * columns + column]
            if place != _UNREADABLE:
                for label in range(classes):
                    before = np.float32(0) if first else votes[row, label, column]
                    votes[row, label, column] = before + sorted_votes[uint64(place), label]


@inlined
def _load(sets: np.ndarray, number: Any) -> Any:
    return simd.load_whole(sets, np.int64(number) * LANES)


@inlined
def _store(sets: np.ndarray, number: Any, pixels: Any) -> None:
    simd.store_whole(sets, np.int64(number) * LANES, pixels)


@inlined
def _fill_table(block: np.ndarray, packed: PackedTrees, planes: Any, table: np.ndarray) -> None:
    """From (bands, BLOCK) ranks. `planes` is room for 16 sets, as floats and as (16, 16) words."""
    fine_sets = 1 << packed.fine_bits
    for band in range(len(block)):
        for word in range(LANES):
            for bit in range(RANK_BITS):
                planes[1][bit, word] = having_bit(block, band * BLOCK + word * WORD_BITS, bit)
        coarse = band * (packed.coarse_sets + fine_sets)
        _fill_digit(planes[0], packed.fine_bits, table, coarse, packed.coarse_sets)
        _fill_digit(planes[0], 0, table, coarse + packed.coarse_sets, fine_sets)


@inlined
def _fill_digit(planes: np.ndarray, bit: int, table: np.ndarray, first: int, count: int) -> None:
    """Write the `count` sets whose digit is at least 0, 1, …, from the sets that have each bit from its lowest."""
    _store(table, first, everyone())
    known = 1
    while known < count:
        having = _load(planes, bit) if bit < RANK_BITS else simd.splat(0.0)
        for number in range(first, first + min(known, count - known)):
            _store(table, number + known, in_both(having, _load(table, number)))
        for number in range(first, first + known):
            _store(table, number, in_either(having, _load(table, number)))
        known, bit = 2 * known, bit + 1


@inlined
def _visit_splits(
    table: np.ndarray,
    splits: np.ndarray,
    slots: np.ndarray,
    count: int,
    level: Any,
    below: Any,
    occupancies: np.ndarray,
) -> None:
    """Part the sets in the first `count` of `slots`. A level holds each slot's set, and the node at which it waits."""
    (sets, nodes), (parts, children) = level, below
    for number in range(count):
        slot = slots[number]
        node, whole = uint64(nodes[slot]), _load(sets, slot)
        coarse, fine = splits[node, COARSE], splits[node, FINE]
        above = in_either(_load(table, coarse + 1), in_both(_load(table, coarse), _load(table, fine)))
        right = in_both(whole, above)
        left, first = in_one(whole, right), uint64(2 * number)
        _store(parts, first, left)
        _store(parts, first + uint64(1), right)
        children[first], children[first + uint64(1)] = splits[node, LEFT], splits[node, RIGHT]
        occupancies[first], occupancies[first + uint64(1)] = occupancy(left), occupancy(right)
    simd.store(occupancies, (2 * count,), simd.splat(0.0))


@inlined
def _visit_leaves(
    slots: np.ndarray, count: int, level: Any, reached: np.ndarray, shares: np.ndarray, votes: np.ndarray
) -> None:
    """Sets at pure leaves are pooled in `reached`, whose last set takes the rest. Those vote pixel by pixel."""
    (sets, nodes), pure_leaves = level, len(reached) // LANES - 1
    for number in range(count):
        pool = min(~nodes[slots[number]], pure_leaves)
        _store(reached, pool, in_either(_load(reached, pool), _load(sets, slots[number])))
    for number in range(count if len(shares) else 0):
        leaf = ~nodes[slots[number]] - pure_leaves
        if leaf >= 0:
            _vote_shares(sets.view(np.uint64), slots[number], shares, leaf, votes)


@inlined
def _vote_shares(words: np.ndarray, slot: int, shares: np.ndarray, leaf: int, votes: np.ndarray) -> None:
    for word in range(BLOCK // _WORD):
        bits = words[slot * (BLOCK // _WORD) + word]
        while bits:
            pixel = uint64(word * _WORD) + trailing_zeros(bits)
            bits &= bits - uint64(1)
            for label in range(0, shares.shape[1], LANES):
                simd.store(
                    votes, (pixel, label), simd.load(votes, (pixel, label)) + simd.load(shares, (leaf, label))
                )


@inlined
def _count(reached: np.ndarray, classes: int, counters: np.ndarray) -> None:
    """Empty the (trees × classes) sets into binary counters, which are one set for each class and bit."""
    bits = len(counters) // LANES // classes
    for tree in range(TREES_AT_ONCE):
        for label in range(classes):
            carry = _load(reached, tree * classes + label)
            _store(reached, tree * classes + label, simd.splat(0.0))
            for number in range(label * bits, (label + 1) * bits):
                before = _load(counters, number)
                _store(counters, number, in_one(before, carry))
                carry = in_both(before, carry)


@inlined
def _read_counters(counters: np.ndarray, votes: np.ndarray) -> None:
    """From (classes, bits, BLOCK / 16) uint16 to (classes, BLOCK) numbers."""
    for label in range(len(votes)):
        for part in range(BLOCK // LANES):
            total = simd.splat(0.0)
            for bit in range(counters.shape[1] - 1, -1, -1):
                total = simd.multiply_add(total, 2.0, members(counters[label, bit, part]))
            simd.store(votes, (label, part * LANES), total)


@parallel_kernel
def _vote(
    share: Share, ranks: np.ndarray, order: np.ndarray, packed: PackedTrees, result: np.ndarray
) -> None:
    bands, classes, bits = ranks.shape[1], result.shape[1], int(np.log2(len(packed.roots))) + 1
    room = 2 * BLOCK * TREES_AT_ONCE + LANES  # A tree's sets are disjoint, and each has two parts.
    level = simd.aligned_empty(room * LANES), np.empty(room, np.int32)
    below = simd.aligned_empty(room * LANES), np.empty(room, np.int32)
    lists = np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room, np.uint16)
    block = np.empty((bands, BLOCK), np.uint16)
    table = simd.aligned_empty(bands * (packed.coarse_sets + (1 << packed.fine_bits)) * LANES)
    reached = simd.aligned_empty((TREES_AT_ONCE * classes + 1) * LANES)
    counters, pure_votes = simd.aligned_empty(classes * bits * LANES), np.empty((classes, BLOCK), np.float32)
    mixed_votes, mixed = np.zeros((BLOCK, packed.mixed_shares.shape[1]), np.float32), len(packed.mixed_shares)
    bit_sets = simd.aligned_empty(RANK_BITS * LANES)
    planes = bit_sets, bit_sets.view(np.uint32).reshape(RANK_BITS, LANES)
    counter_bits = counters.view(np.uint16).reshape(classes, bits, -1)
    reached.fill(0)
    for number in shared_range(share, -(-len(order) // BLOCK)):
        pixels, votes = order[number * BLOCK : (number + 1) * BLOCK], result[number * BLOCK :]
        _gather_ranks(ranks, pixels, block)
        _fill_table(block, packed, planes, table)
        counters.fill(0)
        for first in range(0, len(packed.roots), TREES_AT_ONCE):
            _descend(table, packed, first, lists, level, below, reached, mixed_votes)
            _count(reached, classes, counters)
        _read_counters(counter_bits, pure_votes)
        for index in range(len(pixels)):
            for label in range(classes):
                votes[index, label] = pure_votes[label, index] + mixed_votes[index, label]
        if mixed:
            mixed_votes.fill(0)


@inlined
def _gather_ranks(ranks: np.ndarray, pixels: np.ndarray, block: np.ndarray) -> None:
    """The last pixel also fills the rest of a block that is not full."""
    last = len(pixels) - 1
    for index in range(BLOCK):
        pixel = pixels[min(index, last)]
        simd.prefetch(ranks, (pixels[min(index + 16, last)], 0))
        simd.prefetch(ranks, (pixels[min(index + 16, last)], len(block) - 1))
        for band in range(len(block)):
            block[band, index] = ranks[pixel, band]


@inlined
def _descend(
    table: np.ndarray,
    packed: PackedTrees,
    first: int,
    lists: Any,
    level: Any,
    below: Any,
    reached: np.ndarray,
    mixed_votes: np.ndarray,
) -> None:
    """Take the block down the trees from the `first`, to their leaves."""
    (at_splits, at_leaves, occupancies), splits = lists, min(TREES_AT_ONCE, len(packed.roots) - first)
    for slot in range(splits):
        _store(level[0], slot, everyone())
        level[1][slot], at_splits[slot] = packed.roots[first + slot], slot
    while splits:
        _visit_splits(table, packed.splits, at_splits, splits, level, below, occupancies)
        level, below, slots, splits, leaves = below, level, 2 * splits, 0, 0
        for slot in range(0, slots, LANES):
            splits = list_splits(level[1], occupancies, slot, at_splits, splits)
            leaves = list_leaves(level[1], occupancies, slot, at_leaves, leaves)
        _visit_leaves(at_leaves, leaves, level, reached, packed.mixed_shares, mixed_votes)
