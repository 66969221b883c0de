"""Where the picture lies in the patient: a camera, and the surface that it sees."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import NamedTuple, Self

import cv2
import numpy as np

from ..core.errors import InputError
from .accuracy import Accuracy
from .camera import Camera, corners, inside
from .coordinates import lengths, transformed
from .fitting.views import check_view_of_plane
from .searches import nearest_placed, path_lengths
from .surface import Plane, Surface

MAX_DISTANCE_MM = 5.0  # Of a point above the surface, or on either side of an assumed plane.
_PRESSED_MM = 1.5  # So far under the surface, a tip still touches it. An unsure surface allows more.
_MAX_PRESSED_MM, _MAX_GUESSED_MM = 4.0, 10.0  # On a measured surface, and on one through the pairs alone.
_BESIDE_MM = 1.0  # A hidden point so near a visible one counts as that one.
_MIN_COSINE = 0.15  # No pixel covers more than a wall at 81° would.
_BATCHES = 4
_CASTERS = ThreadPoolExecutor(2, "rays")  # Embree works without the GIL.


class Sight(IntEnum):
    IN_VIEW = 0
    OUTSIDE_THE_VIEW = 1
    FAR_FROM_THE_SURFACE = 2
    HIDDEN_FROM_THE_CAMERA = 3

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


class Located(NamedTuple):
    """Of n points."""

    sights: np.ndarray  # A `Sight` each.
    pixels: np.ndarray  # (n, 2), which mean something only for points in view.
    distances: np.ndarray  # To the visible surface, in mm. NaN if none is near the point's line of sight.


@dataclass(frozen=True, eq=False)
class Registration:
    camera: Camera
    surface: Surface
    accuracy: Accuracy | None = None  # None for a pose that was given, whose error we cannot know.

    @property
    def shape(self) -> tuple[int, int]:
        return self.camera.lens.shape

    def seen_by(self, camera: Camera) -> Self:
        """The same surface from another place."""
        moved = replace(self, camera=camera)
        moved.check_view()
        return moved

    def check_view(self) -> None:
        """Refuse a camera that does not look at its surface."""
        if isinstance(self.surface, Plane):
            if not self.surface.distances(self.camera.centre, self.camera.pose[:3, 2][None])[0] > 1:
                raise InputError("the camera does not look at the surface")
            check_view_of_plane(self.camera, self.surface)

    def warm_up(self) -> None:
        """Place the picture and compile the searches, so that no answer waits for that."""
        self.distances_to(self.locate(self.camera.centre[None]).pixels[:0], np.empty((0, 2), int))

    def patient_points(self, pixels: np.ndarray) -> np.ndarray:
        """(n, 3): where the rays of (n, 2) pixels meet the surface, or NaN."""
        rays = self.camera.rays(pixels)
        return self.camera.centre + rays * self.surface.distances(self.camera.centre, rays)[:, None]

    @cached_property
    def placed(self) -> np.ndarray:
        """(rows, columns, 3) float32: `patient_points` of every pixel."""
        rays = self.camera.all_rays()
        cast = partial(self.surface.distances, self.camera.centre)
        distances = np.concatenate(list(_CASTERS.map(cast, np.array_split(rays, _BATCHES))))
        for axis, start in enumerate(self.camera.centre.tolist()):  # NumPy is slow along an axis of three.
            rays[:, axis] = rays[:, axis] * distances + start
        return rays.reshape(*self.shape, 3)

    @cached_property
    def pixel_mm(self) -> float:
        """A pixel's width at the picture's centre: on an assumed plane, or else across the line of sight."""
        pair = np.array(self.shape) / 2 + np.array([(0, 0), (0, 1)])
        if isinstance(self.surface, Plane):
            return float(lengths(np.diff(self.patient_points(pair), axis=0))[0])
        distances = lengths(self.placed[::8, ::8] - self.camera.centre)
        usual = np.nanmedian(distances) if np.isfinite(distances).any() else np.nan
        return float(usual * lengths(np.diff(self.camera.rays(pair), axis=0))[0])

    def locate(self, points: np.ndarray) -> Located:
        """The pixel that shows the tissue at each of (n, 3) points."""
        if isinstance(self.surface, Plane):
            heights = self.surface.local(points)[:, 2]
            pixels = self.camera.project(points - heights[:, None] * self.surface.axes[2])
            sights = np.where(inside(pixels, self.shape), Sight.IN_VIEW, Sight.OUTSIDE_THE_VIEW)
            sights[np.abs(heights) > MAX_DISTANCE_MM] = Sight.FAR_FROM_THE_SURFACE
            return Located(sights, pixels, np.abs(heights))

        pixels, rays = self.camera.project(points), points - self.camera.centre
        in_picture = inside(pixels, self.shape)
        hits = self.surface.hits(self.camera.centre, rays)
        behind = np.where(in_picture, (1 - hits.distances) * lengths(rays), np.nan)
        reach = np.where(in_picture, np.fmin(np.abs(behind), 2 * MAX_DISTANCE_MM) / self.pixel_mm, np.nan)
        nearest, distances = nearest_placed(self.placed, *map(_plain, (points, pixels, reach)))
        distances = np.fmin(distances, np.abs(behind))
        # A tip on the tissue lies on that tissue's ray, even where the surface that we hold is a little off.
        limit = _MAX_GUESSED_MM if self.surface.kind == "fitted" else _MAX_PRESSED_MM
        touching = np.abs(behind) <= np.minimum(_PRESSED_MM + 2 * hits.deviations, limit)
        near = distances <= np.where(behind < 0, MAX_DISTANCE_MM, _BESIDE_MM + np.minimum(hits.deviations, 1))
        sights = np.select(
            [~in_picture, touching | near, behind > 0],
            [Sight.OUTSIDE_THE_VIEW, Sight.IN_VIEW, Sight.HIDDEN_FROM_THE_CAMERA],
            Sight.FAR_FROM_THE_SURFACE,
        )
        return Located(sights, np.where(touching[:, None], pixels, nearest), distances)

    def areas(self, pixels: np.ndarray) -> np.ndarray:
        """The surface that each of (n, 2) whole pixels covers, in mm². NaN where it sees none."""
        known = self._known_areas
        if len(new := pixels[known[*pixels.T] < 0]):
            known[*new.T] = self._cast_areas(new)
        return known[*pixels.T]

    @cached_property
    def _known_areas(self) -> np.ndarray:
        """(rows, columns), with -1 until a pixel is asked for. Clients poll much the same regions."""
        return np.full(self.shape, -1.0)

    def _cast_areas(self, pixels: np.ndarray) -> np.ndarray:
        rays = self.camera.rays(pixels)
        down, across = (self.camera.rays(pixels + step) - rays for step in np.eye(2))
        hits = self.surface.hits(self.camera.centre, rays)
        cosines = np.abs((hits.normals * rays).sum(axis=1)).clip(_MIN_COSINE)
        return lengths(np.cross(down, across)) * hits.distances**2 / cosines

    def distances_to(self, pixels: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """From each of (n, 2) pixels along the surface to the nearest of (m, 2) whole pixels, in mm, or NaN."""
        return path_lengths(
            self.placed, _plain(pixels), np.ascontiguousarray(targets, np.int64), self.pixel_mm
        )

    def flattened(self, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The picture on an even grid of a plane through the surface, and its 4×4 matrix from (column, row, slice).

        Tissue above or below that plane is shown where the camera sees it against the plane.
        """
        matrix, sources = self._flat_grid
        return cv2.remap(picture, sources, None, cv2.INTER_NEAREST), matrix  # pyright: ignore

    @cached_property
    def _flat_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """The grid's matrix, and each of its cells' (column, row) in the picture."""
        plane = self.surface
        if not isinstance(plane, Plane):
            points = self.placed[::8, ::8].reshape(-1, 3)
            depth = np.nanmedian(self.camera.slopes(points)[1]) if np.isfinite(points).any() else 1
            plane = Plane.ahead(self.camera.pose, float(depth), None)
        middle = np.array(self.shape) / 2 + np.array([(0, 0), (0, 1), (1, 0)])
        start, right, below, *ends = Registration(self.camera, plane).patient_points(
            np.r_[middle, corners(self.shape)]
        )
        across, down = right - start, np.cross(plane.axes[2], right - start)
        down *= np.sign(down @ (below - start))
        steps = np.c_[across, down, np.cross(across, down) / np.linalg.norm(across)]
        cells = np.linalg.solve(steps, (ends - start).T).T[:, :2]
        matrix = np.r_[np.c_[steps, start + steps[:, :2] @ cells.min(axis=0)], [[0, 0, 0, 1]]]
        columns, rows = np.ceil(np.ptp(cells, axis=0) - 0.01).astype(int) + 1
        grid = np.indices((1, rows, columns), np.float64).reshape(3, -1).T[:, ::-1]
        sources = np.nan_to_num(self.camera.project(transformed(matrix, grid))[:, ::-1], nan=-9)
        return matrix, sources.astype(np.float32).reshape(rows, columns, 2)


def _plain(array: np.ndarray) -> np.ndarray:
    """Numba would compile a kernel anew for each other type or layout."""
    return np.array(array, np.float64, order="C")
