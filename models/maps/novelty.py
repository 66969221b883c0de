"""How unlike every trained tissue a pixel is: drapes, gauze and instruments get no class."""

from functools import lru_cache

import numpy as np

from ...core.kernels import simd
from ...core.kernels.gpu import Array, empty_on_same_device
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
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


def distances(data: Array, rule: NoveltyRule) -> Array:
    """(rows, columns) squared Mahalanobis distances to the nearest centre; NaN where there is no reading."""
    result, size = (
        empty_on_same_device(data, (data.shape[0], data.shape[2])),
        len(rule.axes) + len(rule.centres),
    )
    _distances(data.shape, data, *_folded(rule), result, tile=max(data.shape[1], size))
    return result


@lru_cache(8)
def _folded(rule: NoveltyRule) -> tuple[np.ndarray, np.ndarray, int, np.ndarray, float]:
    """The covariance has a few main axes and one spread for all other directions, so that a pixel costs one
    small matrix product: with d = x − centre, the distance is |d|² / other² − Σ (shrink × axis · d)².
    """
    centres = np.array(rule.centres)
    middle = centres.mean(axis=0)  # Subtracted first, to keep float32's digits for the differences.
    centres -= middle
    other = rule.other_spread**-2
    axes = np.array(rule.axes) * np.sqrt(np.maximum(other - np.array(rule.spreads) ** -2.0, 0))[:, None]
    pulls = other * centres - centres @ axes.T @ axes
    offsets = np.sum(pulls * centres, axis=1).astype(np.float32)
    return (
        middle.astype(np.float32),
        simd.pack_matrix(np.vstack([axes, -2 * pulls])),
        len(axes),
        offsets,
        other,
    )


@PixelKernel
def _distances(
    row: int,
    column: int,
    tiles: Tiles,
    data: Array,
    middle: Array,
    matrix: Array,
    axes: int,
    offsets: Array,
    other: float,
    result: Array,
) -> None:
    spectra, products, _ = tiles
    simd.load_tile(data, row, column, spectra)
    for band in range(len(middle)):
        simd.store(spectra, (band,), simd.load(spectra, (band,)) - middle[band])
    simd.matrix_product(matrix, spectra, products)
    nearest = simd.splat(np.inf)
    for centre in range(len(offsets)):
        nearest = simd.minimum(nearest, simd.load(products, (axes + centre,)) + offsets[centre])
    shared = simd.sum_of_squares(spectra, len(middle)) * other - simd.sum_of_squares(products, axes)
    simd.store(result, (row, column), nearest + shared)
