"""Memory that the driver's process writes frames into, and that the service then uses without a copy."""

import mmap
import weakref
from multiprocessing.heap import Arena

import numpy as np

_BYTES = 256 * 2**20  # Enough for the frames that the live stream keeps. Only slots in use take memory.
_SPARE = 0


class SharedFrames:
    """A slot is given out again only when nothing refers to its last frame any more."""

    def __init__(self, frame_bytes: int) -> None:
        size = frame_bytes + -frame_bytes % mmap.PAGESIZE
        # Unlike SharedMemory it has no name to leak, and it also works where /dev/shm is too small.
        self.arena = Arena(max(_BYTES, size))
        self.offset = _SPARE  # Where the next frame goes.
        self._free = list(range(size, _BYTES - size + 1, size))

    def take(self, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        """The frame that was written at `offset`, which then moves on. With every slot in use, a copy."""
        pixels = np.ndarray(shape, dtype, self.arena.buffer, self.offset)
        if self.offset == _SPARE:
            pixels = pixels.copy()
        else:  # Every view of it keeps it alive.
            weakref.finalize(pixels, self._free.append, self.offset)
        self.offset = self._free.pop() if self._free else _SPARE
        return pixels
