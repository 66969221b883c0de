"""From measured spectra to a model's input. Each step looks at one spectrum, and at what training learned."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator
from pydantic.json_schema import SkipJsonSchema

from ..core.errors import InputError, require_extra
from .artefacts import despiked, sharp_bands, without_air
from .axis import MAX_SHIFT_CM, band_template, shifts
from .choices import Baseline, Scaling, Technique
from .spectrum import MAX_POINTS, MIN_POINTS, Spectrum, batches, check_count

POLYNOMIAL_ROUNDS = 50
SATURATED, EMPTY, INCOMPLETE = "it is saturated", "it is empty", "it has missing values"
_PLATEAU = 4  # Equal highest values in a row.
_SMOOTHING_CM = 25.0  # The window of a derivative.
_WIDEST_GAP_CM = 25.0
_NARROWEST_ALIGNED_CM = 300.0
_MOST_UNALIGNED = 0.05  # Of the training spectra. With more, they have no bands in common to go by.
_ALS_STIFFNESS_CM = 40.0  # Its fourth power, in points, is Eilers' λ.


class Resampled(NamedTuple):
    values: np.ndarray  # (spectra, points); a row of NaN if there is nothing to resample.
    flags: list[str | None]  # Why a spectrum gets no grade.


class Learned(BaseModel):
    """What the steps take from the training spectra."""

    model_config = ConfigDict(frozen=True)

    sharp_bands: tuple[FiniteFloat, ...] = Field(default=(), description="In cm⁻¹. Despiking spares them.")
    template: tuple[FiniteFloat, ...] = Field(default=(), description="The bands that alignment looks for.")
    mean: tuple[FiniteFloat, ...] = Field(default=(), description="The reference spectrum of EMSC.")


class Preparation(BaseModel):
    """The steps from a measured spectrum to a model's input. The range is in cm⁻¹."""

    model_config = ConfigDict(frozen=True)

    low: FiniteFloat
    high: FiniteFloat
    points: Annotated[int, Field(ge=MIN_POINTS, le=MAX_POINTS)]
    technique: Technique | None = None
    despike: bool = False
    align: bool = False
    median: bool = Field(default=False, description="Of the scans that share a sample.")
    suppress_air: bool = Field(default=False, description="Water vapour and CO₂.")
    baseline: Baseline = Baseline.NONE
    degree: Annotated[int, Field(ge=0, le=12, description="Of a polynomial baseline, and of EMSC's.")] = 5
    derivative: Annotated[int, Field(ge=0, le=2)] = 0
    scaling: Scaling = Scaling.NONE
    learned: SkipJsonSchema[Learned] = Learned()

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

    @property
    def margin(self) -> int:
        """The points at each end that a shifted spectrum may lack. Alignment repeats their neighbour in them."""
        return int(np.ceil(MAX_SHIFT_CM / self.step)) if self.align else 0

    def fitted(self, spectra: Sequence[Spectrum]) -> Self:
        """Return the preparation with what it learns from training `spectra`; unaligned, if they share no bands."""
        learned, align = {}, False
        if self.despike:
            learned["sharp_bands"] = sharp_bands(spectra)
            spectra = despiked(spectra, learned["sharp_bands"])
        values, flags = resample(spectra, self.wavenumbers)
        if (sound := np.array([flag is None for flag in flags])).any():
            values, inner = values[sound], slice(self.margin, self.points - self.margin)
            learned["mean"] = values.mean(axis=0).tolist() if self.baseline == Baseline.EMSC else ()
            if self.align and self.high - self.low >= _NARROWEST_ALIGNED_CM and self.step < MAX_SHIFT_CM:
                template = band_template(
                    values[:, inner], np.array([s.label for s in spectra])[sound], self.step
                )
                far = np.abs(shifts(values[:, inner], template, self.step)) > MAX_SHIFT_CM
                align = bool(far.mean() <= _MOST_UNALIGNED)
                learned["template"] = template.tolist() if align else ()
        return self.model_copy(update={"align": align, "learned": Learned(**learned)})

    def resample(self, spectra: Sequence[Spectrum]) -> tuple[list[Spectrum], Resampled]:
        """Return the spectrum that each row stands for, and the (rows, points) values with their flags.

        They are despiked and aligned. There are fewer rows than spectra if replicates are joined.
        """
        clean = despiked(spectra, self.learned.sharp_bands) if self.despike else spectra
        result = self._aligned(clean) if self.align else resample(clean, self.wavenumbers)
        return median_of_replicates(spectra, result) if self.median else (list(spectra), result)

    def _aligned(self, spectra: Sequence[Spectrum]) -> Resampled:
        inner = slice(self.margin, -self.margin)
        axis, step = self.wavenumbers.clip(*self.wavenumbers[inner][[0, -1]]), self.step
        values, flags = resample(spectra, axis)
        for row, shift in enumerate(shifts(values[:, inner], np.array(self.learned.template), step).tolist()):
            measured = spectra[row].wavenumbers - shift
            if abs(shift) > MAX_SHIFT_CM:
                flags[row] = (
                    flags[row] or f"it is unlike the training data, or its axis is off by {shift:+.0f} cm⁻¹"
                )
            flags[row] = flags[row] or _shortfall(measured, axis[0], axis[-1], step)
            if not flags[row]:
                # From the measured points again: interpolating twice would blur by more or less with the shift.
                values[row] = np.interp(axis, measured, spectra[row].values)
        for row in np.flatnonzero(~np.isfinite(values.sum(axis=1))):
            values[row], flags[row] = np.nan, flags[row] or INCOMPLETE
        return Resampled(values, flags)

    def corrected(self, values: np.ndarray) -> np.ndarray:
        """Return resampled (spectra, points) without the air's bands and the baseline. NaN rows stay NaN."""
        return _known_rows(self._corrected, values, np.float64)

    def _corrected(self, values: np.ndarray) -> np.ndarray:
        values = without_air(values, self.wavenumbers) if self.suppress_air else values
        match self.baseline:
            case Baseline.NONE:
                return values
            case Baseline.RUBBER_BAND:
                return values - rubber_band(values)
            case Baseline.POLYNOMIAL:
                return values - polynomial_baseline(values, self.degree)
            case Baseline.ALS:
                return values - asymmetric_least_squares(values, self.step)
            case Baseline.EMSC:
                return emsc(values, np.array(self.learned.mean), self.degree)

    def finished(self, corrected: np.ndarray) -> np.ndarray:
        """Return corrected (spectra, points) after derivative and scaling, in float32: the model's input."""

        def finish(values: np.ndarray) -> np.ndarray:
            return scaled(
                derivative(values, self.derivative, self.step) if self.derivative else values, self.scaling
            )

        return _known_rows(finish, corrected, np.float32)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return the model's (spectra, points) input for resampled values, in float32. NaN rows stay NaN."""
        result = np.empty(values.shape, np.float32)
        for start in range(0, len(values), 256):  # Few enough to stay in the cache.
            result[start : start + 256] = self.finished(self.corrected(values[start : start + 256]))
        return result


