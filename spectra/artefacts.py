"""What is in a spectrum and not in the tissue: cosmic rays in Raman, and the air's absorption in FTIR."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .spectrum import Spectrum, batches

_REACH = 6  # Points on each side of a spike that show its background.
_WIDEST = 5  # Points above half its height.
_SIGMAS = 8.0
_NARROWEST_BAND_CM = 5.0  # Full width at half maximum.
_SAME_BAND_CM = 8.0  # It may have drifted.
_RECURRING = 0.1  # The share of spectra in which a narrow peak must recur to be a band.

_VAPOUR_CM = ((1300, 2100), (3400, 4000))
_CARBON_DIOXIDE_CM = ((660, 680), (2280, 2400))
_KNOTS_CM = 25.0  # Wider than the vapour's lines, and narrower than the tissue's bands.


def despiked(spectra: Sequence[Spectrum], bands: Sequence[float] = ()) -> list[Spectrum]:
    """Return the spectra with a straight line in place of each cosmic ray. Peaks at `bands`, in cm⁻¹, stay."""
    result = list(spectra)
    for number, peak, struck in _spikes(spectra):
        spectrum = result[number]
        axis, values = spectrum.wavenumbers, spectrum.values.copy()
        if np.abs(np.subtract(bands, axis[peak])).min(initial=np.inf) > _SAME_BAND_CM:
            ends = [end for end in (struck.start - 1, struck.stop) if 0 <= end < len(axis)]
            values[struck] = np.interp(axis[struck], axis[ends], values[ends])
            result[number] = replace(spectrum, values=values)
    return result


def sharp_bands(spectra: Sequence[Spectrum]) -> list[float]:
    """Return the wavenumbers, in cm⁻¹, at which spikes recur. A ray falls anywhere, so those are narrow bands."""
    places = np.sort([spectra[number].wavenumbers[peak] for number, peak, _ in _spikes(spectra)])
    near = places.searchsorted(places + _SAME_BAND_CM, "right") - places.searchsorted(places - _SAME_BAND_CM)
    return np.unique(places[near >= max(_RECURRING * len(spectra), 3)].round()).tolist()


def _spikes(spectra: Sequence[Spectrum]) -> Iterator[tuple[int, int, slice]]:
    """Each spike's spectrum, highest point and points. Rays hit pixels, so this works on the measured axis."""
    for numbers in batches(spectra):
        points = len(spectra[numbers[0]].values)
        if points > 2 * _REACH:
            step = np.ptp(spectra[numbers[0]].wavenumbers) / (points - 1)
            with np.errstate(invalid="ignore"):
                found = _find_spikes(np.array([spectra[n].values for n in numbers]), step)
            for row, peak, start, stop in found.tolist():
                yield numbers[row], peak, slice(max(start, 0), min(stop, points))


def _find_spikes(values: np.ndarray, step: float) -> np.ndarray:
    """The (spikes, 4) rows, peaks, starts and stops of peaks that rise and fall more abruptly than a band can."""
    rises = np.abs(np.diff(values))
    middle = rises.shape[1] // 2
    noise = np.partition(rises, middle)[:, middle] / (0.6745 * np.sqrt(2))
    padded = np.pad(values, ((0, 0), (_REACH, _REACH)), "reflect")

    def beside(offset: int) -> np.ndarray:
        return padded[:, _REACH + offset :][:, : values.shape[1]]

    tall = values - np.minimum(beside(-_WIDEST), beside(_WIDEST)) > _SIGMAS * noise[:, None]
    tops = np.flatnonzero(tall & (values >= beside(-1)) & (values > beside(1)))
    rows, peaks = np.divmod(tops, values.shape[1])
    measured = padded[rows[:, None], peaks[:, None] + np.arange(2 * _REACH + 1)]
    ends = measured[:, :2].min(axis=1), measured[:, -2:].min(axis=1)
    windows = measured - np.linspace(*ends, 2 * _REACH + 1, axis=1)
    heights, noise, jumps = windows[:, _REACH], noise[rows], np.diff(windows)

    def extent(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        above = windows > levels[:, None]
        before, after = (
            side.cumprod(axis=1).sum(axis=1) for side in (above[:, _REACH::-1], above[:, _REACH:])
        )
        return peaks - before + 1, peaks + after

    # From one point to the next, a band rises by at most 1.4 × its height × the step ÷ its width.
    steepest = np.clip(1.4 * step / _NARROWEST_BAND_CM, 0.25, 0.48) * heights
    abrupt = (jumps[:, :_REACH].max(axis=1) - jumps[:, _REACH:].min(axis=1)) / 2 > steepest
    start, stop = extent(heights / 2)
    clipped = (measured == measured[:, [_REACH]]).sum(axis=1) > 3  # Saturation must stay visible.
    spike = abrupt & (heights > _SIGMAS * noise) & (stop - start <= _WIDEST) & ~clipped
    foot = np.median(windows, axis=1) + np.maximum(3 * noise, heights / 20)
    return np.column_stack([rows, peaks, *extent(foot)])[spike & (heights > foot)]


def without_air(values: np.ndarray, wavenumbers: np.ndarray) -> np.ndarray:
    """Return (spectra, points) absorbance with no fine structure where water vapour absorbs, and no CO₂ bands.

    It projects onto a spline. A smoothing filter would only weaken the lines, which a linear model undoes.
    """
    from scipy.interpolate import BSpline
    from scipy.linalg import orth

    values = values.copy()
    for low, high in _VAPOUR_CM:
        inside = slice(*wavenumbers.searchsorted((low, high)))
        if len(axis := wavenumbers[inside]) > 4:
            knots = np.linspace(axis[0], axis[-1], max(round(np.ptp(axis) / _KNOTS_CM), 1) + 1)
            basis = orth(BSpline.design_matrix(axis, np.pad(knots, 3, "edge"), 3).toarray())
            values[:, inside] = values[:, inside] @ basis @ basis.T
    for band in _CARBON_DIOXIDE_CM:
        start, stop = wavenumbers.searchsorted(band)
        if ends := [end for end in (start - 1, stop) if 0 <= end < len(wavenumbers)]:
            line = np.linspace(values[:, ends[0]], values[:, ends[-1]], stop - start + 2, axis=1)
            values[:, start:stop] = line[:, 1:-1]
    return values
