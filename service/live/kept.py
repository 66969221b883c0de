"""Past frames that a client may still point at: the recent ones, and those that it holds."""

import itertools
import threading
from collections import OrderedDict, deque
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...camera.cube import Cube
from ...models.maps.mapping import TissueMap
from .results import FrameResult

_NEWEST = 20
_RECENT_S = 1.5  # For a tap to arrive over a slow network.
_SPACING_S = 0.05  # Of the older ones. Tissue moves by far less than a pixel in half of it.
_HOLDS, _HOLDERS = 4, 16
_NO_CUBE = Cube(np.empty((0, 0, 0), np.float32), np.empty((0, 0), np.float32), None)


class Holder(NamedTuple):
    name: str
    controls: bool = True


@dataclass(eq=False)
class KeptFrame:
    """A result with the map that was shown. Its cube is left out: the frame gives it back in a millisecond."""

    result: FrameResult
    map: TissueMap | None

    @classmethod
    def of(cls, result: FrameResult) -> "KeptFrame":
        shown = result.map and replace(result.map, cube=_NO_CUBE, temporal_state=None)
        return cls(replace(result, cube=None, map=None), shown)

    def show(self, result: FrameResult) -> None:
        """From now on, this is its map."""
        vars(self).update(vars(self.of(result)))


class KeptFrames:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._newest: deque[KeptFrame] = deque()
        self._older: deque[KeptFrame] = deque()
        self._held: OrderedDict[Holder, deque[KeptFrame]] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, result: FrameResult) -> None:
        kept = KeptFrame.of(result)
        with self._lock:
            self._newest.append(kept)
            if len(self._newest) > _NEWEST:
                leaving = self._newest.popleft()
                if not self._older or _arrived(leaving) - _arrived(self._older[-1]) >= _SPACING_S:
                    self._older.append(leaving)
            while self._older and _arrived(kept) - _arrived(self._older[0]) > _RECENT_S:
                self._older.popleft()

    def find(self, number: int) -> KeptFrame | None:
        """That frame or, if it fell between two recent ones that are close in time, the nearer of those."""
        with self._lock:
            recent = [*self._older, *self._newest]
            held = [kept for holds in self._held.values() for kept in holds]
        if exact := next((kept for kept in (*held, *recent) if _number(kept) == number), None):
            return exact
        for before, after in itertools.pairwise(recent):
            if (
                _number(before) < number < _number(after)
                and _arrived(after) - _arrived(before) < 2 * _SPACING_S
            ):
                return min(before, after, key=lambda kept: abs(_number(kept) - number))
        return None

    def hold(self, kept: KeptFrame, holder: Holder) -> bool:
        """Each holder has four of its own. False if there is no room, as a watcher never displaces control."""
        with self._lock:
            if holder not in self._held and len(self._held) >= _HOLDERS:
                oldest = min(self._held, key=lambda other: other.controls)
                if oldest.controls > holder.controls:
                    return False
                del self._held[oldest]
            if kept not in (holds := self._held.setdefault(holder, deque(maxlen=_HOLDS))):
                holds.append(kept)
            self._held.move_to_end(holder)
            return True

    def release_held(self) -> None:
        with self._lock:
            self._held.clear()

    def clear(self) -> None:
        with self._lock:
            for frames in (self._newest, self._older, self._held):
                frames.clear()


def _arrived(kept: KeptFrame) -> float:
    return kept.result.frame.arrived


def _number(kept: KeptFrame) -> int:
    return kept.result.frame.number
