"""The camera as a source. A driver that fails or hangs is killed and started again."""

import logging
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np

from ...core.choices import PixelFormat
from ...core.errors import InputError, require_extra
from ..formats.arrays import Upload
from ..formats.sensors import INDEX_FILE
from ..frame import Frame, Origin
from ..settings import CameraSettings
from . import ximea_device
from .base import Source, SourceFault
from .device import CameraRequest
from .driver import Order, Reply, answer, drive
from .shared_frames import SharedFrames

logger = logging.getLogger(__name__)

_START_S = 10.0
_SILENCE_S = 2.0
_RETRY_S = (0.2, 3.0)  # The wait between attempts doubles from the first to the second.
_TOO_OLD_S = 0.1
_LARGEST_FRAME = (4096, 4096)


def _spawn(target: Callable[..., None], request: CameraRequest, *more: object) -> tuple[Any, Any]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(request.model_dump_json(), theirs, *more), daemon=True)
    process.start()
    theirs.close()
    return process, ours


def _end(process: Any, pipe: Any, grace: float) -> None:
    """Closing the pipe asks the driver to free the camera, which would otherwise stay "in use"."""
    pipe.close()
    process.join(grace)
    process.kill()
    process.join()
    process.close()


def _require_library(request: CameraRequest) -> None:
    if request.producer:
        require_extra("camera", "harvesters")
    elif not ximea_device.is_installed():
        raise InputError(f"ximea.xiapi is not installed; {ximea_device.INSTALL_HINT}")


def _ask(request: CameraRequest, question: str) -> bytes:
    _require_library(request)
    process, pipe = _spawn(answer, request, question)
    try:
        if not pipe.poll(_START_S):
            raise SourceFault("the camera driver does not answer")
        if fault := Reply.model_validate_json(pipe.recv_bytes()).fault:
            raise SourceFault(fault)
        return pipe.recv_bytes()
    except EOFError:
        raise SourceFault("the camera driver ended unexpectedly") from None
    finally:
        _end(process, pipe, 1)


def cameras_of(producer: Path | None) -> list[str]:
    """A line about each camera that a GenTL producer finds or, for None, XIMEA's library. Raises SourceFault."""
    return _ask(CameraRequest(producer=producer), "cameras").decode().splitlines()


def sensor_file_of(serial_number: str | None) -> Upload:
    """The calibration file that a XIMEA camera holds. None stands for the only camera."""
    try:
        return Upload(
            _ask(CameraRequest(serial_number=serial_number), "calibration"), f"the camera's {INDEX_FILE}"
        )
    except SourceFault as fault:
        raise InputError(f"without --sensor, the sensor file comes from the camera, but {fault}") from fault


