"""A GenICam camera through harvesters. This can hang or crash, so it runs in a child process only."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from ...core.choices import PixelFormat
from ...core.errors import InputError, size_text
from ..settings import CameraSettings

_XIMEA_FOLDERS = ("/opt/XIMEA/lib", r"C:\XIMEA\GenTL Producer", r"C:\XIMEA\GenTL Producer\x64")
_XIMEA_PRODUCERS = ("ximea.gentl2.cti", "ximea.gentl.cti")
# XIMEA's own name for 10 bits is not documented, so each choice lists the standard's names.
_FORMATS = {
    PixelFormat.BITS_10: ("Mono10",),
    PixelFormat.PACKED_10: ("Mono10p", "Mono10Packed"),
    PixelFormat.BITS_16: ("Mono16",),
    PixelFormat.BITS_8: ("Mono8",),
}
_INTACT_MOSAIC = {
    **dict.fromkeys(
        ("BinningHorizontal", "BinningVertical", "DecimationHorizontal", "DecimationVertical"), 1
    ),
    **dict.fromkeys(("ReverseX", "ReverseY"), False),
    **dict.fromkeys(("OffsetX", "OffsetY"), 0),
}


class CameraRequest(BaseModel):
    producer: Path
    serial_number: str | None = None
    frame_shape: tuple[int, int] | None = None
    bit_depth: int = 10
    pixel_format: PixelFormat | None = None
    exposure_us: float | None = None
    gain_db: float | None = None
    fps: float | None = None
    features: dict[str, str] = {}


def installed_producers() -> list[Path]:
    """Every `.cti` in the usual places, XIMEA's first."""
    folders = [*os.environ.get("GENICAM_GENTL64_PATH", "").split(os.pathsep), *_XIMEA_FOLDERS]
    found = dict.fromkeys(path for folder in folders if folder for path in sorted(Path(folder).glob("*.cti")))
    return sorted(found, key=lambda path: (*_XIMEA_PRODUCERS, path.name.lower()).index(path.name.lower()))


def find_producer(given: Path | None) -> Path:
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
def _harvester(producer: Path) -> Iterator[Any]:
    from harvesters.core import Harvester

    harvester = Harvester()
    try:
        harvester.add_file(str(producer), check_existence=True, check_validity=True)
        harvester.update()
        yield harvester
    finally:
        with contextlib.suppress(Exception):  # XIMEA's producer is known to raise on stopping.
            harvester.reset()


def list_cameras(producer: Path) -> list[str]:
    with _harvester(producer) as harvester:
        return [
            f"{info.vendor} {info.model}, serial number {info.serial_number}"
            for info in harvester.device_info_list
        ]


@contextlib.contextmanager
def open_device(request: CameraRequest) -> Iterator["GenicamCamera"]:
    with _harvester(request.producer) as harvester:
        serials = [str(info.serial_number) for info in harvester.device_info_list]
        chosen = [index for index, serial in enumerate(serials) if request.serial_number in (None, serial)]
        if not serials:
            raise InputError("no camera is connected")
        if len(chosen) != 1:
            problem = (
                "several cameras are connected"
                if chosen
                else f"camera {request.serial_number} is not connected"
            )
            raise InputError(f"{problem}; choose with --serial among {', '.join(serials)}")
        yield GenicamCamera(harvester.create(chosen[0]), request, serials[chosen[0]])


