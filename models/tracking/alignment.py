"""Fitting a frame to a chart of texture: from nearby by optical flow, and from anywhere by features."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ...core.kernels.parallel import inlined, kernel
from .pose import CELL, Pose, nodes
from .texture import NOISE, STEP

_SIDE = CELL // STEP
_MAX_ROUNDS = 12
_SETTLED = 0.35  # Pixels. After a smaller step, the next would be lost in noise.
_RECOGNISED = 0.7  # The correlation of a cell with the chart.
_MIN_SHARE = 0.2  # Of the cells that have a pattern.
_MIN_CELLS = 12
_TENSION = 0.002
_RIGIDITY = 0.04
_FAINT = 1.0
_SWEEPS = 8
_MIN_INLIERS = 6
_MAX_ZOOM = 2.0
_ANGLES = np.linspace(0, np.pi, 8, endpoint=False)
_DIRECTIONS = np.c_[np.cos(_ANGLES) ** 2, np.sin(2 * _ANGLES), np.sin(_ANGLES) ** 2]


class Fit(NamedTuple):
    pose: Pose
    share: float  # Of the chart's patterned cells in view, those that were recognised. 0 if they are few.
    sharpness: float  # Fine detail relative to the chart's, in the worst direction.

    @property
    def holds(self) -> bool:
        return self.share >= _MIN_SHARE


class Features(NamedTuple):
    places: np.ndarray  # (n, 2) in cube pixels.
    descriptors: np.ndarray


def align(chart: np.ndarray, texture: np.ndarray, pose: Pose) -> Fit:
    """Refine a pose that is within about three pixels: Lucas–Kanade per cell, tied together as by Horn–Schunck."""
    for turn in itertools.count(1):
        sums, recognised = np.zeros((11, *pose.recognised.shape)), np.empty_like(pose.recognised)
        _sum_cells(pose.read(chart), texture, sums)
        share, sharpness = _judge(sums, recognised, _DIRECTIONS)
        affine, bend = pose.affine.copy(), pose.bend.copy()
        step = _improve(sums, nodes(pose.shape), affine, bend)
        pose = Pose(pose.view, pose.shape, affine, bend, recognised)
        if not 1 / _MAX_ZOOM < (zoom := pose.zoom) < _MAX_ZOOM or share < _MIN_SHARE * min((turn - 1) / 4, 1):
            break
        if step < _SETTLED or turn == _MAX_ROUNDS:
            # An enlarged chart lacks detail that any frame has; a shrunk one has a little more.
            return Fit(pose, share, sharpness / max(zoom, zoom**0.5))
    return Fit(pose, 0.0, 0.0)


def features_of(texture: np.ndarray) -> Features:
    """Of a frame's texture or of a chart."""
    left, top, width, height = cv2.boundingRect((~np.isnan(texture)).view(np.uint8))
    picture = cv2.GaussianBlur(np.nan_to_num(texture[top : top + height, left : left + width]), (0, 0), 0.6)
    sift = cv2.SIFT.create(600, contrastThreshold=0.02, enable_precise_upscale=True)
    points, descriptors = sift.detectAndCompute((127 * picture + 128).astype(np.uint8), None)
    places = np.reshape([point.pt[::-1] for point in points], (-1, 2)) + np.array([top, left])
    return Features((places + 0.5) * STEP - 0.5, descriptors)


def search(chart: np.ndarray, known: Features, texture: np.ndarray, like: Pose) -> Fit | None:
    """The frame's fit to a chart with the features `known`, after any shift, turn or zoom. `like` names the view."""
    seen = features_of(texture)
    if min(len(seen.places), len(known.places)) < _MIN_INLIERS:
        return None
    pairs = [
        (best.queryIdx, best.trainIdx)
        for best, second in cv2.BFMatcher().knnMatch(seen.descriptors, known.descriptors, 2)
        if best.distance < 0.85 * second.distance
    ]
    if len(pairs) < _MIN_INLIERS:
        return None
    here, there = (
        features.places[list(at)]
        for features, at in zip((seen, known), zip(*pairs, strict=True), strict=True)
    )
    affine, inliers = cv2.estimateAffinePartial2D(here, there, ransacReprojThreshold=4)
    if affine is None or inliers.sum() < _MIN_INLIERS or np.linalg.det(affine[:, :2]) < _MAX_ZOOM**-2:
        return None
    fit = align(chart, texture, replace(like, affine=affine, bend=_bend_from(here, there, affine, like)))
    return fit if fit.holds else None


