"""Where the picture lies in the patient. The surface is taken as a plane. Inside, millimetres are LPS."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import cv2
import numpy as np

from ..core.errors import InputError

System = Literal["LPS", "RAS"]

MAX_RESIDUAL_MM = 2.0
_MIN_SPREAD = 0.05  # Of the picture's shorter side.
_MAX_DEPTH_RATIO = 2.0  # Between the picture's corners.
_MAX_STRETCH = 3.0


def convert(points: np.ndarray, system: System) -> np.ndarray:
    """Between LPS and `system`, in either direction."""
    return points * (-1, -1, 1) if system == "RAS" else points


class Plane(NamedTuple):
    origin: np.ndarray
    axes: np.ndarray  # Rows: two along the plane, then its normal.


class Intrinsics(NamedTuple):
    """In cube pixels."""

    focal_x: float
    focal_y: float
    centre_x: float
    centre_y: float


def _project(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """NaN beyond the horizon."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[:, :2] / np.where(mapped[:, 2:] > 0, mapped[:, 2:], np.nan)


@dataclass(frozen=True, eq=False)
class Registration:
    """Pixels are (row, column), with whole numbers at their centres."""

    plane: Plane
    to_plane: np.ndarray  # A homography from (column, row) to millimetres along the plane's axes.
    from_plane: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def checked(cls, plane: Plane, to_plane: np.ndarray, shape: tuple[int, int]) -> Self:
        """Refuse what no camera could see: a picture that folds over, or is grossly stretched."""
        depths = np.c_[_corners(shape)[:, ::-1], np.ones(4)] @ to_plane[2]
        to_plane, depths = to_plane * np.sign(depths[0]), depths * np.sign(depths[0])
        if not (depths.min() > 0 and depths.max() < _MAX_DEPTH_RATIO * depths.min()):
            raise InputError("the picture would fold over or reach the horizon; are two points swapped?")
        middle, *beside = _project(to_plane, np.array(shape[::-1]) / 2 + [(0, 0), (1, 0), (0, 1)])
        longest, shortest = np.linalg.svd(beside - middle, compute_uv=False)
        if not longest < _MAX_STRETCH * shortest:
            raise InputError(
                f"pixels would be over {_MAX_STRETCH:g} times as long as wide; expected a view from above"
            )
        return cls(plane, to_plane, np.linalg.inv(to_plane), shape)

    @classmethod
    def from_points(
        cls, pixels: np.ndarray, patient: np.ndarray, shape: tuple[int, int]
    ) -> tuple[Self, np.ndarray]:
        """The registration, and each pair's miss in millimetres."""
        if np.any((pixels < -0.5) | (pixels > np.array(shape) - 0.5)):
            raise InputError(f"a pixel lies outside the picture of {shape[0]} rows and {shape[1]} columns")
        origin = patient.mean(axis=0)
        plane = Plane(origin, np.linalg.svd(patient - origin, full_matrices=False)[2])
        flat = (patient - origin) @ plane.axes[:2].T
        if _weakest_spread(pixels) < _MIN_SPREAD * min(shape) / 2 or _weakest_spread(flat) < 0.5:
            raise InputError(
                "the points lie too near one line; expected four spread over the picture, no three in a row"
            )
        homography, _ = cv2.findHomography(pixels[:, ::-1].copy(), flat)
        if homography is None:
            raise InputError("no view of a plane fits these points")
        registration = cls.checked(plane, homography, shape)
        misses = np.linalg.norm(registration.patient_points(pixels) - patient, axis=1)
        if (residual := np.sqrt(np.mean(misses**2))) > MAX_RESIDUAL_MM or misses.max() > 2 * MAX_RESIDUAL_MM:
            raise InputError(
                f"the points fit with a residual of {residual:.1f} mm, and pair {misses.argmax() + 1} misses by "
                f"{misses.max():.1f} mm; expected at most {MAX_RESIDUAL_MM:g} and {2 * MAX_RESIDUAL_MM:g} mm"
            )
        return registration, misses

    @classmethod
    def from_pose(
        cls, intrinsics: Intrinsics, pose: np.ndarray, plane: Plane, shape: tuple[int, int]
    ) -> Self:
        """`pose` takes camera coordinates (x along the columns, y down the rows, z forward) to the patient's."""
        camera = np.array(
            [
                [intrinsics.focal_x, 0, intrinsics.centre_x],
                [0, intrinsics.focal_y, intrinsics.centre_y],
                [0, 0, 1],
            ]
        )
        from_plane = camera @ pose[:3, :3].T @ np.c_[plane.axes[0], plane.axes[1], plane.origin - pose[:3, 3]]
        height = (plane.origin - pose[:3, 3]) @ plane.axes[2]
        if abs(height) < 1 or height * (pose[:3, 2] @ plane.axes[2]) <= 0:
            raise InputError("the camera does not look at the surface")
        return cls.checked(plane, np.linalg.inv(from_plane), shape)

    def patient_points(self, pixels: np.ndarray) -> np.ndarray:
        return self.plane.origin + _project(self.to_plane, pixels[:, ::-1]) @ self.plane.axes[:2]

    def locate(self, patient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pixel straight below each point, and the point's distance from the plane."""
        local = (patient - self.plane.origin) @ self.plane.axes.T
        return _project(self.from_plane, local[:, :2])[:, ::-1], np.abs(local[:, 2])

    def flattened(self, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The picture on an even grid of the plane, and the 4×4 matrix from (column, row, slice) to the patient."""
        rows, columns = self.shape
        middle, beside = _project(
            self.to_plane, np.array([(columns / 2, rows / 2), (columns / 2 + 1, rows / 2)])
        )
        across = beside - middle
        down = np.array([-across[1], across[0]]) * np.sign(np.linalg.det(self.to_plane))
        steps = np.c_[across, down]
        corners = np.linalg.solve(steps, _project(self.to_plane, _corners(self.shape)[:, ::-1]).T).T
        start, size = steps @ corners.min(axis=0), np.ceil(np.ptp(corners, axis=0) - 0.01).astype(int) + 1
        grid_to_pixel = self.from_plane @ np.r_[np.c_[steps, start], [[0, 0, 1]]]
        flat = cv2.warpPerspective(
            picture, grid_to_pixel, size.tolist(), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        )
        i, j = steps.T @ self.plane.axes[:2]
        matrix = np.eye(4)
        matrix[:3] = np.c_[
            i, j, np.cross(i, j) / np.linalg.norm(i), self.plane.origin + start @ self.plane.axes[:2]
        ]
        return flat, matrix


def checked_pose(pose: np.ndarray, system: System) -> np.ndarray:
    """A 4×4 rigid motion, now into LPS."""
    rotation = pose[:3, :3]
    rigid = np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-2) and np.linalg.det(rotation) > 0
    if not (np.isfinite(pose).all() and rigid and np.allclose(pose[3], (0, 0, 0, 1))):
        raise InputError("the pose is not a rotation and a translation; expected a 4×4 matrix by rows")
    return np.r_[convert(pose[:3].T, system).T, pose[3:]]


def plane_ahead(pose: np.ndarray, distance: float, normal: np.ndarray | None) -> Plane:
    """Through the point on the optical axis at `distance`; square to that axis unless `normal` is given."""
    normal = pose[:3, 2] if normal is None else normal
    if not np.linalg.norm(normal) > 1e-6:
        raise InputError("the surface's normal is zero")
    return Plane(pose[:3, 3] + distance * pose[:3, 2], np.linalg.svd(normal[None])[2][::-1])


def _corners(shape: tuple[int, int]) -> np.ndarray:
    return np.array([(row, column) for row in (0, shape[0] - 1) for column in (0, shape[1] - 1)], np.float64)


def _weakest_spread(points: np.ndarray) -> float:
    """The least spread across any line, with any one point left out."""
    others = (np.delete(points, number, axis=0) for number in range(len(points)))
    return min(
        float(np.linalg.svd(rest - rest.mean(axis=0), compute_uv=False)[-1] / np.sqrt(len(rest)))
        for rest in others
    )
