"""The MCAP records of a recording, laid out so that each can be checked and found again after damage.

Every message lies in a chunk of its own, with its channel, under the chunk's checksum. MCAP's own writer cannot
go on after a failed write, and its readers stop at the first fault. Version 1 had bare messages without checksums.
"""

import re
import struct
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode

from .format import ARRAY_ENCODING, EVENTS, FORMAT_VERSION, FRAMES, MAPS, PROFILE

MAGIC = b"\x89MCAP0\r\n"
HEAD_BYTES = 512  # What `record_at` needs.
FOOTER_BYTES = 37
RECORD_START = re.compile(
    rb"[\x05\x06\x09](?=.{4}\0{4})", re.DOTALL
)  # What may begin a record, and seldom does.
STATED_VERSION = re.compile(rb"format_version.\0\0\0(\d+)", re.DOTALL)

_MAX_RECORD_BYTES = 2**30 + 2**20
_RECORD = struct.Struct("<BQ")  # Opcode and length.
_MESSAGE = struct.Struct("<BQHIQQ")  # Then channel, sequence, log time and publish time.
_CHUNK = struct.Struct("<BQQQQIIQ")  # Then two times, size, checksum, no compression, and size again.
_CHANNEL = struct.Struct("<BQHH")  # Then its number, and no schema.
_ATTACHMENT = struct.Struct("<BQQQ")  # Then two times.
_FOOTER = struct.Struct("<BQQQI")  # Then where the summary and its offsets start, and its checksum.
_MESSAGE_INDEX_BYTES = 31
_FIRST_TOPICS = (FRAMES, MAPS, EVENTS)  # Channels 1 to 3.


