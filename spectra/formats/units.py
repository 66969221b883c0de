"""What files call their axes and their values."""

import re
from dataclasses import replace

import numpy as np

from ...core.errors import InputError
from ..choices import Technique
from ..spectrum import Spectrum

WAVENUMBERS = re.compile(r"(?i)raman|shift|wave.?n|cm.?[-−⁻]|1/cm")
WAVELENGTHS = re.compile(r"(?i)(?<![a-z])(nm|[uµμ\ufffd]m)\b|nanomet|micro[nm]|wave.?length")
TRANSMITTANCE = re.compile(r"(?i)transmi|%\s*T\b|\bT\s*[(\[]?%")
_MICROMETRES = re.compile(r"(?i)micro[nm]|^[uµμ]m$")
_INFRARED = re.compile(r"(?i)infrared|absorbance|\babs\b|\bft-?ir\b")


def wrong_axis(found: object) -> InputError:
    """Return the error for an axis in the unit `found`."""
    return InputError(f"its axis is in {found}; expected wavenumbers or Raman shift in cm⁻¹")


def in_wavenumbers(axis: np.ndarray, unit: str) -> np.ndarray:
    """Return an instrument file's (points,) axis in cm⁻¹. Micrometres are an infrared wavelength."""
    if _MICROMETRES.search(unit):
        with np.errstate(divide="ignore"):
            return 1e4 / axis
    if not WAVENUMBERS.search(unit):
        raise wrong_axis(f"{unit:.40}" or "no unit")
    return axis


def measured_as(spectrum: Spectrum, unit: str, context: str = "") -> Spectrum:
    """Return the spectrum as absorbance if `unit` is transmittance, and with the technique that either text names."""
    words = f"{unit} {context}"
    if "raman" in words.lower():
        return replace(spectrum, technique=Technique.RAMAN)
    if TRANSMITTANCE.search(unit) and "absorb" not in unit.lower():
        return spectrum.as_absorbance()
    return replace(spectrum, technique=Technique.FTIR) if _INFRARED.search(words) else spectrum
