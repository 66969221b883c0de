"""The camera model. Pixels are (row, column) of the cube, with whole numbers at their centres.

Camera coordinates have x along the columns, y down the rows and z forward, as in OpenCV.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, Self

import cv2
import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from .coordinates import lengths, transformed

_Side = Annotated[int, Field(ge=2, le=4096)]
_Focal = Annotated[float, Field(ge=1, le=1e7)]


class Lens(BaseModel, frozen=True):
    """OpenCV's pinhole model with distortion, in cube pixels."""

    shape: tuple[_Side, _Side] = Field(description="The cube's rows and columns.")
    focal_px: tuple[_Focal, _Focal] = Field(description="Along x and y.")
    centre_px: tuple[FiniteFloat, FiniteFloat] = Field(description="The principal point's column and row.")
    distortion: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] = Field(
        default=(0, 0, 0, 0, 0), description="k1, k2, p1, p2, k3."
    )

    @classmethod
    def nominal(cls, shape: tuple[int, int]) -> Self:
        """Stands in for an unknown lens: centred, without distortion, and with slopes of 1 at the corners."""
        focal = float(np.hypot(*shape)) / 2
        return cls(shape=shape, focal_px=(focal, focal), centre_px=((shape[1] - 1) / 2, (shape[0] - 1) / 2))

    def slopes(self, pixels: np.ndarray) -> np.ndarray:
        """(n, 2): x/z and y/z of the rays through (n, 2) pixels."""
        slopes = (pixels[:, ::-1] - self.centre_px) / self.focal_px
        if not (any(self.distortion) and len(pixels)):
            return slopes
        return cv2.undistortPoints(slopes[:, None], np.eye(3), np.array(self.distortion))[:, 0]

    def pixels(self, slopes: np.ndarray) -> np.ndarray:
        """The inverse of `slopes`. NaN far outside the picture, where the polynomial would fold back into it."""
        if any(self.distortion):
            k1, k2, p1, p2, k3 = self.distortion
            x, y = slopes.T
            r2 = x * x + y * y
            radial = np.where(
                r2 < 1.5 * _widest_slope(self) ** 2, 1 + r2 * (k1 + r2 * (k2 + r2 * k3)), np.nan
            )
            common = radial + 2 * (p1 * y + p2 * x)
            slopes = np.c_[x * common + p2 * r2, y * common + p1 * r2]
        return (slopes * self.focal_px + self.centre_px)[:, ::-1]


@dataclass(frozen=True, eq=False)
class Camera:
    """A lens at a place in the patient."""

    lens: Lens
    matrix: np.ndarray  # 3×4, from the patient to camera coordinates. Rigid, unless only a plane is known.

    @classmethod
    def at(cls, lens: Lens, pose: np.ndarray) -> Self:
        """`pose` is 4×4, from camera coordinates to the patient's."""
        return cls(lens, np.linalg.inv(pose)[:3])

    @cached_property
    def pose(self) -> np.ndarray:
        return np.linalg.inv(np.r_[self.matrix, [[0, 0, 0, 1]]])

    @property
    def centre(self) -> np.ndarray:
        return self.pose[:3, 3]

    def carried(self, motion: np.ndarray) -> "Camera":
        """The camera after a 4×4 rigid motion."""
        return Camera.at(self.lens, motion @ self.pose)

    def slopes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x/z and y/z of (n, 3) points, NaN behind the camera; and their z."""
        local = transformed(self.matrix, points)
        return local[:, :2] / np.where(local[:, 2:] > 1e-9, local[:, 2:], np.nan), local[:, 2]

    def points(self, slopes: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """The inverse of `slopes`."""
        return transformed(self.pose, np.c_[slopes * depths[:, None], depths])

    def project(self, points: np.ndarray) -> np.ndarray:
        """The (n, 2) pixels of (n, 3) points. NaN for some that lie outside the picture."""
        return self.lens.pixels(self.slopes(points)[0])

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(n, 3) unit vectors from the camera's centre through (n, 2) pixels."""
        rays = self.lens.slopes(pixels) @ self.pose[:3, :2].T + self.pose[:3, 2]
        return rays / lengths(rays)[:, None]

    def all_rays(self) -> np.ndarray:
        """(rows × columns, 3) float32 vectors through every pixel, of any length."""
        return _pixel_rays(self.lens) @ self.pose[:3, :3].T.astype(np.float32)


def corners(shape: tuple[int, int]) -> np.ndarray:
    """The (4, 2) corner pixels of a picture."""
    return np.array([(row, column) for row in (0, shape[0] - 1) for column in (0, shape[1] - 1)], np.float64)


def inside(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Which of (n, 2) pixels lie in the picture."""
    rows, columns = pixels.T
    return (rows >= -0.5) & (rows < shape[0] - 0.5) & (columns >= -0.5) & (columns < shape[1] - 0.5)


@lru_cache(4)
def _widest_slope(lens: Lens) -> float:
    return float(lengths(lens.slopes(corners(lens.shape))).max())


@lru_cache(2)
def _pixel_rays(lens: Lens) -> np.ndarray:
    slopes = lens.slopes(np.indices(lens.shape, np.float64).reshape(2, -1).T)
    return np.c_[slopes, np.ones(len(slopes))].astype(np.float32)
