"""Compiling the kernels that the first frame or the first taught point would otherwise wait for."""

import contextlib

import numpy as np

from ..camera.picture import colour_picture, sharp_picture
from ..camera.recording import codec
from ..core.choices import Device
from ..core.errors import InputError
from ..core.kernels.gpu import to_gpu
from ..models.engines.blend import Blend
from ..models.engines.linear import Linear
from ..models.maps.blur import block_means
from ..models.maps.drawing import outlined
from ..models.maps.mixing import plane_of, product
from ..models.maps.regions import patches
from ..models.maps.smoothing import SHIFT_CELL, TemporalState
from ..models.self_test import blank_calibration
from ..models.tracking.motion import Motion
from .station import Station


def warm_up(station: Station) -> None:
    """The library has warmed each model's own kernels."""
    codec.warm_up()
    patches(np.ones((1, 1), bool), 1)
    sensor, calibration = station.defaults.rig.sensor, station.defaults.rig.calibration
    if sensor is None:
        return
    dtype = calibration.white.pixels.dtype if calibration else np.dtype(np.uint16)
    with contextlib.suppress(InputError):
        blank = blank_calibration(sensor, dtype)
        outlined(sharp_picture(blank, blank.white.pixels), np.zeros((2, 2), np.uint8), {})
        for frame in [
            blank.white.pixels,
            *([to_gpu(blank.white.pixels)] if station.compute.device == Device.CUDA else []),
        ]:
            cube = blank.to_cube(frame)
            colour_picture(cube)
            # What only teaching needs.
            head = Linear(np.ones((2, cube.bands)), np.ones(2), np.eye(2))
            shares = Blend(Linear(head.weights, head.biases, np.ones((1, 2))), head).probabilities(
                cube.device_array
            )
            plane = plane_of(shares, np.ones(1, np.float32))
            block_means(cube.device_array, product(plane, plane))
            cells = *(-(-size // SHIFT_CELL) for size in cube.shape), 2
            TemporalState(shares, shares, cube.brightness, plane).shifted(np.zeros(cells, np.int16))
    Motion().follow(np.random.default_rng(0).random((64, 64), np.float32), 0)
    if station.compute.device == Device.CUDA:  # cuDNN and ONNX Runtime prepare anew for each input size.
        rows, columns = station.defaults.rig.cube_shape
        for model in station.library.models:
            with contextlib.suppress(
                Exception
            ):  # The first frame meets the same fault, and hands over to the CPU.
                model.engine.probabilities(to_gpu(np.ones((rows, model.card.bands, columns), np.float32)))
