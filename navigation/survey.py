"""All that has been measured in one patient, from which a registration follows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..core.errors import InputError, size_text
from .camera import Camera, Lens
from .coordinates import transformed
from .fitting.pairs import CameraFit, Pairs, fit_camera
from .plan import Plan
from .registering import check_in_view, registered, with_points
from .registration import Registration
from .surface import Mesh, Plane

_MAX_WAITING = 8
_LIFTED_MM = 5.0


@dataclass(frozen=True, eq=False)
class Touches:
    """Point pairs, with the camera that they were taken through."""

    pairs: Pairs
    shape: tuple[int, int]
    lens: Lens | None
    poses: np.ndarray | None = None  # (n, 4, 4): a tracked camera's marker, when each pixel was picked.

    @cached_property
    def fit(self) -> CameraFit:
        """Of a tracked camera, as it stood at the last pair."""
        return self._fitted(allow_flat=self.poses is None)

    def fit_for(self, survey: "Survey") -> CameraFit:
        """A measured surface needs to know where the camera is, which a flat fit does not say."""
        return self._solid_fit if (survey.measured or survey.waiting) and self.fit.flat else self.fit

    @cached_property
    def _solid_fit(self) -> CameraFit:
        return self._fitted(allow_flat=False)

    def _fitted(self, *, allow_flat: bool) -> CameraFit:
        if self.lens and self.lens.shape != self.shape:
            raise InputError(
                f"the lens file is for cubes of {size_text(self.lens.shape)}, not {size_text(self.shape)}"
            )
        pairs = self.pairs
        if (
            self.poses is not None
        ):  # Moving each point as the camera has moved since leaves its pixel as it was.
            motions = self.poses[-1] @ np.linalg.inv(self.poses)
            pairs = Pairs(pairs.pixels, np.array(list(map(transformed, motions, pairs.points))))
        return fit_camera(pairs, self.shape, self.lens, allow_flat=allow_flat)


@dataclass(frozen=True, eq=False)
class Survey:
    """What stays true when the camera moves."""

    measured: Mesh | None = None
    waiting: tuple[np.ndarray, ...] = ()  # Sets of points, which become a surface once a camera sees them.
    plan: Plan | None = None

    def with_surface(self, surface: Mesh | np.ndarray) -> Self:
        """A mesh replaces all. (n, 3) points replace what lies within their outline."""
        if isinstance(surface, Mesh):
            return replace(self, measured=surface, waiting=())
        if len(self.waiting) >= _MAX_WAITING:
            raise InputError(
                f"{_MAX_WAITING} sets of points are waiting for a camera already; register it first"
            )
        return replace(self, waiting=(*self.waiting, surface))

    def by_touches(self, touches: Touches, motion: np.ndarray) -> tuple[Self, Registration]:
        """The survey with nothing left waiting, and the registration.

        `motion` is the 4×4 rigid move that the camera has made since its fit.
        """
        fit = touches.fit_for(self)
        survey = self._seen_by(camera := fit.camera.carried(motion))
        return survey, registered(fit, camera, touches.pairs.points, survey.measured)

    def by_pose(self, camera: Camera, plane: Plane | None) -> tuple[Self, Registration]:
        """As `by_touches`, for a camera that is known. `plane` stands in for a surface."""
        survey = self._seen_by(camera)
        if survey.measured:
            check_in_view(survey.measured, camera)
        if (surface := survey.measured or plane) is None:
            raise InputError("there is no surface; send one first, or give distance_mm")
        registration = Registration(camera, surface)
        registration.check_view()
        return survey, registration

    def _seen_by(self, camera: Camera) -> Self:
        measured = self.measured
        for points in self.waiting:
            measured = with_points(measured, points, camera)
        return replace(self, measured=measured, waiting=()) if self.waiting else self


def on_tissue(swept: np.ndarray, registration: Registration) -> np.ndarray:
    """A sweep's (n, 3) points, without those at which the pointer was well above the surface as it was known."""
    if isinstance(registration.surface, Plane):
        return swept
    rays = swept - registration.camera.centre
    hits = registration.surface.hits(registration.camera.centre, rays)
    above = (hits.distances - 1) * np.linalg.norm(rays, axis=1)
    return swept[~(above > _LIFTED_MM + 2 * hits.deviations)]
