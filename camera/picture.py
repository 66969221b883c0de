"""Synthetic colour pictures (paper, section 2.3) and pictures of single bands: of a cube, or sharp, of a raw frame."""

import cv2
import numpy as np
from numba import uint64

from ..core.kernels import simd
from ..core.kernels.gpu import Array, empty_on_same_device, on_gpu, to_host
from ..core.kernels.parallel import Share, inlined, kernel, parallel_kernel, shared_range
from ..core.kernels.pixel_kernel import PixelKernel, Tiles
from .calibration.calibration import Calibration
from .cube import Cube
from .sensor import Sensor

# Of red, green and blue in the range. For the paper's camera: 730, 866 and 922 nm, as in SLIM Brain's pictures.
_CHANNEL_POSITIONS = np.array([0.24, 0.71, 0.9])
_EXPOSURE = 0.82  # How near to white the 90th percentile of the brightness is shown.
_HEADROOM = 1.25  # A sharp picture's brightness can pass white by this much, where its colour is dark.
_UNIT = 64  # The integer that stands for a colour of 1.
_RAW_GAMMA = 0.8


def colour_picture(cube: Cube, band: int | None = None) -> np.ndarray:
    """uint8 (rows, columns, 3) RGB, or one `band` in grey. The colours are false: the camera sees no green or blue."""
    bands = _channels(np.arange(cube.bands) if cube.wavelengths is None else cube.wavelengths, band)
    picture, data = np.empty((*cube.shape, 3), np.uint8), cube.device_array
    if on_gpu(data):  # Only these three bands come back.
        chosen = empty_on_same_device(data, (cube.shape[0], 3, cube.shape[1]))
        _copy_bands(cube.shape, data, *bands.tolist(), chosen)
        data, bands = to_host(chosen), np.arange(3)
    _paint(data, cube.brightness, bands, np.float32(255 / _white_level(cube.brightness[::7, ::7])), picture)
    return picture


def sharp_picture(
    calibration: Calibration, frame: np.ndarray, width: int | None = None, band: int | None = None
) -> np.ndarray:
    """As `colour_picture`, of the same view, but with the sensor's detail: uint8 (height, width, 3) RGB.

    `width` is held between the cube's and the sensor's, and is the sensor's if left out.
    """
    white_level = _HEADROOM * _white_level(calibration.sampled_reflectance(frame))
    grey, colour = calibration.brightness_and_colour(
        frame, _channels(calibration.wavelengths, band), white_level
    )
    (rows, _, columns), (height, most) = colour.shape, grey.shape
    width = int(min(max(width or most, columns), most))
    # The blur takes away noise and what is left of the mosaic, and keeps a smaller picture from aliasing.
    grey = cv2.GaussianBlur(grey, (3, 3) if 2 * width > most else (5, 5), 0.6 * most / width)
    if width < most:
        grey = cv2.resize(grey, (width, max(round(height * width / most), 1)))
    levels = cv2.convertScaleAbs(colour.reshape(-1, columns), alpha=_HEADROOM * _UNIT)
    picture = np.empty((*grey.shape, 3), np.uint8)
    _tint(grey, cv2.resize(levels, (width, 3 * rows)).reshape(rows, 3, width), picture)
    return picture


def raw_picture(sensor: Sensor, frame: np.ndarray) -> np.ndarray:
    """uint8 (rows, columns, 3): one cell in grey, at its true level, for aiming before there are references."""
    (top, left), (height, width) = sensor.origin, sensor.pattern
    rows, columns = sensor.cube_shape(frame.shape)
    cell = frame[top + height // 2 :: height, left + width // 2 :: width][:rows, :columns]
    shares = np.minimum(cell / np.float32(sensor.full_scale(frame.dtype)), 1)
    return (255 * shares**_RAW_GAMMA + 0.5).astype(np.uint8)[..., None].repeat(3, axis=2)


def _channels(wavelengths: np.ndarray, band: int | None) -> np.ndarray:
    wanted = wavelengths.min() + np.ptp(wavelengths) * _CHANNEL_POSITIONS
    return np.abs(wavelengths - wanted[:, None]).argmin(axis=1) if band is None else np.full(3, band)


def _white_level(brightness: np.ndarray) -> float:
    lit = brightness[brightness > 0]
    return float(np.partition(lit, rank := lit.size * 9 // 10)[rank]) / _EXPOSURE if lit.size else 1.0


@PixelKernel
def _copy_bands(
    row: int, column: int, _: Tiles, data: Array, red: int, green: int, blue: int, chosen: Array
) -> None:
    for channel, band in enumerate((red, green, blue)):
        simd.store(chosen, (row, channel, column), simd.load(data, (row, band, column)))


@kernel
def _paint(
    data: np.ndarray, brightness: np.ndarray, bands: np.ndarray, gain: np.float32, picture: np.ndarray
) -> None:
    rows, _, columns = data.shape
    for row in range(rows):
        for column in range(uint64(columns)):
            for channel in range(3):
                value = data[row, uint64(bands[channel]), column]
                # A pixel with no spectrum is grey, so glare still looks like glare.
                level = (np.float32(1) if np.isnan(value) else value) * brightness[row, column] * gain
                picture[row, column, channel] = np.int32(min(max(level, np.float32(0)), np.float32(255)))


@parallel_kernel
def _tint(share: Share, grey: np.ndarray, colour: np.ndarray, picture: np.ndarray) -> None:
    """Multiply `grey` by `colour`, (rows, 3, width), which is as wide already but has fewer rows."""
    (height, width), rows = grey.shape, len(colour)
    for strip in shared_range(share, (height + 15) // 16):
        for y in range(16 * strip, min(16 * strip + 16, height)):
            position = max((y + 0.5) * rows / height - 0.5, 0.0)
            above, below = colour[int(position)], colour[min(int(position) + 1, rows - 1)]
            _tint_row(grey[y], above, below, np.uint16(position % 1 * 256), picture[y].reshape(3 * width))


@inlined
def _tint_row(
    grey: np.ndarray, above: np.ndarray, below: np.ndarray, share: np.uint16, out: np.ndarray
) -> None:
    """In 16-bit arithmetic throughout, of which a vector holds the most. `share` is `below`'s, in 256ths."""
    rest = np.uint16(256 - share)
    for x in range(uint64(len(grey))):
        for channel in range(3):
            mixed = np.uint16(np.uint16(above[channel, x] * rest + below[channel, x] * share) >> 8)
            level = np.uint16(np.uint16(mixed * grey[x]) // np.uint16(_UNIT))
            out[uint64(3) * x + uint64(channel)] = min(level, np.uint16(255))
