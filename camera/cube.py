"""A normalised hyperspectral cube."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..core.errors import InputError, size_text
from ..core.kernels.gpu import Array, to_host
from .wavelengths import resampling_matrix, same_bands


@dataclass(frozen=True, eq=False)
class Cube:
    """Spectra of RMS 1. A pixel with no reading is NaN in every band.

    `data` is float32 (rows, bands, columns): a row's bands lie together in the cache, and a band's
    neighbouring pixels fill a vector. `brightness` (rows, columns) is the RMS before normalisation.
    """

    device_array: Array  # `data`, where it was made. From a GPU it comes back only if `data` is read.
    brightness: np.ndarray
    wavelengths: np.ndarray | None
    spatial: bool = True  # False for a table of spectra, whose neighbours mean nothing.

    @classmethod
    def from_spectra(
        cls, spectra: np.ndarray, wavelengths: np.ndarray | None, *, spatial: bool = True
    ) -> Self:
        """Normalise (rows, columns, bands) values. Pixels that are all zero or not finite get no reading."""
        data = np.array(spectra.transpose(0, 2, 1), np.float32, order="C")
        rms = np.sqrt(np.einsum("rbc,rbc->rc", data, data, dtype=np.float64) / data.shape[1])
        readable = (rms > 1e-30) & (rms < 1e30)
        data /= np.where(readable, rms, np.nan).astype(np.float32)[:, None]
        return cls(data, np.where(readable, rms, 0).astype(np.float32), wavelengths, spatial)

    @cached_property
    def data(self) -> np.ndarray:
        """float32 (rows, bands, columns), in host memory."""
        return to_host(self.device_array)

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        return self.device_array.shape[0], self.device_array.shape[2]

    @property
    def bands(self) -> int:
        return self.device_array.shape[1]

    @property
    def spectra(self) -> np.ndarray:
        """A (rows, columns, bands) view."""
        return self.data.transpose(0, 2, 1)

    @property
    def readable(self) -> np.ndarray:
        """bool (rows, columns): where there is a reading."""
        return ~np.isnan(self.data[:, 0])

    def spectrum_at(self, row: int, column: int) -> np.ndarray:
        """One pixel's (bands,). Raises InputError outside the picture."""
        if not (0 <= row < self.shape[0] and 0 <= column < self.shape[1]):
            raise InputError(f"the point ({row}, {column}) lies outside the {size_text(self.shape)} picture")
        return self.data[row, :, column]

    def resampled(self, wavelengths: np.ndarray) -> "Cube":
        """The cube at other bands. One that has no wavelengths is taken as it is."""
        if self.wavelengths is None:
            return self
        if same_bands(self.wavelengths, wavelengths):
            return self
        matrix = resampling_matrix(self.wavelengths, wavelengths).astype(np.float32)
        data = matrix @ self.data * self.brightness[:, None]
        return Cube.from_spectra(data.transpose(0, 2, 1), wavelengths, spatial=self.spatial)
