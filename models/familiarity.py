"""How unlike every trained tissue a pixel is: drapes, gauze and instruments get no class."""

from functools import lru_cache

import numpy as np

from ..core import simd
from ..core.gpu import Array, empty_beside
from ..core.pixel_kernel import PixelKernel, Tiles
from .rules import Familiarity

_AXES = 10


def describe(covariance: np.ndarray, centres: np.ndarray) -> Familiarity:
    """From the covariance of pixels about their tissue's mean. The limit is left for the caller to earn."""
    from scipy.linalg import eigh

    size = len(covariance)
    kept = min(_AXES, size - 1)
    variances, vectors = eigh(covariance, subset_by_index=(size - kept, size - 1))
    return Familiarity(
        axes=vectors.T.tolist(),
        spreads=np.sqrt(np.maximum(variances, 1e-8)).tolist(),
        other_spread=float(np.sqrt(max((np.trace(covariance) - variances.sum()) / (size - kept), 1e-8))),
        centres=centres.tolist(),
        limit=0,
    )


def distances(lines: Array, rule: Familiarity) -> Array:
    """(rows, columns) squared Mahalanobis distances to the nearest centre; NaN where there is no reading."""
    result, size = empty_beside(lines, (lines.shape[0], lines.shape[2])), len(rule.axes) + len(rule.centres)
    _distances(lines.shape, lines, *_folded(rule), result, tile=max(lines.shape[1], size))
    return result


@lru_cache(8)
def _folded(rule: Familiarity) -> tuple[np.ndarray, np.ndarray, int, np.ndarray, float]:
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
    lines: Array,
    middle: Array,
    matrix: Array,
    axes: int,
    offsets: Array,
    other: float,
    result: Array,
) -> None:
    spectra, products, _ = tiles
    simd.load_tile(lines, row, column, spectra)
    for band in range(len(middle)):
        simd.store(spectra, (band,), simd.load(spectra, (band,)) - middle[band])
    simd.matrix_product(matrix, spectra, products)
    nearest = simd.splat(np.inf)
    for centre in range(len(offsets)):
        nearest = simd.minimum(nearest, simd.load(products, (axes + centre,)) + offsets[centre])
    shared = simd.sum_of_squares(spectra, len(middle)) * other - simd.sum_of_squares(products, axes)
    simd.store(result, (row, column), nearest + shared)
