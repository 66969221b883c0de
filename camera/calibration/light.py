"""Noticing that the light's spectrum is no longer the one that the white reference saw.

New light multiplies every pixel's spectrum by the same curve, so it shifts the whole cloud of log-spectra
and keeps its shape. Motion only reorders the cloud, and a hand or an instrument adds to it. So we keep the
cloud from when the scene first appeared, without positions, and ask whether the present one fits it as it
is, fits it only after a shift, or is another scene.
"""

from enum import StrEnum
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from ..cube import Cube

_GRID = (16, 24)
_BLOCK = 3
_CURVES = 8  # Lamps' spectra are smooth; the rest is noise.
_MIN_SAMPLES = 60
_MIN_SPREAD = 0.01  # Less is the white card or a drape, which is no scene to remember.
_FITTING_SHARE = 0.3  # Of the samples. The others may be new things in view.
MIN_SHIFT = 0.015  # RMS over the bands, relative.
_CHECKS_TO_AGREE = 2


class Light(StrEnum):
    SAME = "same"
    UNVERIFIED = "unverified"  # Nothing in view was seen under this white, so there is no telling.
    CHANGED = "changed"


class LightState(BaseModel):
    """All that the watch remembers for one white reference."""

    model_config = ConfigDict(frozen=True)

    baseline: list[Annotated[list[FiniteFloat], Field(min_length=_CURVES, max_length=_CURVES)]] = []
    light: Light = Light.UNVERIFIED


class LightWatch:
    """For one white reference. Show it a cube about twice a second.

    `state` is replaced only when something worth saving has changed.
    """

    def __init__(self, state: LightState | None = None) -> None:
        self.state = state or LightState()
        self._shifted_checks = 0

    @property
    def changed(self) -> bool:
        return self.state.light == Light.CHANGED

    def observe(self, cube: Cube) -> None:
        cloud = _cloud(cube)
        if len(cloud) < _MIN_SAMPLES:
            return
        if not self.state.baseline:
            if _spread(cloud) > _MIN_SPREAD:
                self.state = LightState(baseline=cloud.round(5).tolist(), light=Light.SAME)
            return
        light = _compare(np.array(self.state.baseline), cloud)
        self._shifted_checks = self._shifted_checks + 1 if light == Light.CHANGED else 0
        if light == Light.CHANGED and self._shifted_checks < _CHECKS_TO_AGREE:
            return
        # Only the old light clears the alarm, not another scene.
        if light != self.state.light and not (self.changed and light == Light.UNVERIFIED):
            self.state = self.state.model_copy(update={"light": light})


def _compare(known: np.ndarray, cloud: np.ndarray) -> Light:
    shift = _best_shift(known, cloud)
    unshifted, shifted = (_misfit(known, cloud - offset) for offset in (0, shift))
    # One uniform surface is a shift of any other, so the fit must also explain some structure.
    if shifted >= 0.25 * min(_spread(known), _spread(cloud)):
        return Light.UNVERIFIED
    if np.linalg.norm(shift) < MIN_SHIFT:
        return Light.SAME
    return Light.CHANGED if shifted < 0.5 * unshifted else Light.UNVERIFIED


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
