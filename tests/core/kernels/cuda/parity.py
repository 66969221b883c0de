"""The GPU path against the CPU path. test_cuda.py runs it on a GPU if there is one, else in the simulator."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.frame import Frame, Origin
from cortimap.camera.picture import colour_picture
from cortimap.camera.simulation.scene import Scene, simulated_sensor
from cortimap.core.choices import Device
from cortimap.core.errors import InputError
from cortimap.core.kernels import gpu
from cortimap.models import self_test
from cortimap.models.engines import runtime
from cortimap.models.engines.compute import Compute
from cortimap.models.maps.decision import DecisionRule
from cortimap.models.maps.mapping import DEFAULT, PLAIN, CalibratedModel, Display, map_on
from cortimap.models.maps.smoothing import TemporalState, smooth, steadily_within
from cortimap.models.model import Model
from cortimap.service.settings import Settings
from cortimap.service.state import current_state
from cortimap.service.station import Station
from support import SMALL_FRAME

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
MODELS = Path(os.environ["PARITY_MODELS"])
WINDOW = np.s_[220:235, 400:487] if SIMULATED else np.s_[:, :]  # The simulator has a thread for each pixel.

# The simulator computes in NumPy, which warns where a GPU quietly gives NaN.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def device(monkeypatch):
    if SIMULATED:  # Its arrays are in host memory, where the CPU provider can be bound to them.
        monkeypatch.setattr(runtime, "CUDA", runtime.CPU)
        monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
        monkeypatch.setattr(
            runtime, "address_of", lambda a: ("cpu", 0, np.float32, (1, *a.shape), a._ary.ctypes.data)
        )
        monkeypatch.setattr(self_test, "_SHAPE", (2, 3))


@pytest.fixture(scope="module")
def shots():
    scene = Scene(simulated_sensor(), 77, frame_shape=SMALL_FRAME, variation=0.3)
    references = (scene.reference(kind) for kind in ("white", "dark"))
    white, dark = (replace(one, pixels=one.pixels[WINDOW].copy()) for one in references)
    frames = [scene.render(0)[WINDOW].copy() for _ in range(2)]
    for frame in frames:
        frame[12, 7] = 1023
    return Calibration(scene.sensor.model_copy(update={"frame_shape": None}), white, dark), frames


@pytest.mark.parametrize(
    ("name", "display"),
    [
        ("svm", DEFAULT),
        ("forest", PLAIN),
        ("taught", Display(merge_blood=True)),
        ("cnn-live", PLAIN),
        ("cnn3d", PLAIN),
    ],
)
def test_frames_to_maps(name, display, shots):
    calibration, frames = shots
    calibrated_model, maps = (
        CalibratedModel(Model.load(MODELS / f"{name}.onnx"), calibration),
        dict.fromkeys([Device.CPU, Device.CUDA]),
    )
    for frame in frames[: 1 if display.plain else 2]:
        maps = {
            d: map_on(d, calibrated_model, frame, display, before and before.temporal_state)
            for d, before in maps.items()
        }
    expected, found = maps.values()
    assert found.device == Device.CUDA
    assert np.abs(colour_picture(found.cube).astype(int) - colour_picture(expected.cube)).max() <= 1
    assert "data" not in vars(found.cube), "a picture needs only three bands"
    np.testing.assert_allclose(found.cube.data, expected.cube.data, atol=1e-5)
    # A last digit can send a pixel down another branch of a tree.
    close = np.isclose(
        found.probabilities, expected.probabilities, atol=0.02 if "cnn" in name else 1e-3, equal_nan=True
    )
    assert close.mean() >= 0.995
    best, second = np.sort(expected.probabilities, axis=1)[:, [-1, -2]].swapaxes(0, 1)
    tied = best - second < 1e-3  # As a barely trained network's often are.
    assert np.mean((found.labels == expected.labels) | tied) >= (0.98 if SIMULATED else 0.999)
    assert found.labels[2, 1] == 0


def test_the_temporal_state_is_shifted_alike():
    random = np.random.default_rng(0)
    planes = [random.random(shape, np.float32) for shape in [(18, 2, 37)] * 2 + [(18, 37)] * 2]
    shifts = random.integers(-3, 4, (2, 3, 2), np.int16)
    newest, thin, results = planes[0] / 2 + 0.25, np.float32([0, 1]), []
    for send in (np.copy, gpu.to_gpu):
        past = TemporalState(
            send(planes[0]), send(planes[1] / 9 + 0.45), 1 + 0 * planes[2], send(planes[3].round())
        )
        usable = steadily_within(send(planes[2] + 0.5), 1.0, 0.7 + planes[3], past.shifted(shifts))
        rule = DecisionRule(np.uint8([1, 2]), familiar=usable)
        now = smooth(send(newest), past.brightness, thin, past.shifted(shifts), rule)[2]
        results.append([gpu.to_host(values) for values in now])
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_stacked_cubes_and_sharp_pictures(shots):
    calibration, (frame, _) = shots

    def results(pixels):
        return calibration.to_cube(pixels, stacked=True).data, *calibration.brightness_and_colour(
            pixels, [0, 9, 20], 1
        )

    for found, expected, tolerance in zip(
        results(gpu.to_gpu(frame)), results(frame), (1e-5, 1, 1e-4), strict=True
    ):
        np.testing.assert_allclose(found.astype(float), expected, atol=tolerance)


@pytest.mark.parametrize("frames", [True, False])
def test_a_gpu_that_computes_wrongly_is_not_used(monkeypatch, frames):
    """It turns either frames or cubes upside down, so the chain and the model must each be checked."""
    model = Model.load(MODELS / "svm.onnx")
    assert self_test.gpu_fault(model) is None
    right = gpu.to_gpu

    def wrong(array):
        is_frame, is_cube = (
            array.shape == (20, 20),
            array.shape[::2] == self_test._SHAPE and array.shape[1] == 25,
        )
        return right(array[::-1] if not gpu.on_gpu(array) and (is_frame if frames else is_cube) else array)

    monkeypatch.setattr(gpu, "to_gpu", wrong)
    self_test.verify_device(compute := Compute(Device.AUTO), model)
    assert (compute.device, "differ from the CPU's" in compute.reason) == (Device.CPU, True)
    with pytest.raises(InputError, match="--device is cuda, but"):
        self_test.verify_device(Compute(Device.CUDA), model)


def test_a_failing_gpu_hands_over_with_an_alarm(shots, tmp_path, monkeypatch):
    calibration, frames = shots
    station = Station(Settings(model=[MODELS / "svm.onnx"], data=tmp_path, device=Device.CUDA))
    config = replace(
        station.live.config,
        calibrated_model=CalibratedModel(station.defaults.model, calibration),
        too_slow=False,
    )

    def mapped(number):
        frame = Frame(frames[0], number, 0, 0, Origin.SIMULATED)
        return station.live.pipeline.process(frame, config, 1).map

    try:
        first = mapped(1)
        assert (first.device, current_state(station).device) == (Device.CUDA, Device.CUDA)
        monkeypatch.setattr(gpu.cuda(), "device_array", lambda *_: 1 / 0)
        second, state = mapped(2), current_state(station)
    finally:
        station.close()
    assert (second.device, state.device) == (Device.CPU, Device.CPU)
    assert np.mean(second.labels == first.labels) >= 0.98
    assert any("the CPU has taken over" in alarm for alarm in state.alarms)
