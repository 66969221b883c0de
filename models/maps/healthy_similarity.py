"""How far each place is from the healthy tissue that was pointed at.

When no tumour has been taught, this is all that keeps tumour from being shown as healthy.
"""

import cv2
import numpy as np

from ...core.kernels.gpu import Array
from ..rules import HealthySimilarityRule
from .blur import BLOCK_SIDE, block_means, local_mean

_SIGMA_BLOCKS = 0.6
_NEAREST_SHARE = 0.3
_NOISE_SAMPLES = 8000


def whitening(covariance: np.ndarray) -> np.ndarray:
    """W such that W @ covariance @ W.T is the identity, but for directions with next to no variance."""
    variances, vectors = np.linalg.eigh(covariance)
    # RMS normalisation leaves almost none along the spectrum itself.
    return (vectors / np.sqrt(np.maximum(variances, 0) + 0.01 * np.median(variances) + 1e-12)).T


def describe(
    spectra: np.ndarray, local: np.ndarray, centre: np.ndarray, limit: float
) -> HealthySimilarityRule:
    """Measure in units of this picture's own noise, in the tissue most like `centre`.

    `spectra` and their `local` means are (pixels, bands).
    """
    step = max(1, int(len(spectra) * _NEAREST_SHARE / _NOISE_SAMPLES))
    spectra, local = spectra[::step], local[::step]
    gaps = np.square(local - centre).sum(axis=1)
    noise = (spectra - local)[gaps <= np.quantile(gaps, _NEAREST_SHARE)]
    matrix = whitening(noise.T @ noise / len(noise))
    return HealthySimilarityRule(whitening=matrix.tolist(), centre=centre.tolist(), limit=limit)


def distances(data: Array, weights: Array, rule: HealthySimilarityRule) -> np.ndarray:
    """(rows, columns) squared distances of the weighted local mean spectrum; NaN far from any weight."""
    local = local_mean(*block_means(data, weights), _SIGMA_BLOCKS)
    local -= np.array(rule.centre, np.float32)[:, None]
    whitened = np.array(rule.whitening, np.float32) @ local
    coarse = np.einsum("rbc,rbc->rc", whitened, whitened)
    return cv2.resize(coarse, None, fx=BLOCK_SIDE, fy=BLOCK_SIDE)[: weights.shape[0], : weights.shape[1]]
