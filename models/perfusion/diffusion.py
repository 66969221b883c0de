"""Spectra of made-up tissues before and after a change, by diffusion theory."""

from typing import NamedTuple

import numpy as np

from ...camera.absorption import absorption_at
from ...camera.lamps import HALOGEN_KELVIN, black_body, theatre_lamp

_BOUNDARY = 3.2  # Internal reflection at a refractive index of 1.4.
_FILTER_NM = np.array([-6.0, 0.0, 6.0])  # A band is the mean of these offsets.


class Pairs(NamedTuple):
    before: np.ndarray  # (pairs, bands) of log reflectance.
    after: np.ndarray
    saturation: np.ndarray  # (pairs,) change in percentage points.
    blood: np.ndarray  # (pairs,) log of the ratio.
    saturation_after: np.ndarray  # (pairs,) from 0 to 1.


def lamp_changes(wavelengths: np.ndarray, theatre_lamps: float = 0.05) -> np.ndarray:
    """(2, bands) changes of log reflectance: a halogen lamp 100 K cooler, and theatre lamps of this share at 660 nm."""
    halogen, cooler = (black_body(wavelengths, HALOGEN_KELVIN - less) for less in (0, 100))
    return np.log([cooler / halogen, 1 + theatre_lamps * theatre_lamp(wavelengths) / halogen])


def random_pairs(wavelengths: np.ndarray, count: int, seed: int) -> Pairs:
    """From pale cortex to a vessel, under a wet sheen, at wavelengths of 630–1000 nm."""
    random = np.random.default_rng(seed)

    def between(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, (count, 1)).astype(np.float32)

    def normal(spread: float) -> np.ndarray:
        return spread * random.standard_normal((count, 1), np.float32)

    shifted = np.minimum(wavelengths + _FILTER_NM[:, None], 1000)
    oxy, deoxy, water = (np.mean(column, axis=0) for column in absorption_at(shifted) or ())
    first = between(0.3, 0.98)
    second = np.where(between(0, 1) < 0.7, np.clip(first + normal(0.3), 0.02, 1), first + normal(0.01))
    blood, filling = 0.01 * 40 ** between(0, 1), normal(0.3)
    tilt = np.log(wavelengths / 800).astype(np.float32)
    rest = between(0.55, 0.9) * water + between(0, 0.03) * np.exp(-3 * tilt)
    scattering = 10 * np.exp(normal(0.35) - between(0.5, 2) * tilt)
    vessel_cm, sheen = 0.01 * between(0, 1) ** 4 + 1e-5, 0.06 * between(0, 1) ** 4
    path = between(
        0.85, 1.25
    )  # Layers, the surface and the angle of view lengthen or shorten the light's way.

    def log_reflectance(saturation: np.ndarray, blood: np.ndarray, scattering: np.ndarray) -> np.ndarray:
        whole_blood = deoxy + saturation * (oxy - deoxy)
        packed = -np.expm1(-2 * vessel_cm * whole_blood) / (2 * vessel_cm)  # A vessel shades its own core.
        return path * np.log(_diffuse_reflectance(blood * packed + rest, scattering) + sheen)

    # Starved cells swell, and then scatter differently.
    swelling = (0.25 + 3 * np.abs(second - first)) * (normal(0.15) + normal(0.2) * tilt)
    before = log_reflectance(first, blood, scattering)
    after = log_reflectance(second, blood * np.exp(filling), scattering * np.exp(swelling))
    return Pairs(before, after, 100 * (second - first)[:, 0], filling[:, 0], second[:, 0])


def random_tilts(wavelengths: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """(count, bands) errors of log reflectance: the light is never quite what the white reference saw."""
    return random.normal(0, 0.08, (count, 1)) * (wavelengths - 800) / 145


def camera_errors(wavelengths: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(count, bands) constant errors of log reflectance, from a laboratory's to worse than the paper's camera's."""
    random, orders = np.random.default_rng(seed), np.arange(1, 11)[:, None]
    ripples = np.cos(orders * np.interp(wavelengths, (600, 1000), (0, np.pi))) / orders**0.8
    errors = random.normal(size=(count, len(orders))) @ ripples + random.normal(
        0, 0.2, (count, len(wavelengths))
    )
    return random_tilts(wavelengths, count, random) + errors * np.exp(
        random.uniform(np.log(0.002), np.log(0.07), (count, 1))
    )


def _diffuse_reflectance(absorption: np.ndarray, scattering: np.ndarray) -> np.ndarray:
    """Of a thick medium, from both coefficients in 1/cm (Farrell, Patterson and Wilson 1992)."""
    albedo = scattering / (scattering + absorption)
    decay = np.sqrt(3 * (1 - albedo))
    return albedo / 2 * (1 + np.exp(-4 / 3 * _BOUNDARY * decay)) * np.exp(-decay)
