"""Writing a recording, from a thread of its own so that the disk never holds up the live map."""

import contextlib
import json
import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from ...core.errors import InputError
from ...core.files import make_folder, sync
from ...core.layers import LABELS, Layers
from ..calibration.calibration import Calibration
from ..frame import Frame, Origin
from . import codec
from .container import McapWriter
from .format import (
    EVENTS,
    FRAMES,
    LAYERS,
    MAPS,
    SPARE,
    ArrayHeader,
    CalibrationNames,
    FrameHeader,
    MapHeader,
    encode_array,
)

RESERVE_BYTES = 200 * 2**20  # Left free for teaching, references and the audit trail.
LOW_MINUTES = 15
_MAX_BACKLOG_S = 0.7  # With the flush below, a crash loses under a second.
_MAX_BACKLOG_FRAMES = 24
_KNOWN_FRAMES = 1024  # By which a slow map may trail its frame.
_KEY_FRAMES, _KEY_S = 10, 0.7  # A key frame serves no more, because they are lost with it.
_HEAD_START_S = 0.004  # For the map, which is on its way to the screens when the writer is woken.
_SYNC_S = 0.25
_ALARM_S = 5.0


class RecordingStatus(BaseModel):
    name: str
    frames: int
    lost_frames: int  # All that the source took meanwhile and the file lacks.
    bytes: int
    problem: str | None


def free_bytes(path: Path) -> int:
    """The bytes that a recording at `path` may still use."""
    existing = next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())
    return max(shutil.disk_usage(existing).free - RESERVE_BYTES, 0)


