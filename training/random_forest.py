"""Growing a random forest (Breiman 2001), by the rules of scikit-learn's defaults and about ten times as fast.

Each tree takes a bootstrap sample. Each node tries the square root of the bands, and splits where the Gini impurity
falls most, midway between two values. Most of that work is sorting. Here each band is sorted once, and a node puts its
pixels in order by marking their ranks in a bitmap and reading it out.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numba import uint64

from ..core.kernels.parallel import inlined, kernel, thread_count
from ..models.engines.forest.graph import forest_graph
from ..models.engines.forest.layout import Tree
from ..models.engines.forest.pixel_sets import trailing_zeros

TREES = 100

_WORD = 64
_LEAF = -1


@dataclass(frozen=True, eq=False)
class RandomForest:
    trees: list[Tree]
    classes: np.ndarray  # The label of each of the trees' shares.
    bands: int

    def graph(self) -> onnx.GraphProto:
        """The ONNX graph that computes the same probabilities."""
        return forest_graph(self.trees, bands=self.bands)

    def predict_proba(self, spectra: np.ndarray, depth: int | None = None) -> np.ndarray:
        """(pixels, classes) probabilities of (pixels, bands), from the trees cut off at `depth` if one is given."""
        spectra = np.ascontiguousarray(spectra, np.float32)
        votes = np.zeros((len(spectra), len(self.classes)))
        for tree in self.trees:
            _add_shares(*tree, depth or len(tree.left), spectra, votes)
        return votes / len(self.trees)

    def predict(self, spectra: np.ndarray, depth: int | None = None) -> np.ndarray:
        """The (pixels,) labels that `predict_proba` finds likeliest."""
        return self.classes[self.predict_proba(spectra, depth).argmax(axis=1)]


def fit_forest(spectra: np.ndarray, labels: np.ndarray, seed: int, depth: int | None = None) -> RandomForest:
    """A forest fitted to finite (pixels, bands) spectra, of full depth unless one is given."""
    classes, targets = np.unique(labels, return_inverse=True)
    values = np.ascontiguousarray(spectra.T, np.float32)
    order = values.argsort(axis=1, kind="stable")
    ordered, ranks = np.take_along_axis(values, order, axis=1), np.empty(values.shape, np.uint32)
    np.put_along_axis(ranks, order, np.arange(len(labels)), axis=1)

    def grown(random: np.random.Generator) -> Tree:
        weights = np.bincount(random.integers(len(labels), size=len(labels)), minlength=len(labels))
        pixels = np.flatnonzero(weights)
        sample = np.column_stack([pixels, targets[pixels], weights[pixels]]).astype(np.uint32)
        arrays = _grow(
            ordered, ranks, sample, len(classes), depth or len(labels), int(random.integers(2**32))
        )
        return Tree(*(array.copy() for array in arrays))

    with ThreadPoolExecutor(thread_count(), "trees") as pool:
        return RandomForest(
            list(pool.map(grown, np.random.default_rng(seed).spawn(TREES))), classes, len(values)
        )


@kernel
def _grow(
    ordered: np.ndarray, ranks: np.ndarray, sample: np.ndarray, classes: int, depth: int, seed: int
) -> Any:
    """A `Tree`'s arrays. `ordered` holds each band's values in rising order, and `ranks` each pixel's place there.

    `sample` has a row of (pixel, class, weight) for each drawn pixel. A node owns a stretch of its rows.
    """
    np.random.seed(seed)  # noqa: NPY002  Numba's state belongs to this thread.
    (bands, pixels), room = ranks.shape, 2 * len(sample)
    left, right, feature = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.int64)
    threshold, shares = np.empty(room), np.empty((room, classes), np.float32)
    counts, below, untried = np.empty(classes, np.int64), np.empty(classes, np.int64), np.arange(bands)
    words = -(-pixels // _WORD)
    marks, marked_words = np.zeros(words, np.uint64), np.zeros(-(-words // _WORD), np.uint64)
    rows, in_order = np.empty(pixels, np.uint32), np.empty(len(sample), np.uint32)
    waiting, nodes = [(0, 0, len(sample), 0)], 1
    while waiting:
        node, start, end, level = waiting.pop()
        own = sample[start:end]
        pure = _count_classes(own, counts, shares[node])
        left[node], right[node], feature[node], threshold[node] = _LEAF, _LEAF, 0, 0
        best, last_left = 0.0, 0
        for tried in range(0 if pure or level == depth else bands):
            if tried >= int(math.sqrt(bands)) and best > 0:
                break
            pick = np.random.randint(tried, bands)  # noqa: NPY002
            band, untried[pick] = untried[pick], untried[tried]
            untried[tried] = band
            _sort_ranks(ranks[band], own, marks, marked_words, rows, in_order)
            score, cut = _best_cut(ordered[band], in_order[: len(own)], rows, own, counts, below)
            if score > best:
                best, feature[node], last_left = score, band, in_order[cut]
                threshold[node] = (
                    np.float64(ordered[band, last_left]) + ordered[band, in_order[cut + 1]]
                ) / 2
        if best > 0:
            middle = start + _partition(ranks[feature[node]], own, last_left)
            left[node], right[node] = nodes, nodes + 1
            waiting.append((nodes + 1, middle, end, level + 1))
            waiting.append((nodes, start, middle, level + 1))
            nodes += 2
    return left[:nodes], right[:nodes], feature[:nodes], threshold[:nodes], shares[:nodes]


@inlined
def _count_classes(sample: np.ndarray, counts: np.ndarray, shares: np.ndarray) -> bool:
    """Returns whether there is only one."""
    total = 0
    for label in range(len(counts)):
        counts[label] = 0
    for row in range(len(sample)):
        counts[sample[row, 1]] += sample[row, 2]
        total += sample[row, 2]
    for label in range(len(counts)):
        shares[label] = counts[label] / total
    return counts[sample[0, 1]] == total


@inlined
def _sort_ranks(
    ranks: np.ndarray,
    sample: np.ndarray,
    marks: np.ndarray,
    marked_words: np.ndarray,
    rows: np.ndarray,
    in_order: np.ndarray,
) -> None:
    """Write the sample's ranks to `in_order`, and each rank's row of the sample to `rows`. The marks end up clear."""
    one, size = uint64(1), uint64(_WORD)
    for row in range(len(sample)):
        rank = uint64(ranks[sample[row, 0]])
        rows[rank] = row
        marks[rank // size] |= one << rank % size
        marked_words[rank // size // size] |= one << rank // size % size
    count = uint64(0)
    for group in range(len(marked_words)):
        words, marked_words[group] = marked_words[group], 0
        while words:
            word = uint64(group) * size + trailing_zeros(words)
            words &= words - one
            bits, marks[word] = marks[word], 0
            while bits:
                in_order[count] = word * size + trailing_zeros(bits)
                bits &= bits - one
                count += one


@inlined
def _best_cut(
    values: np.ndarray,
    in_order: np.ndarray,
    rows: np.ndarray,
    sample: np.ndarray,
    counts: np.ndarray,
    below: np.ndarray,
) -> Any:
    """The best score, or 0 if all values are equal, and the last place of `in_order` that then goes left.

    The score adds up both sides' squared class counts, each over its side's size. It rises as Gini impurity falls.
    """
    left = right = left_squares = right_squares = cut = 0
    for label in range(len(counts)):
        below[label] = 0
        right += counts[label]
        right_squares += counts[label] ** 2
    best = 0.0
    for place in range(len(in_order) - 1):
        row = rows[in_order[place]]
        label, weight = sample[row, 1], np.int64(sample[row, 2])
        before, below[label] = below[label], below[label] + weight
        left_squares += weight * (2 * before + weight)
        right_squares -= weight * (2 * (counts[label] - before) - weight)
        left, right = left + weight, right - weight
        differs = values[in_order[place]] < values[in_order[place + 1]]
        score = differs * (left_squares / left + right_squares / right)
        cut = place if score > best else cut
        best = max(best, score)
    return best, cut


@inlined
def _partition(ranks: np.ndarray, sample: np.ndarray, last_left: Any) -> Any:
    """Move the rows whose rank is at most `last_left` to the front. Returns how many they are."""
    count = 0
    for row in range(len(sample)):
        goes_left = ranks[sample[row, 0]] <= last_left
        for column in range(3):
            sample[row, column], sample[count, column] = sample[count, column], sample[row, column]
        count += goes_left
    return count


@kernel
def _add_shares(
    left: np.ndarray,
    right: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    shares: np.ndarray,
    depth: int,
    spectra: np.ndarray,
    votes: np.ndarray,
) -> None:
    """One pixel at a time, and plain enough to check the forest engine against."""
    for pixel in range(len(spectra)):
        node = level = 0
        while left[node] != _LEAF and level < depth:
            node, level = (
                left[node] if spectra[pixel, feature[node]] <= threshold[node] else right[node],
                level + 1,
            )
        for label in range(shares.shape[1]):
            votes[pixel, label] += shares[node, label]
