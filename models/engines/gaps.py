"""What a graph that looks at neighbours sees where a pixel has no reading: the mean of the nearest that have."""

import math

import numpy as np

from ...core.kernels import gpu, simd
from ...core.kernels.gpu import Array
from ...core.kernels.parallel import inlined
from ...core.kernels.pixel_kernel import PixelKernel, Tiles

FILL_REACH = 4  # Pixels. No network of ours looks further.
_FILL_NEIGHBOURS = 8


def filled_planes(data: Array) -> Array:
    """(rows, bands, columns) as (bands, rows, columns) with its gaps filled, on the same device."""
    rows, bands, columns = data.shape
    planes = gpu.empty_on_same_device(data, (bands, rows, columns))
    _fill_planes(data.shape, data, planes)
    return planes


@PixelKernel
def _fill_planes(row: int, column: int, _: Tiles, data: Array, planes: Array) -> None:
    for band in range(data.shape[1]):
        simd.store(planes, (band, row, column), simd.load(data, (row, band, column)))
    fill_gaps_in_row(data, row, column, min(column + simd.LANES, data.shape[2]), planes, row, 0)


@inlined
def fill_gaps_in_row(
    data: Array, row: int, left: int, right: int, planes: Array, line: int, shift: int
) -> None:
    """Write the filling of each gap from `left` up to `right` to planes[:, line, its column + shift]."""
    rows, bands, columns = data.shape
    for column in range(left, right):
        if not math.isnan(data[row, 0, column]):
            continue
        # Numba would test a signed index for wrapping round, at every band.
        count, place = 0, (np.uint64(line), np.uint64(column + shift))
        for band in range(bands):
            planes[band, place[0], place[1]] = 0
        for ring in range(1, FILL_REACH + 1):
            for y in range(max(row - ring, 0), min(row + ring + 1, rows)):
                x, step = column - ring, 1 if abs(y - row) == ring else 2 * ring
                while x <= column + ring:
                    if 0 <= x < columns and not math.isnan(data[y, 0, x]):
                        for band in range(bands):
                            planes[band, place[0], place[1]] += data[np.uint64(y), band, np.uint64(x)]
                        count += 1
                    x += step
            if count >= _FILL_NEIGHBOURS:
                break
        for band in range(bands):
            total = planes[band, place[0], place[1]]
            planes[band, place[0], place[1]] = total / np.float32(count) if count else np.float32(1)
