"""The paper's chain (Urbanos et al. 2021, section 2.4, equations 1–4) as one pass over a raw frame.

The kernel takes 16 neighbouring pixels at a time through every step while they are in the first-level
cache. The references are stored in that same order, as 16-bit integers, so that they stream from memory.
"""

import numpy as np

from ...core.kernels import simd
from ...core.kernels.parallel import inlined
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
from ...core.kernels.simd import Vector

_RUN = simd.LANES  # Pixels whose references lie together, on a GPU too.


def pack_references(dark: np.ndarray, span: np.ndarray) -> np.ndarray:
    """(rows, columns, cells) of dark and white − dark, in the order (rows, runs, cells, dark or span, 16).

    A span of 0 marks a cell that cannot be calibrated.
    """
    rows, columns, cells = dark.shape
    runs = -(-columns // _RUN)
    padded = np.zeros((2, rows, runs * _RUN, cells), np.uint16)
    padded[0, :, :columns], padded[1, :, :columns] = dark, span
    return padded.reshape(2, rows, runs, _RUN, cells).transpose(1, 2, 4, 0, 3).flatten()


@inlined
def calibrate(signal: Vector, span: Vector) -> Vector:
    """Equation 1, given signal = I − D and span = W − D. A span of 0 spoils the pixel, as it should."""
    return signal / span


@inlined
def correct(matrix: np.ndarray, calibrated: np.ndarray, corrected: np.ndarray) -> None:
    """Equation 2."""
    simd.matrix_product(matrix, calibrated, corrected)


@inlined
def root_mean_square(corrected: np.ndarray, bands: int) -> Vector:
    """Equation 3."""
    return simd.sqrt(simd.sum_of_squares(corrected, bands) / bands)


@inlined
def normalise(corrected: np.ndarray, rms: Vector, data: np.ndarray, row: int, column: int) -> None:
    """Equation 4."""
    scale = 1.0 / rms
    for band in range(data.shape[1]):
        simd.store(data, (row, band, column), simd.load(corrected, (band,)) * scale)
        simd.prefetch(data, (row, band, column + 3 * _RUN))


@PixelKernel
def run_chain(
    row: int,
    column: int,
    tiles: Tiles,
    frame: np.ndarray,
    top: int,
    left: int,
    phases: np.ndarray,
    references: np.ndarray,
    matrix: np.ndarray,
    full_scale: float,
    min_signal: float,
    data: np.ndarray,
    brightness: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """Fill `data` and `brightness`, and `peaks` with each pixel's largest raw value.

    `phases` has one dimension per column of the mosaic pattern, which makes their number a constant.
    """
    calibrated, corrected, _ = tiles
    width, cells, bands = phases.ndim, matrix.shape[1], data.shape[1]
    height, runs = cells // width, (data.shape[2] + _RUN - 1) // _RUN
    first = (row * runs + column // _RUN) * cells * 2 * _RUN + column % _RUN
    peak = total = simd.splat(0.0)
    for line in range(height):
        raw = simd.load_interleaved(frame, (top + row * height + line, left + column * width), phases.shape)
        for phase in range(width):
            cell = line * width + phase
            signal = raw[phase] - simd.load_whole(references, first + cell * 2 * _RUN)
            span = simd.load_whole(references, first + (cell * 2 + 1) * _RUN)
            simd.store(calibrated, (cell,), calibrate(signal, span))
            peak = simd.maximum(peak, raw[phase])
            total += signal
    correct(matrix, calibrated, corrected)
    rms = root_mean_square(corrected, bands)
    rms = simd.if_less(rms, np.inf, rms, 0.0)
    simd.store(brightness, (row, column), rms)
    simd.store(peaks, (row, column), peak)
    rms = simd.if_less(0.0, rms, rms, np.nan)
    rms = simd.if_less(peak, full_scale, rms, np.nan)
    rms = simd.if_less(total, min_signal * cells, np.nan, rms)
    normalise(corrected, rms, data, row, column)
