"""Patient coordinates. Inside cortimap, millimetres are LPS."""

from typing import Literal

import numpy as np

from ..core.errors import InputError

System = Literal["LPS", "RAS"]

MAX_COORDINATE_MM = 1e5


def convert(points: np.ndarray, system: System) -> np.ndarray:
    """(…, 3) points between LPS and `system`, in either direction."""
    return points * (-1, -1, 1) if system == "RAS" else points


def convert_matrix(matrix: np.ndarray, system: System) -> np.ndarray:
    """A 4×4 matrix into the patient, between LPS and `system`, in either direction."""
    return np.r_[convert(matrix[:3].T, system).T, matrix[3:]]


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(…, 3) points through a 3×4 or 4×4 affine matrix."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def checked_pose(pose: np.ndarray, system: System) -> np.ndarray:
    """A 4×4 rigid motion, now into LPS."""
    rotation = pose[:3, :3]
    if not (
        np.abs(pose).max() <= MAX_COORDINATE_MM
        and np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-2)
        and np.linalg.det(rotation) > 0
        and np.allclose(pose[3], (0, 0, 0, 1))
    ):
        raise InputError("the pose is not a rotation and a translation; expected a 4×4 matrix by rows")
    return convert_matrix(pose, system)


def lengths(vectors: np.ndarray) -> np.ndarray:
    """Along the last axis; several times quicker than `numpy.linalg.norm` for short vectors."""
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
