"""Whether a taught model is still looking at what it was taught on.

A picture is described by local mean spectra from all over its tissue, without their places, so the description
holds when the picture moves or turns. Another patient's spectra lie further from them than they do from each other.
"""

from typing import NamedTuple

import numpy as np

from ...core.kernels import simd
from ...core.kernels.gpu import Array
from ...core.kernels.parallel import inlined, kernel
from ..rules import TaughtPicture
from .blur import BLOCK_SIDE, block_means, local_mean
from .healthy_similarity import whitening

_SIGMA_BLOCKS = 1.5
_STORED, _COMPARED = 256, 128
_MARGIN = 1.0  # In standard deviations of one tissue's pixels.


class Stored(NamedTuple):
    """A taught picture, laid out for the kernel."""

    whitening: np.ndarray
    origin: np.ndarray  # Distances are taken about one of the spectra, to keep float32's digits.
    spectra: np.ndarray  # Times −2.
    lengths: np.ndarray  # Squared.
    limit: float


def stored(taught: TaughtPicture) -> Stored:
    spectra = np.array(taught.spectra, np.float32)
    offsets = spectra - spectra[0]
    return Stored(
        simd.pack_matrix(np.array(taught.whitening)),
        spectra[0],
        simd.pack_matrix(-2 * offsets),
        np.square(offsets).sum(axis=1),
        float(taught.limit),
    )


def describe(data: Array, usable: Array, covariance: np.ndarray) -> TaughtPicture:
    """The record of a picture. `usable` is (rows, columns) of 1 or 0, and `covariance` that within a tissue."""
    matrix, (local, weights) = whitening(covariance), _local_spectra(data, usable)
    rows, columns = np.divmod(_spread_over(weights, _STORED), weights.shape[1])
    spectra = local[rows, :, columns] @ matrix.T
    offsets = spectra - spectra[0]
    lengths = np.square(offsets).sum(axis=1)
    gaps = np.abs(lengths + lengths[:, None] - 2 * offsets @ offsets.T) + np.diag(
        np.full(len(spectra), np.inf)
    )
    spacing = float(np.median(np.sqrt(gaps.min(axis=1)))) if len(spectra) > 1 else 0.0
    return TaughtPicture(
        whitening=matrix.tolist(), spectra=spectra.round(2).tolist(), limit=spacing + _MARGIN
    )


def matches(
    data: Array, usable: Array, likeliest: np.ndarray, cortex: np.ndarray, taught: Stored
) -> bool | None:
    """Whether most of the usable tissue is near something in the taught picture. None if none is usable.

    The places whose `likeliest` label is among `cortex` must also pass by themselves, since drapes and bone
    look alike in every patient.
    """
    gap = _typical_gap(*_local_spectra(data, usable), likeliest, cortex, taught)
    return None if gap < 0 else gap <= taught.limit


def _local_spectra(data: Array, usable: Array) -> tuple[np.ndarray, np.ndarray]:
    """Each block's local mean spectrum, and its number of usable pixels."""
    means, weights = block_means(data, usable)
    return local_mean(means, weights, _SIGMA_BLOCKS), weights


@kernel
def _spread_over(weights: np.ndarray, count: int) -> np.ndarray:
    """The flat indices of at most `count` of the blocks that have any weight."""
    flat, found, total = weights.ravel(), np.empty(weights.size + 1, np.int64), 0
    for block in range(len(flat)):
        found[total] = block
        total += flat[block] > 0
    count = min(count, total)
    for number in range(count):
        found[number] = found[number * (total - 1) // max(count - 1, 1)]
    return found[:count]


@kernel
def _where_labelled(weights: np.ndarray, labels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The weights of the blocks that hold any of the `wanted` labels, and 0 for the others."""
    rows, columns = labels.shape
    result, hits = np.empty_like(weights), np.empty(weights.shape[1] * BLOCK_SIDE, np.uint8)
    by_block = hits.view(np.uint32)  # Four columns each.
    for block in range(len(weights)):
        hits[:] = 0
        for row in range(block * BLOCK_SIDE, min((block + 1) * BLOCK_SIDE, rows)):
            for label in wanted:
                for column in range(columns):
                    hits[column] |= labels[row, column] == label
        for column in range(len(by_block)):
            result[block, column] = weights[block, column] * (by_block[column] > 0)
    return result


@inlined
def _median(values: np.ndarray) -> float:
    """By counting, which is quick for so few."""
    lower = upper = np.inf
    for value in values:
        rank = 0
        for other in range(len(values)):
            rank += values[other] <= value
        lower = min(lower, value) if 2 * rank >= len(values) else lower
        upper = min(upper, value) if 2 * rank > len(values) else upper
    return (lower + upper) / 2


@kernel
def _gaps(local: np.ndarray, blocks: np.ndarray, taught: Stored) -> np.ndarray:
    """From each of these blocks' spectra to the nearest stored one."""
    _, bands, columns = local.shape
    spectra, whitened = simd.new_tile(bands), simd.new_tile(bands)
    products, gaps = simd.new_tile(len(taught.lengths)), np.empty(len(blocks), np.float32)
    for first in range(0, len(blocks), simd.LANES):
        for lane in range(min(simd.LANES, len(blocks) - first)):
            row, column = divmod(blocks[first + lane], columns)
            for band in range(bands):
                spectra[band, lane] = local[row, band, column]
        simd.matrix_product(taught.whitening, spectra, whitened)
        for band in range(bands):
            simd.store(whitened, (band,), simd.load(whitened, (band,)) - taught.origin[band])
        simd.matrix_product(taught.spectra, whitened, products)
        nearest = simd.splat(np.inf)
        for number in range(len(taught.lengths)):
            nearest = simd.minimum(nearest, simd.load(products, (number,)) + taught.lengths[number])
        squares = nearest + simd.sum_of_squares(whitened, bands)
        simd.store(gaps, (first,), simd.sqrt(simd.maximum(0.0, squares)))
    return gaps


@kernel
def _typical_gap(
    local: np.ndarray, weights: np.ndarray, likeliest: np.ndarray, cortex: np.ndarray, taught: Stored
) -> float:
    """The median over all usable blocks or over those of the cortex, whichever is larger. −1 without any."""
    worst = -1.0
    for chosen in (weights, _where_labelled(weights, likeliest, cortex)):
        blocks = _spread_over(chosen, _COMPARED)
        if len(blocks):
            worst = max(worst, _median(_gaps(local, blocks, taught)))
    return worst
