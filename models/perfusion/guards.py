"""Where a difference from the baseline is not one of perfusion. Arguments are planes, as `blocks` makes them."""

from enum import StrEnum

import cv2
import numpy as np

from .diffusion import lamp_changes
from .estimator import OF_CHANGE, OF_TISSUE, Estimator

# Lengths of coordinates, which are an RMS of log reflectance. Ten points of saturation are about 0.02.
_GREY = 0.028  # Gauze and steel are less coloured. The palest cortex of the paper's camera has 0.04.
_DYED = 0.06  # In the directions that blood and water leave alone. That camera's errors reach 0.035.
_STRANGE_CHANGE, _STRANGE_SHARE = 0.02, 0.25  # A change may leave the tissue's directions by so much.
_SHADE, _SHADE_PER_CHANGE = 0.2, 2.0  # Likewise in log brightness, beside the rest of the field.
_PATTERN_FLOOR, _OTHER_PATTERN = 4e-4, 0.6
_LAMP_SHIFT, _LAMP_MISFIT = 0.004, 0.6
_WITNESS_SHIFT, _MIN_WITNESSES = 0.006, 0.02  # The second is a share of the picture.
_SAMPLES = 600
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


def is_dyed(planes: np.ndarray, estimator: Estimator) -> np.ndarray:
    """Where a colour is none that blood can give, as a drape's."""
    return (_squared(planes[OF_TISSUE - 1 : -1]) > _DYED**2) | (
        _squared(planes[:-1]) > (1.5 * estimator.strongest) ** 2
    )


def is_grey(planes: np.ndarray) -> np.ndarray:
    return _squared(planes[:-1]) < _GREY**2


def is_covered(before: np.ndarray, now: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Where the `tissue` of the baseline lies under something, a sheen or a shadow, with a rim for mixed blocks."""
    step = now - before
    size = np.sqrt(_squared(step[:-1]))
    strange = _squared(step[OF_CHANGE:-1]) > np.square(_STRANGE_CHANGE + _STRANGE_SHARE * size)
    known = tissue & ~np.isnan(step[-1])
    if not known.any():
        return tissue
    brighter = step[-1] - _quantile(step[-1][known][:: max(known.size // _SAMPLES, 1)], 0.5)
    shaded = np.abs(brighter) > _SHADE + _SHADE_PER_CHANGE * size
    found = (strange | shaded | is_grey(now) | _has_other_pattern(before[-1], brighter)) & known
    return cv2.dilate(found.view(np.uint8), _RIM).view(bool)


class LightCheck:
    """Tells a change of the light's colour from one of the tissue. A dimmer light has the same colour."""

    def __init__(self, estimator: Estimator) -> None:
        lamps = [estimator.basis @ lamp_changes(estimator.wavelengths, share).T for share in (0.05, 0.5, 2)]
        self._beside_lamps = np.array([np.eye(len(lamp)) - lamp @ np.linalg.pinv(lamp) for lamp in lamps])

    def has_changed(self, before: np.ndarray, now: np.ndarray, tissue: np.ndarray, drape: np.ndarray) -> bool:
        """If nearly all of the drape has shifted alike, or most of the tissue in the shape that a lamp gives."""
        if (
            np.count_nonzero(drape) >= _MIN_WITNESSES * drape.size
            and (steps := _steps(before, now, drape)).size
        ):
            shift = _quantile(steps, 0.5)
            if _quantile(shift @ steps, 0.2) > _WITNESS_SHIFT * np.linalg.norm(shift):
                return True
        if not (steps := _steps(before, now, tissue)).size:
            return False
        shift = _quantile(steps, 0.5)
        misfit = np.square(self._beside_lamps @ shift).sum(axis=1).min()
        return bool(shift @ shift > _LAMP_SHIFT**2 and misfit < _LAMP_MISFIT**2 * _squared(shift[OF_CHANGE:]))


def _has_other_pattern(brightness: np.ndarray, brighter: np.ndarray) -> np.ndarray:
    """Where the vessels and folds that the baseline showed are gone, or others have come."""
    known = ~np.isnan(brighter)
    pair = np.dstack([known, *(np.where(known, plane, 0) for plane in (brightness, brighter))])
    around = cv2.blur(pair, (3, 3))
    was, added = ((pair[..., n] - around[..., n] / (around[..., 0] + 1e-6)) * known for n in (1, 2))
    return cv2.blur(added * added - _OTHER_PATTERN * was * was, (5, 5)) > _PATTERN_FLOOR


def _steps(before: np.ndarray, now: np.ndarray, where: np.ndarray) -> np.ndarray:
    """(coordinates, samples) of the change in a mask."""
    places = np.flatnonzero(where)
    places = places[:: len(places) // _SAMPLES + 1]
    return now.reshape(len(now), -1)[:-1].take(places, 1) - before.reshape(len(now), -1)[:-1].take(places, 1)


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Along the last axis, in a tenth of NumPy's time."""
    rank = int(share * values.shape[-1])
    return np.partition(values, rank)[..., rank]


def _squared(coordinates: np.ndarray) -> np.ndarray:
    return np.einsum("c...,c...->...", coordinates, coordinates)
