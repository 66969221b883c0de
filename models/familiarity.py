"""How unlike every trained tissue a pixel is: drapes, gauze and instruments get no class."""

import numpy as np
from numba import prange

from ..core import simd
from ..core.parallel import parallel_kernel, shared_range
from ..core.simd import LANES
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


def distances(lines: np.ndarray, rule: Familiarity) -> np.ndarray:
    """(rows, columns) squared Mahalanobis distances to the nearest centre; NaN where there is no reading.

    The covariance has a few main axes and one spread for all other directions, so that a pixel costs one
    small matrix product: with d = x − centre, the distance is |d|² / other² − Σ (shrink × axis · d)².
    """
    centres = np.array(rule.centres)
    middle = centres.mean(axis=0)  # Subtracted first, to keep float32's digits for the differences.
    centres -= middle
    other = rule.other_spread**-2
    axes = np.array(rule.axes) * np.sqrt(np.maximum(other - np.array(rule.spreads) ** -2.0, 0))[:, None]
    pulls = other * centres - centres @ axes.T @ axes
    result = np.empty((lines.shape[0], lines.shape[2]), np.float32)
    _distances(
        lines,
        middle.astype(np.float32),
        simd.pack_matrix(np.vstack([axes, -2 * pulls])),
        len(axes),
        np.sum(pulls * centres, axis=1).astype(np.float32),
        other,
        result,
    )
    return result


@parallel_kernel
def _distances(
    threads: int,
    tickets: np.ndarray,
    lines: np.ndarray,
    middle: np.ndarray,
    matrix: np.ndarray,
    axes: int,
    offsets: np.ndarray,
    other: float,
    result: np.ndarray,
) -> None:
    rows, bands, columns = lines.shape
    for _ in prange(threads):
        spectra, products = simd.new_tile(bands), simd.new_tile(axes + len(offsets))
        for row in shared_range(tickets, rows):
            for column in range(0, columns, LANES):
                simd.load_tile(lines, row, column, spectra)
                for band in range(bands):
                    simd.store(spectra, (band,), simd.load(spectra, (band,)) - middle[band])
                simd.matrix_product(matrix, spectra, products)
                nearest = simd.splat(np.inf)
                for centre in range(len(offsets)):
                    nearest = simd.minimum(nearest, simd.load(products, (axes + centre,)) + offsets[centre])
                shared = simd.sum_of_squares(spectra, bands) * other - simd.sum_of_squares(products, axes)
                simd.store(result, (row, column), nearest + shared)
