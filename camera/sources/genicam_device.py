"""A GenICam camera through harvesters."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.choices import PixelFormat
from ...core.errors import InputError
from .device import CameraRequest, Device, FeatureNames, choose_camera

_XIMEA_FOLDERS = ("/opt/XIMEA/lib", r"C:\XIMEA\GenTL Producer", r"C:\XIMEA\GenTL Producer\x64")
_XIMEA_PRODUCERS = ("ximea.gentl2.cti", "ximea.gentl.cti", "ximea.gentl.64.cti", "ximea.gentlx64.cti")
# XIMEA has only the RAW formats, Mono8 and Mono16. The others are the standard's.
_WIDE, _PACKED, _NARROW = ("RAW16", "Mono16"), ("Mono10p", "Mono10Packed"), ("RAW8", "Mono8")
_BIT_DEPTHS = {"Mono10": 10, "Mono12": 12} | dict.fromkeys(_PACKED, 10) | dict.fromkeys(_WIDE + _NARROW)
_FORMATS = {
    None: ("Mono10", *_WIDE, *_PACKED, "Mono12"),
    PixelFormat.BITS_10: ("Mono10", *_WIDE),
    PixelFormat.PACKED_10: _PACKED,
    PixelFormat.BITS_16: _WIDE,
    PixelFormat.BITS_8: _NARROW,
}
_BUFFERS = 3  # As many as harvesters gives the producer.


def installed_producers() -> list[Path]:
    """Every `.cti` in the usual places, XIMEA's first."""
    folders = [*os.environ.get("GENICAM_GENTL64_PATH", "").split(os.pathsep), *_XIMEA_FOLDERS]
    found = dict.fromkeys(path for folder in folders if folder for path in sorted(Path(folder).glob("*.cti")))
    return sorted(found, key=lambda path: (*_XIMEA_PRODUCERS, path.name.lower()).index(path.name.lower()))


def find_producer(given: Path | None) -> Path:
    """The given `.cti`, or else XIMEA's newest."""
    if given is not None:
        if not given.is_file():
            raise InputError(f"{given}: no such file; expected a GenTL producer")
        return given.absolute()
    producers = installed_producers()
    if not producers or producers[0].name.lower() not in _XIMEA_PRODUCERS:
        raise InputError(
            f"{_XIMEA_PRODUCERS[0]} was not found; install XIMEA's software package, or pass --cti"
        )
    return producers[0]


@contextlib.contextmanager
def _harvester(producer: Path | None) -> Iterator[Any]:
    from harvesters.core import Harvester

    harvester = Harvester()
    try:
        harvester.add_file(str(producer), check_existence=True, check_validity=True)
        harvester.update()
        yield harvester
    finally:
        with contextlib.suppress(Exception):  # XIMEA's producer is known to raise on stopping.
            harvester.reset()


def list_cameras(request: CameraRequest) -> list[str]:
    with _harvester(request.producer) as harvester:
        return [
            f"{info.vendor} {info.model}, serial number {info.serial_number}"
            for info in harvester.device_info_list
        ]


@contextlib.contextmanager
def open_device(request: CameraRequest) -> Iterator[Device]:
    with _harvester(request.producer) as harvester:
        serial_numbers = [str(info.serial_number) for info in harvester.device_info_list]
        index = choose_camera(serial_numbers, request.serial_number)
        yield GenicamDevice(harvester.create(index), request, serial_numbers[index])


class GenicamDevice(Device):
    names = FeatureNames(
        exposure_us="ExposureTime",
        gain_db="Gain",
        size=("Height", "Width"),
        pixel_format="PixelFormat",
        bit_depth="image_data_bit_depth",
        sensor_serial_number="device_sens_sn",
        steady=dict.fromkeys(("ExposureAuto", "GainAuto", "TriggerMode"), "Off"),
        intact_mosaic={
            **{step + axis: 1 for step in ("Binning", "Decimation") for axis in ("Horizontal", "Vertical")},
            **dict.fromkeys(("ReverseX", "ReverseY"), False),
            **dict.fromkeys(("OffsetX", "OffsetY"), 0),
        },
    )

    def __init__(self, acquirer: Any, request: CameraRequest, serial_number: str) -> None:
        self._acquirer, self._nodes, self._old_frames = acquirer, acquirer.remote_device.node_map, 0
        with contextlib.suppress(Exception):  # Optional in the standard; `restart` covers its absence.
            acquirer.data_streams[0].node_map.StreamBufferHandlingMode.value = "NewestOnly"
        super().__init__(request, serial_number)

    def _node(self, name: str) -> Any:
        """XIMEA's own features have the names of its xiAPI, which a producer may spell in the standard's way."""
        try:
            return getattr(self._nodes, name)
        except Exception:
            return getattr(self._nodes, name.title().replace("_", ""))

    def _read(self, name: str) -> Any:
        return self._node(name).value

    def _write(self, name: str, value: Any) -> None:
        self._node(name).value = float(value) if isinstance(self._read(name), float) else value

    def _choose_pixel_format(self) -> None:
        offered, wanted = self._nodes.PixelFormat.symbolics, _FORMATS[self._request.pixel_format]
        grey = {name for name in offered if name.startswith(("Mono", "RAW"))}
        if self._request.pixel_format is None and grey <= set(_NARROW):
            wanted = _NARROW
        if not (usable := [name for name in wanted if name in offered]):
            raise InputError(
                f"the camera offers the pixel formats {', '.join(offered)}; expected {' or '.join(wanted)} "
                "(see --pixel-format)"
            )
        self._set("PixelFormat", usable[0])

    def _ask_for_bit_depth(self) -> None:
        if self._get("PixelFormat") in _WIDE and self._get(name := self.names.bit_depth) is not None:
            depth = self._request.bit_depth
            choices = getattr(self._node(name), "symbolics", [depth])
            with contextlib.suppress(InputError, StopIteration):  # What it then states is what counts.
                self._set(name, next(choice for choice in choices if str(depth) in str(choice)))

    def _set_frame_rate(self, fps: float) -> None:
        if self._get("AcquisitionTimingMode") is not None:
            modes = self._nodes.AcquisitionTimingMode.symbolics
            timed = [mode for mode in modes if "framerate" in mode.lower().replace("_", "")]
            self._set("AcquisitionTimingMode", min(timed, key=len, default="FrameRate"))
        elif self._get("AcquisitionFrameRateEnable") is not None:
            self._set("AcquisitionFrameRateEnable", True)
        if self._get("AcquisitionFrameRate") is not None:
            self._set("AcquisitionFrameRate", min(fps, getattr(self._nodes.AcquisitionFrameRate, "max", fps)))

    def _start(self) -> None:
        self._acquirer.start()

    def _stop(self) -> None:
        try:
            self._acquirer.stop()
        except SystemError:  # XIMEA's legacy producer stops, and raises before its buffers are emptied.
            self._old_frames = _BUFFERS

    @contextlib.contextmanager
    def _next_image(self, timeout: float) -> Iterator[tuple[np.ndarray, int | None] | None]:
        if (buffer := self._acquirer.try_fetch(timeout=timeout)) is None:
            yield None
            return
        try:
            # The buffer's own format and size count: a camera may not deliver what it accepted.
            image = buffer.payload.components[0]
            if image.data_format not in _BIT_DEPTHS:
                raise InputError(f"the camera sends {image.data_format}; expected 8 to 16 bits of grey")
            pixels, old = image.data.reshape(image.height, -1)[:, : image.width], self._old_frames
            self._old_frames = max(old - 1, 0)
            yield None if old else (pixels, _BIT_DEPTHS[image.data_format])
        finally:
            buffer.queue()
