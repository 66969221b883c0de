"""Whether frames can serve as a white or a dark reference, and the exposure that suits the white."""

import cv2
import numpy as np

from ...core.errors import InputError, naming, size_text
from ..sensor import Sensor
from .references import Reference, ReferenceKind

# Shares of the full scale.
MIN_WHITE = 0.05
MAX_DARK = 0.25
WHITE_TARGET = 0.85

MAX_SATURATED_WHITE = 0.05  # Share of pixels.
MAX_DETAIL = 0.08  # Of `detail`. Whites measure up to 0.03, and pictures of brain from 0.12.


def check_reference(
    sensor: Sensor, reference: Reference, kind: ReferenceKind, *, dark_level: float = 0
) -> None:
    """Refuse a white that is saturated, nearly black or a picture of something, and a dark that has seen light."""
    cells = checked_cells(sensor, reference)[::2, ::2]
    full_scale = sensor.full_scale(cells.dtype)
    level = float(np.median(cells))
    saturated = float(np.mean(cells.max(axis=2) >= full_scale))
    if kind == "dark" and level > MAX_DARK * full_scale:
        fault = f"is bright, at {level:.0f} of {full_scale}; expected a covered lens"
    elif kind == "white" and saturated > MAX_SATURATED_WHITE:
        fault = f"is saturated in {saturated:.0%} of its pixels; expected under {MAX_SATURATED_WHITE:.0%}"
    elif kind == "white" and level - dark_level < MIN_WHITE * full_scale:
        fault = (
            f"is nearly black, {level - dark_level:.0f} of {full_scale} above the dark; "
            f"expected at least {MIN_WHITE * full_scale:.0f}"
        )
    elif kind == "white" and (contrast := detail(sensor, reference.pixels)) > MAX_DETAIL:
        fault = f"shows detail of {contrast:.0%} contrast; expected the white target to fill the view"
    else:
        return
    raise InputError(f"{reference.name}: the {kind} reference {fault}")


def detail(sensor: Sensor, pixels: np.ndarray) -> float:
    """The local contrast. A target or a lens cap has none; tissue would otherwise pass for a dim white."""
    level = sensor.cells(pixels).mean(axis=2, dtype=np.float32)
    reach = min(8, min(level.shape) / 12)  # Less in a small picture, or its vignetting would count.
    smooth = cv2.GaussianBlur(level, (0, 0), reach)
    floor = 0.02 * sensor.full_scale(pixels.dtype)
    return float(np.quantile(np.abs(level - smooth) / np.maximum(smooth, floor), 0.95))


def suggest_exposure(
    sensor: Sensor, white: np.ndarray, exposure_us: float, dark_level: float
) -> tuple[float, bool]:
    """The exposure that puts the white target's brightest cells at 85%, and whether it is final.

    A saturated or black target only shows which way to go.
    """
    full_scale = sensor.full_scale(white.dtype)
    top = float(np.percentile(sensor.cells(white).max(axis=2), 99))
    if top >= full_scale:
        return exposure_us / 2, False
    if top - dark_level < MIN_WHITE * full_scale:
        return exposure_us * 8, False
    return exposure_us * (WHITE_TARGET * full_scale - dark_level) / (top - dark_level), True


def bits(pixels: np.ndarray) -> int:
    """8 or 16: the width in which the counts are stored."""
    return pixels.dtype.itemsize * 8


def check_peak(peak: int, full_scale: int, subject: str = "") -> None:
    """Refuse a count that has more bits than the full scale."""
    if peak >> (depth := full_scale.bit_length()):
        raise InputError(
            f"{subject}holds the value {peak}; expected at most {2**depth - 1} at a bit depth of "
            f"{depth} (see --bit-depth)"
        )


def check_pair(white: Reference, dark: Reference) -> None:
    """Refuse references that are swapped, or differ in size, depth or camera settings."""
    if white.conditions.kind == "dark" and dark.conditions.kind == "white":
        fault = f"was saved as a dark, and {dark.name} as a white; are the two swapped?"
    elif white.pixels.shape != dark.pixels.shape:
        fault = f"is {size_text(white.pixels.shape)}; the dark {dark.name} is {size_text(dark.pixels.shape)}"
    elif white.pixels.dtype != dark.pixels.dtype:
        fault = f"has {bits(white.pixels)}-bit values; the dark {dark.name} has {bits(dark.pixels)}-bit"
    elif conflicts := white.conditions.camera.conflicts(dark.conditions.camera):
        fault = f"does not match the dark {dark.name}: it was taken with {'; '.join(conflicts)}"
    else:
        return
    raise InputError(f"{white.name}: {fault}")


def checked_cells(sensor: Sensor, reference: Reference) -> np.ndarray:
    """The reference as (rows, columns, cells), if its size and counts fit the sensor."""
    with naming(reference.name):
        cells = sensor.cells(reference.pixels)
        check_peak(int(cells.max()), sensor.full_scale(cells.dtype))
        return cells