class CameraSource(Source):
    origin = Origin.LIVE
    name = "camera"

    def __init__(self, request: CameraRequest) -> None:
        _require_library(request)
        self._request, self.exposure_control = request, self
        rows, columns = request.frame_shape or _LARGEST_FRAME
        self._frames = SharedFrames(2 * rows * columns)
        self._driver: tuple[Any, Any] | None = None
        self._asked = False
        self._deadline = self._retry_at = 0.0
        self._retry_s = _RETRY_S[0]
        self._number = self._fetched = 0  # The last frame's, and its driver's count.
        self._arrived = self._interval_s = 0.0  # The last frame's time, and the measured time between frames.
        self._exposure_s: float | None = None
        self._wanted: tuple[Order, Future[CameraSettings]] | None = None
        self._applying: tuple[Order, Future[CameraSettings]] | None = None

    @property
    def frame_period(self) -> float | None:
        return max(self._exposure_s or 0, 1 / self._request.fps if self._request.fps else 0) or None

    @property
    def driver_pid(self) -> int | None:
        return self._driver[0].pid if self._driver else None

    def read(self, timeout: float) -> Frame | None:
        if self._driver is None:
            if (wait := self._retry_at - time.monotonic()) > 0:
                time.sleep(min(wait, timeout))
                return None
            self._driver = _spawn(drive, self._request, self._frames.arena)
            self._asked, self._deadline, self._fetched = False, time.monotonic() + _START_S, 0
        try:
            reply = self._next_reply(self._driver[1], timeout)
        except (EOFError, OSError):
            raise self._fail("the camera driver ended unexpectedly") from None
        if reply is None:
            if time.monotonic() > self._deadline:
                raise self._fail("the camera sends no frames: it is unplugged, stalled or hung")
            return None
        if reply.fault:
            raise self._fail(reply.fault)
        self._accept(reply)
        if (age := time.monotonic() - reply.arrived) > _TOO_OLD_S:
            return self.read(timeout)
        pixels = self._frames.take(reply.shape, reply.dtype)
        depth = 8 if pixels.dtype == np.uint8 else self._request.bit_depth
        settings = reply.settings.model_copy(update={"bit_depth": depth})
        return Frame(
            pixels, self._number, reply.arrived, time.time_ns() - int(age * 1e9), self.origin, settings
        )

    def configure(self, exposure_us: float | None, gain_db: float | None) -> CameraSettings:
        """From any thread, while another reads. Returns what the camera reads back."""
        outcome: Future[CameraSettings] = Future()
        self._wanted = Order(exposure_us=exposure_us, gain_db=gain_db), outcome
        try:
            return outcome.result(_SILENCE_S + 3 * (exposure_us or 0) / 1e6 + 1)
        except TimeoutError:
            self._wanted = None
            raise SourceFault("the camera did not answer") from None

    def close(self) -> None:
        if self._driver:
            _end(*self._driver, grace=2)
            self._driver = None

    def _next_reply(self, pipe: Any, timeout: float) -> Reply | None:
        if not self._asked and not pipe.poll():
            self._applying, self._wanted = self._wanted, None
            order = self._applying[0] if self._applying else Order()
            pipe.send_bytes(
                order.model_copy(update={"offset": self._frames.offset}).model_dump_json().encode()
            )
            period = max(self.frame_period or 0, (order.exposure_us or 0) / 1e6)
            self._asked, self._deadline = (
                True,
                max(self._deadline, time.monotonic() + _SILENCE_S + 3 * min(period, 2)),
            )
        return Reply.model_validate_json(pipe.recv_bytes()) if pipe.poll(timeout) else None

    def _accept(self, reply: Reply) -> None:
        self._asked, self._deadline, self._retry_s = False, 0, _RETRY_S[0]
        if not self._number and reply.dtype == "uint8" and self._request.pixel_format != PixelFormat.BITS_8:
            logger.warning("the camera sends only 8 bits a value")
        self._count(reply)
        self._exposure_s = (reply.settings.exposure_us or 0) / 1e6
        # A restarted driver must come back to the same camera, with the same settings.
        self._request = self._request.model_copy(update=reply.settings.model_dump(exclude_none=True))
        if self._applying:
            (_, outcome), self._applying = self._applying, None
            outcome.set_exception(InputError(reply.refusal)) if reply.refusal else outcome.set_result(
                reply.settings
            )

    def _count(self, reply: Reply) -> None:
        """The frames that a stalled or restarted driver missed show as a gap too."""
        taken, elapsed = reply.number - self._fetched, reply.arrived - self._arrived
        if not reply.resumed:
            self._interval_s = elapsed / taken
        elif self._interval_s:
            taken = max(taken, round(elapsed / max(self._interval_s, self.frame_period or 0)))
        self._number, self._fetched, self._arrived = self._number + taken, reply.number, reply.arrived

    def _fail(self, reason: str) -> SourceFault:
        if self._driver:
            _end(*self._driver, grace=0.5)
        self._driver, self._retry_at = None, time.monotonic() + self._retry_s
        self._retry_s = min(2 * self._retry_s, _RETRY_S[1])
        return SourceFault(reason)
