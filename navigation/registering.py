"""From a fitted camera and what is known of the surface to a registration, and keeping it as the camera moves."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ..core.errors import InputError
from .accuracy import Accuracy, lattice
from .camera import Camera
from .coordinates import lengths, transformed
from .fitting.kriging import SmoothSurface, mesh_through
from .fitting.pairs import POINTER_NOISE_MM, CameraFit
from .registration import Registration
from .surface import Mesh

MAX_SIDEWAYS_BOUND_MM = 5.0
MAX_FOLLOWED_MM, MAX_FOLLOWED_DEGREES = 12.0, 12.0
_MAX_PAIR_DISTANCE_MM = 10.0  # From a mesh, as the median.
_MIN_SURFACE_SHARE = 0.02
_MIN_MATCHES = 10
_MAX_MISFIT_MM = 0.7  # Of nine in ten matches, after following.
_SEAM_POINTS = 40


def registered(fit: CameraFit, camera: Camera, touched: np.ndarray, measured: Mesh | None) -> Registration:
    """The fit's `camera`, which may have moved since, over the best surface that is known.

    That is a mesh or mask; or else swept points within a smooth surface through the (n, 3) `touched` points;
    or, for a flat fit, the pairs' plane.
    """
    smooth = SmoothSurface(camera, touched)
    if measured is None:
        surface = fit.plane if fit.flat else smooth.mesh()
    elif measured.kind == "points":
        smooth = SmoothSurface(camera, _around(measured, touched, camera))
        surface = smooth.mesh().under(measured, camera.centre)
    else:
        check_in_view(measured, camera)
        surface = _compared_with(measured, touched, camera)
    accuracy = Accuracy.of(fit, camera, surface, measured, smooth)
    if not (fit.flat or accuracy.errors.sideways_bound_mm <= MAX_SIDEWAYS_BOUND_MM):
        raise InputError(
            f"the picture could lie {accuracy.errors.sideways_bound_mm:.1f} mm off sideways; expected at most "
            f"{MAX_SIDEWAYS_BOUND_MM:g} mm. Add pairs, spread over the opening and at different depths"
        )
    return Registration(camera, surface, accuracy)


def with_points(measured: Mesh | None, points: np.ndarray, camera: Camera) -> Mesh:
    """The measured surface after a sweep, which replaces what lay within its outline."""
    patch = mesh_through(points, camera)
    return measured.under(patch, camera.centre) if measured else patch


def check_in_view(mesh: Mesh, camera: Camera) -> None:
    rays = camera.rays(lattice(camera.lens.shape).reshape(-1, 2))
    if np.isfinite(mesh.distances(camera.centre, rays)).mean() < _MIN_SURFACE_SHARE:
        raise InputError(
            "the camera does not see the surface; is it in the coordinate system that was named?"
        )


class Matches(NamedTuple):
    """Places of the picture that was registered, and where they are seen now."""

    points: np.ndarray  # (n, 3)
    pixels: np.ndarray  # (n, 2)

    @classmethod
    def of(cls, first: Registration, before: np.ndarray, now: np.ndarray) -> "Matches | None":
        """From (n, 2) pixels in both pictures. None if too few lie on the surface."""
        points = first.patient_points(before)
        placed = np.isfinite(points[:, 0])
        return cls(points[placed], now[placed].astype(np.float64)) if placed.sum() >= _MIN_MATCHES else None

    def misfit(self, camera: Camera) -> np.ndarray:
        """How far each point lies from its pixel's ray, in mm."""
        return lengths(np.cross(self.points - camera.centre, camera.rays(self.pixels)))


def followed(first: Camera, matches: Matches) -> tuple[Camera, float]:
    """The camera after a small move, and how well that explains the picture, in mm. Refuses any other change."""
    if (moved := np.median(matches.misfit(first))) > MAX_FOLLOWED_MM:
        raise InputError(f"the picture shows that the camera has moved, by {moved:.0f} mm")
    local, slopes = transformed(first.matrix, matches.points), first.lens.slopes(matches.pixels)
    middle, camera, kept = local.mean(axis=0), first, np.ones(len(local), bool)
    # About the tissue's centre, in units that make OpenCV's thresholds mean something.
    turn, shift, lens = np.zeros((3, 1)), middle[:, None].copy(), np.diag([1e3, 1e3, 1])
    for _ in range(3):
        cv2.solvePnPRefineLM(local[kept] - middle, 1e3 * slopes[kept], lens, np.zeros(5), turn, shift)
        rotation = cv2.Rodrigues(turn)[0]
        matrix = rotation @ first.matrix
        matrix[:, 3] += shift[:, 0] - rotation @ middle
        camera = Camera(first.lens, matrix)
        misfit = matches.misfit(camera)
        kept = misfit <= np.quantile(misfit, 0.85)
    misfit = float(np.quantile(matches.misfit(camera), 0.9))
    if not (misfit <= _MAX_MISFIT_MM and np.degrees(np.linalg.norm(turn)) <= MAX_FOLLOWED_DEGREES):
        raise InputError(
            "the picture shows that the camera has moved, or the brain, and it cannot be followed"
        )
    return camera, misfit


def _around(patch: Mesh, touched: np.ndarray, camera: Camera) -> np.ndarray:
    """The points that shape the surface outside a measured patch: the pairs there, and some of its edge."""
    outside = np.isnan(patch.distances(camera.centre, touched - camera.centre))
    pixels = lattice(camera.lens.shape)
    points = Registration(camera, patch).patient_points(pixels.reshape(-1, 2))
    covered = np.isfinite(points[:, 0]).reshape(pixels.shape[:2]).astype(np.uint8)
    inner = cv2.erode(covered, np.ones((3, 3), np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    edge = points[(covered > inner).ravel()]
    return np.r_[touched[outside], edge[:: len(edge) // _SEAM_POINTS + 1], patch.vertices[:1]]


def _compared_with(mesh: Mesh, touched: np.ndarray, camera: Camera) -> Mesh:
    """A file states no error, and the brain may have sunk since: the touched points tell by how much."""
    rays = np.r_[touched, touched.mean(axis=0)[None]] - camera.centre
    hits = mesh.hits(camera.centre, rays)
    *gaps, in_middle = np.abs((1 - hits.distances) * (hits.normals * rays).sum(axis=1))
    compared = np.isfinite(gaps).mean() >= 0.5  # Else it may be a patch among the pairs, such as the cavity.
    gap = np.nanmedian(gaps) if compared else 0
    if not (gap <= _MAX_PAIR_DISTANCE_MM if compared else in_middle <= 4 * _MAX_PAIR_DISTANCE_MM):
        raise InputError(
            f"most pairs lie over {_MAX_PAIR_DISTANCE_MM:g} mm from the surface; "
            "are both in the coordinate system that was named?"
        )
    deviation = np.sqrt(max((1.48 * gap) ** 2 - POINTER_NOISE_MM**2, 0.01))  # 1.48: from median to deviation.
    return replace(mesh, deviations=np.where(mesh.deviations > 0, mesh.deviations, np.float32(deviation)))
