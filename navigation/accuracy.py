"""The error to expect of a registration, from draws of the cameras and surfaces that could be the true ones."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from pydantic import BaseModel, Field

from .camera import Camera
from .coordinates import lengths
from .fitting.kriging import SmoothSurface
from .fitting.pairs import DRAWS, CameraFit
from .surface import Mesh, Plane, Surface

_PLACES = 450  # About so many, on an even lattice over the picture.
_REACH_MM = 5.0  # Of the field, beyond the pairs' outline.
_MIN_COSINE = 0.2  # A ray that slides off a steeper wall soon meets the next surface.
_UNKNOWN_TILT = 0.35  # Sideways error per mm off an assumed plane: a camera tilted by 20°.
_MEASURED_LOG_DEVIATION = 0.25  # How well a measured surface's own deviation is known.


class Errors(BaseModel):
    """Means over the field, in mm. They leave out the navigation system's own error, and brain shift."""

    error_mm: float = Field(description="The distance to expect between a pixel's place and its true place.")
    error_bound_mm: float = Field(description="The true mean is under this in 95% of registrations.")
    sideways_error_mm: float = Field(description="The part across the line of sight, which picks the pixel.")
    sideways_bound_mm: float
    field_share: float = Field(
        description="The field's share of the picture: the measured surface, and what lies among the pairs."
    )


@dataclass(frozen=True, eq=False)
class Accuracy:
    errors: Errors
    camera: Camera
    local_bounds: np.ndarray  # 95% bounds in mm, on the lattice of `camera`'s picture. NaN with no surface.
    field: np.ndarray  # Which places of that lattice are in the field.

    @classmethod
    def of(
        cls, fit: CameraFit, camera: Camera, surface: Surface, measured: Mesh | None, smooth: SmoothSurface
    ) -> Self:
        """`camera` is the fit's, or has followed a small move. `smooth` stands in where nothing is `measured`."""
        random, pixels = np.random.default_rng(0), lattice(camera.lens.shape)
        layout, pixels = pixels.shape[:2], pixels.reshape(-1, 2)
        hits = surface.hits(camera.centre, rays := camera.rays(pixels))
        seen = np.isfinite(hits.distances)
        pixels, rays, distances, normals, deviations = (values[seen] for values in (pixels, rays, *hits))
        points = camera.centre + rays * distances[:, None]
        known = (
            np.isfinite(measured.distances(camera.centre, rays)) if measured else np.zeros(len(rays), bool)
        )

        depths = random.standard_normal((DRAWS, len(rays))) * deviations
        depths *= random.lognormal(0, _MEASURED_LOG_DEVIATION, (DRAWS, 1))
        if not known.all():
            depths[:, ~known] = smooth.draw_depths(points[~known], DRAWS, random)
        steps = (
            np.stack([camera.rays(pixels + step) - rays for step in np.eye(2)], 1) * distances[:, None, None]
        )
        shifts = np.einsum("dna,nax->dnx", fit.pixel_errors(points), steps)
        sideways = lengths(shifts)
        if isinstance(surface, Plane):
            sideways = np.hypot(sideways, _UNKNOWN_TILT * depths)
        else:  # A ray that is shifted meets a slope at another depth.
            depths += (shifts * normals).sum(axis=2) / np.abs((rays * normals).sum(axis=1)).clip(_MIN_COSINE)
        whole = np.hypot(lengths(shifts), depths)

        outline = cv2.convexHull(camera.project(fit.pairs.points).astype(np.float32))
        within = np.array([cv2.pointPolygonTest(outline, pixel, True) for pixel in pixels.tolist()])
        among = known | (within * lengths(steps[:, 0]) > -_REACH_MM)
        field, local_bounds = np.zeros(seen.shape, bool), np.full(seen.shape, np.nan)
        field[seen], local_bounds[seen] = among, np.quantile(whole, 0.95, axis=0)
        whole, sideways = whole[:, among].mean(axis=1), sideways[:, among].mean(axis=1)
        errors = Errors(
            error_mm=whole.mean(),
            error_bound_mm=np.quantile(whole, 0.95),
            sideways_error_mm=sideways.mean(),
            sideways_bound_mm=np.quantile(sideways, 0.95),
            field_share=field.mean(),
        )
        return cls(errors, camera, local_bounds.reshape(layout), field.reshape(layout))

    def bounds_at(self, points: np.ndarray) -> np.ndarray:
        """The 95% bound, in mm, of the place of the pixel that sees each of (n, 3) points. NaN if unknown."""
        layout = np.array(self.local_bounds.shape)
        cells = np.nan_to_num((self.camera.project(points) + 0.5) * layout / self.camera.lens.shape, nan=-1)
        rows, columns = cells.clip(0, layout - 1).astype(int).T
        return np.where(
            ((cells >= 0) & (cells <= layout)).all(axis=1), self.local_bounds[rows, columns], np.nan
        )

    def widened(self, mm: float) -> Self:
        """With a further, independent error of this size."""
        figures = {name: np.hypot(value, mm) for name, value in self.errors if name.endswith("_mm")}
        errors = Errors(**figures, field_share=self.errors.field_share)
        return replace(self, errors=errors, local_bounds=np.hypot(self.local_bounds, mm))


def lattice(shape: tuple[int, int]) -> np.ndarray:
    """(rows, columns, 2): the pixels at which errors are worked out."""
    step = np.sqrt(shape[0] * shape[1] / _PLACES)
    counts = np.ceil(np.array(shape) / step).astype(int)
    return (np.moveaxis(np.indices(counts.tolist()), 0, -1) + 0.5) * shape / counts - 0.5
