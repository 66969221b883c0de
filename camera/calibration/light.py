"""Noticing that the light's spectrum is no longer the one that the white reference saw.

New light multiplies every pixel's spectrum by the same curve, so it shifts the whole cloud of log-spectra
and keeps its shape. Motion only reorders the cloud, and a hand or an instrument adds to it. A change of the
tissue leaves the drape and the bone where they were. So we keep the cloud from when the scene first appeared,
without positions, and let each sample of the present one vote: it fits as it is, only after a shift, or not at all.
With only cortex in view, a shift of oxygen's own shape is not taken for light.
"""

from enum import StrEnum
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from ..absorption import absorption_at
from ..cube import Cube

_GRID = (16, 24)
_BLOCK = 3
_CURVES = 8  # Lamps' spectra are smooth; the rest is noise.
_MIN_SAMPLES = 60
_MIN_SPREAD = 0.01  # Less is the white card or a drape, which is no scene to remember.
_FITTING_SHARE = 0.3  # Of the samples. The others may be new things in view.
_MIN_VOTES, _MIN_WITNESSES, _WELL_EXPLAINED = 0.15, 0.05, 0.6  # Likewise.
_REACH = 1.8  # Times the usual distance between neighbouring samples.
_OXYGEN_MISFIT = 0.17  # The part of a shift that oxygen may leave unexplained. Lamps leave over a quarter.
MIN_SHIFT = 0.015  # RMS over the bands, relative.
_CHECKS_TO_AGREE = 2


class Light(StrEnum):
    SAME = "same"
    UNVERIFIED = "unverified"  # Nothing in view was seen under this white, so there is no telling.
    CHANGED = "changed"


_Cloud = Annotated[
    list[Annotated[list[FiniteFloat], Field(min_length=_CURVES, max_length=_CURVES)]],
    Field(max_length=_GRID[0] * _GRID[1]),
]


class LightState(BaseModel):
    """All that the watch remembers for one white reference."""

    model_config = ConfigDict(frozen=True)

    baseline: _Cloud = []  # The first scene. It is never replaced, so slow changes add up.
    recent: _Cloud = []  # A later scene, part of which the baseline vouched for.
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
        cloud, state = _cloud(cube), self.state
        if len(cloud) < _MIN_SAMPLES:
            return
        if not state.baseline:
            if _spread(cloud) > _MIN_SPREAD:
                self.state = LightState(baseline=cloud.round(5).tolist(), light=Light.SAME)
            return
        oxygen = _oxygen_direction(cube)
        first = best = _compare(np.array(state.baseline), cloud, oxygen)
        if state.recent and first.explained < _WELL_EXPLAINED:
            later = _compare(np.array(state.recent), cloud, oxygen)
            if later.explained > first.explained and (later.light == Light.SAME or first.light != Light.SAME):
                best = later
        self._shifted_checks = self._shifted_checks + 1 if best.light == Light.CHANGED else 0
        if first.light == best.light == state.light == Light.SAME and best.explained < _WELL_EXPLAINED:
            self.state = state.model_copy(update={"recent": cloud.round(5).tolist()})
        # Only the old light clears the alarm, not another scene.
        waiting = 0 < self._shifted_checks < _CHECKS_TO_AGREE or (
            self.changed and best.light == Light.UNVERIFIED
        )
        if best.light != state.light and not waiting:
            self.state = state.model_copy(update={"light": best.light})


class _Verdict(NamedTuple):
    light: Light
    explained: float  # The share of the samples that fit under that light.


def _compare(known: np.ndarray, cloud: np.ndarray, oxygen: np.ndarray) -> _Verdict:
    shift = _best_shift(known, cloud)
    size = np.linalg.norm(shift)
    still, moved = (np.linalg.norm(_nearest(known, cloud - offset), axis=1) for offset in (0, shift))
    reach = _REACH * np.median(np.linalg.norm(_nearest(known[::2], known[1::2]), axis=1))
    # One uniform surface is a shift of any other, so the fit must also explain some structure.
    fitting = cloud[moved < reach]
    structured = len(fitting) >= _FITTING_SHARE * len(cloud) and _spread(fitting) > reach
    if size < MIN_SHIFT:
        same = np.mean(moved < reach) >= _MIN_WITNESSES
    else:
        same = np.mean((still < min(reach, MIN_SHIFT / 2)) & (2 * still < moved)) >= _MIN_WITNESSES
    if same:
        return _Verdict(
            Light.SAME, float(np.mean(np.minimum(still, moved if size < MIN_SHIFT else 1) < reach))
        )
    like_oxygen = np.linalg.norm(shift - (shift @ oxygen) * oxygen) < _OXYGEN_MISFIT * size
    if (
        size >= MIN_SHIFT
        and structured
        and not like_oxygen
        and np.mean((moved < reach) & (1.5 * moved < still)) >= _MIN_VOTES
    ):
        return _Verdict(Light.CHANGED, float(np.mean(moved < reach)))
    return _Verdict(Light.UNVERIFIED, 0.0)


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
    return np.log(blocks[blocks.min(axis=1) > 0.02]) @ _curves(cube)


def _curves(cube: Cube) -> np.ndarray:
    """(bands, curves): smooth cosines over the spectrum."""
    ranks = np.arange(cube.bands) if cube.wavelengths is None else cube.wavelengths.argsort().argsort()
    return (
        np.cos(np.pi * np.outer(ranks + 0.5, np.arange(1, _CURVES + 1)) / cube.bands)
        * np.sqrt(2)
        / cube.bands
    )


def _oxygen_direction(cube: Cube) -> np.ndarray:
    """The unit shift that a change of saturation gives the cortex; zero for bands at which it is not known."""
    if cube.wavelengths is None or (known := absorption_at(cube.wavelengths)) is None:
        return np.zeros(_CURVES)
    oxy, deoxy, _ = known
    direction = (oxy - deoxy) / np.sqrt(0.65 * oxy + 0.35 * deoxy) @ _curves(cube)  # Diffusion takes a root.
    return direction / np.linalg.norm(direction)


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
