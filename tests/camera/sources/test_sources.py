import contextlib
import os
import signal
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import genicam
import numpy as np
import pytest

from cortimap.camera.formats.sensors import read_sensor
from cortimap.camera.frame import Frame, Origin
from cortimap.camera.recording.writer import Recorder
from cortimap.camera.settings import UNKNOWN_SETTINGS
from cortimap.camera.sources.base import SourceFault
from cortimap.camera.sources.camera import CameraSource, cameras_of, sensor_file_of
from cortimap.camera.sources.device import CameraRequest
from cortimap.camera.sources.files import FileSource
from cortimap.camera.sources.genicam_device import find_producer
from cortimap.camera.sources.recorded import RecordedSource
from cortimap.camera.sources.simulated import SimulatedSource
from cortimap.core.errors import InputError
from support import SMALL_FRAME, STAND_IN, TLSIMU, StandIn, eventually

VIKY = Path(genicam.__file__).with_name("viky.cti")
SENSOR_XML = Path(__file__).parents[1] / "sensor.xml"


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
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(tmp_path))
    stand_in = StandIn(tmp_path)
    with contextlib.ExitStack() as stack:

        def open_camera(library="genicam", **request):
            producer = stand_in.producer if library == "genicam" else None
            camera = CameraSource(CameraRequest(producer=producer, frame_shape=(40, 60), **request))
            return stack.enter_context(contextlib.closing(camera))

        yield stand_in, open_camera


@pytest.fixture(params=["files", "recording", "simulator", "viky", "TLSimu", "genicam", "xiapi"])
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
        case "genicam" | "xiapi":
            yield request.getfixturevalue("ximea")[1](request.param), Origin.LIVE, (40, 60)
            return
        case name:
            producer, serial, shape = (
                (VIKY, "1", (600, 800)) if name == "viky" else (TLSIMU, "SN_InterfaceA_0", (1088, 2048))
            )
            if not producer.exists():
                pytest.skip(f"{producer.name} is not installed")
            made = (
                CameraSource(CameraRequest(producer=producer, serial_number=serial, frame_shape=shape)),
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
    ("library", "choices", "wanted", "level"),
    [
        ("genicam", {}, {}, 514),
        ("genicam", {"ImageDataBitDepth": ["Bpp12"]}, {}, 514),
        ("genicam", {"PixelFormat": ["Mono8", "Mono10p"]}, {}, 514),
        ("genicam", {}, {"features": {"PixelFormat": "RAW8"}}, 128),
        ("xiapi", {}, {"features": {"image_data_bit_depth": "XI_BPP_14"}}, 514),
        ("xiapi", {}, {"pixel_format": "8"}, 128),
    ],
)
def test_pixel_formats_give_the_sensors_counts(ximea, library, choices, wanted, level):
    ximea[0].set(choices=choices)
    frame = next_frame(ximea[1](library, **wanted))
    assert (frame.pixels.min(), frame.settings.bit_depth) == (level, 8 if level == 128 else 10)


@pytest.mark.parametrize("library", ["genicam", "xiapi"])
def test_the_frame_rate_is_set_and_a_stall_shows_as_a_gap(ximea, library):
    camera = ximea[1](library, fps=10)
    frames = [next_frame(camera) for _ in range(4)]
    assert frames[-1].arrived - frames[0].arrived >= 0.29
    os.kill(camera.driver_pid, signal.SIGSTOP)
    time.sleep(1)
    os.kill(camera.driver_pid, signal.SIGCONT)
    assert after_recovery(camera).number >= frames[-1].number + 5


@pytest.mark.parametrize("library", ["genicam", "xiapi"])
def test_exposure_is_set_read_back_and_survives_a_killed_driver(ximea, library):
    ximea[0].set(legacy=True)
    camera, frames = ximea[1](library, exposure_us=10_000, gain_db=2), []
    assert next_frame(camera).settings.model_dump() == {
        "exposure_us": 10_003,
        "gain_db": 2,
        "serial_number": "X1",
        "bit_depth": 10,
    }
    with ThreadPoolExecutor(1) as pool:
        refused, accepted = (pool.submit(camera.configure, exposure, None) for exposure in (1, 35_000))
        eventually(lambda: frames.append(camera.read(0.1)) or accepted.done())
    assert isinstance(refused.exception(), InputError)
    assert accepted.result().exposure_us == 35_000
    levels = {(frame.settings.exposure_us, frame.pixels.min()) for frame in frames if frame}
    assert levels - {(10_003, 85)} == {(35_000, 264)}, "a frame has another exposure than it states"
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
        ({}, {"serial_number": "X9", "library": "xiapi"}, "X9 is not connected"),
        ({"choices": {"PixelFormat": ["Mono8", "Mono14"]}}, {}, "offers the pixel formats Mono8, Mono14"),
        ({}, {"sensor_serial_number": "1.2.3.5"}, "the camera has sensor 1.2.3.4"),
        ({}, {"sensor_serial_number": "1.23.4", "library": "xiapi"}, "the camera has sensor 1.2.3.4"),
        ({"params": {"downsampling": "XI_DWN_2x2"}}, {"library": "xiapi"}, "breaks the mosaic"),
    ],
)
def test_unfit_cameras_are_refused(ximea, state, wanted, cause):
    ximea[0].set(**state)
    assert cause in fault_of(ximea[1](**wanted))


@pytest.mark.usefixtures("ximea")
def test_the_sensor_file_comes_from_the_camera(tmp_path):
    assert cameras_of(None) == ["XIMEA stand-in, serial number X1"]
    with pytest.raises(InputError, match=r"without --sensor.*holds no sens_calib"):
        sensor_file_of(None)
    with zipfile.ZipFile(tmp_path / "data", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(SENSOR_XML, "unit.xml")
    entry = "<calibration><file_name>unit.xml</file_name><file_link>data</file_link></calibration>"
    (tmp_path / "sens_calib.dat").write_text(f"<calibrations>{entry}</calibrations>")
    assert read_sensor(sensor_file_of("X1")).id == read_sensor(SENSOR_XML).id


def test_a_real_producer_that_stalls_is_noticed():
    if not TLSIMU.exists():
        pytest.skip("TLSimu is not installed")
    request = CameraRequest(producer=TLSIMU, serial_number="SN_InterfaceA_0", features={"TriggerMode": "On"})
    with contextlib.closing(CameraSource(request)) as camera:
        assert "sends no frames" in fault_of(camera)


def test_ximeas_producer_is_found_by_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(tmp_path))
    (tmp_path / "another.cti").touch()
    with pytest.raises(InputError, match="--cti"):
        find_producer(None)
    for name in ("ximea.gentlX64.cti", "ximea.gentl.64.cti", "ximea.gentl.cti", "ximea.gentl2.cti"):
        (tmp_path / name).touch()
        assert find_producer(None).name == name
