"""A cube as the mean spectra of blocks of 4×4 pixels. Light spreads about that far in tissue, and one pixel is noisy.

A block is described by its planes: the estimator's coordinates, then the log of its brightness.
"""

import cv2
import numpy as np

from ...camera.cube import Cube
from ...core.kernels import simd
from ...core.kernels.parallel import kernel
from ..maps.blur import BLOCK_SIDE, block_means
from ..tracking.pose import CELL
from .estimator import COORDINATES, Estimator

PLANES = COORDINATES + 1
_GLARE_RIM = np.ones((3, 3), np.uint8)
_MIN_USABLE = 0.6  # Of a block's pixels.
_BORDER = 2.0  # Pixels by which a block may jut out of the baseline's picture.


def usable_pixels(cube: Cube) -> np.ndarray:
    """uint8 (rows, columns): 1 where a pixel and its neighbours have a reading."""
    return cv2.erode(cube.readable.view(np.uint8), _GLARE_RIM)


def blocks_of(cube: Cube, usable: np.ndarray, estimator: Estimator) -> np.ndarray:
    """float32 (planes, rows // 4, columns // 4). NaN where too few pixels are usable."""
    rows, columns = (size // BLOCK_SIDE for size in cube.shape)
    means, totals = block_means(cube.device_array, cube.brightness * usable)
    counts = _sums(usable)[: rows * BLOCK_SIDE : BLOCK_SIDE, : columns * BLOCK_SIDE : BLOCK_SIDE]
    planes = np.empty((PLANES, rows, columns), np.float32)
    planes[:-1] = estimator.coordinates(means)[:rows, :, :columns].swapaxes(0, 1)
    planes[-1] = _log_brightness(totals[:rows, :columns], counts)
    return planes


def sliding_blocks(cube: Cube, estimator: Estimator) -> np.ndarray:
    """float32 (rows − 3, columns − 3, 16): the planes of the block that starts at each pixel, padded to a vector.

    However the tissue moves, one of them then covers just what a later frame's block does.
    """
    usable, (rows, columns) = usable_pixels(cube), np.subtract(cube.shape, BLOCK_SIDE - 1)
    weights = cube.brightness * usable
    sums = np.stack([_sums(np.nan_to_num(band) * weights) for band in cube.data.swapaxes(0, 1)], axis=1)
    table = simd.aligned_empty(rows * columns * simd.LANES).reshape(rows, columns, -1)
    table[..., :COORDINATES] = estimator.coordinates(sums)[:rows, :, :columns].swapaxes(1, 2)
    table[..., COORDINATES:] = _log_brightness(_sums(weights), _sums(usable))[:rows, :columns, None]
    return table


def blocks_at(table: np.ndarray, sources: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """As `blocks_of`, from `sliding_blocks`. `sources` is where each node of a later frame lies in that picture."""
    planes = np.empty((PLANES, *shape), np.float32)
    _sample(table, np.ascontiguousarray(sources, np.float64), planes)
    return planes


def enlarged(plane: np.ndarray, shape: tuple[int, int], method: int = cv2.INTER_LINEAR) -> np.ndarray:
    """One value per block at the cube's size. The pixels beyond the last whole block take its value."""
    padded = cv2.copyMakeBorder(plane, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
    return cv2.resize(padded, None, None, BLOCK_SIDE, BLOCK_SIDE, method)[: shape[0], : shape[1]]


def _sums(picture: np.ndarray) -> np.ndarray:
    return cv2.boxFilter(picture, -1, (BLOCK_SIDE,) * 2, None, (0, 0), normalize=False)


def _log_brightness(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.log(totals / np.where(counts >= _MIN_USABLE * BLOCK_SIDE**2, counts, np.float32(np.nan)))


@kernel
def _sample(table: np.ndarray, sources: np.ndarray, planes: np.ndarray) -> None:
    middle, last = (BLOCK_SIDE - 1) / 2, (table.shape[0] - 1, table.shape[1] - 1)
    found = simd.new_tile(1)
    for row in range(planes.shape[1]):
        y = (row * BLOCK_SIDE + middle + 0.5) / CELL + 0.5
        line = sources[int(y)] + y % 1 * (sources[int(y) + 1] - sources[int(y)]) - middle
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
            upper, lower = simd.load(table, (top, left, 0)), simd.load(table, (top + 1, left, 0))
            upper += (simd.load(table, (top, left + 1, 0)) - upper) * (across - left)
            lower += (simd.load(table, (top + 1, left + 1, 0)) - lower) * (across - left)
            simd.store(found, (0,), upper + (lower - upper) * (down - top))
            for plane in range(PLANES):
                planes[plane, row, column] = found[0, plane]