def _bend_from(here: np.ndarray, there: np.ndarray, affine: np.ndarray, like: Pose) -> np.ndarray:
    """Brain shift and perspective leave more than optical flow can reach, so the nearest features set the start."""
    rest = (there - affine[:, 2]) @ np.linalg.inv(affine[:, :2]).T - here
    near = np.linalg.norm(rest, axis=1) < CELL
    distances = np.square(nodes(like.shape)[:, :, None] - here[near]).sum(axis=-1)
    return np.median(rest[near][distances.argsort(axis=-1)[..., :5]], axis=2)


@kernel
def _sum_cells(known: np.ndarray, seen: np.ndarray, sums: np.ndarray) -> None:
    """Per node: the chart's structure tensor (3) and its slopes times the error (2), the frame's structure
    tensor (3), and both energies with their product (3). Slopes are per texture pixel.
    """
    rows, columns = seen.shape
    lines = np.empty((11, columns), np.float32)
    zero, half = np.float32(0), np.float32(0.5)
    for top in range(0, rows, _SIDE):
        lines[:] = 0
        for row in range(max(top, 1), min(top + _SIDE, rows - 1)):
            for x in range(1, columns - 1):
                a, b = known[row, x], seen[row, x]
                down = half * (known[row + 1, x] - known[row - 1, x])
                across = half * (known[row, x + 1] - known[row, x - 1])
                seen_down = half * (seen[row + 1, x] - seen[row - 1, x])
                seen_across = half * (seen[row, x + 1] - seen[row, x - 1])
                if np.isnan(a + down + across):
                    a = b = down = across = seen_down = seen_across = zero
                error = (b - a) / (np.float32(1) + (b - a) * (b - a))  # Whatever is new in view pulls less.
                lines[0, x] += down * down
                lines[1, x] += down * across
                lines[2, x] += across * across
                lines[3, x] += down * error
                lines[4, x] += across * error
                lines[5, x] += seen_down * seen_down
                lines[6, x] += seen_down * seen_across
                lines[7, x] += seen_across * seen_across
                lines[8, x] += a * a
                lines[9, x] += b * b
                lines[10, x] += a * b
        for kind in range(11):
            for cell in range(-(-columns // _SIDE)):
                sums[kind, top // _SIDE + 1, cell + 1] = lines[kind, cell * _SIDE : (cell + 1) * _SIDE].sum()


@kernel
def _judge(sums: np.ndarray, recognised: np.ndarray, directions: np.ndarray) -> tuple[float, float]:
    """Mark the cells that match, and weigh the first five sums by how well. Returns a fit's share and sharpness.

    Sharpness is the least ratio, over directions, of the squared slope per squared contrast.
    """
    count = patterned = 0
    total, noise = np.zeros(len(sums)), NOISE * _SIDE**2
    for row, column in np.ndindex(recognised.shape):
        cell = sums[:, row, column]
        correlation = 2 * cell[10] / (cell[8] + cell[9] + noise)
        recognised[row, column] = correlation > _RECOGNISED
        count += correlation > _RECOGNISED
        patterned += cell[8] > 2 * noise
        # A faint vessel counts nearly as much as a bold edge, which may be a shadow's.
        weight = min(max(2 * correlation - 0.6, 0), 1) ** 2 / (cell[0] + cell[2] + _FAINT)
        for kind in range(len(cell)):
            total[kind] += cell[kind] * (correlation > 0.5)
            cell[kind] *= weight / STEP ** (2 if kind < 3 else 1)
    if count < _MIN_CELLS:
        return 0.0, 0.0
    sharpness = np.inf
    for yy, yx, xx in directions:
        seen, known = (
            yy * total[5] + yx * total[6] + xx * total[7],
            yy * total[0] + yx * total[1] + xx * total[2],
        )
        sharpness = min(sharpness, seen / (known + 1e-9))
    return count / max(patterned, 1), sharpness * total[8] / total[9]


@kernel
def _improve(sums: np.ndarray, places: np.ndarray, affine: np.ndarray, bend: np.ndarray) -> float:
    """One Gauss–Newton step, in place. Returns its size in pixels. What an affine map can explain goes into that."""
    cells, system = bend.shape[:2], np.zeros((6, 7))
    for row, column in np.ndindex(cells):
        basis = places[row, column, 0], places[row, column, 1], 1.0
        for i in range(6):
            system[i, 6] += basis[i % 3] * sums[3 + i // 3, row, column]
            for j in range(6):
                system[i, j] += basis[i % 3] * basis[j % 3] * sums[i // 3 + j // 3, row, column]
    _eliminate(system)
    change = system[:, 6]
    moves, wanted = np.empty_like(bend), np.empty_like(bend)
    for row, column in np.ndindex(cells):
        for axis in range(2):
            y, x, constant = change[3 * axis], change[3 * axis + 1], change[3 * axis + 2]
            common = y * places[row, column, 0] + x * places[row, column, 1] + constant
            moves[row, column, axis] = common - bend[row, column, axis]
        for axis in range(2):
            wanted[row, column, axis] = sums[3 + axis, row, column]
            for other in range(2):
                wanted[row, column, axis] -= sums[axis + other, row, column] * moves[row, column, other]
    _relax(sums, wanted, bend)
    for axis in range(2):
        y, x = affine[axis, 0], affine[axis, 1]
        for i in range(3):
            affine[axis, i] += y * change[i] + x * change[3 + i]
    squares = trust = 1e-12
    for row, column in np.ndindex(cells):
        for axis in range(2):
            squares += sums[0, row, column] * (moves[row, column, axis] + bend[row, column, axis]) ** 2
        trust += sums[0, row, column]
    return np.sqrt(squares / trust)


@inlined
def _eliminate(system: np.ndarray) -> None:
    """Gauss–Jordan on an augmented, positive semidefinite matrix. Numba's solver would load LAPACK at start-up."""
    size = len(system)
    for i in range(size):
        system[i, i] += 1e-3
        pivot = system[i, i]
        for j in range(size + 1):
            system[i, j] /= pivot
        for other in range(size):
            factor = system[other, i] * (other != i)
            for j in range(size + 1):
                system[other, j] -= factor * system[i, j]


@kernel
def _relax(sums: np.ndarray, wanted: np.ndarray, bend: np.ndarray) -> None:
    """Gauss–Seidel: each node goes where its cell asks, as far as it is sure, and else where a thin plate under
    some tension would put it.
    """
    rows, columns, _ = bend.shape
    curvature = np.zeros_like(bend)
    for row in range(rows):
        for column in range(columns):
            for i, j in _neighbours(row, column, rows, columns):
                for axis in range(2):
                    curvature[row, column, axis] += bend[i, j, axis] - bend[row, column, axis]
    resistance = 4 * _TENSION + 20 * _RIGIDITY
    for _ in range(_SWEEPS):
        for row in range(rows):
            for column in range(columns):
                yy, yx, xx = sums[0, row, column], sums[1, row, column], sums[2, row, column]
                down, across = bend[row, column, 0], bend[row, column, 1]
                y = wanted[row, column, 0] - yy * down - yx * across + _TENSION * curvature[row, column, 0]
                x = wanted[row, column, 1] - yx * down - xx * across + _TENSION * curvature[row, column, 1]
                for i, j in _neighbours(row, column, rows, columns):
                    y -= _RIGIDITY * (curvature[i, j, 0] - curvature[row, column, 0])
                    x -= _RIGIDITY * (curvature[i, j, 1] - curvature[row, column, 1])
                yy, xx = yy + resistance, xx + resistance
                scale = 1 / (yy * xx - yx * yx)
                for axis, move in enumerate(((xx * y - yx * x) * scale, (yy * x - yx * y) * scale)):
                    bend[row, column, axis] += move
                    curvature[row, column, axis] -= 4 * move
                    for i, j in _neighbours(row, column, rows, columns):
                        curvature[i, j, axis] += move


@inlined
def _neighbours(row: int, column: int, rows: int, columns: int) -> tuple[tuple[int, int], ...]:
    """Beyond the edge, a node is its own neighbour."""
    above, below, left, right = (
        max(row - 1, 0),
        min(row + 1, rows - 1),
        max(column - 1, 0),
        min(column + 1, columns - 1),
    )
    return (above, column), (below, column), (row, left), (row, right)
