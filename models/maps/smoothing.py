"""Smoothing over space, which spares thin vessels, and over time, which follows the motion."""

from typing import NamedTuple

import numpy as np

from ...core.errors import InputError
from ...core.kernels import simd
from ...core.kernels.gpu import Array, empty_on_same_device
from ...core.kernels.parallel import inlined
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
from ...core.kernels.simd import Vector
from ...core.layers import Layers
from .blur import local_mean
from .decision import DecisionRule, empty_planes, layers_of, store_decision

SIGMA = 3.0  # Pixels.
_VESSEL_EVIDENCE = 0.75
NEWEST_WEIGHT = 0.15
_HYSTERESIS = 1.4
_CHANGED_BRIGHTNESS = 0.08  # Relative, at one pixel.
_COVERED = 0.2  # Likewise.
_CHANGED_PROBABILITY = 0.2
SHIFT_CELL = 16  # Pixels a side that move together: a whole number of vectors.


class TemporalState(NamedTuple):
    """All that one frame hands to the next. The first two are (rows, classes, columns)."""

    own: Array  # Each pixel's probabilities, averaged over time.
    local: Array  # Their local mean, averaged over time.
    brightness: np.ndarray
    usable: Array
    shifts: np.ndarray = np.zeros((1, 1, 2), np.int16)  # See `shifted`. The last cell stands for any further.

    def shifted(self, shifts: np.ndarray | None) -> "TemporalState":
        """The state moved with the tissue. Each cell is taken from so many whole (rows, columns) away.

        `shifts` is int16 (cell rows, cell columns, 2). What comes from outside the picture has no past.
        """
        if shifts is None:
            return self
        rows, columns = self.brightness.shape
        if shifts.shape != (-(-rows // SHIFT_CELL), -(-columns // SHIFT_CELL), 2):
            raise InputError(f"shifts of shape {shifts.shape} do not fit a picture of {rows}×{columns}")
        return self._replace(shifts=np.ascontiguousarray(shifts))


# One pixel, shifted so that every place falls outside it.
_PIXEL = np.zeros((1, 1, 1), np.float32)
NO_PAST = TemporalState(_PIXEL, _PIXEL, _PIXEL[0], _PIXEL[0], np.ones((1, 1, 2), np.int16))


@inlined
def _earlier_place(past: TemporalState, row: int, column: int, columns: int) -> tuple[bool, int, int]:
    """Whether a pixel's whole cell lay in the last picture, and the pixel's row and column there."""
    shifts, shape = past.shifts, past.usable.shape
    cell = column // SHIFT_CELL
    y, x = min(row // SHIFT_CELL, shifts.shape[0] - 1), min(cell, shifts.shape[1] - 1)
    source, across = row + shifts[y, x, 0], shifts[y, x, 1]
    start, stop = cell * SHIFT_CELL + across, min((cell + 1) * SHIFT_CELL, columns) + across
    known = 0 <= source < shape[0] and start >= 0 and stop <= shape[1]
    return known, source, column + across


def steadily_within(values: Array, limit: float, brightness: np.ndarray, past: TemporalState) -> Array:
    """1 where values ≤ limit, else 0. But a pixel near the limit stays on the side where it was.

    One that something has just covered starts outside: an instrument must not inherit the tissue's benefit.
    """
    within, margin = empty_on_same_device(values, values.shape), 1.0 if past is NO_PAST else _HYSTERESIS
    _within(values.shape, values, limit / margin, limit * margin, brightness, past, within)
    return within


@inlined
def _gap(a: Vector, b: Vector) -> Vector:
    return simd.maximum(a - b, b - a)


@PixelKernel
def _within(
    row: int,
    column: int,
    _: Tiles,
    values: Array,
    to_enter: float,
    to_stay: float,
    brightness: Array,
    past: TemporalState,
    result: Array,
) -> None:
    value, limit = simd.load(values, (row, column)), simd.splat(to_enter)
    known, y, x = _earlier_place(past, row, column, values.shape[1])
    if known:
        level = simd.load(brightness, (row, column))
        limit = simd.if_less(0.0, simd.load(past.usable, (y, x)), to_stay, to_enter)
        limit = simd.if_less(
            level * _COVERED, _gap(level, simd.load(past.brightness, (y, x))), to_enter, limit
        )
    simd.store(result, (row, column), simd.if_less(limit, value, 0.0, simd.if_less(value, np.inf, 1.0, 0.0)))


def smooth(
    probabilities: Array, brightness: np.ndarray, thin: np.ndarray, past: TemporalState, rule: DecisionRule
) -> tuple[Array, Layers, TemporalState]:
    """The smoothed probabilities, what `decide` makes of them, and the state for the next frame.

    Only familiar pixels lend to their neighbours. `thin` is 1 for the channels of vessels, else 0.
    `probabilities` become part of the state, and are averaged with any past in place.
    """
    shape = rows, _, columns = probabilities.shape
    own, result = probabilities, empty_on_same_device(probabilities, shape)
    now = TemporalState(own, local_mean(probabilities, rule.familiar, SIGMA), brightness, rule.familiar)
    vessels, planes = empty_on_same_device(own, (rows + 2, columns + 2)), empty_planes(own)
    _average(shape, past, thin, now, vessels)
    _spare_vessels_and_decide(shape, own, now.local, vessels, rule, result, planes, tile=shape[1])
    return result, layers_of(planes), now


@inlined
def _towards(new: Vector, old: Vector, change: Vector) -> Vector:
    return simd.if_less(change, 1.0, simd.multiply_add(new - old, NEWEST_WEIGHT, old), new)


@PixelKernel
def _average(
    row: int,
    column: int,
    _: Tiles,
    past: TemporalState,
    thin: Array,
    now: TemporalState,
    vessels: Array,
) -> None:
    """Average `now` with the past. A pixel that changed, or had no reading, forgets its past at once.

    `vessels` gets the probability of any vessel, within a border of zeros.
    """
    rows, labels, columns = now.own.shape
    known, y, x = _earlier_place(past, row, column, columns)
    change, vessel = simd.splat(np.inf), simd.splat(0.0)
    if known:
        level = simd.load(now.brightness, (row, column))
        change = _gap(level, simd.load(past.brightness, (y, x))) / (level * _CHANGED_BRIGHTNESS)
        for label in range(labels):
            shift = _gap(simd.load(now.local, (row, label, column)), simd.load(past.local, (y, label, x)))
            change = simd.maximum(change, shift * (1 / _CHANGED_PROBABILITY))
        change = simd.if_less(-1.0, simd.load(past.own, (y, 0, x)), change, np.inf)
    for label in range(labels):
        here, there = (row, label, column), (y, label, x)
        own = simd.load(now.own, here)
        if known:
            own = _towards(own, simd.load(past.own, there), change)
            local = _towards(simd.load(now.local, here), simd.load(past.local, there), change)
            simd.store(now.local, here, local)
            simd.store(now.own, here, own)
        if thin[label]:
            vessel += own
    simd.store(vessels, (row + 1, column + 1), simd.maximum(vessel, 0.0))
    if row == 0:
        simd.store(vessels, (0, column + 1), simd.splat(0.0))
        simd.store(vessels, (rows + 1, column + 1), simd.splat(0.0))
    if column == 0:
        for line in range(row + 1 if row else 0, row + 2 if row + 1 < rows else row + 3):
            vessels[line, 0] = vessels[line, columns + 1] = 0


@PixelKernel
def _spare_vessels_and_decide(
    row: int,
    column: int,
    tiles: Tiles,
    own: Array,
    local: Array,
    vessels: Array,
    rule: DecisionRule,
    result: Array,
    planes: Array,
) -> None:
    """The local mean, except where a pixel and two of its neighbours are vessel: a line, not a speck."""
    centre = simd.load(vessels, (row + 1, column + 1))
    around = 0.0 - centre
    for line in range(3):
        for step in range(3):
            around += simd.load(vessels, (row + line, column + step))
    evidence = simd.minimum(centre, around * 0.5)
    # A pixel with no reading keeps its NaN, and one with no usable neighbour its own values.
    evidence = simd.if_less(-1.0, simd.load(own, (row, 0, column)), evidence, 1.0)
    evidence = simd.if_less(-1.0, simd.load(local, (row, 0, column)), evidence, 1.0)
    for label in range(own.shape[1]):
        here = (row, label, column)
        kept = simd.if_less(evidence, _VESSEL_EVIDENCE, simd.load(local, here), simd.load(own, here))
        simd.store(result, here, kept)
        simd.store(tiles[0], (label,), kept)
    store_decision(row, column, tiles[0], rule, planes)
