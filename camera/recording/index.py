"""Where a recording's records lie. Found by hopping from one to the next, which needs no summary."""

import os
import threading
from array import array
from collections import defaultdict
from pathlib import Path

from mcap.opcode import Opcode

from ...core.errors import InputError
from ...core.files import check_version
from .container import (
    DATA_END,
    FOOTER_BYTES,
    HEAD_BYTES,
    MAGIC,
    RECORD_START,
    STATED_VERSION,
    Record,
    is_intact,
    is_intact_summary,
    preamble,
    record_at,
    summary_start,
)
from .format import FORMAT_VERSION

_SEARCH_STEP = 2**20
_FIRST_RECORD_WITHIN = 2**24  # Bytes, of a file that does not start as a recording.
_MAX_SUMMARY_BYTES = 2**29  # Two days' worth.


class Messages:
    """One topic's messages, in the order of the file."""

    def __init__(self) -> None:
        self.offsets, self.numbers, self.times_ns = array("q"), array("q"), array("q")
        self.places: dict[int, int] = {}  # By sequence number.

    def __len__(self) -> int:
        return len(self.offsets)

    def add(self, offset: int, record: Record) -> None:
        """In an order that lets other threads read meanwhile."""
        self.numbers.append(record.sequence)
        self.times_ns.append(record.time_ns)
        self.offsets.append(offset)
        self.places[record.sequence] = len(self) - 1


class Index:
    """Safe to use from several threads."""

    def __init__(self, path: Path) -> None:
        self.topics: dict[str, Messages] = defaultdict(Messages)
        self.attachments: dict[str, int] = {}
        self.unreadable: dict[int, int] = {}  # From where to where damage has been found, in bytes.
        self.closed = False  # Whether its writer has finished it.
        self.version = FORMAT_VERSION
        self._next = self._size = 0  # Where to go on, and the file's size when it was last looked at.
        self._resume_at = 0  # Where to search from, if there is no record at `_next`.
        self._lock = threading.RLock()
        self.file = path.open("rb", buffering=0)

    def extend(self) -> None:
        """Take in what has been appended."""
        with self._lock:
            size = os.fstat(self.file.fileno()).st_size
            if self.closed or size == self._size:
                return
            self._size = size
            if self._next or self._read_preamble():
                while self._step():
                    pass

    def content(self, offset: int) -> memoryview | None:
        """That of the record at this offset, or None if it is damaged."""
        if record := record_at(self._read(offset, HEAD_BYTES), self.version):
            if is_intact(record, data := self._read(offset, record.size)):
                return memoryview(data)[record.content]
            self.unreadable[offset] = offset + record.size
        return None

    def has_damaged_summary(self) -> bool:
        """A file that was cut within its summary has none."""
        ending = self._read(max(self._size - FOOTER_BYTES, 0), FOOTER_BYTES)
        if not self.closed or (start := summary_start(ending)) is None:
            return False
        return not 0 < self._size - start < _MAX_SUMMARY_BYTES or not is_intact_summary(
            self._read(start, self._size - start)
        )

    def _read(self, offset: int, count: int) -> bytes:
        with self._lock:
            self.file.seek(offset)
            return self.file.read(count)

    def _read_preamble(self) -> bool:
        """Whether there is a whole one yet."""
        head = self._read(0, min(HEAD_BYTES, self._size))
        for version in range(FORMAT_VERSION, 0, -1):
            if head.startswith(expected := preamble(version)):
                self.version, self._next, self._resume_at = version, len(expected), len(expected)
                return True
            if expected.startswith(head):
                return False
        if (stated := STATED_VERSION.search(head)) and int(stated[1]) > FORMAT_VERSION:
            check_version(int(stated[1]), FORMAT_VERSION)
        for version in range(FORMAT_VERSION, 0, -1):
            self.version = version
            first = self._search(0, _FIRST_RECORD_WITHIN, attachments=False)
            if first and (self.version > 1 or stated):
                self._next = self.unreadable[0] = self._search(0, first + 1) or first
                return True
        raise InputError(
            "is an MCAP file, but not a cortimap recording"
            if head.startswith(MAGIC)
            else "is not an MCAP file"
        )

    def _step(self) -> bool:
        """Take in one record, or pass over damage. Returns whether more may follow."""
        offset, head = self._next, self._read(self._next, HEAD_BYTES)
        if head.startswith(DATA_END):
            self.closed = True
            return False
        if record := self._whole_record(offset, head):
            self._add(offset, record)
            self._next = offset + record.size
            # A bare message states its length only once, so that may be what is wrong.
            self._resume_at = offset + 1 if record.opcode == Opcode.MESSAGE else self._next
            return True
        if (following := self._search(self._resume_at, self._size)) is not None:
            self.unreadable[min(offset, following - 1)] = following
            self._next, self._resume_at = following, following + 1
            return True
        # Otherwise the file is cut off here, or its writer is at work.
        if start := summary_start(self._read(max(self._size - FOOTER_BYTES, 0), FOOTER_BYTES)):
            self.unreadable[offset], self.closed = min(max(start, offset + 1), self._size), True
        return False

    def _whole_record(self, offset: int, head: bytes) -> Record | None:
        record = record_at(head, self.version)
        return record if record and offset + record.size <= self._size else None

    def _add(self, offset: int, record: Record) -> None:
        if record.opcode == Opcode.ATTACHMENT:
            self.attachments.setdefault(record.name, offset)
            return
        # Only the checksum guards a topic or a number, so a surprising one is checked before it is believed.
        known = self.topics.get(record.name)
        if (known and record.sequence == known.numbers[-1] + 1) or self.content(offset) is not None:
            self.topics[record.name].add(offset, record)

    def _search(self, start: int, end: int, *, attachments: bool = True) -> int | None:
        """The offset of the first whole record in this range."""
        for step in range(start, min(end, self._size), _SEARCH_STEP):
            block = self._read(step, _SEARCH_STEP + HEAD_BYTES)
            for match in RECORD_START.finditer(block):
                if (place := match.start()) < _SEARCH_STEP:
                    record = self._whole_record(step + place, block[place : place + HEAD_BYTES])
                    if record and (attachments or record.opcode != Opcode.ATTACHMENT):
                        return step + place
        return None
