"""Sums of a picture's channels."""

import numpy as np

from ...core.kernels import simd
from ...core.kernels.gpu import Array, empty_on_same_device
from ...core.kernels.pixel_kernel import PixelKernel, Tiles


def mixed(values: Array, matrix: np.ndarray) -> Array:
    """(rows, channels, columns) under an (outputs, channels) matrix. NaN stays NaN."""
    result = empty_on_same_device(values, (values.shape[0], len(matrix), values.shape[2]))
    _mix(values.shape, values, matrix, result)
    return result


def plane_of(values: Array, weights: np.ndarray) -> Array:
    """One weighted sum, as (rows, columns)."""
    return mixed(values, weights[None]).reshape(values.shape[0], values.shape[2])


@PixelKernel
def _mix(row: int, column: int, _: Tiles, values: Array, matrix: Array, result: Array) -> None:
    for output in range(matrix.shape[0]):
        total = simd.splat(0.0)
        for channel in range(matrix.shape[1]):
            total = simd.multiply_add(
                simd.load(values, (row, channel, column)), matrix[output, channel], total
            )
        simd.store(result, (row, output, column), total)


def product(first: Array, second: Array) -> Array:
    """The product of two (rows, columns) planes. Where either is NaN, it is 0."""
    result = empty_on_same_device(first, first.shape)
    _multiply(first.shape, first, second, result)
    return result


@PixelKernel
def _multiply(row: int, column: int, _: Tiles, first: Array, second: Array, result: Array) -> None:
    both = simd.load(first, (row, column)) * simd.load(second, (row, column))
    simd.store(result, (row, column), simd.maximum(both, 0.0))
