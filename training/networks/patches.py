"""Batches of 9×9 patches, in which the pattern of missing pixels says nothing about the class.

Sparse captures have readings only where someone labelled, and each tissue was labelled in its own pattern.
Any usual filling would show that pattern: constants, copies and means are all smoother than real pixels.
So a gap is filled with another real pixel, the nearest one not yet in the patch. Then gaps of a random
density are made again and filled as serving does, so that the network learns to bear them.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from ...models.engines.networks.layers import CONTEXT
from ..datasets.cohort import Cohort, Labelled

SIDE = 2 * CONTEXT + 1
_CAPTURES_AT_ONCE = 8

_OFFSETS = np.indices((SIDE, SIDE)).reshape(2, -1).T - CONTEXT
_INSIDE_OUT = np.argsort(np.hypot(*_OFFSETS.T), kind="stable")


class _Source:
    """One capture's readable spectra, and where they lie."""

    def __init__(self, labelled: Labelled) -> None:
        readable = labelled.cube.readable
        self.spectra, self.places = labelled.cube.spectra[readable], np.argwhere(readable)
        self.labels = labelled.labels[readable]
        self._numbers = np.full(np.add(readable.shape, 2 * CONTEXT), -1, np.int32)
        self._numbers[CONTEXT:-CONTEXT, CONTEXT:-CONTEXT][readable] = np.arange(len(self.places))
        self._tree = KDTree(self.places, balanced_tree=False)

    def patches(self, centres: np.ndarray) -> np.ndarray:
        """Return the (centres, 81) rows of `spectra` that make up each centre's patch."""
        centres, back = np.unique(centres, return_inverse=True)
        window = self.places[centres, None] + _OFFSETS[_INSIDE_OUT] + CONTEXT
        numbers = self._numbers[window[..., 0], window[..., 1]]
        gappy = np.flatnonzero((numbers < 0).any(axis=1))
        count = min(SIDE * SIDE, len(self.places))
        nearest = np.reshape(self._tree.query(self.places[centres[gappy]], count)[1], (-1, count))
        in_window = np.abs(self.places[nearest] - self.places[centres[gappy], None]).max(axis=2) <= CONTEXT
        unused_first = np.take_along_axis(nearest, np.argsort(in_window, axis=1, kind="stable"), axis=1)
        gaps = numbers[gappy] < 0
        fillers = np.take_along_axis(unused_first, (gaps.cumsum(axis=1) - 1) % count, axis=1)
        numbers[gappy] = np.where(gaps, fillers, numbers[gappy])
        return numbers[back][:, np.argsort(_INSIDE_OUT)]


class PatchSampler:
    """Holds a few captures at a time, however large the cohort."""

    def __init__(self, cohort: Cohort, *, balance: float, jitter: float, seed: int) -> None:
        self._cohort, self._jitter, self._seed = cohort, jitter, seed
        counts = cohort.counts
        self._weights = np.where(counts > 0, np.maximum(counts, 1) ** -float(balance), 0)
        self._targets = np.cumsum(counts > 0) - 1
        self._order = np.random.default_rng(seed).permutation(len(cohort.captures))
        self._source = lru_cache(_CAPTURES_AT_ONCE)(lambda number: _Source(cohort.captures[number].load()))

    def batches(self, round_: int, steps: int, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield `steps` batches of (size, 9, 9, bands) patches and their (size,) class numbers.

        A round depends on its number alone, so that training can resume.
        """
        random = np.random.default_rng([self._seed, round_])
        turn = round_ * _CAPTURES_AT_ONCE + np.arange(min(_CAPTURES_AT_ONCE, len(self._order)))
        sources = [self._source(number) for number in np.sort(self._order[turn % len(self._order)]).tolist()]
        starts = np.cumsum([0, *(len(source.labels) for source in sources)])
        labels = np.concatenate([source.labels for source in sources])
        spectra = np.concatenate([source.spectra for source in sources])
        centres = random.choice(
            len(labels), steps * size, p=self._weights[labels] / self._weights[labels].sum()
        )
        numbers = np.empty((len(centres), SIDE * SIDE), np.int64)
        for source, start, end in zip(sources, starts, starts[1:], strict=False):
            if (own := (centres >= start) & (centres < end)).any():
                numbers[own] = start + source.patches(centres[own] - start)
        for batch in np.split(np.arange(len(centres)), steps):
            patches = spectra[numbers[batch]].reshape(size, SIDE, SIDE, -1)
            if self._jitter:
                patches += self._jitter * _offsets(patches, random)
            yield _augment(patches, random), self._targets[labels[centres[batch]]]


def _offsets(patches: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One offset per patch, shaped like the batch's own noise.

    Overlapping patches share their noise, by which a network would recognise a place and recall its class.
    """
    noise = patches[:, CONTEXT, CONTEXT] - patches[:, CONTEXT, CONTEXT + 1]
    mixing = random.standard_normal((len(patches), len(patches)), np.float32) / np.float32(
        np.sqrt(2 * len(patches))
    )
    return (mixing @ noise)[:, None, None]


def _augment(patches: np.ndarray, random: np.random.Generator) -> np.ndarray:
    gaps = random.random(patches.shape[:3]) < random.uniform(-1, 1, (len(patches), 1, 1))
    gaps[:, CONTEXT, CONTEXT] = False
    core = patches[:, CONTEXT - 1 : CONTEXT + 2, CONTEXT - 1 : CONTEXT + 2].mean(axis=(1, 2))
    patches[gaps] = core[np.nonzero(gaps)[0]]
    turned = np.rot90(patches, int(random.integers(4)), axes=(1, 2))
    return np.ascontiguousarray(turned[:, ::-1] if random.integers(2) else turned)