class Recorder:
    """Its methods return at once and may be called from any thread."""

    def __init__(self, path: Path) -> None:
        make_folder(path.parent)
        codec.warm_up()
        try:
            self._mcap = McapWriter(path)
        except FileExistsError:
            raise InputError(f"{path}: exists already; a recording is never overwritten") from None
        sync(path.parent)
        self.path = path
        self.case: str | None = None  # The case whose patient the frames show from now on.
        self.frames = 0
        self._left_out = self._unwritten = 0  # Frames, by the thread that counts them.
        self._started, self._started_ns = time.monotonic(), time.time_ns()
        self._problem: tuple[float, str] | None = None
        self._room = free_bytes(path) > 0
        self._tasks: deque[tuple[Callable[[], None], bool]] = deque()
        self._backlog: deque[float] = deque()
        self._last_offered: int | None = None
        self._accepted: deque[int] = deque(maxlen=_KNOWN_FRAMES)
        self._interrupted = False  # Something was not written, and `add_map` has yet to say so.
        # The writing thread's own.
        self._written: deque[int] = deque(maxlen=_KNOWN_FRAMES)
        self._key: Frame | None = None
        self._compressing_s = self._writing_s = 0.0  # For the last frame.
        self._last_map: int | None = None
        self._events = 0
        self._attached: set[str] = set()
        self._spares: deque[tuple[str, str, bytes]] = deque()
        self._wake, self._closing = threading.Event(), False
        self._write_event(self._started, {"type": "recording started"})
        self._threads = [
            threading.Thread(target=job, name="recorder", daemon=True)
            for job in (self._write_all, self._sync)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def lost_frames(self) -> int:
        return self._left_out + self._unwritten

    def add_frame(self, frame: Frame, calibration: Calibration | None) -> None:
        """Does not wake the writer: the map of this frame goes first, and its `add_map` will."""
        if self._last_offered is not None and frame.number > self._last_offered + 1:
            self._left_out += frame.number - self._last_offered - 1
        backlog, self._last_offered = list(self._backlog), frame.number
        if not self._room:
            self._lose("the disk is full")
        elif len(backlog) >= _MAX_BACKLOG_FRAMES or (
            backlog and time.monotonic() - backlog[0] > _MAX_BACKLOG_S
        ):
            self._lose("the disk or the processor is too slow")
        else:
            self._backlog.append(time.monotonic())
            self._tasks.append((partial(self._write_frame, frame, calibration), True))
            self._accepted.append(frame.number)

    def add_map(self, header: MapHeader, layers: Layers, calibration: Calibration, model: bytes) -> bool:
        """Returns whether the next map may rest on this one. No map is recorded without all that it rests on."""
        stored = {layer: values for layer, values in layers.items() if layer.stored}
        taken = header.frame in self._accepted.copy() and len(self._tasks) < 4 * _MAX_BACKLOG_FRAMES
        if taken:
            self._tasks.append(
                (partial(self._write_map, time.monotonic(), header, stored, calibration, model), False)
            )
        self._wake.set()
        if interrupted := self._interrupted:
            self._interrupted = False
        return taken and not interrupted

    def add_event(self, event: dict[str, Any]) -> None:
        self._tasks.append((partial(self._write_event, time.monotonic(), event), False))
        self._wake.set()

    def status(self) -> RecordingStatus:
        problem = (
            self._problem[1] if self._problem and time.monotonic() - self._problem[0] < _ALARM_S else None
        )
        return RecordingStatus(
            name=self.path.name,
            frames=self.frames,
            lost_frames=self.lost_frames,
            bytes=self._mcap.size,
            problem=problem,
        )

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        for thread in self._threads:
            thread.join()
        # Without its summary the file still opens, as after a crash.
        with self._mcap.file, contextlib.suppress(OSError):
            self._write_event(
                time.monotonic(), {"type": "recording stopped", "lost_frames": self.lost_frames}
            )
            self._write_spares()
            self._mcap.finish()
            os.fsync(self._mcap.file.fileno())

    def _lose(self, reason: str) -> None:
        self._left_out += 1
        self._problem = time.monotonic(), reason

    def _write_all(self) -> None:
        while self._tasks or not self._closing:
            if not self._tasks:
                self._wake.wait(0.1)
                self._wake.clear()
                time.sleep(_HEAD_START_S)
                continue
            task, is_frame = self._tasks.popleft()
            try:
                task()
            except OSError as error:
                self._unwritten += is_frame
                self._interrupted = True
                self._problem = time.monotonic(), f"the disk refuses to write ({error.strerror})"
            finally:
                if is_frame:
                    self._backlog.popleft()

    def _sync(self) -> None:
        """Apart from the writer, because one fsync can take longer than many frames."""
        while not self._closing:
            time.sleep(_SYNC_S)
            try:
                os.fsync(self._mcap.file.fileno())
                self._room = free_bytes(self.path) > 0
            except OSError as error:
                self._problem = time.monotonic(), f"the disk refuses to write ({error.strerror})"

    def _time_ns(self, moment: float) -> int:
        """Wall time that cannot jump."""
        return self._started_ns + max(int((moment - self._started) * 1e9), 0)

    def _write(self, topic: str, sequence: int, moment: float, data: bytes) -> None:
        self._mcap.add_message(topic, sequence, self._time_ns(moment), data)

    def _attach(self, name: str, media_type: str, content: Callable[[], bytes]) -> None:
        if name not in self._attached:
            self._mcap.add_attachment(name, media_type, self._time_ns(time.monotonic()), data := content())
            self._attached.add(name)
            self._spares.append((SPARE + name, media_type, data))

    def _write_spares(self) -> None:
        while self._spares:
            name, media_type, data = self._spares[0]
            self._mcap.add_attachment(name, media_type, self._time_ns(time.monotonic()), data)
            self._spares.popleft()

    def _attach_calibration(self, calibration: Calibration) -> CalibrationNames:
        names = CalibrationNames.of(calibration)
        self._attach(names.sensor, "application/json", lambda: calibration.sensor.model_dump_json().encode())
        self._attach(names.white, "image/tiff", partial(calibration.white.to_tiff, deflate=True))
        self._attach(names.dark, "image/tiff", partial(calibration.dark.to_tiff, deflate=True))
        return names

    def _serves_as_key(self, key: Frame, frame: Frame) -> bool:
        return (
            key.number <= self._written[-1] < frame.number < key.number + _KEY_FRAMES
            and frame.arrived - key.arrived < _KEY_S
            and key.pixels.shape == frame.pixels.shape
        )

    def _must_hurry(self) -> bool:
        """Whether frames would soon be lost for want of CPU time. A quicker codec then takes over."""
        waiting_s = time.monotonic() - self._backlog[0]
        behind = 2 * len(self._backlog) > _MAX_BACKLOG_FRAMES or 2 * waiting_s > _MAX_BACKLOG_S
        return behind and self._compressing_s > self._writing_s

    def _write_frame(self, frame: Frame, calibration: Calibration | None) -> None:
        hurried, key = self._must_hurry(), self._key
        if hurried or not (key and self._serves_as_key(key, frame)):
            key = None
        if key is None:  # So a spare copy lies a frame or more from the first.
            self._write_spares()
        header = FrameHeader(
            codec="blosc" if hurried else "mosaic",
            key=key and key.number,
            number=frame.number,
            captured_ns=frame.captured_ns,
            origin=frame.origin,
            settings=frame.settings,
            calibration=self._attach_calibration(calibration) if calibration else None,
            case=frame.case if frame.origin == Origin.REPLAY else self.case,
        )
        start = time.monotonic()
        message = encode_array(header, frame.pixels, key and key.pixels)
        compressed = time.monotonic()
        self._write(FRAMES, frame.number, frame.arrived, message)
        self._writing_s = time.monotonic() - compressed
        if not hurried:
            self._compressing_s = compressed - start
        self._key = key or frame
        self._written.append(frame.number)
        self.frames += 1

    def _write_map(
        self, moment: float, header: MapHeader, layers: Layers, calibration: Calibration, model: bytes
    ) -> None:
        if header.frame not in self._written or header.previous not in (None, self._last_map):
            self._interrupted = True
            return
        self._attach_calibration(calibration)
        self._attach(header.model, "application/octet-stream", lambda: model)
        for layer, values in layers.items():
            if layer.resolution:
                values = np.rint(values / layer.resolution) * layer.resolution
            if layer != LABELS:
                self._write(LAYERS + layer.name, header.frame, moment, encode_array(ArrayHeader(), values))
        # Last, so that whoever finds the map also finds its layers.
        self._write(MAPS, header.frame, moment, encode_array(header, layers[LABELS]))
        self._last_map = header.frame

    def _write_event(self, moment: float, event: dict[str, Any]) -> None:
        self._write(EVENTS, self._events, moment, json.dumps(event).encode())
        self._events += 1
