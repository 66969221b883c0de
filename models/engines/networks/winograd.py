"""Convolutions by Winograd's minimal filtering (Lavin and Gray 2016), on tiles of 8×8 pixels.

A tile and a filter are both evaluated at 8×8 points. There the convolution is one matrix product over the channels
for each point, and interpolation gives the pixels back. For each pixel, a 3×3 filter then takes 1.8 multiplications
instead of 9, and a 5×5 filter 4 instead of 25. Only the rounding differs.

Evaluated tiles are laid out as (points, tiles, channels), and are transformed `CHUNK` channels at a time.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from ....core.kernels.parallel import Share, inlined, parallel_kernel, shared_range
from ....core.kernels.simd import LANES
from .products import block_product

TILE = 8
POINTS = TILE * TILE
CHUNK = 4 * LANES
ROWS_AT_ONCE = 6

_FINITE = np.array([0, 1, -1, 2, -2, 0.5, -0.5])  # With infinity, these points round least.

multiply_rows = block_product(ROWS_AT_ONCE, CHUNK // LANES)
_multiply_pair = block_product(2, CHUNK // LANES)


def _powers(count: int) -> np.ndarray:
    """(8, count): evaluates a polynomial's coefficients at the points. At infinity, only the highest counts."""
    return np.vstack([polynomial.polyvander(_FINITE, count - 1), np.eye(count)[-1]])


_BASIS = np.array(
    [np.append(polynomial.polyfromroots(_FINITE[point != _FINITE]), 0) for point in _FINITE]
    + [polynomial.polyfromroots(_FINITE)]
)
TO_POINTS = _BASIS.astype(np.float32)


def to_pixels(size: int) -> np.ndarray:
    """The (9 − size, 8) matrix that gives a tile's pixels back, after filters of size×size."""
    return np.ascontiguousarray(_powers(TILE + 1 - size).T, np.float32)


def evaluated_filters(layers: Sequence[np.ndarray]) -> np.ndarray:
    """Layers of (outputs, inputs, size, size) filters as (layers × points, outputs / CHUNK, inputs, CHUNK)."""
    outputs, inputs, size, _ = layers[0].shape
    along = _powers(size) / np.diag(_BASIS @ _powers(TILE).T)[:, None]
    evaluated = aligned_zeros(len(layers), POINTS, outputs * inputs)
    for weights, points in zip(layers, evaluated, strict=True):
        taps = weights.reshape(-1, CHUNK, inputs, size * size).transpose(3, 0, 2, 1).reshape(size * size, -1)
        np.matmul(np.kron(along, along).astype(np.float32), taps, out=points)
    return evaluated.reshape(-1, outputs // CHUNK, inputs, CHUNK)


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array that starts on a cache line."""
    count = int(np.prod(shape))
    spare = np.zeros(count + LANES, np.float32)
    return spare[-(spare.ctypes.data // 4) % LANES :][:count].reshape(shape)


@inlined
def transform(matrix: np.ndarray, source: Any, top: int, scratch: np.ndarray, target: Any) -> None:
    """matrix @ tile @ matrix.T for one chunk of channels, with (n, 8) `matrix` and room for a tile in `scratch`.

    `source` is (array, start, stride between pixels, stride between rows, rows); the tile starts at row `top`, and
    wraps round. `target` is (array, start, stride between its n×n pixels).
    """
    (array, start, step, row_step, rows), (into, first, stride), size = source, target, len(matrix)
    for y in range(TILE):
        row = array, start + (top + y) % rows * row_step, step
        for x in range(0, size, 2):
            _multiply_pair(
                (matrix, x * TILE, TILE), row, TILE, (scratch, (y * TILE + x) * CHUNK, CHUNK), None
            )
    for x in range(size):
        column = scratch, x * CHUNK, TILE * CHUNK
        for y in range(0, size, 2):
            pair = into, first + (y * size + x) * stride, size * stride
            _multiply_pair((matrix, y * TILE, TILE), column, TILE, pair, None)


@parallel_kernel
def multiply_points(
    share: Share, tiles: np.ndarray, filters: np.ndarray, used: int, products: np.ndarray
) -> None:
    """For each of n points, the first `used` of (n, tiles, inputs) times its filters, into (n, tiles, outputs).

    Both arrays need room for a multiple of `ROWS_AT_ONCE` tiles.
    """
    (points, chunks, inputs, _), (_, room, outputs) = filters.shape, products.shape
    for point in shared_range(share, points):
        for chunk in range(chunks):
            weights = filters, (point * chunks + chunk) * inputs * CHUNK, CHUNK
            for tile in range(point * room, point * room + used, ROWS_AT_ONCE):
                target = products, tile * outputs + chunk * CHUNK, outputs
                multiply_rows((tiles, tile * inputs, inputs), weights, inputs, target, None)
