"""How blood and water absorb light."""

from typing import NamedTuple

import numpy as np

# Wavelength in nm, then absorption in 1/cm of oxygenated blood, deoxygenated blood and water.
# Blood holds 150 g/L of haemoglobin, after Prahl's tabulation.
_ABSORPTION = np.array(
    [
        (600, 17.1, 78.6, 0.0023), (610, 8.06, 50.6, 0.0025), (620, 5.04, 34.9, 0.0027),
        (630, 3.27, 27.6, 0.0029), (640, 2.37, 23.3, 0.003), (650, 1.97, 20.1, 0.0032),
        (660, 1.71, 17.3, 0.0036), (670, 1.57, 15, 0.004), (680, 1.49, 12.9, 0.0045),
        (690, 1.48, 11, 0.0053), (700, 1.55, 9.61, 0.006), (710, 1.68, 8.25, 0.01),
        (720, 1.86, 7.1, 0.014), (730, 2.09, 5.9, 0.018), (740, 2.39, 5.98, 0.022),
        (750, 2.77, 7.52, 0.026), (760, 3.14, 8.29, 0.025), (770, 3.48, 7.02, 0.024),
        (780, 3.8, 5.76, 0.023), (790, 4.05, 4.77, 0.022), (800, 4.37, 4.08, 0.02),
        (810, 4.63, 3.84, 0.02), (820, 4.91, 3.71, 0.024), (830, 5.22, 3.71, 0.029),
        (840, 5.47, 3.71, 0.035), (850, 5.67, 3.7, 0.043), (860, 5.85, 3.72, 0.047),
        (870, 6.04, 3.78, 0.052), (880, 6.18, 3.89, 0.056), (890, 6.31, 3.98, 0.06),
        (900, 6.42, 4.08, 0.068), (910, 6.5, 4.15, 0.073), (920, 6.55, 4.16, 0.11),
        (930, 6.54, 4.09, 0.17), (940, 6.5, 3.71, 0.27), (950, 6.45, 3.22, 0.39),
        (960, 6.35, 2.81, 0.42), (970, 6.22, 2.3, 0.45), (980, 6.04, 1.93, 0.43),
        (990, 5.78, 1.52, 0.41), (1000, 5.48, 1.11, 0.36),
    ]
)  # fmt: skip


class Absorption(NamedTuple):
    """float32 (bands,) in 1/cm."""

    oxygenated: np.ndarray
    deoxygenated: np.ndarray
    water: np.ndarray


def absorption_at(wavelengths: np.ndarray) -> Absorption | None:
    """None if a wavelength lies outside 600–1000 nm."""
    known, *columns = _ABSORPTION.T
    if wavelengths.min() < known[0] or wavelengths.max() > known[-1]:
        return None
    return Absorption(*(np.interp(wavelengths, known, column).astype(np.float32) for column in columns))
