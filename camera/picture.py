"""The synthetic colour picture of a cube (paper, section 2.3), and pictures of single bands."""

import numpy as np
from numba import uint64

from ..core.kernels import simd
from ..core.kernels.gpu import Array, empty_on_same_device, on_gpu, to_host
from ..core.kernels.parallel import kernel
from ..core.kernels.pixel_kernel import PixelKernel, Tiles
from .cube import Cube
from .sensor import Sensor

_LEVELS = 1024
_GAMMA = (255 * np.linspace(0, 1, _LEVELS) ** 0.8 + 0.5).astype(np.uint8)
_CHANNEL_POSITIONS = np.array(
    [0.04, 0.72, 0.42]
)  # Of red, green, blue in the range: arteries redden, veins go blue.
_TINT = np.array([1.14, 0.86, 0.9], np.float32)  # Infrared sees tissue as nearly grey.


def colour_picture(cube: Cube) -> np.ndarray:
    """(rows, columns, 3) RGB. The colours are false: the camera sees no green or blue."""
    wavelengths = np.arange(cube.bands) if cube.wavelengths is None else cube.wavelengths
    wanted = wavelengths.min() + np.ptp(wavelengths) * _CHANNEL_POSITIONS
    return _picture(cube, np.abs(wavelengths - wanted[:, None]).argmin(axis=1), _TINT)


def band_picture(cube: Cube, band: int) -> np.ndarray:
    return _picture(cube, np.full(3, band), np.ones(3, np.float32))


def raw_picture(sensor: Sensor, frame: np.ndarray) -> np.ndarray:
    """One cell of the mosaic in grey, at its true level: for aiming and exposing before there are references."""
    (top, left), (height, width) = sensor.origin, sensor.pattern
    rows, columns = sensor.cube_shape(frame.shape)
    cell = frame[top + height // 2 :: height, left + width // 2 :: width][:rows, :columns]
    levels = np.minimum(cell * np.float32((_LEVELS - 1) / sensor.full_scale(frame.dtype)), _LEVELS - 1)
    return _GAMMA[levels.astype(np.uint16)][..., None].repeat(3, axis=2)


def _picture(cube: Cube, bands: np.ndarray, tint: np.ndarray) -> np.ndarray:
    sample = cube.brightness[::7, ::7]
    lit = sample[sample > 0]
    top = np.partition(lit, rank := lit.size * 9 // 10)[rank] if lit.size else 1
    picture = np.empty((*cube.shape, 3), np.uint8)
    data = cube.device_array
    if on_gpu(data):  # Only these three bands come back.
        chosen = empty_on_same_device(data, (cube.shape[0], 3, cube.shape[1]))
        _copy_bands(cube.shape, data, *bands.tolist(), chosen)
        data, bands = to_host(chosen), np.arange(3)
    _paint(data, cube.brightness, bands, tint * np.float32(0.7 * _LEVELS / top), _GAMMA, picture)
    return picture


@PixelKernel
def _copy_bands(
    row: int, column: int, _: Tiles, data: Array, red: int, green: int, blue: int, chosen: Array
) -> None:
    for channel, band in enumerate((red, green, blue)):
        simd.store(chosen, (row, channel, column), simd.load(data, (row, band, column)))


@kernel
def _paint(
    data: np.ndarray,
    brightness: np.ndarray,
    bands: np.ndarray,
    gains: np.ndarray,
    gamma: np.ndarray,
    picture: np.ndarray,
) -> None:
    rows, _, columns = data.shape
    levels = np.empty(columns, np.uint16)
    for row in range(rows):
        for channel in range(3):
            band, gain = bands[channel], gains[channel]
            for column in range(columns):
                value = data[row, band, column]
                # A pixel with no spectrum is grey, so glare still looks like glare.
                level = (np.float32(1) if np.isnan(value) else value) * brightness[row, column] * gain
                levels[column] = np.int32(min(max(level, np.float32(0)), np.float32(_LEVELS - 1)))
            for column in range(columns):
                picture[row, column, channel] = gamma[uint64(levels[column])]
