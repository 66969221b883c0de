"""Reading a recording: whole, growing, cut off at any byte, or damaged."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from ...core.errors import InputError, reading, validated
from ..calibration.calibration import Calibration
from ..calibration.references import read_reference
from ..formats.arrays import Upload
from ..sensor import Sensor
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
    decode_array,
    decode_header,
)
from .index import Index

T = TypeVar("T")
_NAMED_RANGES = 8


class DamageError(InputError):
    """This part of a recording is lost. The rest can still be read."""


class Losses(NamedTuple):
    """What a recording lacks, in words."""

    damage: list[str]
    never_recorded: str | None


class Recording:
    """Frames are addressed by their index in the file, from 0. Safe to use from several threads.

    Every record is checked as it is read. A damaged one raises DamageError.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.calibration = lru_cache(2)(self._calibration)
        self._key_frame = lru_cache(2)(self._decode_frame)
        self._damaged: dict[int, tuple[str, int]] = {}  # The topic and number of messages, by offset.
        with reading(path, "recording"):
            self._index = Index(path)
        self._frames, self._maps, self._events = (self._index.topics[name] for name in (FRAMES, MAPS, EVENTS))
        try:
            self.refresh()
        except InputError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._frames)

    def close(self) -> None:
        self._index.file.close()

    def refresh(self) -> None:
        """Take in what has been appended since. Indices stay as they are."""
        with reading(self.path, "recording"):
            self._index.extend()

    @property
    def complete(self) -> bool:
        """Whether it was closed, and is neither growing nor cut off."""
        return self._index.closed

    @property
    def start_ns(self) -> int:
        """When the first frame arrived, on the clock of the events' `time_ns`; 0 while there is none."""
        return self._frames.times_ns[0] if len(self) else 0

    @property
    def frame_seconds(self) -> np.ndarray:
        """(frames,): the seconds since the first frame."""
        return (np.array(self._frames.times_ns[: len(self)], np.int64) - self.start_ns) / 1e9

    @property
    def map_count(self) -> int:
        return len(self._maps)

    @property
    def layer_counts(self) -> dict[str, int]:
        """How many frames have each layer that is stored beside the labels."""
        topics = list(self._index.topics.items())
        return {topic.removeprefix(LAYERS): len(found) for topic, found in topics if topic.startswith(LAYERS)}

    @property
    def attachment_names(self) -> list[str]:
        return list(dict.fromkeys(name.removeprefix(SPARE) for name in list(self._index.attachments)))

    def index_of(self, number: int) -> int | None:
        """Where the frame of this number is, unless it was lost."""
        return self._frames.places.get(number)

    def frame_header(self, index: int) -> FrameHeader:
        """That of `frame`, without the time that unpacking takes."""
        return self._message(FRAMES, index, partial(decode_header, FrameHeader))

    def frame(self, index: int) -> tuple[FrameHeader, np.ndarray]:
        """The header and the raw (rows, columns) pixels. They may be shared, so do not change them."""
        return (self._key_frame if self.frame_header(index).key is None else self._decode_frame)(index)

    def map(self, index: int) -> tuple[MapHeader, np.ndarray]:
        """The header and the uint8 (rows, columns) labels. Maps have indices of their own."""
        return self._message(MAPS, index, partial(decode_array, MapHeader))

    def map_of(self, index: int) -> tuple[MapHeader, np.ndarray] | None:
        """The map of the frame at this index, if it was classified."""
        place = self._maps.places.get(self._frames.numbers[index])
        return None if place is None else self.map(place)

    def layers_of(self, index: int) -> dict[str, np.ndarray]:
        """The layers that were stored beside the labels of the frame at this index, by name."""
        return {
            topic.removeprefix(LAYERS): self._message(topic, place, partial(decode_array, ArrayHeader))[1]
            for topic, messages in list(self._index.topics.items())
            if topic.startswith(LAYERS)
            if (place := messages.places.get(self._frames.numbers[index])) is not None
        }

    def events(self) -> Iterator[dict[str, Any]]:
        """Each event that is intact, with its `time_ns`."""
        for index in range(len(self._events)):
            with contextlib.suppress(DamageError):
                yield self._message(EVENTS, index, _decode_event) | {"time_ns": self._events.times_ns[index]}

    def attachment(self, name: str) -> bytes:
        """Its content, from the spare copy if the first is damaged."""
        with reading(self.path, "recording"):
            for offset in filter(None, map(self._index.attachments.get, (name, SPARE + name))):
                if (content := self._index.content(offset)) is not None:
                    return bytes(content)
        raise DamageError(f"{self.path}: the attachment {name} is damaged or missing")

    def losses(self, frames: Iterable[int] = ()) -> Losses:
        """What is known to be lost, once the frames at these indices and all other records have been checked."""
        for index in frames:
            with contextlib.suppress(DamageError):
                self._check_frame(index)
        for topic, messages in list(self._index.topics.items()):
            decode = _decode_event if topic == EVENTS else partial(decode_header, ArrayHeader)
            for index in range(0 if topic == FRAMES else len(messages)):
                with contextlib.suppress(DamageError):
                    self._message(topic, index, decode)
        with reading(self.path, "recording"):
            for offset in list(self._index.attachments.values()):
                self._index.content(offset)
            summary = ["the index for other programs"] * self._index.has_damaged_summary()
        destroyed, never_recorded = self._gaps()
        return Losses(
            self._describe_damage(destroyed) + summary,
            f"{_name_ranges('frame', never_recorded)} never recorded" if never_recorded else None,
        )

    def _message(self, topic: str, index: int, decode: Callable[[memoryview], T]) -> T:
        messages = self._index.topics[topic]
        offset, number = messages.offsets[index], messages.numbers[index]
        try:
            with reading(self.path, "recording"):
                if (content := self._index.content(offset)) is None:
                    raise InputError("fails its checksum")
                return decode(content)
        except InputError as error:
            self._damaged[offset] = topic, number
            raise DamageError(f"{self.path}: {_kind(topic)} {number} is damaged") from error

    def _key_index(self, index: int, header: FrameHeader) -> int | None:
        """Where the frame is that this one was compressed against, if any."""
        if header.key is None:
            return None
        for earlier in range(index - 1, max(index - 1 - header.number + header.key, -1), -1):
            if self._frames.numbers[earlier] == header.key and self.frame_header(earlier).key is None:
                return earlier
        raise InputError("its key frame is lost")

    def _check_frame(self, index: int) -> None:
        self._message(
            FRAMES, index, lambda content: self._key_index(index, decode_header(FrameHeader, content))
        )

    def _decode_frame(self, index: int) -> tuple[FrameHeader, np.ndarray]:
        def decode(content: memoryview) -> tuple[FrameHeader, np.ndarray]:
            key = self._key_index(index, decode_header(FrameHeader, content))
            return decode_array(FrameHeader, content, None if key is None else self._key_frame(key)[1])

        return self._message(FRAMES, index, decode)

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

    def _gaps(self) -> tuple[list[range], list[range]]:
        """The frame numbers that are missing where the file is unreadable, and those missing elsewhere."""
        numbers, offsets = self._frames.numbers[: len(self)], self._frames.offsets
        destroyed, never_recorded = [], []
        for index in np.flatnonzero(np.diff(numbers) > 1).tolist():
            spans = self._index.unreadable.items()
            damaged = any(offsets[index] < start < offsets[index + 1] for start, _ in spans)
            (destroyed if damaged else never_recorded).append(range(numbers[index] + 1, numbers[index + 1]))
        return destroyed, never_recorded

    def _describe_damage(self, destroyed: list[range]) -> list[str]:
        lost = {"frame": destroyed}
        for topic, number in self._damaged.values():
            lost.setdefault(_kind(topic), []).append(range(number, number + 1))
        found = [_name_ranges(kind, ranges) for kind, ranges in lost.items() if ranges]
        attachments = {offset: name for name, offset in self._index.attachments.items()}
        for start, end in sorted(self._index.unreadable.items()):
            if start in attachments:
                found.append(f"the attachment {attachments[start]!r}")
            elif start not in self._damaged:
                before = int(np.searchsorted(self._frames.offsets[: len(self)], start))
                place = f"after frame {self._frames.numbers[before - 1]}" if before else "at the start"
                found.append(f"{end - start:,} bytes {place}")
        return found


def _decode_event(content: memoryview) -> dict[str, Any]:
    event = json.loads(bytes(content))
    return {"type": str(event["type"])} | event


def _kind(topic: str) -> str:
    return {FRAMES: "frame", MAPS: "map", EVENTS: "event"}.get(topic, "layer")


def _name_ranges(kind: str, ranges: list[range]) -> str:
    """As in "12 frames (3, 41–51)"."""
    joined: list[range] = []
    for span in sorted(ranges, key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    named = [f"{span[0]}–{span[-1]}" if len(span) > 1 else str(span[0]) for span in joined[:_NAMED_RANGES]]
    count, more = sum(map(len, joined)), ", …" * (len(joined) > _NAMED_RANGES)
    return f"{count} {kind}{'s' * (count > 1)} ({', '.join(named)}{more})"
