"""One measured spectrum."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.errors import InputError

MIN_POINTS = 8
MAX_POINTS = 100_000
MAX_SPECTRA = 200_000  # In one file.
MAX_VALUES = 2**26
_PERCENT_FROM = 2.0  # No sample lets twice the light through.


@dataclass(frozen=True, eq=False)
class Spectrum:
    """`wavenumbers` rise, in cm⁻¹. NaN marks a value that is missing, and infinity one that saturated."""

    wavenumbers: np.ndarray
    values: np.ndarray
    name: str = ""
    label: str = ""
    subject: str = ""
    sample: str = ""  # Replicate scans share it. Without one, a spectrum has none.
    converted: bool = False  # From transmittance.

    def as_absorbance(self) -> Self:
        """Return the spectrum as absorbance, from transmittance as a fraction or in percent."""
        if self.converted:
            return self
        full = 100 if np.fmax.reduce(self.values) > _PERCENT_FROM else 1
        with np.errstate(divide="ignore"):
            return replace(self, values=-np.log10(np.maximum(self.values, 0) / full), converted=True)


def spectra_from_rows(wavenumbers: np.ndarray, rows: np.ndarray) -> list[Spectrum]:
    """Return one spectrum per row of (spectra, points), on `wavenumbers` in cm⁻¹ that may run either way.

    Where the windows of a stitched scan meet, a wavenumber comes twice, and gets the mean.
    """
    axis = np.asarray(wavenumbers, np.float64)
    if axis.ndim != 1 or not MIN_POINTS <= len(axis) <= MAX_POINTS:
        raise InputError(f"has {axis.size:,} wavenumbers; expected {MIN_POINTS} to {MAX_POINTS:,}")
    if rows.shape[-1] != len(axis):
        raise InputError(f"has {rows.shape[-1]:,} values per spectrum, but {len(axis):,} wavenumbers")
    check_count(rows.size // len(axis), len(axis))
    if not is_axis(axis):
        raise InputError("has wavenumbers that neither rise nor fall steadily")
    step = 1 if axis[-1] > axis[0] else -1
    values = np.array(rows.reshape(-1, len(axis))[:, ::step], np.float64)
    axis, starts, counts = np.unique(axis[::step], return_index=True, return_counts=True)
    if counts.max() > 1:
        values = np.add.reduceat(values, starts, axis=1) / counts
    return [Spectrum(axis, row) for row in values]


def check_count(spectra: int, points: int) -> None:
    """Raise InputError if that many spectra of that many points exceed the limits."""
    if spectra > MAX_SPECTRA or spectra * points > MAX_VALUES:
        raise InputError(f"holds over {MAX_SPECTRA:,} spectra or {MAX_VALUES:,} values; split it")


def is_axis(values: np.ndarray) -> bool:
    """Return whether (points,) values could be wavenumbers: enough, finite, and steadily rising or falling."""
    if len(values) < MIN_POINTS or not np.isfinite(values).all():
        return False
    rises, falls = np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])
    return bool(min(rises, falls) == 0 and rises + falls >= 0.9 * (len(values) - 1))
