"""A tracked pointer: where its tip is, where it has rested, and what it has swept. Times are in seconds."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

STALE_S = 1.0
REST_S = 0.8
MAX_SWEPT_POINTS = 50_000
_REST_MM = 1.5  # A hand's tremor and the tracker's noise stay within this.
_SWEEP_STEP_MM = 0.5


class Rest(NamedTuple):
    point: np.ndarray
    since: float
    until: float


class Pointer:
    """One thread at a time may feed it. Any may read it."""

    def __init__(self) -> None:
        self.rests: tuple[Rest, ...] = ()  # The last few, the newest last.
        self.swept: list[np.ndarray] | None = None  # Set it to a list to collect a sweep.
        self._newest: tuple[float, np.ndarray] | None = None
        self._still: deque[np.ndarray] = deque(maxlen=64)
        self._still_since = 0.0

    def tip(self, now: float) -> np.ndarray | None:
        """None while it is lost or silent."""
        newest = self._newest
        return newest[1] if newest and now - newest[0] <= STALE_S else None

    def resting(self, now: float) -> bool:
        newest, rests = self._newest, self.rests
        return self.tip(now) is not None and bool(newest and rests and rests[-1].until == newest[0])

    def lose(self) -> None:
        self._newest = None

    def observe(self, now: float, tip: np.ndarray) -> None:
        if self.tip(now) is None or math.dist(tip, np.mean(self._still, axis=0)) > _REST_MM:
            self._still.clear()
            self._still_since = now
        self._still.append(tip)
        if now - self._still_since >= REST_S:
            earlier = [rest for rest in self.rests[-8:] if rest.since != self._still_since]
            self.rests = (*earlier, Rest(np.median(self._still, axis=0), self._still_since, now))
        self._newest, swept = (now, tip), self.swept
        collecting = swept is not None and len(swept) < MAX_SWEPT_POINTS
        if swept is not None and collecting and (not swept or math.dist(tip, swept[-1]) > _SWEEP_STEP_MM):
            swept.append(tip)
