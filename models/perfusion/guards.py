"""Where a difference from the baseline is not one of perfusion. Arguments are planes, as `blocks` makes them."""

from enum import StrEnum
from typing import NamedTuple

import cv2
import numpy as np

from ...core.kernels import simd
from ...core.kernels.parallel import inlined, kernel
from .diffusion import lamp_changes
from .estimator import COORDINATES, OF_CHANGE, Estimator

# Lengths of coordinates, which are an RMS of log reflectance. Ten points of saturation are about 0.02.
_GREY = 0.028  # Gauze and steel are less coloured. The palest cortex of the paper's camera has 0.04.
_DYED = 14.0  # Standard deviations from tissue. Real brains reach 11, and a drape has about 27.
_STRANGE_CHANGE, _STRANGE_SHARE = 0.02, 0.25  # A change may leave the tissue's directions by so much.
_SHADE, _SHADE_PER_CHANGE = 0.2, 2.0  # Likewise in log brightness, beside the rest of the field.
_PATTERN_FLOOR, _OTHER_PATTERN = 4e-4, 0.6
_LAMP_SHIFT, _SPOT_SHIFT, _LAMP_MISFIT = 0.004, 0.008, 0.6
_TILE = 6  # Blocks. One block is too noisy to tell a lamp from oxygen.
_WITNESS_SHIFT, _MIN_WITNESSES = 0.006, 3  # The second counts tiles of drape.
_RIM = np.ones((3, 3), np.uint8)


class PerfusionDoubt(StrEnum):
    """Why no change is shown anywhere."""

    VIEW_LOST = "view-lost"
    BLURRED = "blurred"
    LIGHT_CHANGED = "light-changed"
    OTHER_REFERENCES = "other-references"
    OTHER_SOURCE = "other-source"
    UNFIT_BANDS = "unfit-bands"

    @property
    def advice(self) -> str:
        return {
            PerfusionDoubt.VIEW_LOST: "the baseline's view is not recognised: uncover it, or aim the camera as it was",
            PerfusionDoubt.BLURRED: "the picture is blurred: focus, and hold still",
            PerfusionDoubt.LIGHT_CHANGED: "the light's colour has changed since the baseline: put it back as it was",
            PerfusionDoubt.OTHER_REFERENCES: "the baseline was set under other references: set a new one",
            PerfusionDoubt.OTHER_SOURCE: "the baseline was set on another source of frames",
            PerfusionDoubt.UNFIT_BANDS: "this model's bands cannot show perfusion: choose another model",
        }[self]


class Kinds(NamedTuple):
    """(rows, columns) of blocks."""

    tissue: np.ndarray  # Seen in both frames, and at the baseline neither grey nor dyed, nor next to a drape.
    drape: np.ndarray  # Seen in both, and at the baseline of a colour that blood cannot give.
    size: np.ndarray  # Of the change of the spectrum.
    strange: np.ndarray  # That change is none that tissue can make, or has left the block grey or dyed.


def kinds_of(before: np.ndarray, now: np.ndarray, estimator: Estimator) -> Kinds:
    flags, size = np.empty((3, *now.shape[1:]), np.uint8), np.empty(now.shape[1:], np.float32)
    first, second, sorts = (array.reshape(len(array), -1) for array in (before, now, flags))
    _sort_blocks(first, second, sorts, size.reshape(-1), estimator.centre, estimator.whitening)
    tissue, drape, strange = flags.view(bool)
    return Kinds(tissue & ~_with_rim(drape), drape, size, strange)


def is_covered(was: np.ndarray, brightness: np.ndarray, kinds: Kinds) -> np.ndarray:
    """Where the tissue lies under something, a sheen or a shadow, from its log brightness then and now."""
    tissue, _, size, strange = kinds
    if not tissue.any():
        return tissue
    brighter = brightness - was
    brighter -= _quantile(brighter[tissue], 0.5)
    shaded = np.abs(brighter) > _SHADE + _SHADE_PER_CHANGE * size
    return _with_rim((strange | shaded | _has_other_pattern(was, brighter, tissue)) & tissue)


