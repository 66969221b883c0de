"""Smoothing over space, which spares thin vessels, and over time, which resets on motion."""

from dataclasses import dataclass

import numpy as np
from numba import prange

from ..core import simd
from ..core.parallel import inlined, parallel_kernel, shared_range
from ..core.simd import LANES, Vector
from .blur import local_mean

SIGMA = 3.0  # Pixels.
_VESSEL_EVIDENCE = 0.75
_NEWEST_WEIGHT = 0.15
_HYSTERESIS = 1.4
_CHANGED_BRIGHTNESS = 0.08  # Relative, at one pixel.
_CHANGED_PROBABILITY = 0.2
_MOVED_SHARE = 0.05  # Of the pixels: with more changed, the whole scene has moved.


@dataclass(frozen=True, eq=False)
class Memory:
    """All that one frame hands to the next. The first two are (rows, classes, columns)."""

    own: np.ndarray  # Each pixel's probabilities, averaged over time.
    local: np.ndarray  # Their local mean, averaged over time.
    brightness: np.ndarray
    usable: np.ndarray


def if_still(memory: Memory | None, brightness: np.ndarray) -> Memory | None:
    """The memory, unless the scene has moved since."""
    if memory is None or memory.brightness.shape != brightness.shape:
        return None
    before, after = memory.brightness[::3, ::3], brightness[::3, ::3]
    moved = np.count_nonzero(np.abs(after - before) > _CHANGED_BRIGHTNESS * after) > _MOVED_SHARE * after.size
    return None if moved else memory


def steadily_within(values: np.ndarray, limit: float, memory: Memory | None) -> np.ndarray:
    """values ≤ limit, but a pixel near the limit stays on the side where it was."""
    if memory is None:
        return values <= limit
    return (values <= limit / _HYSTERESIS) | (memory.usable & (values <= limit * _HYSTERESIS))


def smooth(
    probabilities: np.ndarray,
    usable: np.ndarray,
    brightness: np.ndarray,
    thin: np.ndarray,
    memory: Memory | None,
) -> tuple[np.ndarray, Memory]:
    """Only `usable` pixels lend to their neighbours. `thin` lists the channels of vessels."""
    own, local = probabilities, local_mean(probabilities, usable.astype(np.float32), SIGMA)
    if memory is not None and memory.own.shape == probabilities.shape:
        own = np.empty_like(probabilities)
        _average(probabilities, brightness, memory.own, memory.local, memory.brightness, own, local)
    result = np.empty_like(probabilities)
    _spare_vessels(own, local, thin, result)
    return result, Memory(own, local, brightness, usable)


@inlined
def _gap(a: Vector, b: Vector) -> Vector:
    return simd.maximum(a - b, b - a)


@parallel_kernel
def _average(
    threads: int,
    tickets: np.ndarray,
    newest: np.ndarray,
    brightness: np.ndarray,
    past_own: np.ndarray,
    past_local: np.ndarray,
    past_brightness: np.ndarray,
    own: np.ndarray,
    local: np.ndarray,
) -> None:
    """Fill `own`, and update `local`. A pixel that changed, or had no reading, forgets its past at once."""
    rows, classes, columns = newest.shape
    for _ in prange(threads):
        for row in shared_range(tickets, rows):
            for column in range(0, columns, LANES):
                level = simd.load(brightness, (row, column))
                change = _gap(level, simd.load(past_brightness, (row, column))) / (
                    level * _CHANGED_BRIGHTNESS
                )
                for label in range(classes):
                    here = (row, label, column)
                    shift = _gap(simd.load(local, here), simd.load(past_local, here)) * (
                        1 / _CHANGED_PROBABILITY
                    )
                    change = simd.maximum(change, shift)
                change = simd.if_less(-1.0, simd.load(past_own, (row, 0, column)), change, np.inf)
                for label in range(classes):
                    here = (row, label, column)
                    for source, past, target in ((newest, past_own, own), (local, past_local, local)):
                        new, old = simd.load(source, here), simd.load(past, here)
                        mean = simd.multiply_add(new - old, _NEWEST_WEIGHT, old)
                        simd.store(target, here, simd.if_less(change, 1.0, mean, new))


@inlined
def _vessel_share(own: np.ndarray, thin: np.ndarray, row: int, shares: np.ndarray) -> None:
    """One row's probability of any vessel, after a zero; zeros outside the picture."""
    for column in range(0, own.shape[2], LANES):
        total = simd.splat(0.0)
        if 0 <= row < len(own):
            for channel in thin:
                total += simd.load(own, (row, channel, column))
        simd.store(shares, (column + 1,), simd.maximum(total, 0.0))


@parallel_kernel
def _spare_vessels(
    threads: int,
    tickets: np.ndarray,
    own: np.ndarray,
    local: np.ndarray,
    thin: np.ndarray,
    result: np.ndarray,
) -> None:
    """The local mean, except where a pixel and two of its neighbours are vessel: a line, not a speck."""
    rows, classes, columns = own.shape
    for _ in prange(threads):
        shares = np.zeros((3, columns + LANES + 2), np.float32)
        for row in shared_range(tickets, rows):
            for line in range(3):
                _vessel_share(own, thin, row + line - 1, shares[line])
            for column in range(0, columns, LANES):
                centre = simd.load(shares, (1, column + 1))
                around = 0.0 - centre
                for line in range(3):
                    for step in range(3):
                        around += simd.load(shares, (line, column + step))
                evidence = simd.minimum(centre, around * 0.5)
                # A pixel with no reading keeps its NaN, and one with no usable neighbour its own values.
                evidence = simd.if_less(-1.0, simd.load(own, (row, 0, column)), evidence, 1.0)
                evidence = simd.if_less(-1.0, simd.load(local, (row, 0, column)), evidence, 1.0)
                for label in range(classes):
                    here = (row, label, column)
                    kept = simd.if_less(
                        evidence, _VESSEL_EVIDENCE, simd.load(local, here), simd.load(own, here)
                    )
                    simd.store(result, here, kept)
