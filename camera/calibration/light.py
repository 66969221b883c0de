"""Noticing that the light's spectrum is no longer the one that the white reference saw.

New light multiplies every pixel's spectrum by the same curve, so it shifts the whole cloud of log-spectra
and keeps its shape. Motion only reorders the cloud, and a hand or an instrument adds to it. So we keep the
cloud from when the scene first appeared, without positions, and ask whether the present one fits it as it
is, fits it only after a shift, or is another scene.
"""

import numpy as np

from ..cube import Cube

_GRID = (16, 24)
_BLOCK = 3
_CURVES = 8  # Lamps' spectra are smooth; the rest is noise.
_MIN_SAMPLES = 60
_FITTING_SHARE = 0.3  # Of the samples. The others may be new things in view.
MIN_SHIFT = 0.015  # RMS over the bands, relative.
_CHECKS_TO_AGREE = 2


class LightWatch:
    """For one white reference. Show it a cube about twice a second."""

    def __init__(self) -> None:
        self._known: np.ndarray | None = None
        self._shifted_checks = 0

    @property
    def changed(self) -> bool:
        return self._shifted_checks >= _CHECKS_TO_AGREE

    def observe(self, cube: Cube) -> None:
        cloud = _cloud(cube)
        if len(cloud) < _MIN_SAMPLES:
            return
        if self._known is None:
            self._known = cloud
        shift = _best_shift(self._known, cloud)
        unshifted, shifted = (_misfit(self._known, cloud - offset) for offset in (0, shift))
        # One uniform surface is a shift of any other, so the fit must also explain some structure.
        structured = shifted < 0.25 * min(_spread(self._known), _spread(cloud))
        if structured and np.linalg.norm(shift) > MIN_SHIFT and shifted < 0.5 * unshifted:
            self._shifted_checks += 1
        elif structured and (not self.changed or np.linalg.norm(shift) < MIN_SHIFT):
            self._shifted_checks = 0
        elif not self.changed:  # Another scene. Once the light has changed, that must not clear the alarm.
            self._known, self._shifted_checks = cloud, 0


def _cloud(cube: Cube) -> np.ndarray:
    """(samples, curves): the log-spectra of small blocks on a grid, scaled so that distances are RMS."""
    corners = [
        np.linspace(0, max(size - _BLOCK, 0), count).astype(int)
        for size, count in zip(cube.shape, _GRID, strict=True)
    ]
    rows, columns = (
        np.minimum(start[:, None] + np.arange(_BLOCK), size - 1)
        for start, size in zip(corners, cube.shape, strict=True)
    )
    blocks = (
        cube.spectra[rows[:, None, :, None], columns[None, :, None, :]]
        .mean(axis=(2, 3))
        .reshape(-1, cube.bands)
    )
    ranks = np.arange(cube.bands) if cube.wavelengths is None else cube.wavelengths.argsort().argsort()
    curves = (
        np.cos(np.pi * np.outer(ranks + 0.5, np.arange(1, _CURVES + 1)) / cube.bands)
        * np.sqrt(2)
        / cube.bands
    )
    return np.log(blocks[blocks.min(axis=1) > 0.02]) @ curves


def _nearest(known: np.ndarray, cloud: np.ndarray) -> np.ndarray:
    """From each sample's nearest known one to it."""
    return cloud - known[(np.square(known).sum(axis=1) - 2 * cloud @ known.T).argmin(axis=1)]


def _misfit(known: np.ndarray, cloud: np.ndarray) -> float:
    return float(np.quantile(np.linalg.norm(_nearest(known, cloud), axis=1), _FITTING_SHARE))


def _spread(cloud: np.ndarray) -> float:
    return float(np.quantile(np.linalg.norm(cloud - np.median(cloud, axis=0), axis=1), 0.75))


def _best_shift(known: np.ndarray, cloud: np.ndarray) -> np.ndarray:
    """Iterative closest points, from no shift and from the shift of the medians."""
    shifts = [np.zeros(cloud.shape[1]), np.median(cloud, axis=0) - np.median(known, axis=0)]
    for shift in shifts:
        for _ in range(5):
            shift += np.median(_nearest(known, cloud - shift), axis=0)
    return min(shifts, key=lambda shift: _misfit(known, cloud - shift))
