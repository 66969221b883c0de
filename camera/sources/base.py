"""What every source of frames promises."""

import time
from typing import Protocol

from ..frame import Frame, Origin


class SourceFault(Exception):
    """No frame can be had just now. The message says why, in words for the operator."""


class Source(Protocol):
    origin: Origin
    name: str

    @property
    def frame_period(self) -> float | None:
        """The configured seconds between frames, if known."""
        ...

    def read(self, timeout: float) -> Frame | None:
        """The next frame, or None after about `timeout` seconds.

        Frames never queue: after a pause the caller gets a new one, and its number shows the gap.
        Raises SourceFault. The source recovers by itself if the caller goes on reading.
        """
        ...

    def close(self) -> None: ...


class Pace:
    """The ticks of a steady frame rate."""

    def __init__(self, fps: float) -> None:
        self.period = 1 / fps
        self._start: float | None = None
        self._tick = -1

    def wait(self, timeout: float) -> int | None:
        """Sleep until the next tick and return its number, skipping ticks long missed. None on timeout."""
        now = time.monotonic()
        if self._start is None:
            self._start = now
        tick = max(self._tick + 1, int((now - self._start) / self.period))
        delay = self._start + tick * self.period - now
        time.sleep(max(0, min(delay, timeout)))
        if delay > timeout:
            return None
        self._tick = tick
        return tick