def shapes_of(corrected: np.ndarray) -> np.ndarray:
    """Return corrected (spectra, points) as novelty sees them: z-scored, without the noisy derivative."""
    return scaled(corrected, Scaling.Z_SCORE).astype(np.float32)


def _known_rows(step: Callable[[np.ndarray], np.ndarray], values: np.ndarray, kind: type) -> np.ndarray:
    if (known := ~np.isnan(values[:, 0])).all():
        return step(values).astype(kind, copy=False)
    result = np.full(values.shape, np.nan, kind)
    if known.any():
        result[known] = step(values[known])
    return result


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
    for rows in batches(spectra):
        axis = spectra[rows[0]].wavenumbers
        inside = slice(max(axis.searchsorted(low + step / 2) - 1, 0), axis.searchsorted(high - step / 2) + 1)
        flag, axis = _shortfall(axis, low, high, step), axis[inside]
        if not flag and (gap := np.diff(axis).max(initial=0)) > max(_WIDEST_GAP_CM, 4 * step):
            flag = f"it has a gap of {gap:.0f} cm⁻¹ between two points"
        if flag:
            flags += [flag] * len(rows)
            continue
        measured = np.array([spectra[row].values[inside] for row in rows])
        finite = np.asarray(np.isfinite(measured).all(axis=1))
        # Most are finite and have few highest values, so they need no closer look.
        sound = finite & (
            np.count_nonzero(measured == measured.max(axis=1)[:, None], axis=1) < min(_PLATEAU, len(axis))
        )
        for row, own, is_finite, is_sound in zip(rows, measured, finite, sound, strict=True):
            flags.append(None if is_sound else flag_of(own))
            if is_finite and flags[-1] != EMPTY:
                values[row] = np.interp(wavenumbers, axis, own)
    return Resampled(values, flags)


def _shortfall(axis: np.ndarray, low: float, high: float, step: float) -> str | None:
    short = axis[0] > low + step or axis[-1] < high - step
    return f"it covers {axis[0]:.0f} to {axis[-1]:.0f} cm⁻¹, not {low:.0f} to {high:.0f}" if short else None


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
    firsts = [replace(spectra[numbers[0]], scans=len(numbers), position=None) for numbers in kept]
    return [replace(first, name=first.sample or first.name) for first in firsts], joined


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


def asymmetric_least_squares(values: np.ndarray, step: float) -> np.ndarray:
    """Return the (spectra, points) baselines by Eilers' method, as stiff in cm⁻¹ whatever the `step` in cm⁻¹."""
    from pybaselines import Baseline as Fitter

    fitter = Fitter(np.arange(values.shape[1]), check_finite=False, assume_sorted=True)
    return np.array([fitter.asls(row, lam=(_ALS_STIFFNESS_CM / step) ** 4)[0] for row in values])


def emsc(values: np.ndarray, reference: np.ndarray, degree: int) -> np.ndarray:
    """Return (spectra, points) by extended multiplicative signal correction: with `reference`'s baseline and scale."""
    require_extra("spectra", "chemotools")
    from chemotools.scatter import ExtendedMultiplicativeScatterCorrection

    correction = ExtendedMultiplicativeScatterCorrection(order=degree, reference=reference)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(correction.fit(reference[None]).transform(values))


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
