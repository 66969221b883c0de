"""Whether a taught model is still looking at what it was taught on.

A picture is described by local mean spectra from all over its tissue, without their places, so the description
holds when the picture moves or turns. Another patient's spectra lie further from them than they do from each other.
"""

from functools import lru_cache

import numpy as np

from ...core.kernels.gpu import Array
from ..rules import TaughtPicture
from .blur import block_means, local_mean
from .healthy_similarity import whitening

_SIGMA_BLOCKS = 1.5
_STORED, _COMPARED = 256, 128
_MARGIN = 1.0  # In standard deviations of one tissue's pixels.


def describe(data: Array, usable: Array, covariance: np.ndarray) -> TaughtPicture:
    """The record of a picture. `usable` is (rows, columns) of 1 or 0, and `covariance` that within a tissue."""
    matrix = whitening(covariance)
    spectra = _local_spectra(data, usable, _STORED) @ matrix.T
    gaps = _distances(spectra, spectra) + np.diag(np.full(len(spectra), np.inf))
    spacing = float(np.median(gaps.min(axis=1))) if len(spectra) > 1 else 0.0
    return TaughtPicture(
        whitening=matrix.tolist(), spectra=spectra.round(2).tolist(), limit=spacing + _MARGIN
    )


def matches(data: Array, usable: Array, taught: TaughtPicture) -> bool | None:
    """Whether most of the usable tissue is near something in the taught picture. None if none is usable."""
    matrix, stored = _arrays(taught)
    spectra = _local_spectra(data, usable, _COMPARED) @ matrix.T
    return bool(np.median(_distances(spectra, stored).min(axis=1)) <= taught.limit) if len(spectra) else None


@lru_cache(8)
def _arrays(taught: TaughtPicture) -> tuple[np.ndarray, np.ndarray]:
    return np.array(taught.whitening), np.array(taught.spectra)


def _local_spectra(data: Array, usable: Array, count: int) -> np.ndarray:
    means, weights = block_means(data, usable)
    rows, columns = np.nonzero(weights)
    chosen = np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)
    return local_mean(means, weights, _SIGMA_BLOCKS)[rows[chosen], :, columns[chosen]]


def _distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    squares = np.square(these).sum(axis=1)[:, None] + np.square(those).sum(axis=1) - 2 * these @ those.T
    return np.sqrt(np.maximum(squares, 0))
