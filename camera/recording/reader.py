"""Reading a recording, whole or cut off at any byte.

A cut file has no index, and MCAP's own readers then decode it from the start. We hop from record to
record instead, so that an hour of frames opens at once and any frame can be reached.
"""

import io
import json
import struct
import threading
from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Attachment, Channel, Metadata

from ...core.errors import InputError, reading, validated
from ...core.files import check_version
from ..calibration.calibration import Calibration
from ..calibration.references import read_reference
from ..formats.arrays import Upload
from ..sensor import Sensor
from .format import (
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
    decode_array,
)

_MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # Opcode and length.
_MESSAGE = struct.Struct("<HIQQ")  # Channel, sequence, log time and publish time.
_ATTACHMENT_TIMES = 16
_MAX_RECORD_BYTES = 2**30 + 2**20


class Recording:
    """Frames are addressed by their index in the file, from 0. Safe to use from several threads."""

    def __init__(self, path: Path) -> None:
        self.path, self.complete = path, False
        self._attachments: dict[str, int] = {}
        self._rows = defaultdict(lambda: array("Q"))  # Each message's offset, sequence and time, by topic.
        self._lock = threading.Lock()
        self.calibration = lru_cache(2)(self._calibration)
        with reading(path, "recording"):
            self._file = path.open("rb", buffering=0)
            try:
                self._index(path.stat().st_size)
            except Exception:
                self.close()
                raise
        self._frames, self._maps, self._events = map(self._messages, (FRAMES, MAPS, EVENTS))
        self._layers = {
            topic.removeprefix(LAYERS): self._messages(topic)
            for topic in self._rows
            if topic.startswith(LAYERS)
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._frames)

    def close(self) -> None:
        self._file.close()

    @property
    def frame_seconds(self) -> np.ndarray:
        return (self._frames[:, 2] - self._frames[:1, 2]) / 1e9

    @property
    def map_count(self) -> int:
        return len(self._maps)

    @property
    def attachment_names(self) -> list[str]:
        return list(self._attachments)

    def index_of(self, number: int) -> int | None:
        """Where the frame of this number is, unless it was lost."""
        index = int(np.searchsorted(self._frames[:, 1], number))
        return index if index < len(self) and self._frames[index, 1] == number else None

    def frame(self, index: int) -> tuple[FrameHeader, np.ndarray]:
        with reading(self.path, "recording"):
            return decode_array(FrameHeader, self._record(self._frames[index, 0], _MESSAGE.size))

    def map(self, index: int) -> tuple[MapHeader, np.ndarray]:
        with reading(self.path, "recording"):
            return decode_array(MapHeader, self._record(self._maps[index, 0], _MESSAGE.size))

    def map_of(self, index: int) -> tuple[MapHeader, np.ndarray] | None:
        """The map of the frame at this index, if it was classified."""
        found = np.flatnonzero(self._maps[:, 1] == self._frames[index, 1])
        return self.map(found[0]) if found.size else None

    def layers_of(self, index: int) -> dict[str, np.ndarray]:
        """The layers that were stored beside the labels of the frame at this index, by name."""
        with reading(self.path, "recording"):
            return {
                name: decode_array(ArrayHeader, self._record(offset, _MESSAGE.size))[1]
                for name, messages in self._layers.items()
                for offset in messages[messages[:, 1] == self._frames[index, 1], 0]
            }

    def events(self) -> Iterator[dict[str, Any]]:
        with reading(self.path, "recording"):
            for offset, _, time_ns in self._events.tolist():
                yield json.loads(self._record(offset, _MESSAGE.size)) | {"time_ns": time_ns}

    def attachment(self, name: str) -> bytes:
        with reading(self.path, "recording"):
            if name not in self._attachments:
                raise InputError(f"lacks the attachment {name}")
            return Attachment.read(ReadDataStream(io.BytesIO(self._record(self._attachments[name])))).data

    def _messages(self, topic: str) -> np.ndarray:
        return np.array(self._rows[topic], np.int64).reshape(-1, 3)

    def _calibration(self, names: CalibrationNames | None) -> Calibration | None:
        if names is None:
            return None
        sensor, white, dark = (self.attachment(name) for _, name in names)
        with reading(self.path, "recording"):
            references = read_reference(Upload(white, names.white)), read_reference(Upload(dark, names.dark))
            calibration = Calibration(validated(Sensor, sensor), *references)
            if CalibrationNames.of(calibration) != names:
                raise InputError("holds a damaged sensor or reference")
            return calibration

    def _record(self, offset: int, skip: int = 0) -> bytes:
        with self._lock:
            self._file.seek(offset)
            _, length = _RECORD.unpack(self._file.read(_RECORD.size))
            if not skip <= length <= _MAX_RECORD_BYTES:
                raise InputError(f"holds a record of {length:,} bytes; the limit is {_MAX_RECORD_BYTES:,}")
            self._file.seek(skip, io.SEEK_CUR)
            return self._file.read(length - skip)

    def _index(self, size: int) -> None:
        if not _MAGIC.startswith(self._file.read(len(_MAGIC))):
            raise InputError("is not an MCAP file")
        offset, topics, versioned = len(_MAGIC), {}, False
        while offset + _RECORD.size <= size:
            self._file.seek(offset)
            start = self._file.read(256)
            opcode, length = _RECORD.unpack_from(start)
            self.complete = opcode == Opcode.DATA_END
            # A power cut can leave zeros.
            if self.complete or opcode == 0 or offset + _RECORD.size + length > size:
                return
            if opcode == Opcode.METADATA:
                metadata = Metadata.read(ReadDataStream(io.BytesIO(self._record(offset))))
                if metadata.name == PROFILE:
                    check_version(int(metadata.metadata["format_version"]), FORMAT_VERSION)
                    versioned = True
            elif opcode != Opcode.HEADER and not versioned:
                raise InputError("is an MCAP file, but not a cortimap recording")
            elif opcode == Opcode.CHANNEL:
                channel = Channel.read(ReadDataStream(io.BytesIO(self._record(offset))))
                topics[channel.id] = channel.topic
            elif opcode == Opcode.ATTACHMENT:
                name = ReadDataStream(
                    io.BytesIO(start[_RECORD.size + _ATTACHMENT_TIMES :])
                ).read_prefixed_string()
                self._attachments[name] = offset
            elif opcode == Opcode.MESSAGE:
                channel_id, sequence, time_ns, _ = _MESSAGE.unpack_from(start, _RECORD.size)
                self._rows[topics[channel_id]].extend((offset, sequence, time_ns))
            offset += _RECORD.size + length
