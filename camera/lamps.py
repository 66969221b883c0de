"""The spectra of the lamps in a theatre."""

import numpy as np

HALOGEN_KELVIN = 3200.0


def black_body(wavelengths: np.ndarray, kelvin: float) -> np.ndarray:
    """Planck's law, scaled to a mean of 1."""
    radiance = wavelengths**-5.0 / np.expm1(1.4388e7 / (wavelengths * kelvin))
    return radiance / radiance.mean()


def theatre_lamp(wavelengths: np.ndarray) -> np.ndarray:
    """The red tail of a white LED's phosphor, 1 at 660 nm."""
    return np.exp(((660 - 600) ** 2 - (wavelengths - 600) ** 2) / (2 * 70.0**2))
