"""A spectrum for every sensor pixel.

Around any place, a cell's ratio to the brightness is taken to be a straight line in the brightness's logarithm: what is
darker there is, say, bloodier. The lines are fitted over a few blocks, the brightness follows from them at every
sensor pixel, and the two are refined in turn. So a vessel has its own spectrum up to its edge, and leaves no stripes.
"""

import cv2
import numpy as np

from ..sensor import to_cells, to_mosaic
from .chain import PEDESTAL

_ROUNDS = 4
_FIT_WIDTH = 1.3  # σ, in blocks.
_FLAT = 0.002  # A variance of log brightness below this gives a line hardly any slope.
_BLUR, _LAST_BLUR = 0.9, 0.6  # σ of the brightness in sensor pixels, against noise.


def demosaic(
    pattern: tuple[int, int], cells: np.ndarray, readable: np.ndarray, matrix: np.ndarray
) -> np.ndarray:
    """Float32 reflectance of (sensor rows, sensor columns, bands), NaN in the blocks that are not `readable`.

    `cells` is calibrated, (rows, columns, cells), and `matrix` (bands, cells) keeps a flat spectrum flat.
    """
    (rows, columns), (height, width) = readable.shape, pattern
    spectra = np.full((rows * height, len(matrix), columns * width), np.nan, np.float32)
    if readable.any():
        brightness, *line = _fit(np.maximum(_filled(cells, readable) + PEDESTAL, PEDESTAL / 4), pattern)
        logarithm = np.log(brightness)
        brightness = np.where(readable.repeat(height, 0).repeat(width, 1), brightness, np.nan)
        offsets, slopes = (shifted_cells(part, pattern, -1) @ matrix.T.astype(np.float32) for part in line)
        for band in range(len(matrix)):
            offset, slope = (enlarged(part[..., band], pattern) for part in (offsets, slopes))
            spectra[:, band] = (offset + slope * logarithm) * brightness - np.float32(PEDESTAL)
    return spectra.transpose(0, 2, 1)


def enlarged(coarse: np.ndarray, pattern: tuple[int, int]) -> np.ndarray:
    """A (rows, columns) map per block as float32 per sensor pixel, interpolated linearly."""
    return cv2.resize(coarse.astype(np.float32, copy=False), None, fx=pattern[1], fy=pattern[0])


def shifted_cells(cells: np.ndarray, pattern: tuple[int, int], direction: int) -> np.ndarray:
    """Smooth float32 (rows, columns, cells), moved from the blocks' centres to each cell's place (1), or back (−1)."""
    size, planes = cells.shape[1::-1], np.empty((cells.shape[2], *cells.shape[:2]), np.float32)
    for cell, place in enumerate(np.ndindex(pattern)):
        offset = (np.add(place, 0.5) / pattern - 0.5)[::-1]
        planes[cell] = cv2.getRectSubPix(
            cells[..., cell], size, (np.subtract(size, 1) / 2 + direction * offset).tolist()
        )
    return planes.transpose(1, 2, 0)


def _filled(cells: np.ndarray, readable: np.ndarray) -> np.ndarray:
    """Each block with no reading takes the cells of the nearest that has one."""
    gaps = np.logical_not(readable).view(np.uint8)
    _, nearest = cv2.distanceTransformWithLabels(gaps, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return cells[readable][nearest - 1]


def _fit(cells: np.ndarray, pattern: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The brightness per sensor pixel, and each cell's line: its offset and its slope, per block."""

    def around(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (0, 0), _FIT_WIDTH).reshape(values.shape)

    # One period, with half weight at both ends if it is even.
    down, across = (np.convolve(np.ones(n) / n, [1] if n % 2 else [0.5, 0.5]) for n in pattern)
    padded = to_mosaic(np.pad(cells, ((1, 1), (1, 1), (0, 0)), "edge"), pattern)
    brightness = cv2.sepFilter2D(padded, -1, across, down)[pattern[0] : -pattern[0], pattern[1] : -pattern[1]]
    offset = slope = cells
    for done in range(1, _ROUNDS + 1):
        own = to_cells(brightness, pattern)
        ratio, logarithm = cells / own, np.log(own)
        mean_ratio, mean = around(ratio), around(logarithm)
        slope = (around(ratio * logarithm) - mean_ratio * mean) / (around(logarithm**2) - mean**2 + _FLAT)
        slope -= slope.mean(axis=2, keepdims=True)
        offset = mean_ratio - slope * mean
        offset += 1 - offset.mean(axis=2, keepdims=True)
        sharp = to_mosaic(cells / np.maximum(offset + slope * logarithm, 0.05), pattern)
        brightness = cv2.GaussianBlur(sharp, (0, 0), _LAST_BLUR if done == _ROUNDS else _BLUR)
    return brightness, offset, slope
