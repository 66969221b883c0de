"""A map on its surface: as a mesh, or on an MRI's grid."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.tissue import NO_READING
from .coordinates import lengths, transformed
from .surface import grid_faces, without_unused

_MAX_STRETCH = 8  # An edge so many times the usual length spans what the camera cannot see.
_MAX_SUBDIVISIONS = 12


class MapMesh(NamedTuple):
    vertices: np.ndarray  # (n, 3)
    faces: np.ndarray  # (m, 3)
    labels: np.ndarray  # (n,)


@dataclass(frozen=True, eq=False)
class PlacedMap:
    points: np.ndarray  # (rows, columns, 3), NaN where a pixel sees no surface.
    labels: np.ndarray  # (rows, columns)

    def faces(self) -> np.ndarray:
        """(m, 3) triangles between neighbouring pixels, which are numbered row by row."""
        across, down, slanted = (
            lengths(a - b)
            for a, b in (
                (self.points[:, 1:], self.points[:, :-1]),
                (self.points[1:], self.points[:-1]),
                (self.points[1:, :-1], self.points[:-1, 1:]),
            )
        )
        known = across[np.isfinite(across)]
        limit = _MAX_STRETCH * (np.median(known) if known.size else 0)
        upper = np.maximum(np.maximum(across[:-1], down[:, :-1]), slanted)
        lower = np.maximum(np.maximum(across[1:], down[:, 1:]), slanted)
        return grid_faces(self.labels.shape)[np.stack([upper, lower], axis=-1).ravel() < limit]

    def mesh(self) -> MapMesh:
        used, faces = without_unused(np.arange(self.labels.size), self.faces())
        return MapMesh(self.points.reshape(-1, 3)[used], faces, self.labels.ravel()[used])

    def on_grid(self, shape: tuple[int, ...], matrix: np.ndarray, dominant: list[int]) -> np.ndarray:
        """uint8 labels of `shape` for the voxels that the surface passes through, and 0 elsewhere.

        `matrix` takes voxels to the patient. A voxel gets the first of `dominant` that it holds any of, so that
        coarse voxels cannot lose a tumour; otherwise its commonest label.
        """
        mesh = self.mesh()
        corners = transformed(np.linalg.inv(matrix), mesh.vertices)[mesh.faces]
        # Each triangle is sampled at most half a voxel apart.
        longest = np.abs(corners - np.roll(corners, 1, axis=1)).max(axis=(1, 2), initial=0)
        parts = np.ceil(2 * longest).clip(1, _MAX_SUBDIVISIONS).astype(int)
        keys = [np.empty(0, int)]
        for count in np.unique(parts):
            weights = np.array(
                [(a, b, count - a - b) for a in range(count + 1) for b in range(count + 1 - a)]
            )
            voxels = np.rint(weights / count @ corners[parts == count]).astype(int).reshape(-1, 3)
            labels = mesh.labels[mesh.faces[parts == count]][:, weights.argmax(axis=1)].ravel()
            kept = ((voxels >= 0) & (voxels < shape)).all(axis=1) & (labels != NO_READING)
            keys.append(np.ravel_multi_index(tuple(voxels[kept].T), shape) * 256 + labels[kept])
        found, votes = np.unique(np.concatenate(keys), return_counts=True)
        if not len(found):
            raise InputError(
                "the map lies outside the volume; is this the scan that the navigation system used?"
            )
        ranks = np.zeros(256, int)
        ranks[dominant] = np.arange(len(dominant), 0, -1)
        best_first = found[np.lexsort((votes, ranks[found % 256]))[::-1]]
        voxels, firsts = np.unique(best_first // 256, return_index=True)
        volume = np.zeros(shape, np.uint8)
        volume.reshape(-1)[voxels] = best_first[firsts] % 256
        return volume
