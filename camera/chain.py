"""The paper's chain (Urbanos et al. 2021, section 2.4, equations 1–4) as one pass over a raw frame.

The kernel takes 16 neighbouring pixels at a time through every step while they are in the first-level
cache. The references are stored in that same order, as 16-bit integers, so that they stream from memory.
"""

import numpy as np
from numba import prange

from ..core import simd
from ..core.parallel import inlined, parallel_kernel, shared_range
from ..core.simd import LANES, Vector

DARK, SPAN = 0, 1


def pack_references(dark: np.ndarray, span: np.ndarray) -> np.ndarray:
    """(rows, columns, cells) of dark and white − dark, as (rows, tiles, cells, 2, 16).

    A span of 0 marks a cell that cannot be calibrated.
    """
    rows, columns, cells = dark.shape
    tiles = -(-columns // LANES)
    padded = np.zeros((2, rows, tiles * LANES, cells), np.uint16)
    padded[DARK, :, :columns], padded[SPAN, :, :columns] = dark, span
    return np.ascontiguousarray(padded.reshape(2, rows, tiles, LANES, cells).transpose(1, 2, 4, 0, 3))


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
def normalise(corrected: np.ndarray, rms: Vector, lines: np.ndarray, row: int, column: int) -> None:
    """Equation 4."""
    scale = 1.0 / rms
    for band in range(lines.shape[1]):
        simd.store(lines, (row, band, column), simd.load(corrected, (band,)) * scale)
        simd.prefetch(lines, (row, band, column + 3 * LANES))


@parallel_kernel
def run_chain(
    threads: int,
    tickets: np.ndarray,
    frame: np.ndarray,
    origin: tuple[int, int],
    phases: tuple[int, ...],
    references: np.ndarray,
    matrix: np.ndarray,
    full_scale: float,
    min_signal: float,
    lines: np.ndarray,
    brightness: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """Fill `lines` and `brightness`, and `peaks` with each pixel's largest raw value.

    `phases` has one entry per column of the mosaic pattern: a tuple's length is a compile-time constant.
    """
    top, left = origin
    width = len(phases)
    rows, tiles, cells = references.shape[:3]
    height, bands = cells // width, lines.shape[1]
    for _ in prange(threads):
        calibrated, corrected = simd.new_tile(cells), simd.new_tile(bands)
        for row in shared_range(tickets, rows):
            for tile in range(tiles):
                column = tile * LANES
                peak = total = simd.splat(0.0)
                for line in range(height):
                    start = (top + row * height + line, left + column * width)
                    raw = simd.load_interleaved(frame, start, phases)
                    for phase in range(width):
                        cell = line * width + phase
                        signal = raw[phase] - simd.load(references, (row, tile, cell, DARK))
                        span = simd.load(references, (row, tile, cell, SPAN))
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
                normalise(corrected, rms, lines, row, column)
