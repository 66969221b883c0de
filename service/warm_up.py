"""Compiling the kernels that the first frame or the first taught point would otherwise wait for."""

import contextlib

import numpy as np

from ..camera.cube import Cube
from ..camera.frame import Origin
from ..camera.picture import colour_picture, sharp_picture
from ..camera.recording import codec
from ..core.choices import Device
from ..core.errors import InputError
from ..core.kernels.gpu import to_gpu
from ..models.engines.blend import Blend
from ..models.engines.linear import Linear
from ..models.maps.blur import block_means
from ..models.maps.decision import DecisionRule, decide
from ..models.maps.drawing import outlined
from ..models.maps.mapping import CalibratedModel, map_image
from ..models.maps.mixing import plane_of, product
from ..models.maps.regions import patches
from ..models.perfusion.baseline import Baseline
from ..models.rules import TeachingPoint
from ..models.self_test import blank_calibration
from ..models.teaching.blank import blank_model
from ..models.tracking.motion import Motion
from ..models.tracking.teaching import Teaching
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
            _warm_partial_teaching(cube)
    _warm_teaching()
    Motion().follow(np.random.default_rng(0).random((64, 64), np.float32), 0)
    if station.main_origin == Origin.LIVE:  # Elsewhere, the first baseline may wait for its kernels.
        with contextlib.suppress(InputError):  # A grey picture shows no tissue, which is found last.
            Baseline(Cube.from_spectra(np.ones((8, 8, len(sensor.wavelengths))), sensor.wavelengths))
    if station.compute.device == Device.CUDA:  # cuDNN and ONNX Runtime prepare anew for each input size.
        rows, columns = station.defaults.rig.cube_shape
        for model in station.library.models:
            with contextlib.suppress(
                Exception
            ):  # The first frame meets the same fault, and hands over to the CPU.
                model.engine.probabilities(to_gpu(np.ones((rows, model.card.bands, columns), np.float32)))


def _warm_teaching() -> None:
    cube = Cube.from_spectra(1 + np.random.default_rng(0).random((12, 12, 3)), None)
    points = [
        TeachingPoint(row=2, column=2, tissue="healthy"),
        TeachingPoint(row=9, column=9, tissue="tumour"),
    ]
    map_image(CalibratedModel(Teaching.of(blank_model(cube.bands, None), cube, points).model), cube)


def _warm_partial_teaching(cube: Cube) -> None:
    """What a map needs while only some tissues are taught, on the cube's device."""
    head = Linear(np.ones((2, cube.bands)), np.ones(2), np.eye(2))
    blend = Blend(Linear(head.weights, head.biases, np.ones((1, 2))), head)
    shares = blend.probabilities(cube.device_array)
    plane = plane_of(shares, np.ones(1, np.float32))
    block_means(cube.device_array, product(plane, plane))
    decide(shares, DecisionRule(np.ones(1, np.uint8), True, plane, np.ones(cube.shape, np.float32)))
