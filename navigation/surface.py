"""A surface answers where a ray meets the brain."""

import importlib.util
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from ..core.errors import InputError
from .coordinates import lengths

SurfaceKind = Literal["plane", "fitted", "points", "mesh", "mask"]

_SEAM_MM = 1.5  # How far a replaced surface may still reach over the one that replaces it.


class Hits(NamedTuple):
    """Of n rays. Where one misses, its distance is NaN and the rest means nothing."""

    distances: np.ndarray  # In units of the ray's length.
    normals: np.ndarray  # (n, 3) unit vectors, to the side from which the corners run anticlockwise.
    deviations: np.ndarray  # The standard deviation of the surface's height there, in mm.


@dataclass(frozen=True, eq=False)
class Plane:
    origin: np.ndarray
    axes: np.ndarray  # Rows: two along the plane, then its normal.

    @classmethod
    def through(cls, points: np.ndarray) -> Self:
        """The least-squares plane, with right-handed axes."""
        origin = points.mean(axis=0)
        first, second, _ = np.linalg.svd(points - origin, full_matrices=False)[2]
        return cls(origin, np.array([first, second, np.cross(first, second)]))

    @classmethod
    def ahead(cls, pose: np.ndarray, distance: float, normal: np.ndarray | None) -> Self:
        """Through the point on the optical axis at `distance`; square to that axis unless `normal` is given."""
        normal = pose[:3, 2] if normal is None else normal
        if not np.linalg.norm(normal) > 1e-6:
            raise InputError("the surface's normal is zero")
        return cls(pose[:3, 3] + distance * pose[:3, 2], np.linalg.svd(normal[None])[2][::-1])

    def local(self, points: np.ndarray) -> np.ndarray:
        """(n, 3) points along the plane's axes."""
        return (points - self.origin) @ self.axes.T

    def distances(self, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            distances = (self.origin - origins) @ self.axes[2] / (rays @ self.axes[2])
        return np.where((distances > 0) & np.isfinite(distances), distances, np.nan)

    def hits(self, origins: np.ndarray, rays: np.ndarray) -> Hits:
        return Hits(
            self.distances(origins, rays), np.broadcast_to(self.axes[2], rays.shape), np.zeros(len(rays))
        )


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray  # (n, 3)
    faces: np.ndarray  # (m, 3)
    deviations: np.ndarray  # (m,) as in `Hits`.
    kind: SurfaceKind

    @classmethod
    def exact(cls, vertices: np.ndarray, faces: np.ndarray, kind: SurfaceKind) -> Self:
        return cls(vertices, faces, np.zeros(len(faces), np.float32), kind)

    def distances(self, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """How far each of (n, 3) rays goes, in units of its length, from one origin or n. NaN if it misses."""
        distances = self._cast(origins, rays, query="DISTANCE")
        distances[distances > 1e30] = np.nan
        return distances

    def hits(self, origins: np.ndarray, rays: np.ndarray) -> Hits:
        found = self._cast(origins, rays, output=1)
        hit = found["primID"] >= 0
        normals = np.where(hit[:, None], found["Ng"], 1).astype(np.float64)
        return Hits(
            np.where(hit, found["tfar"], np.nan),
            normals / lengths(normals)[:, None],
            self.deviations[found["primID"]],
        )

    def under(self, newer: "Mesh", eye: np.ndarray) -> "Mesh":
        """This surface, replaced by `newer` wherever that is seen from `eye`."""
        triangles, deviations = self.vertices[self.faces], self.deviations
        untouched = ~_may_overlap(triangles, newer, eye)
        parts = [Mesh(self.vertices, self.faces[untouched], deviations[untouched], self.kind), newer]
        triangles, deviations = triangles[~untouched], deviations[~untouched]
        while len(triangles):
            large = lengths(triangles - np.roll(triangles, 1, axis=1)).max(axis=1) > _SEAM_MM
            large &= _may_overlap(triangles, newer, eye)
            missed = np.isnan(newer.distances(eye, triangles.reshape(-1, 3) - eye)).reshape(-1, 3)
            kept = ~large & missed.any(axis=1)
            faces = np.arange(3 * kept.sum()).reshape(-1, 3)
            parts.append(Mesh(triangles[kept].reshape(-1, 3), faces, deviations[kept], self.kind))
            triangles, deviations = _quartered(triangles[large]), np.tile(deviations[large], 4)
        starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
        return Mesh(
            *without_unused(
                np.concatenate([part.vertices for part in parts]),
                np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)]),
            ),
            np.concatenate([part.deviations for part in parts]),
            newer.kind if self.kind == "fitted" else self.kind,
        )

    @cached_property
    def _scene(self) -> Any:
        if importlib.util.find_spec("embreex") is None:
            raise InputError(
                "curved surfaces need embreex, which has no wheel for Linux on Arm; build it there"
            )
        from embreex.mesh_construction import TriangleMesh  # pyright: ignore[reportMissingImports]
        from embreex.rtcore_scene import EmbreeScene  # pyright: ignore[reportMissingImports]

        scene = EmbreeScene()
        TriangleMesh(
            scene=scene,
            vertices=np.array(self.vertices, np.float32, order="C"),
            indices=np.array(self.faces, np.int32, order="C"),
        )
        scene.run(*np.ones((2, 1, 3), np.float32))  # Builds its tree, before threads share it.
        return scene

    def _cast(self, origins: np.ndarray, rays: np.ndarray, **options: object) -> Any:
        starts = np.tile(origins.astype(np.float32), (len(rays), 1)) if origins.ndim == 1 else origins
        return self._scene.run(*(np.ascontiguousarray(a, np.float32) for a in (starts, rays)), **options)


Surface = Plane | Mesh


def grid_faces(shape: tuple[int, ...]) -> np.ndarray:
    """(m, 3) triangles over a grid of vertices that are numbered row by row. They face the camera."""
    numbers = np.arange(shape[0] * shape[1], dtype=np.int32).reshape(shape[:2])
    a, b, c, d = numbers[:-1, :-1], numbers[:-1, 1:], numbers[1:, :-1], numbers[1:, 1:]
    return np.stack([a, c, b, b, c, d], axis=-1).reshape(-1, 3)


def without_unused(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that a face uses, and the faces renumbered."""
    used = np.zeros(len(vertices), bool)
    used[faces] = True
    return vertices[used], (np.cumsum(used, dtype=np.int32) - 1)[faces]


def _may_overlap(triangles: np.ndarray, mesh: Mesh, eye: np.ndarray) -> np.ndarray:
    """Whether each triangle's bounding sphere reaches into the cone from `eye` around `mesh`."""
    axis = mesh.vertices.mean(axis=0) - eye

    def angles(points: np.ndarray) -> np.ndarray:
        return np.arctan2(lengths(np.cross(points - eye, axis)), (points - eye) @ axis)

    centres = triangles.mean(axis=1)
    radii = lengths(triangles - centres[:, None]).max(axis=1)
    return angles(centres) - np.arctan2(radii, lengths(centres - eye)) < angles(mesh.vertices).max()


def _quartered(triangles: np.ndarray) -> np.ndarray:
    a, b, c = triangles.swapaxes(0, 1)
    ab, bc, ca = (a + b) / 2, (b + c) / 2, (c + a) / 2
    quarters = (a, ab, ca), (ab, b, bc), (ca, bc, c), (ab, bc, ca)
    return np.concatenate([np.stack(quarter, axis=1) for quarter in quarters])
