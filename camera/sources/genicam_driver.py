"""The child process that owns the camera.

It fetches all the time, so that the driver's buffers never hold old frames. A frame goes into shared memory
only when the parent has asked for one, so the two never touch it at once.
"""

import json
import os
import signal
import time
from multiprocessing.connection import Connection
from multiprocessing.shared_memory import SharedMemory

import numpy as np
from pydantic import BaseModel

from ...core.errors import InputError
from ..settings import UNKNOWN_SETTINGS, CameraSettings
from .genicam_device import CameraRequest, GenicamCamera, list_cameras, open_device

_FETCH_S = 0.05
_WAIT_FOR_PARENT_S = 0.003
_PAUSE_S = 0.25  # After a longer turn of the loop, the driver's buffers are old.


class Order(BaseModel):
    """Send the next frame, under these settings if any are given."""

    exposure_us: float | None = None
    gain_db: float | None = None


class Reply(BaseModel):
    fault: str | None = None  # The process ends after a fault.
    refusal: str | None = None  # Of the order's settings.
    number: int = 0
    arrived: float = 0  # The monotonic clock is the same in every process.
    shape: tuple[int, ...] = ()
    dtype: str = "uint8"
    settings: CameraSettings = UNKNOWN_SETTINGS


def _detach() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides when to stop.
    os.dup2(2, 1)  # Producers print.


def drive(request: str, pipe: Connection, memory_name: str) -> None:
    """Runs until the parent closes the pipe."""
    _detach()
    memory = SharedMemory(memory_name)
    try:
        with open_device(CameraRequest.model_validate_json(request)) as device:
            _stream(device, pipe, memory)
    except (EOFError, ConnectionError):
        pass
    except Exception as error:
        reason = str(error) if isinstance(error, InputError) else f"the camera driver failed: {error!r:.200}"
        pipe.send_bytes(Reply(fault=reason).model_dump_json().encode())


def _stream(device: GenicamCamera, pipe: Connection, memory: SharedMemory) -> None:
    number, asked, refusal, turn = 0, False, None, time.monotonic()
    while True:
        order = None
        with device.fetch(_FETCH_S) as pixels:
            arrived = time.monotonic()
            paused, turn, number = arrived - turn > _PAUSE_S, arrived, number + (pixels is not None)
            if pipe.poll(0 if asked else _WAIT_FOR_PARENT_S):
                order, asked = Order.model_validate_json(pipe.recv_bytes()), True
            changing = order is not None and order != Order()
            if asked and pixels is not None and not paused and not changing:
                np.copyto(np.ndarray(pixels.shape, pixels.dtype, memory.buf), pixels)
                reply = Reply(
                    refusal=refusal,
                    number=number,
                    arrived=arrived,
                    shape=pixels.shape,
                    dtype=pixels.dtype.name,
                    settings=device.settings,
                )
                pipe.send_bytes(reply.model_dump_json().encode())
                asked, refusal = False, None
        if paused or changing:
            try:
                device.restart(**(order or Order()).model_dump())
            except InputError as error:
                refusal = str(error)
            turn = time.monotonic()


def probe(request: str, pipe: Connection) -> None:
    """Send the names of a producer's cameras, or why it does not load."""
    _detach()
    try:
        answer = list_cameras(CameraRequest.model_validate_json(request).producer)
    except Exception as error:
        answer = f"{error!r:.200}"
    pipe.send_bytes(json.dumps(answer).encode())
