"""What every source of frames promises."""

import time
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Protocol

from ..frame import Frame, Origin
from ..settings import CameraSettings

if TYPE_CHECKING:
    from ..simulation.scene import Scene


class SourceFault(Exception):
    """No frame can be had just now. The message says why, in words for the operator."""


class ExposureControl(Protocol):
    def configure(self, exposure_us: float | None, gain_db: float | None) -> CameraSettings:
        """Set those that are given, and return what the camera reads back. Any thread may call it.

        Raises InputError for a value that the camera refuses, and SourceFault if it does not answer.
        """
        ...


class Source(ABC):
    origin: Origin
    name: str
    # What it can do beside giving frames.
    exposure_control: ExposureControl | None = None
    scene: "Scene | None" = None  # The simulator's, which decides what the next frames show.

    @property
    @abstractmethod
    def frame_period(self) -> float | None:
        """The configured seconds between frames, if known."""

    @abstractmethod
    def read(self, timeout: float) -> Frame | None:
        """The next frame, or None after about `timeout` seconds.

        Frames never queue: after a pause the caller gets a new one, and its number shows the gap.
        Raises SourceFault. The source recovers by itself if the caller goes on reading.
        """

    @abstractmethod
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
