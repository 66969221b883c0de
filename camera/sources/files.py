"""Replay of a frame, a folder of frames or a multi-page TIFF, in a loop."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ..formats.images import image_files, read_frames
from ..frame import Frame, Origin
from .base import Pace, Source, SourceFault

_KEPT_BYTES = 96 * 2**20  # Short loops are decoded only once.


class FileSource(Source):
    origin = Origin.REPLAY

    def __init__(self, path: Path, fps: float, *, raw_shape: tuple[int, ...] | None = None) -> None:
        self.name = path.name
        self._files, self._raw_shape, self._pace = image_files(path), raw_shape, Pace(fps)
        self.first = next(read_frames(self._files[0], raw_shape=raw_shape))
        self._frames = self._loop()

    @property
    def frame_period(self) -> float:
        return self._pace.period

    def read(self, timeout: float) -> Frame | None:
        if (tick := self._pace.wait(timeout)) is None:
            return None
        if isinstance(pixels := next(self._frames), InputError):
            raise SourceFault(str(pixels))
        return Frame(pixels, tick, time.monotonic(), time.time_ns(), self.origin)

    def close(self) -> None:
        self._frames = iter(())

    def _loop(self) -> Iterator[np.ndarray | InputError]:
        kept, size = [], 0
        for item in self._one_pass():
            size += item.nbytes if isinstance(item, np.ndarray) else 0
            kept = [*kept, item] if size <= _KEPT_BYTES else []
            yield item
        while True:
            yield from kept or self._one_pass()

    def _one_pass(self) -> Iterator[np.ndarray | InputError]:
        for file in self._files:
            try:
                yield from read_frames(file, raw_shape=self._raw_shape)
            except InputError as error:
                yield error