def _packed(*items: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for item in items:
        item.write(builder)
    return builder.end()


DATA_END = _packed(records.DataEnd(0))


def _channel(number: int, topic: str) -> records.Channel:
    return records.Channel(number, topic, "json" if topic == EVENTS else ARRAY_ENCODING, {}, 0)


def _metadata(version: int) -> bytes:
    return _packed(records.Metadata(PROFILE, {"format_version": str(version)}))


def preamble(version: int) -> bytes:
    """What every recording of this version starts with."""
    channels = _packed(*(_channel(*numbered) for numbered in enumerate(_FIRST_TOPICS, 1)))
    return MAGIC + _packed(records.Header(PROFILE, PROFILE)) + _metadata(version) + channels * (version == 1)


def _message_index(channel: int, time_ns: int, offset: int) -> bytes:
    return _packed(records.MessageIndex(channel, [(time_ns, offset)]))


class McapWriter:
    """Each record is written whole or not at all, so that a full disk leaves the file readable."""

    def __init__(self, path: Path) -> None:
        self.file, self.size = path.open("xb", buffering=0), 0
        self._channels = {topic: _channel(number, topic) for number, topic in enumerate(_FIRST_TOPICS, 1)}
        self._messages: Counter[int] = Counter()
        self._span_ns = 2**63, 0
        self._chunk_index, self._attachment_index = bytearray(), []
        self._append(preamble(FORMAT_VERSION))

    def add_message(self, topic: str, sequence: int, time_ns: int, data: bytes) -> None:
        channel = self._channels.setdefault(topic, _channel(len(self._channels) + 1, topic))
        content = _packed(channel, records.Message(channel.id, time_ns, data, time_ns, sequence % 2**32))
        chunk = _packed(records.Chunk("", content, time_ns, time_ns, zlib.crc32(content), len(content)))
        start = self.size
        self._append(chunk, _message_index(channel.id, time_ns, len(content) - len(data) - _MESSAGE.size))
        self._chunk_index += _packed(
            records.ChunkIndex(
                chunk_length=len(chunk),
                chunk_start_offset=start,
                compression="",
                compressed_size=len(content),
                uncompressed_size=len(content),
                message_start_time=time_ns,
                message_end_time=time_ns,
                message_index_length=_MESSAGE_INDEX_BYTES,
                message_index_offsets={channel.id: start + len(chunk)},
            )
        )
        self._messages[channel.id] += 1
        self._span_ns = min(self._span_ns[0], time_ns), max(self._span_ns[1], time_ns)

    def add_attachment(self, name: str, media_type: str, time_ns: int, data: bytes) -> None:
        start = self.size
        self._append(_packed(records.Attachment(time_ns, time_ns, name, media_type, data)))
        self._attachment_index.append(
            records.AttachmentIndex(start, self.size - start, time_ns, time_ns, len(data), name, media_type)
        )

    def finish(self) -> None:
        """Append the summary, through which other programs find everything."""
        statistics = records.Statistics(
            attachment_count=len(self._attachment_index),
            channel_count=len(self._channels),
            channel_message_counts=self._messages,
            chunk_count=self._messages.total(),
            message_count=self._messages.total(),
            message_start_time=min(self._span_ns),
            message_end_time=self._span_ns[1],
            metadata_count=1,
            schema_count=0,
        )
        metadata = _metadata(FORMAT_VERSION)
        metadata_index = records.MetadataIndex(
            preamble(FORMAT_VERSION).index(metadata), len(metadata), PROFILE
        )
        groups = {
            Opcode.CHANNEL: _packed(*self._channels.values()),
            Opcode.STATISTICS: _packed(statistics),
            Opcode.CHUNK_INDEX: self._chunk_index,
            Opcode.ATTACHMENT_INDEX: _packed(*self._attachment_index),
            Opcode.METADATA_INDEX: _packed(metadata_index),
        }
        start, summary, offsets = self.size + len(DATA_END), bytearray(), []
        for opcode, group in groups.items():
            if group:
                offsets.append(records.SummaryOffset(opcode, start + len(summary), len(group)))
                summary += group
        summary += _packed(*offsets, records.Footer(start, start + len(summary), 0))[:-4]
        self._append(DATA_END, summary, zlib.crc32(summary).to_bytes(4, "little"), MAGIC)

    def _append(self, *parts: bytes | bytearray) -> None:
        try:
            for rest in map(memoryview, parts):
                while rest:
                    rest = rest[self.file.write(rest) :]
        except OSError:
            self.file.truncate(self.file.seek(self.size))
            raise
        self.size += sum(map(len, parts))


class Record(NamedTuple):
    """A message or an attachment, as its first bytes describe it."""

    opcode: int
    name: str  # The topic, or the attachment's name.
    sequence: int
    time_ns: int
    size: int  # In bytes, with all that belongs to it.
    content: slice  # Of those bytes.


def record_at(head: bytes, version: int) -> Record | None:
    """The record that starts with these bytes, if the lengths and times that it states several times agree."""
    try:
        opcode, length = _RECORD.unpack_from(head)
        if length > _MAX_RECORD_BYTES:
            return None
        if opcode == Opcode.ATTACHMENT:
            return _attachment_at(head)
        if opcode == (Opcode.MESSAGE if version == 1 else Opcode.CHUNK):
            return _bare_message_at(head) if version == 1 else _chunk_at(head)
    except (struct.error, UnicodeDecodeError):
        pass
    return None


def _text_at(head: bytes, offset: int) -> tuple[str, int]:
    (length,) = struct.unpack_from("<I", head, offset)
    return struct.unpack_from(f"{length}s", head, offset + 4)[0].decode("ascii"), offset + 4 + length


def _attachment_at(head: bytes) -> Record | None:
    opcode, length, time_ns, created_ns = _ATTACHMENT.unpack_from(head)
    name, offset = _text_at(head, _ATTACHMENT.size)
    start = _text_at(head, offset)[1] + 8
    end = start + struct.unpack_from("<Q", head, start - 8)[0]
    sound = name and time_ns == created_ns and end + 4 == _RECORD.size + length
    return Record(opcode, name, 0, time_ns, end + 4, slice(start, end)) if sound else None


def _bare_message_at(head: bytes) -> Record | None:
    opcode, length, channel, sequence, time_ns, published_ns = _MESSAGE.unpack_from(head)
    size = _RECORD.size + length
    if not (
        0 < time_ns == published_ns < 2**63 and 1 <= channel <= len(_FIRST_TOPICS) and size > _MESSAGE.size
    ):
        return None
    return Record(opcode, _FIRST_TOPICS[channel - 1], sequence, time_ns, size, slice(_MESSAGE.size, size))


def _chunk_at(head: bytes) -> Record | None:
    opcode, length, time_ns, end_ns, size, _, compression, stored_size = _CHUNK.unpack_from(head)
    message = _CHUNK.size + _RECORD.size + _CHANNEL.unpack_from(head, _CHUNK.size)[1] % HEAD_BYTES
    _, message_length, _, sequence, logged_ns, _ = _MESSAGE.unpack_from(head, message)
    end = _RECORD.size + length
    ends = {_CHUNK.size + size, _CHUNK.size + stored_size, message + _RECORD.size + message_length}
    if compression or ends != {end} or not time_ns == end_ns == logged_ns < 2**63:
        return None
    topic = _text_at(head, _CHUNK.size + _CHANNEL.size)[0]
    content = slice(message + _MESSAGE.size, end)
    return Record(opcode, topic, sequence, time_ns, end + _MESSAGE_INDEX_BYTES, content)


def is_intact(record: Record, data: bytes) -> bool:
    """Whether all of the record's bytes match its checksum. A bare message has none."""
    start, end, view = record.content.start, record.content.stop, memoryview(data)
    if len(data) != record.size:
        return False
    if record.opcode == Opcode.ATTACHMENT:
        return zlib.crc32(view[_RECORD.size : end]) == int.from_bytes(view[end:], "little")
    if record.opcode == Opcode.CHUNK:
        channel = _CHANNEL.unpack_from(data, _CHUNK.size)[2]
        index = _message_index(channel, record.time_ns, start - _MESSAGE.size - _CHUNK.size)
        return zlib.crc32(view[_CHUNK.size : end]) == _CHUNK.unpack_from(data)[5] and view[end:] == index
    return True


def summary_start(ending: bytes) -> int | None:
    """Where the summary starts, if these last bytes of a file are a footer."""
    if len(ending) != FOOTER_BYTES or not ending.endswith(MAGIC):
        return None
    return _FOOTER.unpack_from(ending)[2]


def is_intact_summary(data: bytes) -> bool:
    """`data` reaches from the summary's start to the end of the file."""
    end = len(data) - len(MAGIC) - 4
    return data[end:] == zlib.crc32(data[:end]).to_bytes(4, "little") + MAGIC
