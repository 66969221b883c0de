"""Whether a well-formed reference shows what it should: no light for a dark, the target for a white.

What is provably wrong raises InputError. What is only unlikely comes back as a doubt, for the operator to settle.
"""

from collections.abc import Sequence

import numpy as np

from ...core.errors import InputError
from ..sensor import Sensor
from .references import Reference

# Shares of the full scale. Real darks lie at 1.4%, and their cells differ by under 0.1%.
USUAL_BLACK = 0.014
_MAX_PATTERN = 0.01
_HIGH_DARK = 0.04
_HIGH_STEADY_DARK = 0.10
_DARK_CURRENT = 0.02  # The most that a hot sensor gathers in `_DARK_CURRENT_US`.
_DARK_CURRENT_US = 70_000
_DOUBTED_GROWTH = 0.01
_DIM_WHITE = 0.35

_MAX_SPECTRAL_CHANGE = 0.015  # RMS over the cells, relative. A card that slopes by 10% gives 0.03.
_MAX_DIMMING = 0.5
_MAX_INFRARED_RISE = 2.5  # Under halogen or white LEDs, silicon reads less in the infrared than in the red.


def cell_levels(sensor: Sensor, pixels: np.ndarray) -> np.ndarray:
    """The mean of each mosaic cell, (cells,), as shares of the full scale."""
    return sensor.cells(pixels)[::3, ::3].mean(axis=(0, 1)) / sensor.full_scale(pixels.dtype)


def check_covered(sensor: Sensor, dark: Reference) -> None:
    """Refuse a dark in which the mosaic's filters show, as they do only in light."""
    levels = cell_levels(sensor, dark.pixels)
    if np.ptp(levels) > _MAX_PATTERN:
        low, high = np.array([levels.min(), levels.max()]) * sensor.full_scale(dark.pixels.dtype)
        raise InputError(
            f"{dark.name}: the dark reference has seen light, since its filters read from {low:.0f} to {high:.0f}; "
            "expected a covered lens"
        )


def dark_doubt(sensor: Sensor, dark: Reference, shorter: Reference | None = None) -> str | None:
    """Why this may not be a covered lens. `shorter` is the same view at a shorter exposure."""
    check_covered(sensor, dark)
    full_scale, level = sensor.full_scale(dark.pixels.dtype), cell_levels(sensor, dark.pixels).mean()
    exposure, short = dark.conditions.camera.exposure_us, shorter and shorter.conditions.camera.exposure_us
    highest = _HIGH_DARK
    if shorter and exposure and short and short < exposure:
        gathered = (level - cell_levels(sensor, shorter.pixels).mean()) / (1 - short / exposure)
        growth = f"{gathered * full_scale:.0f} of its {level * full_scale:.0f} counts grow with the exposure"
        if gathered > _DARK_CURRENT * max(exposure / _DARK_CURRENT_US, 1):
            raise InputError(f"{dark.name}: has seen light, since {growth}; expected a covered lens")
        if gathered > _DOUBTED_GROWTH:
            return f"{growth}, from a leak of light or a hot sensor"
        highest = _HIGH_STEADY_DARK
    if level > highest:
        return f"it reads {level * full_scale:.0f}, where a covered lens reads about {USUAL_BLACK * full_scale:.0f}"
    return None


def white_doubt(
    sensor: Sensor, white: Reference, dark: Reference | None, earlier: Sequence[Reference], *, new_light: bool
) -> str | None:
    """Why this may not be the white target. `earlier` are the same unit's whites, the newest first.

    With `new_light`, another spectrum is expected, so only a much darker band is doubted.
    """
    black = cell_levels(sensor, dark.pixels) if dark else USUAL_BLACK
    signal, *known = (np.maximum(cell_levels(sensor, one.pixels) - black, 1e-4) for one in (white, *earlier))
    if not known:
        return _doubt_without_history(sensor, signal)
    if new_light:
        dimming = np.min(signal / signal.max() / (known[0] / known[0].max()))
        return "some of its bands are far darker than the last white's" if dimming < _MAX_DIMMING else None
    if (change := min(np.log(signal / other).std() for other in known)) > _MAX_SPECTRAL_CHANGE:
        return f"its spectrum differs by {change:.0%} from this camera's earlier whites: another light, or another card"
    return None


def _doubt_without_history(sensor: Sensor, signal: np.ndarray) -> str | None:
    if signal.max() < _DIM_WHITE:
        return (
            f"it reaches only {signal.max():.0%} of the full scale: too short an exposure, or not the target"
        )
    bands = sensor.matrix @ signal / sensor.matrix.sum(axis=1)
    red, infrared = bands[sensor.wavelengths < 720], bands[sensor.wavelengths > 780]
    if red.size and infrared.size and infrared.mean() > _MAX_INFRARED_RISE * red.mean():
        return "it is far darker in the red than in the infrared, as dyed cloth is"
    return None
