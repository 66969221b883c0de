"""Replay of a recording at its own pace, in a loop."""

import time
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ..frame import Frame, Origin
from ..recording.reader import Recording
from .base import Source, SourceFault


class RecordedSource(Source):
    origin = Origin.REPLAY

    def __init__(self, path: Path, *, fps: float | None = None, own_calibration: bool = True) -> None:
        """With `own_calibration`, each frame brings the references that it was recorded under."""
        self.name, self.recording = path.name, Recording(path)
        if not (count := len(self.recording)):
            self.close()
            raise InputError(f"{path}: holds no frames")
        self._times = self.recording.frame_seconds if fps is None else np.arange(count) / fps
        self._period = float(np.median(np.diff(self._times))) if count > 1 else 1 / (fps or 14)
        self._length = self._times[-1] + max(self._period, 1e-3)
        self._own_calibration = own_calibration
        self._start: float | None = None
        self._number = -1

    @property
    def frame_period(self) -> float:
        return self._period

    def read(self, timeout: float) -> Frame | None:
        now = time.monotonic()
        self._start = self._start or now
        laps, into = divmod(now - self._start, self._length)
        due = int(laps) * len(self._times) + int(np.searchsorted(self._times, into, "right")) - 1
        number = max(self._number + 1, due)
        lap, index = divmod(number, len(self._times))
        delay = self._start + lap * self._length + self._times[index] - now
        time.sleep(max(0, min(delay, timeout)))
        if delay > timeout:
            return None
        self._number = number
        try:
            header, pixels = self.recording.frame(index)
            calibration = self.recording.calibration(header.calibration) if self._own_calibration else None
        except InputError as error:
            raise SourceFault(str(error)) from error
        return Frame(
            pixels,
            number,
            time.monotonic(),
            header.captured_ns,
            self.origin,
            header.settings,
            calibration,
            header.case,
        )

    def close(self) -> None:
        self.recording.close()
