"""A cube as the mean spectra of blocks of 4×4 pixels. Light spreads about that far in tissue, and one pixel is noisy.

A block is described by its planes: the estimator's coordinates, then the log of its brightness. Only its first and
third rows are read, which halves the time: aligning the bands has already mixed the other two into them.
"""

import cv2
import numpy as np

from ...camera.cube import Cube
from ...core.kernels import simd
from ...core.kernels.parallel import Share, kernel, parallel_kernel, shared_range
from ...core.kernels.simd import LANES
from ..tracking.pose import CELL
from .estimator import COORDINATES, Estimator

BLOCK_SIDE = 4
PLANES = COORDINATES + 1
_READ = np.array([[1] * BLOCK_SIDE, [0] * BLOCK_SIDE] * 2, np.float32)
_MIN_USABLE = 5  # Of the eight pixels that are read.
_GLARE_RIM = np.ones((3, 3), np.uint8)
_BORDER = 0.3  # Pixels by which a block may jut out of the baseline's picture.


def usable_pixels(cube: Cube) -> np.ndarray:
    """uint8 (rows, columns): 1 where a pixel and its neighbours have a reading."""
    return cv2.erode(cube.readable.view(np.uint8), _GLARE_RIM)


def blocks_of(cube: Cube, usable: np.ndarray, estimator: Estimator) -> np.ndarray:
    """float32 (planes, rows // 4, columns // 4). The last is NaN where too few pixels are usable."""
    rows, columns = (size // BLOCK_SIDE for size in cube.shape)
    sums = np.empty((rows, cube.bands + 2, columns), np.float32)
    _sum_blocks(cube.data, cube.brightness, usable, sums)
    planes = np.empty((PLANES, rows, columns), np.float32)
    _describe(sums, estimator, planes.swapaxes(0, 1))
    return planes


def sliding_blocks(cube: Cube, estimator: Estimator) -> np.ndarray:
    """float32 (rows − 3, columns − 3, 16): the planes of the block that starts at each pixel, padded to a vector.

    However the tissue moves, one of them then covers just what a later frame's block does.
    """
    usable, (rows, columns) = usable_pixels(cube), np.subtract(cube.shape, BLOCK_SIDE - 1)
    weights = cube.brightness * usable
    summed = *(np.nan_to_num(band) * weights for band in cube.data.swapaxes(0, 1)), weights, usable
    sums = np.stack(
        [cv2.filter2D(plane.astype(np.float32), -1, _READ, None, (0, 0)) for plane in summed], axis=1
    )
    table = simd.aligned_empty(rows * columns * LANES).reshape(rows, columns, -1)
    table[..., PLANES:] = 0
    _describe(sums[:rows, :, :columns], estimator, table[..., :PLANES].swapaxes(1, 2))
    return table


def enlarged(plane: np.ndarray, known: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """One float32 per block at the size of `usable`. NaN where the block is not `known`, or the pixel not usable."""
    across, shown = (
        cv2.resize(
            cv2.copyMakeBorder(one, 0, 0, 0, 1, cv2.BORDER_REPLICATE), None, None, BLOCK_SIDE, 1, method
        )
        for one, method in ((plane, cv2.INTER_LINEAR), (known.view(np.uint8), cv2.INTER_NEAREST))
    )
    result = np.empty(usable.shape, np.float32)
    _enlarge_down(across, shown, usable, result)
    return result


def _describe(sums: np.ndarray, estimator: Estimator, planes: np.ndarray) -> None:
    """From (rows, bands + 2, columns) sums of reflectance, brightness and pixels to (rows, planes, columns).

    `sums` is overwritten.
    """
    sums[:, -1][sums[:, -1] < _MIN_USABLE] = np.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        logs = np.log(sums, out=sums)
        bands = logs[:, :-2] if len(estimator.used) == logs.shape[1] - 2 else logs[:, estimator.used]
        np.matmul(estimator.basis, bands, out=planes[:, :-1])
        np.subtract(logs[:, -2], logs[:, -1], out=planes[:, -1])


@parallel_kernel
def _sum_blocks(
    share: Share, data: np.ndarray, brightness: np.ndarray, usable: np.ndarray, sums: np.ndarray
) -> None:
    _, bands, columns = data.shape
    lines = np.zeros((3, columns + BLOCK_SIDE * LANES), np.float32)  # Two rows' weights, and their sum.
    for block in shared_range(share, len(sums)):
        top = block * BLOCK_SIDE
        for column in range(0, columns, LANES):
            for line in range(2):
                place = (top + 2 * line, column)
                simd.store(lines, (line, column), simd.load(brightness, place) * simd.load(usable, place))
        for channel in range(bands + 2):
            for column in range(0, columns, LANES):
                total = simd.splat(0.0)
                for line in range(2):
                    term = weight = simd.load(lines, (line, column))
                    if channel < bands:
                        term = weight * simd.load(data, (top + 2 * line, channel, column))
                        simd.prefetch(data, (top + 2 * line, channel, column + 2 * columns))
                    total += simd.if_less(0.0, weight, term if channel <= bands else simd.splat(1.0), 0.0)
                simd.store(lines, (2, column), total)
            for column in range(0, sums.shape[2], LANES):
                a, b, c, d = simd.load_interleaved(lines, (2, column * BLOCK_SIDE), (0, 1, 2, 3))
                simd.store(sums, (block, channel, column), a + b + c + d)


@kernel
def _enlarge_down(across: np.ndarray, shown: np.ndarray, usable: np.ndarray, result: np.ndarray) -> None:
    last = len(across) - 1
    for row in range(len(result)):
        place = min(max((row - 1) / BLOCK_SIDE, 0), last)  # The rows that were read lie about the second.
        upper, lower, own = int(place), min(int(place) + 1, last), min(row // BLOCK_SIDE, last)
        for column in range(0, result.shape[1], LANES):
            value = simd.load(across, (upper, column))
            value += (simd.load(across, (lower, column)) - value) * (place - upper)
            wanted = simd.load(shown, (own, column)) * simd.load(usable, (row, column))
            simd.store(result, (row, column), simd.if_less(0.0, wanted, value, np.nan))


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
