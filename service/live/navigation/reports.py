"""What the service says about a registration and a plan."""

from functools import lru_cache
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, Field

from ....navigation.accuracy import Errors
from ....navigation.fitting.pairs import CameraFit
from ....navigation.plan import Plan
from ....navigation.registration import Registration
from ....navigation.surface import Plane, SurfaceKind
from ....navigation.survey import Survey

_SURFACES: dict[SurfaceKind, str] = {
    "plane": "The surface is taken as a plane: it is assumed flat, which a brain is not.",
    "fitted": "The surface is a smooth guess through the pairs. It knows nothing of a cavity that none lies in.",
    "points": "The surface is measured within the outline of the points, and a smooth guess elsewhere.",
    "mesh": "The surface is the mesh that was given, with any later sweeps.",
    "mask": "The surface is that of the scan's mask, with any later sweeps. The brain may have shifted since.",
}


class RegistrationReport(BaseModel):
    method: Literal["points", "pose"]
    tracked: bool = Field(description="Whether the camera's poses must keep coming.")
    surface: str
    surface_kind: SurfaceKind
    accuracy: Errors | None = Field(
        description="Null for a pose that was given, whose error is not known here."
    )
    residual_mm: float | None = Field(description="The RMS miss of the pairs. It is no measure of the error.")
    misses_mm: list[float] = []
    pixel_mm: float | None = Field(description="A pixel's width at the picture's centre.")
    hand_eye: list[list[float]] | None = Field(
        description="By rows, from camera coordinates to those of its marker, if pairs were taken with poses."
    )

    @classmethod
    def of(cls, registration: Registration, fit: CameraFit | None, hand_eye: np.ndarray | None) -> Self:
        kind = "plane" if isinstance(registration.surface, Plane) else registration.surface.kind
        return cls(
            method="points" if fit else "pose",
            tracked=hand_eye is not None,
            surface=_SURFACES[kind],
            surface_kind=kind,
            accuracy=registration.accuracy and registration.accuracy.errors,
            residual_mm=fit and fit.residual,
            misses_mm=fit.misses.tolist() if fit else [],
            pixel_mm=registration.pixel_mm if np.isfinite(registration.pixel_mm) else None,
            hand_eye=hand_eye.tolist() if fit and hand_eye is not None else None,
        )


class SurfaceReport(BaseModel):
    faces: int
    waiting_points: int = Field(description="They become a surface when the camera is registered.")
    registration: RegistrationReport | None

    @classmethod
    def of(cls, survey: Survey, registration: RegistrationReport | None) -> Self:
        faces = len(survey.measured.faces) if survey.measured else 0
        return cls(faces=faces, waiting_points=sum(map(len, survey.waiting)), registration=registration)


class PlanContour(BaseModel):
    depth_mm: float | None = Field(
        description="Inside it, the plan is less deep than this. Null for its outline."
    )
    pixels: list[tuple[int, int]]


class PlanReport(BaseModel):
    volume_ml: float
    depth_mm: float | None = Field(
        description="Of its shallowest part, along the line of sight. Null if none lies under the visible surface."
    )
    contours: list[PlanContour] = Field(description="On the picture, while the camera is registered.")

    @staticmethod
    @lru_cache(1)
    def of(plan: Plan, registration: Registration | None) -> "PlanReport":
        contours, depth = plan.view(registration) if registration else ([], None)
        drawn = [PlanContour(depth_mm=limit, pixels=pixels.tolist()) for limit, pixels in contours]
        return PlanReport(volume_ml=plan.volume_ml, depth_mm=depth, contours=drawn)
