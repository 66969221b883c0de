"""The image that the lens forms on the sensor: a spectrum at every sensor pixel, without storing one for each."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from .anatomy import TISSUE_PULSATION, Anatomy
from .optics import drape_reflectance, tissue_reflectance

LENS_BLUR = 0.8  # σ, in sensor pixels.
FULL_WEIGHT = 2**14  # Weights are 16-bit integers, as every frame reads them all.


@dataclass(frozen=True, eq=False)
class Cover:
    """Something of one spectrum that lies on the tissue: vessels, the drape, blood, an instrument."""

    coverage: np.ndarray  # Per sensor pixel, float32, from 0 to 1.
    reflectance: np.ndarray  # (bands,)
    pulse: np.ndarray | float = 0.0  # What a heartbeat's peak adds to it.


@dataclass(frozen=True, eq=False)
class Appearance:
    """Reflectance is `weights[0]` × the tissue's spectrum + `weights[1:]` × `spectra`, over FULL_WEIGHT."""

    tissue: np.ndarray  # (rows, columns, bands) at the centres of cube pixels, and linear in between.
    tissue_pulse: np.ndarray  # What a heartbeat's peak adds to it.
    weights: np.ndarray  # (1 + spectra, sensor rows, sensor columns) of uint16.
    spectra: np.ndarray  # (spectra, bands): one for each cover, then the glare's.
    spectra_pulse: np.ndarray

    @classmethod
    def of(cls, anatomy: Anatomy, wavelengths: np.ndarray, *on_top: Cover) -> Self:
        """The patient through the lens. Later covers hide earlier ones."""
        covers = [
            *(Cover(v.coverage, *_pulsing(wavelengths, v.properties, v.pulsation)) for v in anatomy.vessels),
            Cover(anatomy.drape, drape_reflectance(wavelengths)),
            *on_top,
        ]
        light, weights = anatomy.shading, [anatomy.glare]
        for cover in reversed(covers):
            weights.insert(0, light * cover.coverage)
            light = light - weights[0]
        spectra = np.zeros((2, len(covers) + 1, len(wavelengths)), np.float32)
        for number, cover in enumerate(covers):
            spectra[0, number], spectra[1, number] = cover.reflectance, cover.pulse
        spectra[0, -1] = 1
        blurred = np.empty((len(weights) + 1, *light.shape), np.uint16)
        for number, weight in enumerate((light, *weights)):
            sharp = cv2.addWeighted(weight, FULL_WEIGHT, weight, 0, 0, dtype=cv2.CV_16U)
            cv2.GaussianBlur(sharp, (5, 5), LENS_BLUR, blurred[number])
        return cls(*_pulsing(wavelengths, anatomy.properties, TISSUE_PULSATION), blurred, *spectra)

    def reflectance(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The true (rows, columns, bands) between heartbeats, where these sensor rows and columns cross."""
        tissue = self.tissue
        for axis, places in enumerate((rows, columns)):
            count = tissue.shape[axis]
            position = np.clip((places + 0.5) * count / self.weights.shape[1 + axis] - 0.5, 0, count - 1)
            below = np.minimum(position.astype(int), count - 2)
            share = (position - below).astype(np.float32).reshape(-1, *[1] * (2 - axis))
            tissue = tissue.take(below, axis) * (1 - share) + tissue.take(below + 1, axis) * share
        weights = np.moveaxis(self.weights[:, rows[:, None], columns], 0, -1) * np.float32(1 / FULL_WEIGHT)
        return weights[..., :1] * tissue + weights[..., 1:] @ self.spectra


def _pulsing(
    wavelengths: np.ndarray, properties: dict[str, np.ndarray], pulsation: float
) -> tuple[np.ndarray, np.ndarray]:
    """The reflectance at rest, and what a heartbeat's peak adds to it."""
    resting = tissue_reflectance(wavelengths, **properties)
    filled = properties | {"blood": properties["blood"] * (1 + pulsation)}
    return resting, tissue_reflectance(wavelengths, **filled) - resting
