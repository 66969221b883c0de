"""Whether a taught model is still looking at what it was taught on.

A picture is described by local mean spectra from all over its tissue, without their places, so the description
holds when the picture moves or turns. Another patient's spectra lie further from them than they do from each other.
"""

from functools import lru_cache

import cv2
import numpy as np

from ...core.kernels.gpu import Array
from ..rules import TaughtPicture
from .blur import BLOCK_SIDE, block_means, local_mean
from .healthy_similarity import whitening

_SIGMA_BLOCKS = 1.5
_STORED, _COMPARED = 256, 128
_MARGIN = 1.0  # In standard deviations of one tissue's pixels.


def describe(data: Array, usable: Array, covariance: np.ndarray) -> TaughtPicture:
    """The record of a picture. `usable` is (rows, columns) of 1 or 0, and `covariance` that within a tissue."""
    matrix = whitening(covariance)
    spectra = _sample(*_local_spectra(data, usable), _STORED) @ matrix.T
    gaps = _distances(spectra, spectra) + np.diag(np.full(len(spectra), np.inf))
    spacing = float(np.median(gaps.min(axis=1))) if len(spectra) > 1 else 0.0
    return TaughtPicture(
        whitening=matrix.tolist(), spectra=spectra.round(2).tolist(), limit=spacing + _MARGIN
    )


def matches(data: Array, usable: Array, cortex: np.ndarray, taught: TaughtPicture) -> bool | None:
    """Whether most of the usable tissue is near something in the taught picture. None if none is usable.

    The (rows, columns) `cortex` must also pass by itself, since drapes and bone look alike in every patient.
    """
    matrix, stored = _arrays(taught)
    local, filled = _local_spectra(data, usable)
    padded = np.pad(cortex, [(0, -size % BLOCK_SIDE) for size in cortex.shape]).view(np.uint8)
    with_cortex = cv2.resize(padded * np.uint8(255), filled.shape[::-1], interpolation=cv2.INTER_AREA) > 0
    samples = (_sample(local, blocks, _COMPARED) for blocks in (filled, filled & with_cortex))
    medians = [np.median(_distances(one @ matrix.T, stored).min(axis=1)) for one in samples if len(one)]
    return bool(max(medians) <= taught.limit) if medians else None


@lru_cache(8)
def _arrays(taught: TaughtPicture) -> tuple[np.ndarray, np.ndarray]:
    return np.array(taught.whitening, np.float32), np.array(taught.spectra, np.float32)


def _local_spectra(data: Array, usable: Array) -> tuple[np.ndarray, np.ndarray]:
    """Each block's local mean spectrum, and whether it has a usable pixel."""
    means, weights = block_means(data, usable)
    return local_mean(means, weights, _SIGMA_BLOCKS), weights > 0


def _sample(local: np.ndarray, blocks: np.ndarray, count: int) -> np.ndarray:
    rows, columns = np.nonzero(blocks)
    chosen = np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)
    return local[rows[chosen], :, columns[chosen]]


def _distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Taken about one of the spectra, to keep float32's digits for the differences."""
    these, those = these - those[0], those - those[0]
    squares = these @ (-2 * those.T)
    squares += np.square(those).sum(axis=1)
    squares += np.square(these).sum(axis=1)[:, None]
    return np.sqrt(np.abs(squares, out=squares), out=squares)