class GenicamCamera:
    def __init__(self, acquirer: Any, request: CameraRequest, serial_number: str) -> None:
        self._acquirer, self._request, self._serial_number = acquirer, request, serial_number
        self._nodes = acquirer.remote_device.node_map
        with contextlib.suppress(Exception):  # Optional in the standard; `restart` covers its absence.
            acquirer.data_streams[0].node_map.StreamBufferHandlingMode.value = "NewestOnly"
        # References hold for one exposure and gain only.
        for name, value in (("ExposureAuto", "Off"), ("GainAuto", "Off"), ("TriggerMode", "Off")):
            if self._get(name) not in (None, value):
                self._set(name, value)
        for name, text in request.features.items():
            kind = type(self._get(name))
            self._set(
                name,
                text.lower() in ("true", "1", "on")
                if kind is bool
                else kind(text)
                if kind in (int, float)
                else text,
            )
        self._check_mosaic()
        offered = self._nodes.PixelFormat.symbolics
        wanted = (
            _FORMATS[request.pixel_format]
            if request.pixel_format
            else [n for names in _FORMATS.values() for n in names]
        )
        if not (usable := [name for name in wanted if name in offered]):
            raise InputError(
                f"the camera offers the pixel formats {', '.join(offered)}; expected {' or '.join(wanted)}"
            )
        self._set("PixelFormat", usable[0])
        for name, size in zip(("Height", "Width"), request.frame_shape or (), strict=False):
            if self._get(name) != size:
                self._set(name, size)
        self._set_exposure(request.exposure_us, request.gain_db)
        if request.fps and self._get("AcquisitionFrameRate") is not None:
            if self._get("AcquisitionFrameRateEnable") is not None:
                self._set("AcquisitionFrameRateEnable", True)
            self._set("AcquisitionFrameRate", request.fps)
        acquirer.start()

    def restart(self, exposure_us: float | None = None, gain_db: float | None = None) -> None:
        """Stopping empties the driver's buffers, so no older frame is delivered afterwards."""
        self._acquirer.stop()
        try:
            self._set_exposure(exposure_us, gain_db)
        finally:
            self._acquirer.start()

    @contextlib.contextmanager
    def fetch(self, timeout: float) -> Iterator[np.ndarray | None]:
        """The next frame, valid only inside the block; None on timeout."""
        buffer = self._acquirer.try_fetch(timeout=timeout)
        if buffer is None:
            yield None
            return
        try:
            yield self._pixels(buffer.payload.components[0])
        finally:
            buffer.queue()

    def _pixels(self, image: Any) -> np.ndarray:
        # The buffer's own format and size count: a camera may not deliver what it accepted.
        if not any(image.data_format in names for names in _FORMATS.values()):
            raise InputError(f"the camera sends {image.data_format}; expected 8, 10 or 16 bits of grey")
        shape = image.height, image.width
        if self._request.frame_shape not in (None, shape):
            raise InputError(
                f"the camera sends {size_text(shape)} pixels; expected {size_text(self._request.frame_shape or ())}"
            )
        pixels, spare_bits = image.data.reshape(shape[0], -1)[:, : shape[1]], 16 - self._request.bit_depth
        if image.data_format == "Mono16":
            # Some modes shift the sensor's bits to the top. Noise always stirs the low bits otherwise.
            used = int(np.bitwise_or.reduce(pixels, axis=None))
            if used >> self._request.bit_depth or not used & (2**spare_bits - 1):
                return pixels >> spare_bits
        return pixels

    def _check_mosaic(self) -> None:
        for name, intact in _INTACT_MOSAIC.items():
            if (value := self._get(name)) not in (None, intact):
                raise InputError(
                    f"the camera's {name} is {value}, which breaks the mosaic; expected {intact}"
                )

    def _set_exposure(self, exposure_us: float | None, gain_db: float | None) -> None:
        try:
            for name, value in (("ExposureTime", exposure_us), ("Gain", gain_db)):
                if value is not None:
                    self._set(name, value)
        finally:  # Read back: the camera rounds.
            exposure, gain = self._get("ExposureTime"), self._get("Gain")
            self.settings = CameraSettings(
                exposure_us=exposure, gain_db=gain, serial_number=self._serial_number
            )

    def _get(self, name: str) -> Any:
        try:
            return getattr(self._nodes, name).value
        except Exception:  # A missing or unreadable feature; genicam's errors have no common root.
            return None

    def _set(self, name: str, value: object) -> None:
        if self._get(name) is None:
            raise InputError(f"the camera has no {name} to set")
        try:
            getattr(self._nodes, name).value = value
        except Exception as error:
            raise InputError(f"the camera refuses {name} = {value}: {str(error).splitlines()[0]}") from error
