"""How tissue and drapes shape a spectrum."""

import numpy as np

from ...core.errors import InputError
from ..absorption import absorption_at
from ..wavelengths import describe_bands


def tissue_reflectance(
    wavelengths: np.ndarray,
    *,
    blood: np.ndarray,
    saturation: np.ndarray,
    water: np.ndarray,
    scattering: np.ndarray,
    scattering_power: np.ndarray,
) -> np.ndarray:
    """Diffuse reflectance of a thick medium, exp(−7 μa δ), with δ the diffusion theory's penetration depth.

    The maps are volume fractions, oxygen saturation, and reduced scattering at 500 nm in 1/cm with its
    power law. The result has their shape and one more axis, for the wavelengths.
    """
    if (known := absorption_at(wavelengths)) is None:
        raise InputError(f"the simulator covers 600–1000 nm; the sensor has {describe_bands(wavelengths)}")
    oxy, deoxy, pure_water = known
    haemoglobin = saturation[..., None] * (oxy - deoxy) + deoxy
    absorption = blood[..., None] * haemoglobin + water[..., None] * pure_water
    reduced = scattering[..., None] * np.exp(
        -scattering_power[..., None] * np.log(wavelengths / 500).astype("f4")
    )
    return np.exp(-7 * np.sqrt(absorption / (3 * (absorption + reduced))))


def drape_reflectance(wavelengths: np.ndarray) -> np.ndarray:
    """The reflectance at each wavelength in nm. Green-blue dye absorbs red light and lets infrared through."""
    return 0.07 + 0.3 / (1 + np.exp((735 - wavelengths) / 16))
