"""Compiling the kernels that the first frame or the first taught point would otherwise wait for."""

import contextlib

import numpy as np

from ..camera.picture import colour_picture
from ..core.choices import Device
from ..core.errors import InputError
from ..core.gpu import to_gpu
from ..models.blend import Blend
from ..models.blur import block_means
from ..models.compute import compute
from ..models.linear import Linear
from ..models.mixing import plane_of, product
from ..models.trial import blank_calibration
from .station import Station


def warm_up(station: Station) -> None:
    """The library has warmed each model's own kernels."""
    sensor, calibration = station.equipment.sensor, station.equipment.calibration
    if sensor is None:
        return
    dtype = calibration.white.pixels.dtype if calibration else np.dtype(np.uint16)
    with contextlib.suppress(InputError):
        blank = blank_calibration(sensor, dtype)
        for frame in [
            blank.white.pixels,
            *([to_gpu(blank.white.pixels)] if compute.device == Device.CUDA else []),
        ]:
            cube = blank.to_cube(frame)
            colour_picture(cube)
            # What only teaching needs.
            head = Linear(np.ones((2, cube.bands)), np.ones(2), np.eye(2))
            shares = Blend(Linear(head.weights, head.biases, np.ones((1, 2))), head).probabilities(cube.held)
            plane = plane_of(shares, np.ones(1, np.float32))
            block_means(cube.held, product(plane, plane))
