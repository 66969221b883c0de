"""Setting a camera up for its mosaic, through whichever library drives it. This runs in a child process only."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel

from ...core.choices import PixelFormat
from ...core.errors import InputError, size_text
from ..settings import CameraSettings


class CameraRequest(BaseModel):
    producer: Path | None = None  # A GenTL producer. None: XIMEA's own library.
    serial_number: str | None = None
    sensor_serial_number: str | None = None  # That of the sensor file.
    frame_shape: tuple[int, int] | None = None
    bit_depth: int = 10
    pixel_format: PixelFormat | None = None
    exposure_us: float | None = None
    gain_db: float | None = None
    fps: float | None = None
    features: dict[str, str] = {}


class FeatureNames(NamedTuple):
    """What a library calls the camera's features."""

    exposure_us: str
    gain_db: str
    size: tuple[str, str]  # Rows and columns.
    pixel_format: str
    bit_depth: str  # That of the values in a 16-bit format.
    sensor_serial_number: str
    steady: dict[str, Any]  # The values under which exposure and gain stay put, and frames keep coming.
    intact_mosaic: dict[str, Any]


def choose_camera(serial_numbers: list[str], wanted: str | None) -> int:
    """The index of the one camera that is meant."""
    chosen = [index for index, serial in enumerate(serial_numbers) if wanted in (None, serial)]
    if not serial_numbers:
        raise InputError("no camera is connected")
    if len(chosen) != 1:
        problem = "several cameras are connected" if chosen else f"camera {wanted} is not connected"
        raise InputError(f"{problem}; choose with --serial among {', '.join(serial_numbers)}")
    return chosen[0]


class Device(ABC):
    """An open camera that is taking frames."""

    names: ClassVar[FeatureNames]

    def __init__(self, request: CameraRequest, serial_number: str) -> None:
        self._request, self._serial_number = request, serial_number
        self._check_sensor()
        for name, value in self.names.steady.items():
            if self._get(name) not in (None, value):
                self._set(name, value)
        if self.names.pixel_format not in request.features:
            self._choose_pixel_format()
        self._set_features(
            {name: text for name, text in request.features.items() if name == self.names.pixel_format}
        )
        self._ask_for_bit_depth()
        self._set_features(
            {name: text for name, text in request.features.items() if name != self.names.pixel_format}
        )
        self._check_mosaic()
        for name, size in zip(self.names.size, request.frame_shape or (), strict=False):
            if self._get(name) != size:
                self._set(name, size)
        self._stated_depth = next(iter(_numbers_in(self._get(self.names.bit_depth))), None)
        self._set_exposure(request.exposure_us, request.gain_db)
        self._start()

    def restart(self, exposure_us: float | None = None, gain_db: float | None = None) -> None:
        """No frame that was taken before is delivered afterwards."""
        self._stop()
        try:
            self._set_exposure(exposure_us, gain_db)
        finally:
            self._start()

    @contextlib.contextmanager
    def fetch(self, timeout: float) -> Iterator[np.ndarray | None]:
        """The next (rows, columns) at the sensor's bit depth, or at 8 bits. None after `timeout` seconds.

        It is valid only inside the block.
        """
        with self._next_image(timeout) as image:
            yield image and self._counts(*image)

    @abstractmethod
    def _read(self, name: str) -> Any: ...

    @abstractmethod
    def _write(self, name: str, value: Any) -> None: ...

    @abstractmethod
    def _choose_pixel_format(self) -> None: ...

    @abstractmethod
    def _ask_for_bit_depth(self) -> None: ...

    @abstractmethod
    def _set_frame_rate(self, fps: float) -> None: ...

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _stop(self) -> None: ...

    @abstractmethod
    def _next_image(
        self, timeout: float
    ) -> contextlib.AbstractContextManager[tuple[np.ndarray, int | None] | None]:
        """The pixels, and their bit depth if their format states one."""

    def _counts(self, pixels: np.ndarray, depth: int | None) -> np.ndarray:
        if self._request.frame_shape not in (None, pixels.shape):
            expected = size_text(self._request.frame_shape or ())
            raise InputError(f"the camera sends {size_text(pixels.shape)} pixels; expected {expected}")
        # A camera fills up to a greater depth with zeros on the right. One that states none has the sensor's.
        spare = (depth or self._stated_depth or self._request.bit_depth) - self._request.bit_depth
        if pixels.dtype == np.uint8 or not spare:
            return pixels
        return pixels >> spare if spare > 0 else pixels << -spare

    def _check_sensor(self) -> None:
        """Under another unit's matrix a white still looks flat, so nothing later would notice."""
        own, wanted = self._get(self.names.sensor_serial_number), self._request.sensor_serial_number
        if any(_numbers_in(own)) and any(_numbers_in(wanted)) and _numbers_in(own) != _numbers_in(wanted):
            raise InputError(f"the sensor file is that of sensor {wanted}; the camera has sensor {own}")

    def _check_mosaic(self) -> None:
        for name, intact in self.names.intact_mosaic.items():
            if (value := self._get(name)) not in (None, intact):
                raise InputError(
                    f"the camera's {name} is {value}, which breaks the mosaic; expected {intact}"
                )

    def _set_features(self, features: dict[str, str]) -> None:
        for name, text in features.items():
            kind = type(self._get(name))
            if kind is bool:
                self._set(name, text.lower() in ("true", "1", "on"))
            else:
                self._set(name, kind(text) if kind in (int, float) else text)

    def _set_exposure(self, exposure_us: float | None, gain_db: float | None) -> None:
        try:
            if exposure_us is not None:
                self._set(self.names.exposure_us, round(exposure_us))
            if gain_db is not None:
                self._set(self.names.gain_db, gain_db)
            if self._request.fps:  # The highest rate depends on the exposure.
                self._set_frame_rate(self._request.fps)
        finally:  # Read back: the camera rounds.
            exposure, gain = self._get(self.names.exposure_us), self._get(self.names.gain_db)
            self.settings = CameraSettings(
                exposure_us=exposure, gain_db=gain, serial_number=self._serial_number
            )

    def _get(self, name: str) -> Any:
        """None for a feature that is missing or unreadable."""
        try:
            return self._read(name)
        except Exception:  # The libraries' errors have no common root.
            return None

    def _set(self, name: str, value: object) -> None:
        if self._get(name) is None:
            raise InputError(f"the camera has no {name} to set")
        try:
            self._write(name, value)
        except Exception as error:
            raise InputError(f"the camera refuses {name} = {value}: {str(error).splitlines()[0]}") from error


def _numbers_in(value: object) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", str(value))]
