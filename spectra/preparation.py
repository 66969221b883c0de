"""From measured spectra to a model's input. Each step looks at one spectrum alone, so none can leak."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from ..core.choices import Baseline, Scaling
from ..core.errors import InputError
from .spectrum import MAX_POINTS, MIN_POINTS, Spectrum, check_count

POLYNOMIAL_ROUNDS = 50
SATURATED, EMPTY, INCOMPLETE = "it is saturated", "it is empty", "it has missing values"
_PLATEAU = 4  # Equal highest values in a row.
_SMOOTHING_CM = 25.0  # The window of a derivative.
_WIDEST_GAP_CM = 25.0


class Resampled(NamedTuple):
    values: np.ndarray  # (spectra, points); a row of NaN if there is nothing to resample.
    flags: list[str | None]  # Why a spectrum gets no grade.


class Preparation(BaseModel):
    """The steps from a measured spectrum to a model's input, in the order of the fields. The range is in cm⁻¹."""

    model_config = ConfigDict(frozen=True)

    low: FiniteFloat
    high: FiniteFloat
    points: Annotated[int, Field(ge=MIN_POINTS, le=MAX_POINTS)]
    median: bool = Field(default=False, description="Of the scans that share a sample.")
    baseline: Baseline = Baseline.NONE
    degree: Annotated[int, Field(ge=0, le=12, description="Of a polynomial baseline.")] = 5
    derivative: Annotated[int, Field(ge=0, le=2)] = 0
    scaling: Scaling = Scaling.NONE

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"the range {self.low:g} to {self.high:g} cm⁻¹ is empty")
        return self

    @property
    def wavenumbers(self) -> np.ndarray:
        """The (points,) evenly spaced axis, in cm⁻¹."""
        return np.linspace(self.low, self.high, self.points)

    @property
    def step(self) -> float:
        """The distance between two points, in cm⁻¹."""
        return (self.high - self.low) / (self.points - 1)

    def resample(self, spectra: Sequence[Spectrum]) -> tuple[list[Spectrum], Resampled]:
        """Return the spectrum that each row stands for, and the (rows, points) values with their flags.

        There are fewer rows than spectra if replicates are joined.
        """
        result = resample(spectra, self.wavenumbers)
        return median_of_replicates(spectra, result) if self.median else (list(spectra), result)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return resampled (spectra, points) after baseline, derivative and scaling, in float32. NaN rows stay NaN."""
        result, known = np.full(values.shape, np.nan, np.float32), ~np.isnan(values[:, 0])
        if known.any():
            values = values[known]
            if self.baseline == Baseline.RUBBER_BAND:
                values = values - rubber_band(values)
            elif self.baseline == Baseline.POLYNOMIAL:
                values = values - polynomial_baseline(values, self.degree)
            if self.derivative:
                values = derivative(values, self.derivative, self.step)
            result[known] = scaled(values, self.scaling)
        return result

    @property
    def for_novelty(self) -> Self:
        """The preparation under which novelty is measured: z-scored, with no derivative, which is mostly noise."""
        return self.model_copy(update={"derivative": 0, "scaling": Scaling.Z_SCORE})


def shared_axis(spectra: Sequence[Spectrum], low: float | None, high: float | None) -> np.ndarray:
    """Return the first spectrum's (points,) wavenumbers in cm⁻¹, within `low` to `high` and every spectrum's range."""
    if low is not None and high is not None and low >= high:
        raise InputError(f"--low is {low:g}, and --high {high:g}; expected --low to be the smaller")
    last, first = max(spectra, key=lambda s: s.wavenumbers[0]), min(spectra, key=lambda s: s.wavenumbers[-1])
    start, end = last.wavenumbers[0], first.wavenumbers[-1]
    axis = spectra[0].wavenumbers
    axis = axis[(axis >= (start if low is None else max(start, low))) & (axis <= end)]
    axis = axis if high is None else axis[axis <= high]
    if len(axis) < MIN_POINTS:
        raise InputError(
            f"{last.name} starts at {start:g} and {first.name} ends at {end:g} cm⁻¹, which leaves "
            f"{len(axis)} points in the wanted range; expected at least {MIN_POINTS}"
        )
    return axis


def resample(spectra: Sequence[Spectrum], wavenumbers: np.ndarray) -> Resampled:
    """Return the (spectra, points) values, interpolated linearly at `wavenumbers` in cm⁻¹, and each one's flag."""
    check_count(len(spectra), len(wavenumbers))
    values, flags = np.full((len(spectra), len(wavenumbers)), np.nan), []
    low, high, step = wavenumbers[0], wavenumbers[-1], float(np.median(np.diff(wavenumbers)))
    for row, spectrum in zip(values, spectra, strict=True):
        axis = spectrum.wavenumbers
        if axis[0] > low + step or axis[-1] < high - step:
            flags.append(f"it covers {axis[0]:.0f} to {axis[-1]:.0f} cm⁻¹, not {low:.0f} to {high:.0f}")
            continue
        inside = slice(max(axis.searchsorted(low + step / 2) - 1, 0), axis.searchsorted(high - step / 2) + 1)
        if (gap := np.diff(axis[inside]).max(initial=0)) > max(_WIDEST_GAP_CM, 4 * step):
            flags.append(f"it has a gap of {gap:.0f} cm⁻¹ between two points")
            continue
        flags.append(flag_of(measured := spectrum.values[inside]))
        if flags[-1] != EMPTY and np.isfinite(measured).all():
            row[:] = np.interp(wavenumbers, axis[inside], measured)
    return Resampled(values, flags)


