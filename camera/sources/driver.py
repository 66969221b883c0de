"""The child process that owns the camera.

It fetches all the time, so that the driver's buffers never hold old frames. A frame goes into shared memory
only when the parent has asked for one, and where it has asked, so the two never touch it at once.
"""

import os
import signal
import time
from multiprocessing.connection import Connection
from multiprocessing.heap import Arena
from typing import Literal

import numpy as np
from pydantic import BaseModel

from ...core.errors import InputError
from ..settings import UNKNOWN_SETTINGS, CameraSettings
from . import genicam_device, ximea_device
from .device import CameraRequest, Device

_FETCH_S = 0.05
_WAIT_FOR_PARENT_S = 0.003
_PAUSE_S = 0.25  # After a longer turn of the loop, the driver's buffers are old.


class Order(BaseModel):
    """Send the next frame, under these settings if any are given."""

    exposure_us: float | None = None
    gain_db: float | None = None
    offset: int = 0  # In the shared memory.


class Reply(BaseModel):
    fault: str | None = None  # The process ends after a fault.
    refusal: str | None = None  # Of the order's settings.
    number: int = 0  # Of the frames that this process has fetched.
    resumed: bool = False  # The camera was stopped since the last reply, so frames may have gone uncounted.
    arrived: float = 0  # The monotonic clock is the same in every process.
    shape: tuple[int, ...] = ()
    dtype: str = "uint8"
    settings: CameraSettings = UNKNOWN_SETTINGS


def _detach() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides when to stop.
    os.dup2(2, 1)  # Producers print.


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"the camera driver failed: {error!r:.200}"


def drive(request_json: str, pipe: Connection, memory: Arena) -> None:
    """Runs until the parent closes the pipe."""
    _detach()
    request = CameraRequest.model_validate_json(request_json)
    try:
        with (genicam_device if request.producer else ximea_device).open_device(request) as device:
            _stream(device, pipe, memory)
    except (EOFError, ConnectionError):
        pass
    except Exception as error:
        pipe.send_bytes(Reply(fault=_explain(error)).model_dump_json().encode())


def _stream(device: Device, pipe: Connection, memory: Arena) -> None:
    number, asked, refusal, resumed, turn = 0, None, None, True, time.monotonic()
    while True:
        order = Order()
        with device.fetch(_FETCH_S) as pixels:
            arrived = time.monotonic()
            paused, turn, number = arrived - turn > _PAUSE_S, arrived, number + (pixels is not None)
            if pipe.poll(0 if asked else _WAIT_FOR_PARENT_S):
                order = asked = Order.model_validate_json(pipe.recv_bytes())
            changing = (order.exposure_us, order.gain_db) != (None, None)
            if asked and pixels is not None and not paused and not changing:
                np.copyto(np.ndarray(pixels.shape, pixels.dtype, memory.buffer, asked.offset), pixels)
                reply = Reply(
                    refusal=refusal,
                    number=number,
                    resumed=resumed,
                    arrived=arrived,
                    shape=pixels.shape,
                    dtype=pixels.dtype.name,
                    settings=device.settings,
                )
                pipe.send_bytes(reply.model_dump_json().encode())
                asked, refusal, resumed = None, None, False
        if paused or changing:
            try:
                device.restart(exposure_us=order.exposure_us, gain_db=order.gain_db)
            except InputError as error:
                refusal = str(error)
            resumed, turn = True, time.monotonic()


def answer(request_json: str, pipe: Connection, question: Literal["cameras", "calibration"]) -> None:
    """Send a Reply and, unless that has a fault, the cameras' names line by line, or the calibration file."""
    _detach()
    request = CameraRequest.model_validate_json(request_json)
    try:
        if question == "cameras":
            content = "\n".join(
                (genicam_device if request.producer else ximea_device).list_cameras(request)
            ).encode()
        else:
            content = ximea_device.read_calibration(request)
    except Exception as error:
        pipe.send_bytes(Reply(fault=_explain(error)).model_dump_json().encode())
    else:
        pipe.send_bytes(Reply().model_dump_json().encode())
        pipe.send_bytes(content)
