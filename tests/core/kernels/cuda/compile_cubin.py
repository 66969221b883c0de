"""Link every kernel that a map needs to machine code for the oldest supported GPU, and pack its arguments.

numba-cuda's own dispatcher does both. Only the driver is faked, so nothing runs and the maps are empty.
"""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numba import cuda
from numba.cuda import dispatcher
from numba.cuda.cudadrv import devices

from cortimap.camera.picture import colour_picture
from cortimap.camera.simulation.scene import simulated_sensor
from cortimap.core.choices import Device
from cortimap.models.engines import runtime
from cortimap.models.maps import novelty
from cortimap.models.maps.mapping import CalibratedModel, Display, map_on
from cortimap.models.model import Model
from cortimap.models.self_test import blank_calibration

TURING = SimpleNamespace(compute_capability=(7, 5))


class DeviceArray(np.ndarray):
    def copy_to_host(self):
        return np.array(self)


def plain(value):
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(plain, value))
    return np.array(value) if isinstance(value, np.ndarray) else value


def as_seen_by_the_driver(array):
    layout = SimpleNamespace(strides_in_bytes=array.strides, strides=None, shape=array.shape)
    return SimpleNamespace(size=array.size, dtype=array.dtype, ptr=0, shape=array.shape, _layout=layout)


def launch(kernel, arguments, *_):
    packed = []
    for kind, value in zip(kernel.argument_types, arguments, strict=True):
        kernel._prepare_args(kind, value, None, [], packed)
    entry = kernel.inspect_asm(None).partition(".visible .entry")[2].partition(")")[0]
    linked = bytes(kernel.library.get_cubin().code).startswith(b"\x7fELF")
    print(kernel.py_func.__name__, linked and entry.count(".param") == len(packed))


call = dispatcher.CUDADispatcher.call
dispatcher.CUDADispatcher.call = lambda self, arguments, *rest: call(self, plain(tuple(arguments)), *rest)
dispatcher.get_current_device = lambda: TURING
devices.get_context = lambda *_: SimpleNamespace(device=TURING)
dispatcher.wrap_arg = lambda array: SimpleNamespace(to_device=lambda *_: as_seen_by_the_driver(array))
dispatcher._Kernel.bind = lambda _kernel: None
dispatcher._Kernel.launch = launch
cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False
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
    colour_picture(result.cube)
novelty.distances(result.cube.device_array, calibrated_model.model.card.rules.novelty)
