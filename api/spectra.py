"""Raman and FTIR spectra as arrays, and their grades."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..spectra.formats.files import find_files
from ..spectra.grader import Grade, Grader
from ..spectra.spectrum import Spectrum, spectra_from_rows
from .cubes import FilePath


@dataclass(frozen=True, eq=False, repr=False)
class SpectraTable:
    """Measured spectra. Each of `spectra` has its own `wavenumbers`, `values`, `name`, `label` and `subject`."""

    spectra: list[Spectrum]

    @property
    def wavenumbers(self) -> np.ndarray:
        """(points,) in cm⁻¹, rising. Raises InputError unless all spectra share them."""
        first = self.spectra[0]
        for other in self.spectra:
            if not np.array_equal(other.wavenumbers, first.wavenumbers):
                raise InputError(f"{other.name} and {first.name} lie on different wavenumbers; use `spectra`")
        return first.wavenumbers

    @property
    def values(self) -> np.ndarray:
        """(spectra, points), over `wavenumbers`."""
        points = len(self.wavenumbers)
        return np.reshape([spectrum.values for spectrum in self.spectra], (-1, points))

    @property
    def labels(self) -> np.ndarray:
        """(spectra,) class names; empty where none is given."""
        return np.array([spectrum.label for spectrum in self.spectra])

    @property
    def subjects(self) -> np.ndarray:
        """(spectra,) subject IDs; empty where none is given."""
        return np.array([spectrum.subject for spectrum in self.spectra])

    def __repr__(self) -> str:
        return f"{len(self.spectra):,} spectra"


def read_spectra(data: FilePath | Sequence[FilePath], *, transmittance: bool = False) -> SpectraTable:
    """The spectra in instrument files, tables or folders. `transmittance` is for tables that do not say so."""
    files = find_files([Path(path) for path in ([data] if isinstance(data, str | PathLike) else data)])
    return SpectraTable([spectrum for file in files for spectrum in file.read(transmittance=transmittance)])


@dataclass(frozen=True, eq=False)
class SpectraModel:
    """A model from `cortimap spectra train`."""

    grader: Grader

    def classify(
        self, spectra: FilePath | SpectraTable | np.ndarray, wavenumbers: ArrayLike | None = None
    ) -> list[Grade]:
        """Each spectrum's grade, or the reason for none. An array is (spectra, points) over `wavenumbers` in cm⁻¹."""
        if isinstance(spectra, np.ndarray):
            if wavenumbers is None:
                raise InputError("an array of spectra needs its wavenumbers")
            spectra = SpectraTable(spectra_from_rows(np.asarray(wavenumbers), spectra))
        table = spectra if isinstance(spectra, SpectraTable) else read_spectra(spectra)
        return self.grader.grades(self.grader.assess(table.spectra))


def load_spectra_model(path: FilePath) -> SpectraModel:
    """The model for spectra in this ONNX file."""
    return SpectraModel(Grader.load(Path(path)))
