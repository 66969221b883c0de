"""Compiling the kernels that the first frame or the first taught point would otherwise wait for."""

import contextlib

import numpy as np

from ..camera.calibration import Calibration
from ..camera.picture import colour_picture
from ..camera.references import Reference
from ..camera.sensor import Sensor
from ..core.errors import InputError
from ..models.blur import block_means
from ..models.linear import Linear
from .station import Station


def warm_up(station: Station) -> None:
    """The library has warmed each model's own kernels."""
    sensor, calibration = station.equipment.sensor, station.equipment.calibration
    if sensor is None:
        return
    dtype = calibration.white.pixels.dtype if calibration else np.dtype(np.uint16)
    with contextlib.suppress(InputError):
        _run_once(sensor.model_copy(update={"area": None, "frame_shape": None, "origin": (0, 0)}), dtype)


def _run_once(sensor: Sensor, dtype: np.dtype) -> None:
    white = np.full(np.multiply(sensor.pattern, 8), sensor.full_scale(dtype) // 2, dtype)
    cube = Calibration(sensor, Reference(white, "white"), Reference(np.zeros_like(white), "dark")).to_cube(
        white
    )
    colour_picture(cube)
    block_means(cube.lines, cube.brightness)
    Linear(np.ones((2, cube.bands)), np.ones(2), np.eye(2)).probabilities(cube.lines)
