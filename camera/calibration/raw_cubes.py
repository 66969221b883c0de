"""Calibrating the raw cubes of other cameras, such as line scanners, with a white and a dark cube."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ...core.errors import InputError, size_text
from ..formats.images import MAX_REFLECTANCE, read_cube
from ..formats.stored_cube import StoredCube
from ..wavelengths import describe_bands, same_bands
from .checks import MAX_SATURATED_WHITE

_MAX_UNLIT = 0.02  # The share of a band's pixels in which the white may be no brighter than the dark.
_FULL_SCALES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]


@dataclass(frozen=True, eq=False)
class CubeReferences:
    white: StoredCube
    dark: StoredCube
    names: tuple[str, str]

    @classmethod
    def from_files(cls, white: Path, dark: Path) -> Self:
        return cls(read_cube(white), read_cube(dark), (white.name, dark.name))

    def calibrate(self, raw: StoredCube) -> StoredCube:
        """float32 (raw − dark) / (white − dark), without the bands that the light does not reach.

        A reference with other rows than the cube's is a line scanner's, and is averaged over them.
        A value is NaN where it or its white is saturated, or its white is not above its dark.
        """
        white, dark = (
            _fitted(reference, raw, name)
            for reference, name in zip((self.white, self.dark), self.names, strict=True)
        )
        span = white - dark
        if not np.median(_sample(np.nan_to_num(span))) > 0:
            raise InputError(f"its white {self.names[0]} is no brighter than its dark {self.names[1]}")
        lit = np.mean(~(span > 0), axis=(0, 1)) <= _MAX_UNLIT
        full_scale = _full_scale(raw, self.white)
        if (share := np.mean((white >= full_scale).any(axis=2))) > MAX_SATURATED_WHITE:
            raise InputError(f"its white {self.names[0]} is saturated in {share:.0%} of its pixels")
        if np.nanmedian(_sample(raw.values)) < MAX_REFLECTANCE < 0.1 * np.nanmedian(_sample(white)):
            raise InputError("is far darker than its references; if it is calibrated already, leave them out")
        values = np.subtract(raw.values, dark, dtype=np.float32)
        values /= np.where((span > 0) & (white < full_scale), span, np.float32(np.nan))
        values[raw.values >= full_scale] = np.nan
        wavelengths = self.white.wavelengths if raw.wavelengths is None else raw.wavelengths
        return StoredCube(values, wavelengths).with_bands(lit)


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // 32 + 1, :: values.shape[1] // 32 + 1]


def _fitted(reference: StoredCube, raw: StoredCube, name: str) -> np.ndarray:
    """float32 values that broadcast to the cube's."""
    (rows, columns, bands), values = raw.values.shape, reference.values
    if values.shape[1] not in (1, columns) or values.shape[2] != bands:
        raise InputError(
            f"is {size_text(raw.values.shape)}; its reference {name} is {size_text(values.shape)}, "
            "expected the same columns and bands"
        )
    if not (
        raw.wavelengths is None
        or reference.wavelengths is None
        or same_bands(raw.wavelengths, reference.wavelengths)
    ):
        raise InputError(
            f"has {describe_bands(raw.wavelengths)}; its reference {name} has {describe_bands(reference.wavelengths)}"
        )
    return (values if len(values) == rows else values.mean(axis=0, keepdims=True)).astype(np.float32)


def _full_scale(*cubes: StoredCube) -> float:
    """These files do not state their bit depth, but counts that end exactly at a power of two were clipped."""
    peak = max(float(np.nanmax(cube.values)) for cube in cubes)
    return peak if peak in _FULL_SCALES else np.inf
