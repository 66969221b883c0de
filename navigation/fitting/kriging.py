"""Surfaces through points, as depths seen from the camera, with their uncertainty (Gaussian-process regression)."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...core.errors import InputError
from ..camera import Camera, corners
from ..coordinates import lengths
from ..surface import Mesh, SurfaceKind, grid_faces, without_unused
from .pairs import POINTER_NOISE_MM

MIN_POINTS = 10

# What a brain is like before it is touched: a dome, with folds and hollows of unknown height.
_CURVATURE, _CURVATURE_DEVIATION, _SADDLE_DEVIATION = 1 / 80, 1 / 120, 1 / 300  # Per mm.
_RELIEF_WIDTH_MM = 10.0
_RELIEF_HEIGHTS_MM = np.geomspace(0.3, 20, 13)
_USUAL_RELIEF_MM, _RELIEF_LOG_DEVIATION = 4.0, 0.6

_NEIGHBOURS = 24
_MAX_GAP_MM = 10.0  # A place further than this from any point is not measured.
_MAX_CELLS = 160  # Along a side.
_FAR_SIDE_MM = 45.0  # A point so far behind its neighbours lies on the other side of the head.
_MARGIN = 0.3  # Of the picture's size, on each side: the camera may move.


@dataclass(frozen=True, eq=False)
class SmoothSurface:
    """What a handful of points say about the surface. It knows nothing of a cavity in which none lies."""

    camera: Camera
    points: np.ndarray

    def mesh(self) -> Mesh:
        """The likeliest surface, over the picture and a margin."""
        low, high = _view(self.camera)
        grid = _grid(low, high, (high - low).max() / _MAX_CELLS * 1.5)
        slopes = grid.reshape(-1, 2)
        places, weights = slopes * self._distance, self._weights
        means, variances = [], []
        for height in _RELIEF_HEIGHTS_MM:
            mean, explained = self._predict(places, height)
            means.append(mean)
            variances.append(
                np.square(_dome(places)).sum(axis=1) + height**2 - np.square(explained).sum(axis=0)
            )
        depths = weights @ means
        deviations = np.sqrt(weights @ (np.maximum(variances, 0) + (means - depths) ** 2))
        return _grid_mesh(self.camera, grid, depths, deviations, "fitted")

    def draw_depths(self, points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """(count, n): how far behind (n, 3) points, in mm along the camera's axis, the surface may lie."""
        slopes, depths = self.camera.slopes(points)
        places, draws = slopes * self._distance, []
        for height, number in zip(_RELIEF_HEIGHTS_MM, random.multinomial(count, self._weights), strict=True):
            if number:
                mean, explained = self._predict(places, height)
                covariance = _covariance(places, places, height) - explained.T @ explained
                root = np.linalg.cholesky(covariance + 1e-4 * np.eye(len(places)))
                draws.append(mean + random.standard_normal((number, len(places))) @ root.T)
        return random.permutation(np.concatenate(draws)) - depths

    @cached_property
    def _distance(self) -> float:
        return float(self.camera.slopes(self.points)[1].mean())

    @cached_property
    def _known(self) -> tuple[np.ndarray, np.ndarray]:
        """The points' places across the view, and how much deeper they lie than a usual dome."""
        slopes, depths = self.camera.slopes(self.points)
        return slopes * self._distance, depths - self._usual(slopes * self._distance)

    @cached_property
    def _weights(self) -> np.ndarray:
        """The probability of each of `_RELIEF_HEIGHTS_MM`."""
        logs = -0.5 * (np.log(_RELIEF_HEIGHTS_MM / _USUAL_RELIEF_MM) / _RELIEF_LOG_DEVIATION) ** 2
        for number, height in enumerate(_RELIEF_HEIGHTS_MM):
            whitening = self._whitening(height)
            logs[number] += (
                np.log(whitening.diagonal()).sum() - 0.5 * np.square(whitening @ self._known[1]).sum()
            )
        weights = np.exp(logs - logs.max())
        return weights / weights.sum()

    def _usual(self, places: np.ndarray) -> np.ndarray:
        return self._distance + _CURVATURE / 2 * np.square(places).sum(axis=1)

    def _whitening(self, height: float) -> np.ndarray:
        places = self._known[0]
        noise = POINTER_NOISE_MM**2 * np.eye(len(places))
        return np.linalg.inv(np.linalg.cholesky(_covariance(places, places, height) + noise))

    def _predict(self, places: np.ndarray, height: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean depths, and a root of the covariance that the points explain."""
        whitening = self._whitening(height)
        explained = whitening @ _covariance(self._known[0], places, height)
        return self._usual(places) + (whitening @ self._known[1]) @ explained, explained


def mesh_through(points: np.ndarray, camera: Camera) -> Mesh:
    """The surface that a sweep or a depth camera's (n, 3) points show, within their outline."""
    from scipy.spatial import KDTree

    slopes, depths = camera.slopes(points)
    low, high = _view(camera)
    seen = ((slopes > low) & (slopes < high)).all(axis=1)
    if seen.sum() < MIN_POINTS:
        raise InputError(
            f"{seen.sum()} of the {len(points)} points lie in the camera's view; expected at least {MIN_POINTS}. "
            "Are they in the coordinate system that was named?"
        )
    distance = float(np.median(depths[seen]))
    places = slopes[seen] * distance
    step = max(0.8, np.ptp(places, axis=0).max() / _MAX_CELLS)
    places, depths, counts = _averaged_by_cell(places, depths[seen], step)
    if len(places) < MIN_POINTS or np.linalg.svdvals(places - places.mean(axis=0))[1] < np.sqrt(len(places)):
        raise InputError("the points lie too near one line or one spot; expected them spread over an area")

    grid = _grid(places.min(axis=0) - step, places.max(axis=0) + step, step)
    outline = np.zeros(grid.shape[:2], np.uint8)
    cv2.fillConvexPoly(outline, cv2.convexHull(np.rint((places - grid[0, 0]) / step).astype(np.int32)), 1)
    covered = cv2.dilate(outline, np.ones((3, 3), np.uint8)).ravel() > 0
    nodes = grid.reshape(-1, 2)[covered]
    gaps, nearest = map(np.asarray, KDTree(places).query(nodes, min(_NEIGHBOURS, len(places))))
    found, deviations = np.full((2, covered.size), np.nan)
    noise = POINTER_NOISE_MM**2 / np.minimum(counts, 9)
    found[covered], deviations[covered] = _krige(
        places[nearest] - nodes[:, None], depths[nearest], noise[nearest]
    )
    found[np.flatnonzero(covered)[gaps[:, 0] > _MAX_GAP_MM]] = np.nan
    return _grid_mesh(camera, grid / distance, found, deviations, "points")


def _averaged_by_cell(places: np.ndarray, depths: np.ndarray, step: float) -> tuple[np.ndarray, ...]:
    """The mean place and depth of the foremost layer of points in each square, and how many they are."""
    rows, columns = ((places - places.min(axis=0)) / step).astype(int).T
    front = np.full((rows.max() + 1, columns.max() + 1), np.inf, np.float32)
    np.minimum.at(front, (rows, columns), depths)
    around = cv2.erode(front, np.ones((9, 9), np.uint8))
    kept = (depths < front[rows, columns] + 3) & (depths < around[rows, columns] + _FAR_SIDE_MM)
    _, cells, counts = np.unique(
        (rows * front.shape[1] + columns)[kept], return_inverse=True, return_counts=True
    )
    x, y, z = (np.bincount(cells, values[kept]) / counts for values in (*places.T, depths))
    return np.c_[x, y], z, counts


def _krige(offsets: np.ndarray, depths: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's depth and its deviation, from its k neighbours at (n, k, 2) offsets.

    The relief's height is estimated for each node, so that smooth cortex is smoothed and a wall stays steep.
    """
    identity, mean = np.eye(depths.shape[1]), depths.mean(axis=1)
    trend = np.concatenate([np.ones_like(offsets[..., :1]), offsets], axis=-1)
    detrend = identity - trend @ np.linalg.solve(trend.mT @ trend + 1e-6 * np.eye(3), trend.mT)
    centred, correlation = depths - mean[:, None], _correlation(_separations(offsets, offsets))
    excess = np.einsum("ni,nij,nj->n", centred, detrend, centred) - np.einsum("nii,ni->n", detrend, noise)
    variance = np.maximum(excess / np.einsum("nij,nij->n", detrend, correlation), 0.5**2)
    level = 100 + variance  # The variance of the local mean. The slope's is 1.
    among = variance[:, None, None] * correlation + level[:, None, None] + offsets @ offsets.mT
    towards = variance[:, None] * _correlation(lengths(offsets)) + level[:, None]
    weights = np.linalg.solve(among + identity * noise[:, None], towards[..., None])[..., 0]
    left = variance + level - (weights * towards).sum(axis=1)
    return mean + (weights * centred).sum(axis=1), np.sqrt(np.maximum(left, 0))


def _separations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    across, down = (first[..., :, None, axis] - second[..., None, :, axis] for axis in (0, 1))
    return np.sqrt(across**2 + down**2)


def _correlation(distances: np.ndarray) -> np.ndarray:
    """Exponential: a smoother kernel is too sure of itself beside a sulcus or a cavity's wall."""
    return np.exp(-distances / _RELIEF_WIDTH_MM)


def _dome(places: np.ndarray) -> np.ndarray:
    """Depths for one standard deviation of a dome's distance, two slopes, curvature and two saddles."""
    x, y = places.T
    bowl, saddles = (x * x + y * y) / 2, np.c_[x * y, (x * x - y * y) / 2]
    return np.c_[np.full(len(x), 100), x, y, _CURVATURE_DEVIATION * bowl, _SADDLE_DEVIATION * saddles]


def _covariance(first: np.ndarray, second: np.ndarray, height: float) -> np.ndarray:
    return _dome(first) @ _dome(second).T + height**2 * _correlation(_separations(first, second))


def _view(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest slopes of the picture with its margin."""
    slopes = camera.lens.slopes(corners(camera.lens.shape))
    margin = _MARGIN * np.ptp(slopes, axis=0)
    return slopes.min(axis=0) - margin, slopes.max(axis=0) + margin


def _grid(low: np.ndarray, high: np.ndarray, step: float) -> np.ndarray:
    """(rows, columns, 2) places as x and y."""
    return np.stack(np.meshgrid(*(np.arange(a, b + step, step) for a, b in zip(low, high, strict=True))), -1)


def _grid_mesh(
    camera: Camera, slopes: np.ndarray, depths: np.ndarray, deviations: np.ndarray, kind: SurfaceKind
) -> Mesh:
    faces = grid_faces(slopes.shape)
    faces = faces[(depths[faces] > 0).all(axis=1)]
    vertices = camera.points(slopes.reshape(-1, 2), depths)
    return Mesh(*without_unused(vertices, faces), deviations[faces].mean(axis=1).astype(np.float32), kind)
