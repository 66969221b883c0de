"""A cube as its file has it, and what files say about their bands."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, reading, size_text
from ...core.files import check_version, read_limited
from ..cube import Cube
from .arrays import File

FORMAT_VERSION = 1
WAVELENGTH_KEYS = ("wavelengths_nm", "wavelengths", "wavelength")
_NO_DATA = (-9999, -32768)  # Customary marks, which many files do not declare.
_NM_PER_UNIT = {r"ang|å": 0.1, r"mm$|millim": 1e6, r"cm$|centim": 1e7, r"m$|met(er|re)": 1e9}
_NM_TIMES_UNIT = {r"wavenumber|cm\W*1|1/cm": 1e7, r"ghz": 299_792_458, r"mhz": 299_792_458e3}


@dataclass(frozen=True, eq=False)
class StoredCube:
    values: np.ndarray  # (rows, columns, bands), of the file's type. NaN where it declares no data.
    wavelengths: np.ndarray | None  # (bands,), in nm.

    def __post_init__(self) -> None:
        if self.wavelengths is None:
            return
        if len(self.wavelengths) != self.values.shape[2]:
            raise InputError(f"has {self.values.shape[2]} bands but {len(self.wavelengths)} wavelengths")
        if not np.all(np.isfinite(self.wavelengths) & (self.wavelengths > 0)):
            raise InputError("has wavelengths that are not positive numbers")

    def normalised(self) -> Cube:
        """The cube at RMS 1. A pixel with no positive value, or with a mark for no data, has no reading."""
        cube = Cube.from_spectra(self.values, self.wavelengths)
        if self.values.dtype.kind != "u" and np.fmin.reduce(cube.data, axis=None) < 0:
            lowest = np.rint(cube.data.min(axis=1) * cube.brightness)
            missing = (cube.data.max(axis=1) <= 0) | np.isin(lowest, _NO_DATA)
            cube.spectra[missing], cube.brightness[missing] = np.nan, 0
        return cube

    def with_bands(self, kept: np.ndarray) -> "StoredCube":
        """Only the bands that a bool (bands,) marks."""
        if not kept.any():
            raise InputError("has no usable band")
        if kept.all():
            return self
        return StoredCube(
            self.values[..., kept], None if self.wavelengths is None else self.wavelengths[kept]
        )


def nanometres(values: Any, unit: str = "") -> np.ndarray | None:
    """A file's band centres as (bands,) in nm. None if it lists none, or merely counts its bands."""
    centres, unit = np.array(values, np.float64).ravel(), unit.strip().lower()
    if not len(centres) or unit == "index" or (centres[0] <= 1 and np.all(np.diff(centres) == 1)):
        return None
    for pattern, product in _NM_TIMES_UNIT.items():
        if re.match(pattern, unit):
            return product / np.where(centres > 0, centres, np.nan)
    # Files mislabel nm and µm so often that the size decides: no camera sees 20 nm, or 20 µm.
    factors = (factor for pattern, factor in _NM_PER_UNIT.items() if re.match(pattern, unit))
    return centres * next(factors, 1000 if centres.max() < 20 else 1)


def wavelengths_in_names(names: list[str]) -> np.ndarray | None:
    """(bands,) in nm, from names such as "700 Nanometers" or "Band 1 (0.70 um)", if all are such."""
    found = [re.search(r"(?i)(\d+\.?\d*)\s*(nm|nanomet|micro|\W{0,2}[uµμ]m)", name) for name in names]
    return nanometres([match[1] for match in found if match]) if all(found) else None


def listed_wavelengths(fields: dict[str, Any]) -> np.ndarray | None:
    """(bands,) in nm, from a JSON object of ours or of the like."""
    check_version(fields.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
    unit = str(fields.get("wavelength_units") or fields.get("wavelength units") or "")
    return next((nanometres(fields[key], unit) for key in WAVELENGTH_KEYS if fields.get(key)), None)


def sidecar_wavelengths(file: File) -> np.ndarray | None:
    """(bands,) in nm, from `<stem>.json`."""
    if isinstance(file, Path) and (sidecar := file.with_suffix(".json")).is_file():
        with reading(sidecar.name, "JSON object"):
            return listed_wavelengths(json.loads(read_limited(sidecar, 2**20)))
    return None


def physical_values(
    stored: np.ndarray, no_data: float | None, gains: Any = 1, offsets: Any = 0
) -> np.ndarray:
    """(rows, columns, bands) times each band's gain, plus its offset, with NaN for `no_data`."""
    values = stored
    if np.any(np.not_equal(gains, 1)) or np.any(offsets):
        values = stored * np.asarray(gains, np.float32) + np.asarray(offsets, np.float32)
    if no_data is not None:
        with np.errstate(over="ignore"):
            missing = stored == no_data
        # Zero is also an honest count in a dim band, so there it takes the whole spectrum.
        missing = missing.all(axis=2, keepdims=True) if no_data == 0 else missing
        values = np.where(missing, np.float32(np.nan), values) if missing.any() else values
    return values


def cube_by_wavelengths(values: np.ndarray, wavelengths: np.ndarray | None) -> StoredCube:
    """Bands are the last axis, unless only the first has as many as there are wavelengths."""
    if wavelengths is not None and values.shape[2] != len(wavelengths) == values.shape[0]:
        values = np.moveaxis(values, 0, -1)
    return StoredCube(values, wavelengths)


def has_bands_first(values: np.ndarray, wavelengths: np.ndarray | None) -> bool:
    """For an array whose file does not say whether its first or its last axis holds the bands."""
    first, middle, last = values.shape
    if wavelengths is not None and (first == len(wavelengths)) != (last == len(wavelengths)):
        return first == len(wavelengths)
    if 3 * min(first, last) <= min(middle, max(first, last)):
        return first < last
    # Pixels differ in brightness far more than in spectrum, so along the bands one shape explains nearly all.
    sample = values[tuple(slice(None, None, size // 48 + 1) for size in values.shape)].astype(np.float64)
    sample = np.nan_to_num(sample, posinf=0, neginf=0)
    rest_first, rest_last = (_unexplained(np.moveaxis(sample, axis, 0)) for axis in (0, 2))
    if max(rest_first, rest_last) > 3 * min(rest_first, rest_last):
        return rest_first < rest_last
    if (varies_first := np.ptp(sample, axis=0).any()) != np.ptp(sample, axis=2).any():
        return bool(varies_first)
    raise InputError(
        f"holds {size_text(values.shape)} values, and does not say whether it has {first} or {last} bands; "
        "list their wavelengths_nm in a .json file of the same name"
    )


def _unexplained(sample: np.ndarray) -> float:
    """The share of the energy that the best single shape along the first axis leaves."""
    energy = np.linalg.svd(sample.reshape(len(sample), -1), compute_uv=False) ** 2
    return float(energy[1:].sum() / max(energy.sum(), 1e-300)) + 1e-10
