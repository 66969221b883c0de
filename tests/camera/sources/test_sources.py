import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import genicam
import numpy as np
import pytest

from cortimap.camera.frame import Frame, Origin
from cortimap.camera.recording.writer import Recorder
from cortimap.camera.settings import UNKNOWN_SETTINGS
from cortimap.camera.sources.base import SourceFault
from cortimap.camera.sources.files import FileSource
from cortimap.camera.sources.genicam import GenicamSource
from cortimap.camera.sources.genicam_device import CameraRequest, find_producer
from cortimap.camera.sources.recorded import RecordedSource
from cortimap.camera.sources.simulated import SimulatedSource
from cortimap.core.errors import InputError
from support import SMALL_FRAME, STAND_IN, TLSIMU, StandIn, eventually

VIKY = Path(genicam.__file__).with_name("viky.cti")


def next_frame(source):
    return eventually(lambda: source.read(0.1))


def fault_of(source):
    with pytest.raises(SourceFault) as fault:
        eventually(lambda: source.read(0.1) and False)
    return str(fault.value)


def after_recovery(source):
    def attempt():
        with contextlib.suppress(SourceFault):
            return source.read(0.1)

    return eventually(attempt, 30)


@pytest.fixture
def ximea(tmp_path, monkeypatch):
    """The stand-in, and a function that opens it."""
    monkeypatch.syspath_prepend(STAND_IN)
    stand_in = StandIn(tmp_path)
    with contextlib.ExitStack() as stack:

        def open_camera(**request):
            camera = GenicamSource(CameraRequest(producer=stand_in.producer, frame_shape=(40, 60), **request))
            return stack.enter_context(contextlib.closing(camera))

        yield stand_in, open_camera


@pytest.fixture(params=["files", "recording", "simulator", "viky", "TLSimu", "stand-in"])
def source(request, tmp_path, simulated):
    """Each source, with the origin and the frame shape that it must give."""
    match request.param:
        case "files":
            made = FileSource(simulated / "frames", 30), Origin.REPLAY, SMALL_FRAME
        case "recording":
            recorder = Recorder(tmp_path / "r.mcap")
            for number in range(5):
                pixels = np.full((8, 8), number, np.uint16)
                recorder.add_frame(
                    Frame(pixels, number, time.monotonic() + number / 30, 0, Origin.LIVE, UNKNOWN_SETTINGS),
                    None,
                )
            recorder.close()
            made = RecordedSource(tmp_path / "r.mcap"), Origin.REPLAY, (8, 8)
        case "simulator":
            made = SimulatedSource(request.getfixturevalue("scene"), 30), Origin.SIMULATED, SMALL_FRAME
        case "stand-in":
            yield request.getfixturevalue("ximea")[1](), Origin.LIVE, (40, 60)
            return
        case name:
            producer, serial, shape = (
                (VIKY, "1", (600, 800)) if name == "viky" else (TLSIMU, "SN_InterfaceA_0", (1088, 2048))
            )
            if not producer.exists():
                pytest.skip(f"{producer.name} is not installed")
            made = (
                GenicamSource(CameraRequest(producer=producer, serial_number=serial, frame_shape=shape)),
                Origin.LIVE,
                shape,
            )
    with contextlib.closing(made[0]):
        yield made


def test_the_contract(source):
    source, origin, shape = source
    first = next_frame(source)
    kept, frames = first.pixels.copy(), [first, *(next_frame(source) for _ in range(6))]
    assert {(frame.origin, frame.pixels.shape, frame.pixels.dtype.kind) for frame in frames} == {
        (origin, shape, "u")
    }
    assert all(np.diff([frame.number for frame in frames]) > 0)
    assert np.array_equal(first.pixels, kept), "a delivered frame was overwritten"
    source.read(0)
    time.sleep(0.7)
    resumed = time.monotonic()
    late = next_frame(source)
    assert late.arrived > resumed - 0.1, "a slow consumer got an old frame"
    assert late.number > frames[-1].number + 2


def test_a_bad_file_is_reported_and_the_loop_goes_on(tmp_path):
    for name in "ac":
        np.save(tmp_path / f"{name}.npy", np.full((4, 4), ord(name), np.uint8))
    (tmp_path / "b.tif").write_bytes(b"II*\0")
    source = FileSource(tmp_path, 100)
    assert "b.tif" in fault_of(source)
    assert [chr(next_frame(source).pixels[0, 0]) for _ in range(2)] == ["c", "a"]


@pytest.mark.parametrize(
    ("pixel_format", "shift", "level"),
    [(None, 0, 514), ("8", 0, 128), ("10p", 0, 514), ("16", 0, 514), ("16", 6, 514)],
)
def test_pixel_formats_give_the_sensors_counts(ximea, pixel_format, shift, level):
    ximea[0].set(shift=shift)
    frame = next_frame(ximea[1](pixel_format=pixel_format))
    assert (frame.pixels.min(), frame.settings.bit_depth) == (level, 8 if pixel_format == "8" else 10)


def test_exposure_is_set_read_back_and_survives_a_killed_driver(ximea):
    camera = ximea[1](exposure_us=10_000, gain_db=2)
    assert next_frame(camera).settings.model_dump() == {
        "exposure_us": 10_003,
        "gain_db": 2,
        "serial_number": "X1",
        "bit_depth": 10,
    }
    with ThreadPoolExecutor(1) as pool:
        refused, accepted = (pool.submit(camera.configure, exposure, None) for exposure in (1, 35_000))
        eventually(lambda: camera.read(0.1) and accepted.done())
    assert isinstance(refused.exception(), InputError)
    assert accepted.result().exposure_us == 35_000
    os.kill(camera.driver_pid, signal.SIGKILL)
    assert "ended unexpectedly" in fault_of(camera)
    frame = after_recovery(camera)
    assert (frame.settings.exposure_us, frame.pixels.min()) == (35_000, 264)


@pytest.mark.parametrize(
    ("state", "wanted", "cause"),
    [
        ({"nodes": {"BinningHorizontal": 2}}, {}, "BinningHorizontal is 2, which breaks the mosaic"),
        ({}, {"features": {"ReverseX": "true"}}, "ReverseX is True"),
        ({"serials": ["X1", "X2"]}, {}, "--serial among X1, X2"),
        ({}, {"serial_number": "X9"}, "X9 is not connected"),
    ],
)
def test_unfit_cameras_are_refused(ximea, state, wanted, cause):
    ximea[0].set(**state)
    assert cause in fault_of(ximea[1](**wanted))


def test_a_real_producer_that_stalls_is_noticed():
    if not TLSIMU.exists():
        pytest.skip("TLSimu is not installed")
    request = CameraRequest(producer=TLSIMU, serial_number="SN_InterfaceA_0", features={"TriggerMode": "On"})
    with contextlib.closing(GenicamSource(request)) as camera:
        assert "sends no frames" in fault_of(camera)


def test_ximeas_producer_is_found_by_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(tmp_path))
    (tmp_path / "another.cti").touch()
    with pytest.raises(InputError, match="--cti"):
        find_producer(None)
    for name in ("ximea.gentl.cti", "ximea.gentl2.cti"):
        (tmp_path / name).touch()
        assert find_producer(None).name == name
