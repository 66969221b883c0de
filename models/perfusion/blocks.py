"""A cube as the mean spectra of blocks of 4×4 pixels. Light spreads about that far in tissue, and one pixel is noisy.

A block is described by its planes: the estimator's coordinates, then the log of its brightness. Only its first and
third rows are read, which halves the time: aligning the bands has already mixed the other two into them.
"""

import cv2
import numpy as np

from ...camera.cube import Cube
from ...core.kernels import simd
from ...core.kernels.parallel import Share, inlined, kernel, parallel_kernel, shared_range
from ...core.kernels.simd import LANES, Vector
from ..tracking.pose import CELL
from .estimator import COORDINATES, Estimator

BLOCK_SIDE = 4
PLANES = COORDINATES + 1
_MIN_USABLE = 5  # Of the eight pixels that are read.
_GLARE_RIM = np.ones((3, 3), np.uint8)
_BORDER = 0.3  # Pixels by which a block may jut out of the baseline's picture.


def usable_pixels(cube: Cube) -> np.ndarray:
    """uint8 (rows, columns): 1 where a pixel and its neighbours have a reading."""
    return cv2.erode(cube.readable.view(np.uint8), _GLARE_RIM)


def blocks_of(
    cube: Cube, usable: np.ndarray, estimator: Estimator, top: int = 0, left: int = 0
) -> np.ndarray:
    """float32 (planes, rows // 4, columns // 4), from this pixel on. The last is NaN where too few are usable."""
    shape = (cube.shape[0] - top) // BLOCK_SIDE, (cube.shape[1] - left) // BLOCK_SIDE
    planes = np.empty((PLANES, *shape), np.float32)
    _describe_blocks(
        cube.data, cube.brightness, usable, top, left, estimator.used, estimator.packed_basis, planes
    )
    np.log(planes[-1], out=planes[-1])
    return planes


def sliding_blocks(cube: Cube, estimator: Estimator) -> np.ndarray:
    """float32 (rows − 3, columns − 3, 16): the planes of the block that starts at each pixel, padded to a vector.

    However the tissue moves, one of them then covers just what a later frame's block does.
    """
    usable, (rows, columns) = usable_pixels(cube), np.subtract(cube.shape, BLOCK_SIDE - 1)
    table = simd.aligned_empty(rows * columns * LANES).reshape(rows, columns, -1)
    table[..., PLANES:] = 0
    for top, left in np.ndindex(BLOCK_SIDE, BLOCK_SIDE):
        planes = blocks_of(cube, usable, estimator, top, left)
        table[top::BLOCK_SIDE, left::BLOCK_SIDE, :PLANES] = np.moveaxis(planes, 0, -1)
    return table


