"""The tumour as the preoperative scan shows it. It is drawn beside the map, and never changes a label."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from ..core.errors import InputError
from .formats.meshes import mask_surface
from .formats.volumes import parse_volume
from .registration import Registration
from .surface import Mesh

CONTOUR_DEPTHS_MM = (0.5, 5.0, 10.0, 20.0)  # The first stands for "at the surface".
_MAX_VOLUME_ML = 500.0
_STEP = 2  # Pixels between the rays that find the contours.


class Contour(NamedTuple):
    depth_mm: float | None  # Inside it, the plan lies less deep than this. None for its whole outline.
    pixels: np.ndarray  # (n, 2)


class PlanView(NamedTuple):
    contours: list[Contour]
    depth_mm: float | None  # Of the plan's shallowest part. None if no part lies under the visible surface.


@dataclass(frozen=True, eq=False)
class Plan:
    mesh: Mesh

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """From a NIfTI or NRRD mask, or a DICOM Segmentation. Call it within `reading`."""
        plan = cls(mask_surface(parse_volume(content), "mask"))
        if plan.volume_ml > _MAX_VOLUME_ML:
            raise InputError(
                f"marks {plan.volume_ml:,.0f} ml; expected a tumour's mask, not a scan or a brain's"
            )
        return plan

    @property
    def volume_ml(self) -> float:
        vertices = self.mesh.vertices - self.mesh.vertices.mean(axis=0)
        return float(np.linalg.det(vertices[self.mesh.faces]).sum() / 6000)

    def depths(self, registration: Registration, pixels: np.ndarray) -> np.ndarray:
        """How far the plan lies under the surface along each of (n, 2) pixels' rays, in mm.

        It is 0 where the surface lies within the plan, and NaN where no plan lies behind it.
        """
        starts, rays = registration.patient_points(pixels), registration.camera.rays(pixels)
        depths, placed = np.full(len(pixels), np.nan), np.isfinite(starts[:, 0])
        hits = self.mesh.hits(starts[placed], rays[placed])
        depths[placed] = hits.distances * ((hits.normals * rays[placed]).sum(axis=1) < 0)
        return depths

    def view(self, registration: Registration) -> PlanView:
        """What to draw on the picture."""
        rows, columns = np.array(registration.shape) // _STEP
        pixels = np.indices((rows, columns)).reshape(2, -1).T * _STEP + (_STEP - 1) / 2
        depths = self.depths(registration, pixels).reshape(rows, columns)
        if np.isnan(depths).all():
            return PlanView([], None)
        contours = []
        for limit in (None, *(depth for depth in CONTOUR_DEPTHS_MM if depth < np.nanmax(depths))):
            within = (depths < (limit or np.inf)).astype(np.float32)
            smooth = cv2.GaussianBlur(cv2.resize(within, None, fx=_STEP, fy=_STEP), (0, 0), 1.5)
            rings, _ = cv2.findContours((smooth > 0.5).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
            rings = [cv2.approxPolyDP(ring, 0.7, closed=True) for ring in rings if len(ring) > 20]
            contours += [Contour(limit, ring[:, 0, ::-1]) for ring in rings]
        return PlanView(contours, float(np.nanmin(depths)))
