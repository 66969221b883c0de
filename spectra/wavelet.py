"""CLARA's picture of a spectrum (section 3.3 of its paper).

The transform is ssqueezepy's `ssq_cwt` with a generalised Morse wavelet and 64 voices on a log scale. Training
asks that library for the scales. Here the filters are kept between spectra, and the squeezing is vectorised.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Annotated, Any, Self

import cv2
import numpy as np
import scipy.fft
from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..core.kernels.parallel import kernel, thread_count

SIDE = 224
VOICES = 64
MAX_POINTS = 8192
_GAMMA, _BETA = 3.0, 60.0
_NEGLIGIBLE = 10 * float(np.finfo(np.float32).eps)
_MAX_THREADS = 4
_SCALES_AT_ONCE = 16  # Their transforms stay in the cache until they are squeezed.

_threads = ThreadPoolExecutor(_MAX_THREADS, "wavelet")

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Wavelet(BaseModel):
    """The scales of the transform for spectra of one length. Frequencies are in cycles per point."""

    model_config = ConfigDict(frozen=True)

    points: Annotated[int, Field(ge=8, le=MAX_POINTS)]
    smallest_scale: Positive
    scales: Annotated[int, Field(ge=2, le=2048)]
    lowest_frequency: Positive
    highest_frequency: Positive

    @model_validator(mode="after")
    def _check_frequencies(self) -> Self:
        if self.highest_frequency < 2 * self.lowest_frequency:
            raise ValueError("the frequencies must span an octave or more")
        return self

    @cached_property
    def _filters(self) -> np.ndarray:
        """(scales, 2, frequencies): each daughter wavelet, and its derivative but for a factor i."""
        padded = 2 ** (1 + round(np.log2(self.points)))
        angles = 2 * np.pi * np.arange(padded // 2 + 1) / padded
        scales = self.smallest_scale * 2 ** (np.arange(self.scales) / VOICES)
        daughters = morse(scales[:, None] * angles)
        daughters[:, -1] /= 2
        daughters[daughters < 1e-20] = 0  # Denormal numbers are slow.
        return np.stack([daughters, daughters * angles], axis=1).astype(np.float32)

    def synchrosqueezed(self, values: np.ndarray) -> np.ndarray:
        """Return the (scales, points) magnitude of a (points,) spectrum's transform, highest frequency first."""
        half = self._filters.shape[2]
        before = (2 * half - 1 - self.points) // 2
        padded = np.pad(values.astype(np.float32), (before, 2 * half - 2 - self.points - before), "reflect")
        spectrum: Any = scipy.fft.rfft(padded)
        parts = min(thread_count(), _MAX_THREADS)
        first, *others = _threads.map(partial(self._squeezed, spectrum, before, parts), range(parts))
        for other in others:
            first += other
        return np.abs(first) * np.float32(np.log(2) / VOICES)

    def _squeezed(self, spectrum: np.ndarray, before: int, parts: int, part: int) -> np.ndarray:
        """One thread's share of the scales."""
        work = np.empty((_SCALES_AT_ONCE, 2, 2 * len(spectrum) - 2), np.complex64)
        squeezed = np.zeros((self.scales, self.points), np.complex64)
        bins_per_octave = (self.scales - 1) / np.log2(self.highest_frequency / self.lowest_frequency)
        for start in range(0, self.scales, _SCALES_AT_ONCE)[part::parts]:
            filters = self._filters[start : start + _SCALES_AT_ONCE]
            _filter(spectrum, filters, products := work[: len(filters)])
            transform: Any = scipy.fft.ifft(products, overwrite_x=True)  # Equation 1, for these scales.
            frequencies = _frequencies(transform, before, self.points, 2 * np.pi * self.lowest_frequency)
            _squeeze(transform, before, np.log2(frequencies), float(bins_per_octave), squeezed)
        return squeezed

    def image(self, values: np.ndarray) -> np.ndarray:
        """Return the (224, 224, 3) uint8 RGB picture of a (points,) spectrum's transform."""
        return jet_image(self.synchrosqueezed(values))


def morse(angles: np.ndarray) -> np.ndarray:
    """Return the generalised Morse wavelet's gain, 2 at its peak, at each of `angles` in radians per point."""
    peak = (_BETA / _GAMMA) ** (1 / _GAMMA)
    with np.errstate(divide="ignore"):
        return 2 * np.exp(_BETA * np.log(angles / peak) + peak**_GAMMA - angles**_GAMMA)


def jet_image(magnitudes: np.ndarray) -> np.ndarray:
    """Return (scales, points) magnitudes as a (224, 224, 3) uint8 RGB picture in the JET colours.

    The square root keeps the sharp peaks visible beside the broad background.
    """
    small = np.sqrt(cv2.resize(magnitudes, (SIDE, SIDE), interpolation=cv2.INTER_AREA))
    levels = (small * (255 / max(float(small.max()), 1e-20))).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_JET)[..., ::-1]


def network_input(image: np.ndarray) -> np.ndarray:
    """Return a (224, 224, 3) picture as (3, 224, 224) float32, z-scored as a whole."""
    planes = np.ascontiguousarray(image.transpose(2, 0, 1), np.float32)
    return (planes - planes.mean()) / max(planes.std(), np.float32(1e-6))


@kernel
def _filter(spectrum: np.ndarray, filters: np.ndarray, products: np.ndarray) -> None:
    for scale in range(len(filters)):
        for part in range(2):
            row, gains = products[scale, part], filters[scale, part]
            for index in range(len(spectrum)):
                row[index] = spectrum[index] * gains[index]
            row[len(spectrum) :] = 0


@kernel
def _frequencies(transform: np.ndarray, start: int, points: int, unit: float) -> np.ndarray:
    """The phase transform, in multiples of `unit` and at least 1. NaN where there is no signal."""
    result = np.empty((len(transform), points), np.float32)
    scale, floor = np.float32(1 / unit), np.float32(_NEGLIGIBLE**2)
    for row in range(len(transform)):
        values, slopes = transform[row, 0, start:], transform[row, 1, start:]
        for point in range(points):
            value, slope = values[point], slopes[point]
            power = value.real * value.real + value.imag * value.imag
            ratio = abs(slope.real * value.real + slope.imag * value.imag) * scale / power
            result[row, point] = max(ratio, np.float32(1)) if power > floor else np.float32(np.nan)
    return result


@kernel
def _squeeze(
    transform: np.ndarray, start: int, octaves: np.ndarray, bins_per_octave: float, squeezed: np.ndarray
) -> None:
    last = len(squeezed) - 1
    for row in range(len(transform)):
        values = transform[row, 0, start:]
        for point in range(octaves.shape[1]):
            if np.isfinite(octaves[row, point]):
                index = min(int(octaves[row, point] * bins_per_octave + 0.5), last)
                squeezed[np.uint64(last - index), point] += values[point]
