"""How unlike every trained tissue a pixel is: drapes, gauze and instruments get no class."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.kernels import simd
from ...core.kernels.gpu import Array, empty_on_same_device
from ...core.kernels.parallel import inlined
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
from ...core.kernels.simd import Vector
from ..rules import NoveltyRule

AXES = 10


def describe(covariance: np.ndarray, centres: np.ndarray) -> NoveltyRule:
    """The rule for (tissues, bands) `centres`, given the covariance of pixels about them. Its limit is 0."""
    variances, vectors = np.linalg.eigh(covariance)
    kept = min(AXES, len(variances) - 1)
    return from_axes(vectors.T[::-1][:kept], variances[::-1][:kept], variances.sum(), centres)


def from_axes(axes: np.ndarray, variances: np.ndarray, total: float, centres: np.ndarray) -> NoveltyRule:
    """The rule for these main axes, given the variance along them and in all. The caller sets its limit."""
    other = (total - variances.sum(dtype=np.float64)) / (axes.shape[1] - len(axes))
    return NoveltyRule(
        axes=axes.tolist(),
        spreads=np.sqrt(np.maximum(variances, 1e-8)).tolist(),
        other_spread=float(np.sqrt(max(other, 1e-8))),
        centres=centres.tolist(),
        limit=0,
    )


class FoldedRule(NamedTuple):
    """The covariance has a few main axes and one spread for all other directions, so that a pixel costs one
    small matrix product: with d = x − centre, the distance is |d|² / other² − Σ (shrink × axis · d)².
    """

    middle: np.ndarray  # Subtracted first, to keep float32's digits for the differences.
    matrix: np.ndarray  # A row for each axis, then one for each centre.
    axes: int
    offsets: np.ndarray
    other: float
    limit: float


def folded(rule: NoveltyRule) -> FoldedRule:
    centres = np.array(rule.centres)
    middle = centres.mean(axis=0)
    centres -= middle
    other = rule.other_spread**-2
    axes = np.array(rule.axes) * np.sqrt(np.maximum(other - np.array(rule.spreads) ** -2.0, 0))[:, None]
    pulls = other * centres - centres @ axes.T @ axes
    offsets = np.sum(pulls * centres, axis=1).astype(np.float32)
    matrix = simd.pack_matrix(np.vstack([axes, -2 * pulls]))
    return FoldedRule(middle.astype(np.float32), matrix, len(axes), offsets, other, float(rule.limit))


def familiar_with_all(bands: int) -> FoldedRule:
    """For a model without a rule: every pixel with a reading is at distance 0."""
    nothing = np.zeros((1, bands), np.float32)
    return FoldedRule(nothing[0], simd.pack_matrix(nothing), 0, nothing[0, :1], 0.0, np.inf)


def tile_for(rule: FoldedRule) -> int:
    """The vectors of scratch space that `distance_of` needs."""
    return max(len(rule.middle), rule.axes + len(rule.offsets))


def distances(data: Array, rule: NoveltyRule) -> Array:
    """(rows, columns) squared Mahalanobis distances to the nearest centre; NaN where there is no reading."""
    result, ready = empty_on_same_device(data, (data.shape[0], data.shape[2])), _folded_once(rule)
    _distances(data.shape, data, ready, result, tile=tile_for(ready))
    return result


_folded_once = lru_cache(8)(folded)


@inlined
def distance_of(tiles: Tiles, rule: FoldedRule) -> Vector:
    """Of the spectra in the first tile, which it spoils."""
    spectra, products, _ = tiles
    length = simd.splat(0.0)
    for band in range(len(rule.middle)):
        offset = simd.load(spectra, (band,)) - rule.middle[band]
        simd.store(spectra, (band,), offset)
        length = simd.multiply_add(offset, offset, length)
    simd.matrix_product(rule.matrix, spectra, products)
    nearest = simd.splat(np.inf)
    for centre in range(len(rule.offsets)):
        nearest = simd.minimum(nearest, simd.load(products, (rule.axes + centre,)) + rule.offsets[centre])
    return nearest + (length * rule.other - simd.sum_of_squares(products, rule.axes))


@PixelKernel
def _distances(row: int, column: int, tiles: Tiles, data: Array, rule: FoldedRule, result: Array) -> None:
    simd.load_tile(data, row, column, tiles[0])
    simd.store(result, (row, column), distance_of(tiles, rule))