def flag_of(values: np.ndarray) -> str | None:
    """Return why a spectrum's (points,) values may not be graded, or None if they are sound."""
    known = values[~np.isnan(values)]
    if not known.size or known.min() == known.max():
        return EMPTY
    if known.size < values.size:
        return INCOMPLETE
    highest = np.flatnonzero(values == values.max())
    clipped = (highest[_PLATEAU - 1 :] - highest[: 1 - _PLATEAU] == _PLATEAU - 1).any()
    return SATURATED if clipped or np.isinf(values).any() else None


def replicates(spectra: Sequence[Spectrum]) -> list[list[int]]:
    """Return, for each sample, the indices of its scans in `spectra`."""
    samples = defaultdict(list)
    for number, spectrum in enumerate(spectra):
        samples[spectrum.sample or number, spectrum.label, spectrum.subject].append(number)
    return list(samples.values())


def median_of_replicates(spectra: Sequence[Spectrum], scans: Resampled) -> tuple[list[Spectrum], Resampled]:
    """Return one spectrum per sample, and the (samples, points) medians of their scans.

    A flagged scan is left out, unless all of its sample's are.
    """
    kept = [[n for n in numbers if not scans.flags[n]] or numbers[:1] for numbers in replicates(spectra)]
    joined = Resampled(
        np.array([np.median(scans.values[numbers], axis=0) for numbers in kept]),
        [scans.flags[numbers[0]] for numbers in kept],
    )
    return [
        replace(first, name=first.sample or first.name) for first in (spectra[n[0]] for n in kept)
    ], joined


def rubber_band(values: np.ndarray) -> np.ndarray:
    """Return the (spectra, points) baselines: the lower side of each spectrum's convex hull."""
    from pybaselines import Baseline as Fitter
    from scipy.spatial import QhullError

    fitter, baselines = Fitter(np.arange(values.shape[1])), values.copy()
    for baseline, scale in zip(baselines, np.ptp(values, axis=1) + 1e-300, strict=True):
        try:
            baseline[:] = fitter.rubberband(baseline / scale)[0] * scale
        except QhullError:  # A straight line has no hull, and is its own baseline.
            continue
    return baselines


def polynomial_baseline(values: np.ndarray, degree: int) -> np.ndarray:
    """Return the (spectra, points) baselines by Lieber's modified polynomial: fit, clip to the fit, and fit again.

    It equals pybaselines' `modpoly`, which takes one spectrum at a time and 7 to 18 times as long.
    """
    basis = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, values.shape[1]), degree))[0]
    baselines = values.copy()
    for start in range(0, len(values), 32):  # Few enough to stay in the cache.
        rows = baselines[start : start + 32]
        for _ in range(POLYNOMIAL_ROUNDS):
            np.minimum(rows, rows @ basis @ basis.T, out=rows)
    return baselines @ basis @ basis.T


def derivative(values: np.ndarray, order: int, step: float) -> np.ndarray:
    """Return the (spectra, points) Savitzky–Golay derivative, per cm⁻¹ to the power `order`. `step` is in cm⁻¹."""
    from scipy.signal import savgol_filter

    window = min(max(round(_SMOOTHING_CM / step), 7), values.shape[1] - 1) | 1
    return np.asarray(savgol_filter(values, window, 2, order, step))


def scaled(values: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Return (spectra, points), each scaled on its own.

    The z-score divides by the population's standard deviation, and SNV by the sample's.
    """
    if scaling == Scaling.NONE:
        return values
    if scaling == Scaling.MIN_MAX:
        centre, spread = values.min(axis=1), np.ptp(values, axis=1)
    else:
        centre, spread = values.mean(axis=1), values.std(axis=1, ddof=int(scaling == Scaling.SNV))
    return (values - centre[:, None]) / np.where(spread > 0, spread, 1)[:, None]