class LightCheck:
    """Tells a change of the light's colour from one of the tissue. A dimmer light has the same colour."""

    def __init__(self, estimator: Estimator) -> None:
        lamps = [estimator.basis @ lamp_changes(estimator.wavelengths, share).T for share in (0.05, 0.5, 2)]
        self._beside_lamps = np.array([np.eye(len(lamp)) - lamp @ np.linalg.pinv(lamp) for lamp in lamps])

    def relit(self, before: np.ndarray, now: np.ndarray, kinds: Kinds) -> np.ndarray | None:
        """The blocks in and around a spot of other light, such as a headlamp's. None if it has changed everywhere.

        That is so if nearly all of the drape has shifted as the tissue has, or most tissue in a lamp's shape.
        """
        filled, shifts = _tile_shifts(before, now, kinds.tissue.view(np.uint8), _TILE**2 // 3)
        if not shifts.size:
            return np.zeros_like(kinds.tissue)
        field, (_, witnesses) = (
            _quantile(shifts, 0.5),
            _tile_shifts(before, now, kinds.drape.view(np.uint8), 3),
        )
        if witnesses.shape[1] >= _MIN_WITNESSES:
            shift = _quantile(witnesses, 0.5)
            size = (shift @ shift) ** 0.5
            # If the tissue does not agree, the drape is soaked, or it was a glove and has gone.
            if _quantile(shift @ witnesses, 0.2) > _WITNESS_SHIFT * size and field @ shift > size**2 / 3:
                return None
        shifts = np.hstack([field[:, None], shifts])
        misfit, squares = np.square(self._beside_lamps @ shifts).sum(axis=1).min(axis=0), np.square(shifts)
        lamps = squares.sum(axis=0) * (misfit < _LAMP_MISFIT**2 * squares[OF_CHANGE:].sum(axis=0))
        if lamps[0] > _LAMP_SHIFT**2:
            return None
        filled[filled] = lamps[1:] > _SPOT_SHIFT**2
        if not filled.any():
            return np.zeros_like(kinds.tissue)
        rows, columns = kinds.tissue.shape
        return _with_rim(filled).repeat(_TILE, 0).repeat(_TILE, 1)[:rows, :columns]


def _has_other_pattern(was: np.ndarray, brighter: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Where the vessels and folds that the baseline showed are gone, or others have come."""
    known = tissue.astype(np.float32)
    weights, planes = (
        cv2.blur(known, _RIM.shape) + 1e-6,
        (np.where(tissue, one, 0) for one in (was, brighter)),
    )
    old, added = (np.square(plane - cv2.blur(plane, _RIM.shape) / weights) for plane in planes)
    return cv2.blur((added - _OTHER_PATTERN * old) * known, (5, 5)) > _PATTERN_FLOOR


def _with_rim(mask: np.ndarray) -> np.ndarray:
    """With the blocks that may be partly the same."""
    return cv2.dilate(mask.view(np.uint8), _RIM).view(bool)


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Along the last axis, in a tenth of NumPy's time."""
    rank = int(share * values.shape[-1])
    return np.partition(values, rank)[..., rank]


@inlined
def _unlikeness(planes: np.ndarray, place: int, centre: np.ndarray, whitening: np.ndarray) -> simd.Vector:
    """The squared Mahalanobis distance from tissue."""
    total = simd.splat(0.0)
    for row in range(COORDINATES):
        score = simd.splat(0.0)
        for axis in range(row + 1):
            score += (simd.load(planes, (axis, place)) - centre[axis]) * whitening[row, axis]
        total += score * score
    return total


@kernel
def _sort_blocks(
    before: np.ndarray,
    now: np.ndarray,
    flags: np.ndarray,
    sizes: np.ndarray,
    centre: np.ndarray,
    whitening: np.ndarray,
) -> None:
    for place in range(0, len(sizes), simd.LANES):
        was = colour = change = stray = simd.splat(0.0)  # Squared lengths.
        for axis in range(COORDINATES):
            first, second = simd.load(before, (axis, place)), simd.load(now, (axis, place))
            was += first * first
            colour += second * second
            change += (second - first) * (second - first)
            stray += (second - first) * (second - first) * (axis >= OF_CHANGE)
        size = simd.sqrt(change)
        levels = simd.load(before, (COORDINATES, place)) + simd.load(now, (COORDINATES, place))
        seen = simd.if_less(size + levels * levels, np.inf, 1.0, 0.0)
        drape = simd.if_less(_DYED**2, _unlikeness(before, place, centre, whitening), seen, 0.0)
        odd = simd.if_less(_DYED**2, _unlikeness(now, place, centre, whitening), 1.0, 0.0)
        odd = simd.if_less(size * _STRANGE_SHARE + _STRANGE_CHANGE, simd.sqrt(stray), 1.0, odd)
        simd.store(flags, (0, place), simd.if_less(was, _GREY**2, 0.0, seen - drape))
        simd.store(flags, (1, place), drape)
        simd.store(flags, (2, place), simd.if_less(colour, _GREY**2, 1.0, odd))
        simd.store(sizes, (place,), size)


@kernel
def _tile_shifts(
    before: np.ndarray, now: np.ndarray, mask: np.ndarray, least: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which tiles hold at `least` so many blocks of the mask, and its mean change in those, as (coordinates, tiles)."""
    rows, columns = mask.shape
    filled = np.zeros((-(-rows // _TILE), -(-columns // _TILE)), np.bool_)
    shifts, count = np.empty((COORDINATES, filled.size), np.float32), 0
    lines = np.empty((COORDINATES + 1, filled.shape[1] * _TILE), np.float32)  # The last counts the blocks.
    sums = np.empty(len(lines), np.float32)
    for tile_row in range(len(filled)):
        lines[:] = 0
        for row in range(tile_row * _TILE, min((tile_row + 1) * _TILE, rows)):
            for column in range(0, columns, simd.LANES):
                counted = simd.load(mask, (row, column))
                for axis in range(COORDINATES + 1):
                    term = counted
                    if axis < COORDINATES:
                        step = simd.load(now, (axis, row, column)) - simd.load(before, (axis, row, column))
                        term = simd.if_less(0.0, counted, step, 0.0)
                    simd.store(lines, (axis, column), simd.load(lines, (axis, column)) + term)
        for tile in range(filled.shape[1]):
            sums[:] = 0
            for axis in range(COORDINATES + 1):
                for column in range(tile * _TILE, (tile + 1) * _TILE):
                    sums[axis] += lines[axis, column]
            if sums[-1] >= least:
                for axis in range(COORDINATES):
                    shifts[axis, count] = sums[axis] / sums[-1]
                filled[tile_row, tile] = True
                count += 1
    return filled, shifts[:, :count]
