"""The simulated patient's shape: a curved brain under a tilted camera, a plan, and the strokes of a pointer."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from .camera import Camera, Lens
from .coordinates import lengths, transformed
from .formats.volumes import Volume

_DISTANCE_MM, _FIELD_WIDTH_MM = 400.0, 110.0
_RADIUS_MM = 75.0
_BULGE_MM = 3.0  # Of the tumour, above the cortex.
_TILT = np.radians((12, -8, 20))  # As a rotation vector.
_TOP = np.array((35.0, -20.0, 60.0))  # Where the optical axis meets the head.


@dataclass(frozen=True, eq=False)
class SimulatedHead:
    camera: Camera
    tumour: np.ndarray  # The pixel at its centre.
    tumour_radius: float  # In pixels.

    @classmethod
    def around(cls, tumour: np.ndarray) -> Self:
        """For a picture whose tumour has this (rows, columns) mask."""
        rows, columns = tumour.shape
        focal = columns * _DISTANCE_MM / _FIELD_WIDTH_MM
        lens = Lens(
            shape=(rows, columns),
            focal_px=(focal, focal),
            centre_px=(columns / 2, rows / 2),
            distortion=(-0.4, 0, 0, 0, 0),
        )
        pose = np.eye(4)
        pose[:3, :3] = cv2.Rodrigues(_TILT)[0] * (1, -1, -1)  # Looking down.
        pose[:3, 3] = _TOP - _DISTANCE_MM * pose[:3, 2]
        pixels = np.argwhere(tumour) if tumour.any() else np.array([(rows / 2, columns / 2)])
        return cls(Camera.at(lens, pose), pixels.mean(axis=0), float(pixels.std(axis=0).sum()) + 2)

    @property
    def pixel_mm(self) -> float:
        return _FIELD_WIDTH_MM / self.camera.lens.shape[1]

    def points(self, pixels: np.ndarray) -> np.ndarray:
        """(n, 3): the tissue that (n, 2) pixels show."""
        rays, to_centre = self.camera.rays(pixels), _TOP - (0, 0, _RADIUS_MM) - self.camera.centre
        nearest = rays @ to_centre
        within = np.sqrt(np.maximum(_RADIUS_MM**2 - to_centre @ to_centre + nearest**2, 0))
        bulge = _BULGE_MM * np.exp(-np.square(lengths(pixels - self.tumour) / self.tumour_radius))
        return self.camera.centre + rays * (nearest - within - bulge)[:, None]

    def plan(self) -> Volume:
        """A mask in 1 mm voxels. The tumour reaches deeper and further to one side than the camera sees."""
        top = self.points(self.tumour[None])[0]
        radius = self.tumour_radius * self.pixel_mm
        matrix = np.eye(4)
        matrix[:3, 3] = np.floor(top) - 40
        voxels = transformed(matrix, np.moveaxis(np.indices((81, 81, 81), np.float32), 0, -1))
        local = (voxels - top) @ self.camera.pose[:3, :3]
        lobes = ((0, 0, 0.45), 1.15), ((0.8, 0.3, 1.2), 1.0)
        inside = [lengths(local - radius * np.array(centre)) < radius * size for centre, size in lobes]
        in_head = lengths(voxels - _TOP + (0, 0, _RADIUS_MM)) < _RADIUS_MM + _BULGE_MM + 1
        return Volume((np.any(inside, axis=0) & in_head).astype(np.uint8), matrix)

    def strokes(self) -> np.ndarray:
        """(n, 2) pixels, between which a sweep goes back and forth over the opening."""
        heights = np.linspace(-0.85, 0.85, 11)
        widths = 0.75 * (1 - np.abs(heights) ** 2.6) ** (1 / 2.6) * (-1) ** np.arange(len(heights))
        turns = np.stack([np.c_[heights, widths], np.c_[heights, -widths]], axis=1).reshape(-1, 2)
        return (turns + 1) / 2 * self.camera.lens.shape
