"""Putting the wavenumber axis right: from a reference substance, and from the training spectra's own bands."""

import numpy as np
from numpy.polynomial import Polynomial

from ..core.errors import InputError
from .choices import Substance
from .spectrum import Spectrum

MAX_SHIFT_CM = 15.0  # The largest shift that alignment corrects.
_SEARCH_CM = 100.0
_BAND_SCALES_CM = (4.0, 20.0)  # Finer detail is the detector's, and broader is fluorescence.

# Raman shifts in cm⁻¹ of the strong bands that stand alone. All but silicon's are those of ASTM E1840.
_BANDS = {
    Substance.SILICON: (520.7,),
    Substance.POLYSTYRENE: (620.9, 795.8, 1001.4, 1031.8, 1155.3, 1450.5, 1602.3, 2904.5, 3054.3),
    Substance.PARACETAMOL: (
        390.9,
        651.6,
        797.2,
        857.9,
        1168.5,
        1236.8,
        1323.9,
        1561.5,
        1648.4,
        2931.1,
        3064.6,
    ),
    Substance.CYCLOHEXANE: (384.1, 426.3, 801.3, 1028.3, 1157.6, 1266.4, 1444.4, 2664.4, 2852.9),
}
_CALIBRATION_REACH_CM = 25.0
_MATCH_CM = 5.0
_WORST_RESIDUAL_CM = 2.0


def band_template(values: np.ndarray, labels: np.ndarray, step: float) -> np.ndarray:
    """Return the (points - 1,) slopes of the bands in (spectra, points), with `step` cm⁻¹ between points.

    Every class weighs the same, so that a rare one finds its own bands in the template.
    """
    from scipy.ndimage import gaussian_filter1d

    def band_pass(slopes: np.ndarray) -> np.ndarray:
        fine, broad = (gaussian_filter1d(slopes, scale / step) for scale in _BAND_SCALES_CM)
        return fine - broad

    slopes = band_pass(np.diff(values))
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300
    mean = np.mean([slopes[labels == label].mean(axis=0) for label in np.unique(labels)], axis=0)
    # Faded at the ends, where a shifted spectrum has other points.
    from_end = np.minimum(np.arange(len(mean)), np.arange(len(mean))[::-1]) * step
    return band_pass(mean * np.clip(from_end / (2 * _BAND_SCALES_CM[1]) - 1, 0, 1))


def shifts(values: np.ndarray, template: np.ndarray, step: float) -> np.ndarray:
    """Return by how many cm⁻¹ the bands of (spectra, points) lie above the template's: (spectra,), 0 for NaN."""
    from scipy import fft

    reach = int(min(_SEARCH_CM / step, len(template) / 2)) + 2
    size, lags = fft.next_fast_len(len(template) + reach, True), np.arange(-reach, reach + 1)
    pattern, result = np.asarray(fft.rfft(template, size)).conj(), np.zeros(len(values))
    for start in range(0, len(values), 128):
        scores = np.asarray(fft.irfft(fft.rfft(np.diff(values[start : start + 128]), size) * pattern, size))
        scores = scores[:, lags]
        best = scores[:, 1:-1].argmax(axis=1) + 1
        result[start : start + 128] = lags[best] + _vertex(
            *np.take_along_axis(scores, best[:, None] + (-1, 0, 1), 1).T
        )
    return np.nan_to_num(result * step)


def _vertex(before: np.ndarray, top: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where the parabola through three points peaks, in points from the middle one."""
    return np.clip((after - before) / (2 * np.maximum(2 * top - before - after, 1e-300)), -1, 1)


class AxisCalibration:
    """An instrument's error in wavenumber, from its Raman spectrum of a reference substance.

    One or two bands give an offset, more a line, and six or more a parabola.
    """

    def __init__(self, standard: Spectrum, substance: Substance) -> None:
        axis = standard.wavenumbers
        known = np.array([band for band in _BANDS[substance] if axis[0] < band < axis[-1]])
        # With one band, any peak nearby would pass for it, so it must be the strongest.
        peaks = _strongest_peaks(standard, 1 if len(known) == 1 else 4 * len(known))
        errors = peaks[:, None] - known
        offsets = errors[np.abs(errors) <= _CALIBRATION_REACH_CM]
        misses = [np.minimum(np.abs(errors - offset).min(axis=0), _MATCH_CM).sum() for offset in offsets]
        matched = np.zeros(len(known), bool)
        if misses:
            expected = np.full(len(known), offsets[np.argmin(misses)])
            for _ in range(2):  # A stretched axis takes the far bands away from the common offset.
                errors = peaks[np.abs(peaks[:, None] - known - expected).argmin(axis=0)] - known
                matched = np.abs(errors - expected) <= _MATCH_CM
                if matched.sum() > 2:
                    expected = Polynomial.fit(known[matched], errors[matched], 1)(known)
        if matched.sum() < max(0.75 * len(known), 1):
            raise InputError(
                f"{standard.name}: shows {matched.sum()} of the {len(known)} bands of {substance} in its range; "
                f"expected most of them, within {_CALIBRATION_REACH_CM:g} cm⁻¹"
            )
        self.bands, errors = (known + errors)[matched], errors[matched]
        self._error = Polynomial.fit(self.bands, errors, min(len(errors) // 3, 2), domain=axis[[0, -1]])
        self.largest_error = float(errors[np.abs(errors).argmax()])
        self.residual = float(np.sqrt(np.mean((errors - self._error(self.bands)) ** 2)))
        if self.residual > _WORST_RESIDUAL_CM:
            raise InputError(
                f"{standard.name}: after calibration its bands lie {self.residual:.1f} cm⁻¹ from those of "
                f"{substance}; expected at most {_WORST_RESIDUAL_CM:g}"
            )

    def corrected(self, wavenumbers: np.ndarray) -> np.ndarray:
        """Return the true (points,) wavenumbers in cm⁻¹. Beyond the outermost bands, their error is assumed."""
        return wavenumbers - self._error(np.clip(wavenumbers, self.bands[0], self.bands[-1]))


def _strongest_peaks(spectrum: Spectrum, count: int) -> np.ndarray:
    """The wavenumbers of up to `count` peaks, each at the middle of its width near the top."""
    from scipy.signal import find_peaks

    axis = spectrum.wavenumbers
    _, found = find_peaks(np.nan_to_num(spectrum.values), prominence=0, width=0, rel_height=0.3)
    centres = np.interp((found["left_ips"] + found["right_ips"]) / 2, np.arange(len(axis)), axis)
    beyond_laser = centres > 300  # Below it, the edge of the filter makes a peak of its own.
    return centres[beyond_laser][np.argsort(-found["prominences"][beyond_laser])[:count]]
