"""Searches over `Registration.placed`, the visible surface as a picture of points."""

import math

import numpy as np

from ..core.kernels.parallel import inlined, kernel

_PATH_STEP_MM = 1.5  # Finer steps would follow the surface's noise.


@kernel
def nearest_placed(
    placed: np.ndarray, points: np.ndarray, pixels: np.ndarray, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For (n, 3) points: the nearest placed pixel within `reach` of `pixels`, and its distance in mm, or NaN."""
    rows, columns, _ = placed.shape
    found, distances = np.full((len(points), 2), np.nan), np.full(len(points), np.nan)
    for number in range(len(points)):
        if not reach[number] >= 0:
            continue
        x, y, z = points[number]
        best, row, column = np.inf, int(pixels[number, 0] + 0.5), int(pixels[number, 1] + 0.5)
        radius = math.ceil(reach[number])
        while True:  # From coarse to fine.
            step, top, left = radius // 4 + 1, row, column
            radius = -(-radius // step) * step
            for r in range(top - radius, top + radius + 1, step):
                for c in range(left - radius, left + radius + 1, step):
                    if 0 <= r < rows and 0 <= c < columns:
                        square = (placed[r, c, 0] - x) ** 2 + (placed[r, c, 1] - y) ** 2
                        square += (placed[r, c, 2] - z) ** 2
                        if square < best:
                            best, row, column = square, r, c
            if step == 1:
                break
            radius = step - 1
        if best < np.inf:
            found[number, 0], found[number, 1], distances[number] = row, column, math.sqrt(best)
    return found, distances


@kernel
def path_lengths(placed: np.ndarray, pixels: np.ndarray, targets: np.ndarray, pixel_mm: float) -> np.ndarray:
    """From each pixel to the target that is nearest in space, over the surface, straight in the picture."""
    ends = np.empty((3, len(targets)), np.float32)
    for number in range(len(targets)):
        for axis in range(3):
            ends[axis, number] = np.nan_to_num(placed[targets[number, 0], targets[number, 1], axis], nan=1e9)
    paths, squares = np.full(len(pixels), np.nan), np.empty(len(targets), np.float32)
    order = squares.view(
        np.int32
    )  # Positive floats sort as their bits do, and a minimum of those vectorises.
    for number in range(len(pixels)):
        row, column = pixels[number]
        x, y, z = _point_at(placed, row, column)
        for other in range(len(targets)):
            squares[other] = (ends[0, other] - x) ** 2 + (ends[1, other] - y) ** 2 + (ends[2, other] - z) ** 2
        least, nearest = np.int32(2**31 - 1), 0
        for other in range(len(targets)):
            least = min(least, order[other])
        while nearest < len(targets) and order[nearest] != least:
            nearest += 1
        if nearest == len(targets) or not squares[nearest] < 1e12:
            continue
        down, across = targets[nearest, 0] - row, targets[nearest, 1] - column
        steps, length = int(math.hypot(down, across) * pixel_mm / _PATH_STEP_MM) + 1, 0.0
        for step in range(1, steps + 1):
            a, b, c = _point_at(placed, row + down * step / steps, column + across * step / steps)
            if not math.isnan(a):
                length += math.sqrt((a - x) ** 2 + (b - y) ** 2 + (c - z) ** 2)
                x, y, z = a, b, c
        paths[number] = length
    return paths


@inlined
def _point_at(placed: np.ndarray, row: float, column: float) -> tuple[np.float32, np.float32, np.float32]:
    """Interpolated between four pixels; the nearest one's if one of them sees no surface."""
    r, c = min(int(row), placed.shape[0] - 2), min(int(column), placed.shape[1] - 2)
    down, across = np.float32(row - r), np.float32(column - c)
    x = _between(placed, r, c, 0, down, across)
    if math.isnan(x):
        r, c = r + (down > 0.5), c + (across > 0.5)
        return placed[r, c, 0], placed[r, c, 1], placed[r, c, 2]
    return x, _between(placed, r, c, 1, down, across), _between(placed, r, c, 2, down, across)


@inlined
def _between(
    placed: np.ndarray, r: int, c: int, axis: int, down: np.float32, across: np.float32
) -> np.float32:
    upper = placed[r, c, axis] + across * (placed[r, c + 1, axis] - placed[r, c, axis])
    lower = placed[r + 1, c, axis] + across * (placed[r + 1, c + 1, axis] - placed[r + 1, c, axis])
    return upper + down * (lower - upper)
