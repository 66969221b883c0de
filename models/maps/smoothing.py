"""Smoothing over space, which spares thin vessels, and over time, which follows the motion."""

from dataclasses import dataclass

import numpy as np

from ...core.errors import InputError
from ...core.kernels import simd
from ...core.kernels.gpu import Array, empty_on_same_device
from ...core.kernels.parallel import inlined
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
from ...core.kernels.simd import Vector
from .blur import local_mean

SIGMA = 3.0  # Pixels.
_VESSEL_EVIDENCE = 0.75
NEWEST_WEIGHT = 0.15
_HYSTERESIS = 1.4
_CHANGED_BRIGHTNESS = 0.08  # Relative, at one pixel.
_CHANGED_PROBABILITY = 0.2
SHIFT_CELL = 16  # Pixels a side that move together: a whole number of vectors.


@dataclass(frozen=True, eq=False)
class TemporalState:
    """All that one frame hands to the next. The first two are (rows, classes, columns)."""

    own: Array  # Each pixel's probabilities, averaged over time.
    local: Array  # Their local mean, averaged over time.
    brightness: np.ndarray
    usable: Array

    def shifted(self, shifts: np.ndarray | None) -> "TemporalState":
        """The state moved with the tissue. Each cell is taken from so many whole (rows, columns) away.

        `shifts` is int16 (cell rows, cell columns, 2). What comes from outside the picture has no past.
        """
        if shifts is None:
            return self
        rows, columns = self.brightness.shape
        if shifts.shape != (-(-rows // SHIFT_CELL), -(-columns // SHIFT_CELL), 2):
            raise InputError(f"shifts of shape {shifts.shape} do not fit a picture of {rows}×{columns}")

        def moved(values: Array) -> Array:
            planes = values.reshape(rows, values.size // (rows * columns), columns)
            result = empty_on_same_device(planes, planes.shape)
            _shift(planes.shape, planes, shifts, result)
            return result.reshape(values.shape)

        return TemporalState(*map(moved, (self.own, self.local, self.brightness, self.usable)))


@PixelKernel
def _shift(row: int, column: int, _: Tiles, values: Array, shifts: Array, result: Array) -> None:
    rows, planes, columns = values.shape
    cell = column // SHIFT_CELL
    source, across = row + shifts[row // SHIFT_CELL, cell, 0], shifts[row // SHIFT_CELL, cell, 1]
    start, stop = cell * SHIFT_CELL + across, min((cell + 1) * SHIFT_CELL, columns) + across
    for plane in range(planes):
        value = simd.splat(np.nan)
        if 0 <= source < rows and start >= 0 and stop <= columns:
            value = simd.load(values, (source, plane, column + across))
        simd.store(result, (row, plane, column), value)


def steadily_within(values: Array, limit: float, temporal_state: TemporalState | None) -> Array:
    """1 where values ≤ limit, else 0. But a pixel near the limit stays on the side where it was."""
    within, margin = empty_on_same_device(values, values.shape), _HYSTERESIS if temporal_state else 1.0
    _within(
        values.shape,
        values,
        limit / margin,
        limit * margin,
        temporal_state.usable if temporal_state else values,
        within,
    )
    return within


@PixelKernel
def _within(
    row: int,
    column: int,
    _: Tiles,
    values: Array,
    to_enter: float,
    to_stay: float,
    before: Array,
    result: Array,
) -> None:
    value = simd.load(values, (row, column))
    limit = simd.if_less(0.0, simd.load(before, (row, column)), to_stay, to_enter)
    simd.store(result, (row, column), simd.if_less(limit, value, 0.0, simd.if_less(value, np.inf, 1.0, 0.0)))


def smooth(
    probabilities: Array,
    usable: Array,
    brightness: np.ndarray,
    thin: np.ndarray,
    temporal_state: TemporalState | None,
) -> tuple[Array, TemporalState]:
    """Only `usable` pixels lend to their neighbours. `thin` is 1 for the channels of vessels, else 0."""
    shape = rows, _, columns = probabilities.shape
    own, local = probabilities, local_mean(probabilities, usable, SIGMA)
    if temporal_state is not None and temporal_state.own.shape == shape:
        own = empty_on_same_device(probabilities, shape)
        _average(
            shape,
            probabilities,
            brightness,
            temporal_state.own,
            temporal_state.local,
            temporal_state.brightness,
            own,
            local,
        )
    vessels, result = empty_on_same_device(own, (rows + 2, columns + 2)), empty_on_same_device(own, shape)
    _vessel_shares((rows + 2, columns), own, thin, vessels)
    _spare_vessels(shape, own, local, vessels, result)
    return result, TemporalState(own, local, brightness, usable)


@inlined
def _gap(a: Vector, b: Vector) -> Vector:
    return simd.maximum(a - b, b - a)


@inlined
def _towards(newest: Array, past: Array, here: tuple[int, int, int], change: Vector) -> Vector:
    new, old = simd.load(newest, here), simd.load(past, here)
    return simd.if_less(change, 1.0, simd.multiply_add(new - old, NEWEST_WEIGHT, old), new)


@PixelKernel
def _average(
    row: int,
    column: int,
    _: Tiles,
    newest: Array,
    brightness: Array,
    past_own: Array,
    past_local: Array,
    past_brightness: Array,
    own: Array,
    local: Array,
) -> None:
    """Fill `own`, and update `local`. A pixel that changed, or had no reading, forgets its past at once."""
    level = simd.load(brightness, (row, column))
    change = _gap(level, simd.load(past_brightness, (row, column))) / (level * _CHANGED_BRIGHTNESS)
    for label in range(newest.shape[1]):
        here = (row, label, column)
        shift = _gap(simd.load(local, here), simd.load(past_local, here)) * (1 / _CHANGED_PROBABILITY)
        change = simd.maximum(change, shift)
    change = simd.if_less(-1.0, simd.load(past_own, (row, 0, column)), change, np.inf)
    for label in range(newest.shape[1]):
        here = (row, label, column)
        simd.store(own, here, _towards(newest, past_own, here, change))
        simd.store(local, here, _towards(local, past_local, here, change))


@PixelKernel
def _vessel_shares(row: int, column: int, _: Tiles, own: Array, thin: Array, shares: Array) -> None:
    """The probability of any vessel, within a border of zeros. `row` counts that border."""
    total = simd.splat(0.0)
    if 0 < row <= own.shape[0]:
        for label in range(len(thin)):
            if thin[label]:
                total += simd.load(own, (row - 1, label, column))
    simd.store(shares, (row, column + 1), simd.maximum(total, 0.0))
    if column == 0:
        shares[row, 0] = shares[row, own.shape[2] + 1] = 0


@PixelKernel
def _spare_vessels(
    row: int, column: int, _: Tiles, own: Array, local: Array, vessels: Array, result: Array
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
