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

from mcap.writer import Writer
from pydantic import BaseModel

from ...core.errors import InputError
from ...core.files import make_folder, sync
from ...core.layers import LABELS, Layers
from ..calibration.calibration import Calibration
from ..frame import Frame, Origin
from .format import (
    ARRAY_ENCODING,
    EVENTS,
    FORMAT_VERSION,
    FRAMES,
    LAYERS,
    MAPS,
    PROFILE,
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
_HEAD_START_S = 0.004  # For the map, which is on its way to the screens when the writer is woken.
_SYNC_S = 0.25
_ALARM_S = 5.0


class RecordingStatus(BaseModel):
    name: str
    frames: int
    lost_frames: int
    bytes: int
    problem: str | None


class _WholeRecords:
    """A file that takes each write whole or not at all, so that a full disk leaves it readable."""

    def __init__(self, path: Path) -> None:
        self.file, self.size = path.open("xb", buffering=0), 0

    def write(self, record: bytes) -> None:
        try:
            rest = memoryview(record)
            while rest:
                rest = rest[self.file.write(rest) :]
        except OSError:
            self.file.truncate(self.file.seek(self.size))
            raise
        self.size += len(record)

    def tell(self) -> int:
        return self.size

    def flush(self) -> None:
        pass


def free_bytes(path: Path) -> int:
    """What a recording at `path` may still use."""
    existing = next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())
    return max(shutil.disk_usage(existing).free - RESERVE_BYTES, 0)


class Recorder:
    """Its methods return at once and may be called from any thread."""

    def __init__(self, path: Path) -> None:
        make_folder(path.parent)
        try:
            self._file = _WholeRecords(path)
        except FileExistsError:
            raise InputError(f"{path}: exists already; a recording is never overwritten") from None
        sync(path.parent)
        self.path = path
        self.case: str | None = None  # The case whose patient the frames show from now on.
        self.frames = self.lost_frames = 0
        self._started, self._started_ns = time.monotonic(), time.time_ns()
        self._problem: tuple[float, str] | None = None
        self._room = free_bytes(path) > 0
        self._attached: set[str] = set()
        self._index_intact = True
        self._tasks: deque[tuple[Callable[[], None], bool]] = deque()
        self._backlog: deque[float] = deque()
        self._wake, self._closing = threading.Event(), False
        stream: Any = self._file
        self._writer = Writer(stream, use_chunking=False, use_statistics=False)
        self._writer.start(PROFILE, "cortimap")
        self._writer.add_metadata(PROFILE, {"format_version": str(FORMAT_VERSION)})
        encodings = {FRAMES: ARRAY_ENCODING, MAPS: ARRAY_ENCODING, EVENTS: "json"}
        self._channels = {
            topic: self._writer.register_channel(topic, name, 0) for topic, name in encodings.items()
        }
        self._write_event(self._started, {"type": "recording started"})
        self._threads = [
            threading.Thread(target=job, name="recorder", daemon=True)
            for job in (self._write_all, self._sync)
        ]
        for thread in self._threads:
            thread.start()

    def add_frame(self, frame: Frame, calibration: Calibration | None) -> None:
        """Does not wake the writer: the map of this frame goes first, and its `add_map` will."""
        backlog = list(self._backlog)
        if not self._room:
            self._lose("the disk is full")
        elif len(backlog) >= _MAX_BACKLOG_FRAMES or (
            backlog and time.monotonic() - backlog[0] > _MAX_BACKLOG_S
        ):
            self._lose("the disk is too slow")
        else:
            self._backlog.append(time.monotonic())
            self._tasks.append((partial(self._write_frame, frame, calibration), True))

    def add_map(self, header: MapHeader, layers: Layers, calibration: Calibration, model: bytes) -> None:
        stored = {layer: values for layer, values in layers.items() if layer.stored}
        if self._room and len(self._tasks) < 4 * _MAX_BACKLOG_FRAMES:
            self._tasks.append(
                (partial(self._write_map, time.monotonic(), header, stored, calibration, model), False)
            )
        self._wake.set()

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
            bytes=self._file.size,
            problem=problem,
        )

    def close(self) -> None:
        self.add_event({"type": "recording stopped", "lost_frames": self.lost_frames})
        self._closing = True
        for thread in self._threads:
            thread.join()
        # Without its footer the file still opens, as after a crash.
        with self._file.file, contextlib.suppress(OSError):
            if self._index_intact:
                self._writer.finish()
            os.fsync(self._file.file.fileno())

    def _lose(self, reason: str) -> None:
        self.lost_frames += 1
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
                self._index_intact = False
                self.lost_frames += is_frame
                self._problem = time.monotonic(), f"the disk refuses to write ({error.strerror})"
            finally:
                if is_frame:
                    self._backlog.popleft()

    def _sync(self) -> None:
        """Apart from the writer, because one fsync can take longer than many frames."""
        while not self._closing:
            time.sleep(_SYNC_S)
            try:
                os.fsync(self._file.file.fileno())
                self._room = free_bytes(self.path) > 0
            except OSError as error:
                self._problem = time.monotonic(), f"the disk refuses to write ({error.strerror})"

    def _time_ns(self, moment: float) -> int:
        """Wall time that cannot jump."""
        return self._started_ns + max(int((moment - self._started) * 1e9), 0)

    def _write(self, topic: str, moment: float, data: bytes, sequence: int = 0) -> None:
        self._writer.add_message(
            self._channels[topic], self._time_ns(moment), data, self._time_ns(moment), sequence % 2**32
        )

    def _attach(self, name: str, media_type: str, content: Callable[[], bytes]) -> None:
        if name not in self._attached:
            now = self._time_ns(time.monotonic())
            self._writer.add_attachment(now, now, name, media_type, content())
            self._attached.add(name)

    def _attach_calibration(self, calibration: Calibration) -> CalibrationNames:
        names = CalibrationNames.of(calibration)
        self._attach(names.sensor, "application/json", lambda: calibration.sensor.model_dump_json().encode())
        self._attach(names.white, "image/tiff", calibration.white.to_tiff)
        self._attach(names.dark, "image/tiff", calibration.dark.to_tiff)
        return names

    def _write_frame(self, frame: Frame, calibration: Calibration | None) -> None:
        names = self._attach_calibration(calibration) if calibration else None
        header = FrameHeader(
            number=frame.number,
            captured_ns=frame.captured_ns,
            origin=frame.origin,
            settings=frame.settings,
            calibration=names,
            case=frame.case if frame.origin == Origin.REPLAY else self.case,
        )
        self._write(FRAMES, frame.arrived, encode_array(header, frame.pixels), frame.number)
        self.frames += 1

    def _write_map(
        self, moment: float, header: MapHeader, layers: Layers, calibration: Calibration, model: bytes
    ) -> None:
        self._attach_calibration(calibration)
        self._attach(header.model, "application/octet-stream", lambda: model)
        for layer, values in layers.items():
            topic, own_header = (MAPS, header) if layer == LABELS else (LAYERS + layer.name, ArrayHeader())
            if topic not in self._channels:
                self._channels[topic] = self._writer.register_channel(topic, ARRAY_ENCODING, 0)
            self._write(topic, moment, encode_array(own_header, values), header.frame)

    def _write_event(self, moment: float, event: dict[str, Any]) -> None:
        self._write(EVENTS, moment, json.dumps(event).encode())
