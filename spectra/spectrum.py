"""One measured spectrum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.errors import InputError
from .choices import Technique

MIN_POINTS = 8
MAX_POINTS = 100_000
MAX_SPECTRA = 200_000  # In one file.
MAX_VALUES = 2**26
CIRCUMSTANCES = ("instrument", "site", "date")  # The fields that say how a spectrum was measured.
_BATCH = 64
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
    instrument: str = ""
    site: str = ""
    date: str = ""
    position: tuple[float, float] | None = None  # In a map: x and y, in the file's unit.
    technique: Technique | None = None  # If the file says.
    scans: int = 1  # That it is the median of.

    def as_absorbance(self) -> Self:
        """Return the spectrum as absorbance, from transmittance as a fraction or in percent."""
        if self.converted:
            return self
        full = 100 if np.fmax.reduce(self.values) > _PERCENT_FROM else 1
        with np.errstate(divide="ignore"):
            values = -np.log10(np.maximum(self.values, 0) / full)
        return replace(self, values=values, converted=True, technique=Technique.FTIR)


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


def batches(spectra: Sequence[Spectrum]) -> Iterator[range]:
    """Yield the indices of neighbours that share an axis, few enough at a time to stay in the cache."""
    start = 0
    for number, spectrum in enumerate(spectra):
        axis = spectra[start].wavenumbers
        same = spectrum.wavenumbers is axis or np.array_equal(spectrum.wavenumbers, axis)
        if number - start == _BATCH or not same:
            yield range(start, number)
            start = number
    if spectra:
        yield range(start, len(spectra))


def technique_of(spectra: Sequence[Spectrum]) -> Technique:
    """Return the technique that the files state, or else the one that the spectra look like."""
    stated = {spectrum.technique: spectrum for spectrum in spectra if spectrum.technique}
    if len(stated) > 1:
        raman, infrared = (stated[technique].name for technique in (Technique.RAMAN, Technique.FTIR))
        raise InputError(
            f"{raman} is a Raman spectrum, and {infrared} an infrared one; expected one technique, or --technique"
        )
    if stated:
        return next(iter(stated))
    some = spectra[:: len(spectra) // 100 + 1]
    return Technique.FTIR if 2 * sum(map(_looks_infrared, some)) > len(some) else Technique.RAMAN


def _looks_infrared(spectrum: Spectrum) -> bool:
    """Tissue absorbs strongly at the amide II band, 1545 cm⁻¹, and hardly scatters there."""
    axis, values = spectrum.wavenumbers, spectrum.values
    if axis[-1] > 3900 and np.fmax.reduce(values) < 10:
        return True
    if axis[0] > 1450 or axis[-1] < 1650:
        return False
    methylene, dip, amide_two, valley, amide_one = np.interp((1450, 1485, 1545, 1590, 1650), axis, values)
    return bool(amide_two > max(methylene, dip) and amide_one > max(valley, dip) and amide_two > valley)


def check_count(spectra: int, points: int) -> None:
    """Raise InputError if that many spectra of that many points exceed the limits."""
    if spectra > MAX_SPECTRA or spectra * points > MAX_VALUES:
        raise InputError(f"holds over {MAX_SPECTRA:,} spectra or {MAX_VALUES:,} values; split it")


def counts_up(values: np.ndarray) -> bool:
    """Return whether (points,) values only number their rows or columns."""
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def is_axis(values: np.ndarray) -> bool:
    """Return whether (points,) values could be wavenumbers: enough, finite, and steadily rising or falling."""
    if len(values) < MIN_POINTS or not np.isfinite(values).all():
        return False
    rises, falls = np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])
    return bool(min(rises, falls) == 0 and rises + falls >= 0.9 * (len(values) - 1))
