"""A normalised hyperspectral cube."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..core.errors import InputError, size_text
from ..core.gpu import Array, to_host
from .wavelengths import resampling_matrix, same_bands


@dataclass(frozen=True, eq=False)
class Cube:
    """Spectra of RMS 1. A pixel with no reading is NaN in every band.

    `lines` is float32 (rows, bands, columns): a row's bands lie together in the cache, and a band's
    neighbouring pixels fill a vector. `brightness` (rows, columns) is the RMS before normalisation.
    """

    held: Array  # The lines where they were made. From a GPU they come back only if `lines` is read.
    brightness: np.ndarray
    wavelengths: np.ndarray | None
    spatial: bool = True  # False for a table of spectra, whose neighbours mean nothing.

    @classmethod
    def from_spectra(
        cls, spectra: np.ndarray, wavelengths: np.ndarray | None, *, spatial: bool = True
    ) -> Self:
        """Normalise (rows, columns, bands) values. Pixels that are all zero or not finite get no reading."""
        lines = np.array(spectra.transpose(0, 2, 1), np.float32, order="C")
        rms = np.sqrt(np.einsum("rbc,rbc->rc", lines, lines, dtype=np.float64) / lines.shape[1])
        readable = (rms > 1e-30) & (rms < 1e30)
        lines /= np.where(readable, rms, np.nan).astype(np.float32)[:, None]
        return cls(lines, np.where(readable, rms, 0).astype(np.float32), wavelengths, spatial)

    @cached_property
    def lines(self) -> np.ndarray:
        return to_host(self.held)

    @property
    def shape(self) -> tuple[int, int]:
        return self.held.shape[0], self.held.shape[2]

    @property
    def bands(self) -> int:
        return self.held.shape[1]

    @property
    def spectra(self) -> np.ndarray:
        """A (rows, columns, bands) view."""
        return self.lines.transpose(0, 2, 1)

    @property
    def readable(self) -> np.ndarray:
        return ~np.isnan(self.lines[:, 0])

    def spectrum_at(self, row: int, column: int) -> np.ndarray:
        if not (0 <= row < self.shape[0] and 0 <= column < self.shape[1]):
            raise InputError(f"the point ({row}, {column}) lies outside the {size_text(self.shape)} picture")
        return self.lines[row, :, column]

    def resampled(self, wavelengths: np.ndarray) -> "Cube":
        """The cube at other bands. One that has no wavelengths is taken as it is."""
        if self.wavelengths is None:
            return self
        if same_bands(self.wavelengths, wavelengths):
            return self
        matrix = resampling_matrix(self.wavelengths, wavelengths).astype(np.float32)
        lines = matrix @ self.lines * self.brightness[:, None]
        return Cube.from_spectra(lines.transpose(0, 2, 1), wavelengths, spatial=self.spatial)
