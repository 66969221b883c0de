"""A camera through `ximea.xiapi`, which comes with XIMEA's software package."""

import contextlib
import ctypes
import importlib
import importlib.util
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.choices import PixelFormat
from ...core.errors import InputError, reading
from ..formats.sensors import INDEX_FILE, follow_index
from .device import CameraRequest, Device, FeatureNames, choose_camera

INSTALL_HINT = "install XIMEA's software package, and copy its folder api/Python/v3/ximea into site-packages"
_TIMED_OUT = 10  # xiAPI's status.
_STRING_TYPE = 2
_MAX_FILE_BYTES = 2**22
_ZIP_END, _ZIP_END_BYTES = b"PK\x05\x06", 22


def is_installed() -> bool:
    return importlib.util.find_spec("ximea") is not None


def _xiapi() -> Any:
    return importlib.import_module("ximea.xiapi")


def _device_info(name: str) -> list[str]:
    xiapi = _xiapi()
    cameras = (xiapi.Camera(index) for index in range(xiapi.Camera().get_number_devices()))
    return [camera.get_device_info_string(name).decode() for camera in cameras]


def list_cameras(_request: CameraRequest) -> list[str]:
    return [
        f"XIMEA {name}, serial number {serial}"
        for name, serial in zip(_device_info("device_name"), _device_info("device_sn"), strict=True)
    ]


@contextlib.contextmanager
def _opened(request: CameraRequest) -> Iterator[tuple[Any, str]]:
    serial_numbers = _device_info("device_sn")
    camera = _xiapi().Camera(index := choose_camera(serial_numbers, request.serial_number))
    camera.open_device()
    try:
        yield camera, serial_numbers[index]
    finally:
        with contextlib.suppress(Exception):  # It may be unplugged.
            camera.close_device()


@contextlib.contextmanager
def open_device(request: CameraRequest) -> Iterator[Device]:
    with _opened(request) as (camera, serial_number):
        yield XimeaDevice(camera, request, serial_number)


def read_calibration(request: CameraRequest) -> bytes:
    """imec's calibration file, plain or zipped, from the camera's flash memory."""
    with _opened(request) as (camera, _):
        if (content := _read_file(camera, INDEX_FILE)) is None:
            raise InputError(f"the camera holds no {INDEX_FILE}")
        with reading(f"the camera's {INDEX_FILE}", "sensor file"):
            return follow_index(content, lambda name: _read_file(camera, name))


def _read_file(camera: Any, name: str) -> bytes | None:
    try:
        camera.set_param("ffs_file_name", name)
        content = camera.get_param("read_file_ffs", _MAX_FILE_BYTES)
    except _xiapi().Xi_error:
        return None
    if not content.startswith(b"PK"):
        return content
    # The wrapper has cut the zip at its first NUL, so ask the library itself.
    buffer, size = ctypes.create_string_buffer(_MAX_FILE_BYTES), ctypes.c_uint32(_MAX_FILE_BYTES)
    kind = ctypes.c_uint32(_STRING_TYPE)
    if camera.device.xiGetParam(
        camera.handle, b"read_file_ffs", buffer, ctypes.byref(size), ctypes.byref(kind)
    ):
        return None
    return buffer.raw[: buffer.raw.rfind(_ZIP_END) + _ZIP_END_BYTES]


class XimeaDevice(Device):
    names = FeatureNames(
        exposure_us="exposure",
        gain_db="gain",
        size=("height", "width"),
        pixel_format="imgdataformat",
        bit_depth="image_data_bit_depth",
        sensor_serial_number="device_sens_sn",
        steady={"aeag": False, "trigger_source": "XI_TRG_OFF", "recent_frame": True},
        intact_mosaic={
            "downsampling": "XI_DWN_1x1",
            **{
                f"{step}_{axis}": 1
                for step in ("binning", "decimation")
                for axis in ("horizontal", "vertical")
            },
            **dict.fromkeys(("horizontal_flip", "vertical_flip"), False),
            **dict.fromkeys(("offsetX", "offsetY"), 0),
        },
    )

    def __init__(self, camera: Any, request: CameraRequest, serial_number: str) -> None:
        self._camera, self._image = camera, _xiapi().Image()
        super().__init__(request, serial_number)

    def _read(self, name: str) -> Any:
        value = self._camera.get_param(name)
        return value.decode() if isinstance(value, bytes) else value

    def _write(self, name: str, value: Any) -> None:
        self._camera.set_param(name, value)

    def _choose_pixel_format(self) -> None:
        """The RAW formats bypass the library's corrections, which would mix neighbouring cells."""
        self._set(
            "imgdataformat", "XI_RAW8" if self._request.pixel_format == PixelFormat.BITS_8 else "XI_RAW16"
        )

    def _ask_for_bit_depth(self) -> None:
        if not self._get("imgdataformat").endswith("16"):
            return
        for name in ("sensor_bit_depth", "output_bit_depth", "image_data_bit_depth"):
            with contextlib.suppress(InputError):  # What it then states is what counts.
                self._set(name, f"XI_BPP_{self._request.bit_depth}")
        if self._request.pixel_format == PixelFormat.PACKED_10:
            self._set("output_bit_packing", True)

    def _set_frame_rate(self, fps: float) -> None:
        self._set("acq_timing_mode", "XI_ACQ_TIMING_MODE_FRAME_RATE")
        self._set("framerate", min(fps, self._get("framerate:max") or fps))

    def _start(self) -> None:
        self._camera.start_acquisition()

    def _stop(self) -> None:
        self._camera.stop_acquisition()

    @contextlib.contextmanager
    def _next_image(self, timeout: float) -> Iterator[tuple[np.ndarray, None] | None]:
        try:
            self._camera.get_image(self._image, round(timeout * 1000))
        except _xiapi().Xi_error as error:
            if error.status != _TIMED_OUT:
                raise InputError(f"the camera gives no frame ({error})") from error
            yield None
        else:
            yield self._image.get_image_data_numpy(), None