def enlarged(planes: np.ndarray, known: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Planes of blocks at the size of `usable`. NaN where the block is not `known`, or the pixel not usable."""
    result = np.empty((len(planes), *usable.shape), np.float32)
    _enlarge(planes, known, usable, result)
    return result


@inlined
def _log(ratio: Vector) -> Vector:
    """To 0.0001 from 0.2 to 5, as far as a band of tissue gets from the spectrum's RMS. NaN below 0."""
    root = simd.sqrt(ratio)
    z = (root - 1.0) / (root + 1.0)
    return z * (4.0 + z * z * (4 / 3 + z * z * (4 / 5 + z * z * (4 / 7))))


@inlined
def _across_blocks(lines: np.ndarray, line: int, block: int) -> Vector:
    a, b, c, d = simd.load_interleaved(lines, (line, block * BLOCK_SIDE), (0, 1, 2, 3))
    return a + b + c + d


@parallel_kernel
def _describe_blocks(
    share: Share,
    data: np.ndarray,
    brightness: np.ndarray,
    usable: np.ndarray,
    top: int,
    left: int,
    bands: np.ndarray,
    basis: np.ndarray,
    planes: np.ndarray,
) -> None:
    """All but the log of the brightness."""
    columns = planes.shape[2] * BLOCK_SIDE
    # The two rows' weights, their usable pixels, and then each band's weighted sum.
    lines = np.zeros((3 + len(bands), columns + BLOCK_SIDE * LANES), np.float32)
    logs, coordinates = simd.new_tile(len(bands)), simd.new_tile(COORDINATES)
    for block_row in shared_range(share, planes.shape[1]):
        row = top + block_row * BLOCK_SIDE
        for column in range(0, columns, LANES):
            first, second = (row, left + column), (row + 2, left + column)
            simd.store(lines, (0, column), simd.load(brightness, first) * simd.load(usable, first))
            simd.store(lines, (1, column), simd.load(brightness, second) * simd.load(usable, second))
            simd.store(lines, (2, column), simd.load(usable, first) + simd.load(usable, second))
        for number, band in enumerate(bands):
            for column in range(0, columns, LANES):
                total = simd.splat(0.0)
                for line in range(2):
                    weight = simd.load(lines, (line, column))
                    value = simd.load(data, (row + 2 * line, band, left + column))
                    simd.prefetch(data, (row + 2 * line, band, column + 2 * data.shape[2]))
                    total += simd.if_less(0.0, weight, weight * value, 0.0)
                simd.store(lines, (3 + number, column), total)
        for block in range(0, planes.shape[2], LANES):
            weight, count = (
                _across_blocks(lines, 0, block) + _across_blocks(lines, 1, block),
                _across_blocks(lines, 2, block),
            )
            simd.store(
                planes,
                (COORDINATES, block_row, block),
                simd.if_less(count, _MIN_USABLE, np.nan, weight / count),
            )
            scale = 1.0 / weight
            for number in range(len(bands)):
                simd.store(logs, (number,), _log(_across_blocks(lines, 3 + number, block) * scale))
            simd.matrix_product(basis, logs, coordinates)
            for axis in range(COORDINATES):
                simd.store(planes, (axis, block_row, block), simd.load(coordinates, (axis,)))


@kernel
def _enlarge(planes: np.ndarray, known: np.ndarray, usable: np.ndarray, result: np.ndarray) -> None:
    """Linearly. The pixels beyond the last whole block take its value."""
    (count, rows, blocks), columns = planes.shape, result.shape[2]
    across = np.empty((count + 1, rows, (blocks + 1) * BLOCK_SIDE), np.float32)  # The last is `known`.
    for row in range(rows):
        for block in range(blocks + 1):
            own, start = min(block, blocks - 1), block * BLOCK_SIDE
            for plane in range(count):
                value = planes[plane, row, own]
                before = planes[plane, row, max(block - 1, 0)] - value
                after = planes[plane, row, min(block + 1, blocks - 1)] - value
                for pixel, step in enumerate((0.375 * before, 0.125 * before, 0.125 * after, 0.375 * after)):
                    across[plane, row, start + pixel] = value + step
            for pixel in range(BLOCK_SIDE):
                across[count, row, start + pixel] = known[row, own]
    for row in range(result.shape[1]):
        place = min(max((row - 1) / BLOCK_SIDE, 0), rows - 1)  # The rows that were read lie about the second.
        upper, lower, own = int(place), min(int(place) + 1, rows - 1), min(row // BLOCK_SIDE, rows - 1)
        for column in range(0, columns, LANES):
            shown = simd.load(across, (count, own, column)) * simd.load(usable, (row, column))
            for plane in range(count):
                near = simd.load(across, (plane, upper, column))
                near += (simd.load(across, (plane, lower, column)) - near) * (place - upper)
                simd.store(result, (plane, row, column), simd.if_less(0.0, shown, near, np.nan))


@kernel
def sample_blocks(table: np.ndarray, sources: np.ndarray, planes: np.ndarray) -> None:
    """Fill a later frame's `planes` from `sliding_blocks`. `sources` is where its nodes lie in that picture."""
    middle, last = (BLOCK_SIDE - 1) / 2, (table.shape[0] - 1, table.shape[1] - 1)
    found, line = simd.new_tile(1), np.empty(sources.shape[1:])
    for row in range(planes.shape[1]):
        y = (row * BLOCK_SIDE + middle + 0.5) / CELL + 0.5
        for node in range(len(line)):
            for axis in range(2):
                above, below = sources[int(y), node, axis], sources[int(y) + 1, node, axis]
                line[node, axis] = above + y % 1 * (below - above) - middle
        for column in range(planes.shape[2]):
            x = (column * BLOCK_SIDE + middle + 0.5) / CELL + 0.5
            node = int(x)
            down = line[node, 0] + (x - node) * (line[node + 1, 0] - line[node, 0])
            across = line[node, 1] + (x - node) * (line[node + 1, 1] - line[node, 1])
            if not (-_BORDER < down < last[0] + _BORDER and -_BORDER < across < last[1] + _BORDER):
                planes[:, row, column] = np.nan
                continue
            down, across = min(max(down, 0), last[0] - 1e-3), min(max(across, 0), last[1] - 1e-3)
            top, left = int(down), int(across)
            for corner in range(4):
                simd.prefetch(table, (top + corner // 2, left + 4 * BLOCK_SIDE + corner % 2, 0))
            upper, lower = simd.load(table, (top, left, 0)), simd.load(table, (top + 1, left, 0))
            upper += (simd.load(table, (top, left + 1, 0)) - upper) * (across - left)
            lower += (simd.load(table, (top + 1, left + 1, 0)) - lower) * (across - left)
            simd.store(found, (0,), upper + (lower - upper) * (down - top))
            for plane in range(PLANES):
                planes[plane, row, column] = found[0, plane]
