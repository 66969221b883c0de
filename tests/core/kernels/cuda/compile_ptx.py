"""Compile every kernel that a map needs to PTX for an H100, with the types that it is launched with.

No GPU is needed: launches are compiled instead of run, so the maps are empty.
"""

import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
from numba import cuda
from numba.cuda import dispatcher

from cortimap.camera.picture import colour_picture
from cortimap.camera.simulation.scene import simulated_sensor
from cortimap.core.choices import Device
from cortimap.models.engines import runtime
from cortimap.models.maps.mapping import CalibratedModel, Display, map_on
from cortimap.models.model import Model
from cortimap.models.self_test import blank_calibration

CAPABILITY = (9, 0)
compiled = {}


class DeviceArray(np.ndarray):
    def copy_to_host(self):
        return np.array(self)


def plain(value):
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(plain, value))
    return np.array(value) if isinstance(value, np.ndarray) else value


class Launcher:
    def __init__(self, loop):
        self.loop = loop

    def __getitem__(self, _grid):
        return self.compile

    def compile(self, rows, columns, arguments):
        signature = tuple(map(numba.typeof, (rows, columns, plain(arguments))))
        if (key := (self.loop.__name__, signature)) not in compiled:
            compiled[key] = cuda.compile_ptx(self.loop, signature, cc=CAPABILITY)[0]
            print(self.loop.__name__, ".visible .entry" in compiled[key])


dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)
cuda.jit = lambda function, jit=cuda.jit, **options: (
    jit(function, **options) if options else Launcher(function)
)
cuda.to_device = lambda array: array.view(DeviceArray)
cuda.device_array = lambda shape, dtype: np.ones(shape, dtype).view(DeviceArray)
runtime.Runtime._run_on_gpu = lambda _self, planes: planes

calibration = blank_calibration(simulated_sensor(), np.dtype(np.uint16))
calibration.to_cube(cuda.to_device(calibration.white.pixels), stacked=True)
calibration.brightness_and_colour(cuda.to_device(calibration.white.pixels), np.arange(3), 1.0)
for name in ("svm", "forest", "taught", "cnn-live"):
    calibrated_model, temporal_state = (
        CalibratedModel(Model.load(Path(sys.argv[1]) / f"{name}.onnx"), calibration),
        None,
    )
    for _ in range(2):
        result = map_on(
            Device.CUDA, calibrated_model, calibration.white.pixels, Display(merge_blood=True), temporal_state
        )
        temporal_state = result.temporal_state
    temporal_state.shifted(np.ones((14, 26, 2), np.int16))
    colour_picture(result.cube)
