"""Trying a model on a small made-up cube: to compile its kernels, to time it, and to check a GPU against the CPU."""

import time

import numpy as np

from ..camera.calibration.calibration import Calibration
from ..camera.calibration.references import Reference
from ..camera.cube import Cube
from ..camera.sensor import Sensor
from ..core.choices import Device
from ..core.errors import in_brief, reading
from ..core.kernels import gpu
from .engines.compute import Compute
from .maps.mapping import DEFAULT, CalibratedModel, map_on
from .maps.summary import MapSummary
from .model import Model

_SHAPE = (24, 48)
_TOLERANCE = 0.02  # In probability, which leaves room for half precision.
_AGREEMENT = 0.99


def seconds_per_pixel(model: Model, device: Device) -> float:
    """Seconds that the model's graph takes per pixel. Every kernel that it needs is compiled on the way."""
    cube = _cube_for(model)
    with reading(model.name, "ONNX model"):
        shown = map_on(
            device,
            CalibratedModel(model),
            cube,
            DEFAULT,
            map_on(device, CalibratedModel(model), cube).temporal_state,
        )
    shown.picture()
    MapSummary.of(shown, CalibratedModel(model), DEFAULT)
    data, times = gpu.to_gpu(cube.data) if device == Device.CUDA else cube.data, []
    for _ in range(3):
        start = time.perf_counter()
        gpu.to_host(model.engine.probabilities(data))
        times.append(time.perf_counter() - start)
    # A small cube's time is mostly overhead and border.
    return min(times) / cube.brightness.size / 2


def gpu_fault(model: Model) -> str | None:
    """Why the GPU must not run this model, unless it gives what the CPU gives."""
    cube = _cube_for(model)
    try:
        calibration, frame = blank_calibration(_sensor(), np.dtype(np.uint16)), _frame()
        cubes = [calibration.to_cube(pixels).data for pixels in (frame, gpu.to_gpu(frame))]
        maps = [
            map_on(
                d,
                CalibratedModel(model),
                cube,
                DEFAULT,
                map_on(d, CalibratedModel(model), cube).temporal_state,
            )
            for d in (Device.CPU, Device.CUDA)
        ]
        close = np.isclose(maps[0].probabilities, maps[1].probabilities, atol=_TOLERANCE, equal_nan=True)
    except Exception as error:
        return f"the GPU cannot run {model.name}: {in_brief(error)}"
    agreement = min(close.mean(), np.mean(maps[0].labels == maps[1].labels))
    if agreement < _AGREEMENT or not np.allclose(cubes[0], cubes[1], atol=1e-4, equal_nan=True):
        return f"the GPU's results for {model.name} differ from the CPU's"
    return None


def verify_device(compute: Compute, model: Model) -> None:
    """Turn the GPU down unless it gives the CPU's results for this model."""
    if compute.device == Device.CUDA and (fault := gpu_fault(model)):
        compute.reject(fault)


def blank_calibration(sensor: Sensor, dtype: np.dtype) -> Calibration:
    """A calibration with flat references, for frames of 4×4 mosaic blocks."""
    sensor = sensor.model_copy(update={"area": None, "frame_shape": None, "origin": (0, 0)})
    white = np.full(np.multiply(sensor.pattern, 4), sensor.full_scale(dtype) // 2, dtype)
    return Calibration(sensor, Reference(white, "white"), Reference(np.zeros_like(white), "dark"))


def _sensor() -> Sensor:
    matrix = np.random.default_rng(0).dirichlet(np.ones(25), 25).tolist()
    return Sensor(name="trial", wavelengths_nm=list(range(700, 725)), coefficients=matrix, pattern=(5, 5))


def _frame() -> np.ndarray:
    return np.random.default_rng(0).integers(100, 500, (20, 20), np.uint16)


def _cube_for(model: Model) -> Cube:
    """Patches of each tissue's mean, with noise and some unreadable pixels."""
    card, random = model.card, np.random.default_rng(0)
    means = np.array(list(card.tissues.means.values())) if card.tissues else np.ones((1, card.bands))
    spectra = (
        random.choice(means, -(-np.array(_SHAPE) // 8)).repeat(8, 0).repeat(8, 1)[: _SHAPE[0], : _SHAPE[1]]
    )
    spectra += random.normal(0, 0.02, spectra.shape)
    spectra[::7, ::9] = np.nan
    return Cube.from_spectra(spectra, card.wavelengths)
