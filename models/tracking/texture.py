"""The pattern of vessels and folds by which a surface is recognised, whatever its light and colour."""

import cv2
import numpy as np

STEP = 2  # Cube pixels per pixel of a texture.
_BLACK = 0.03  # Keeps the noise of shadows out of the logarithm.
_FULL_CONTRAST = 0.1  # Stronger edges, such as an instrument's, count no more than this.
_GLINT, _GLARE = np.ones((3, 3), np.uint8), np.ones((9, 9), np.uint8)
_GLARE_RATIO = 1.3  # Over both its surroundings and the picture's brighter tissue.
_SURROUND = (5, 5)
_PATCH = (9, 9)
_MIN_FINENESS = 0.6  # Squared slope per squared contrast. Brains in focus have about 0.8.
_GONE = 0.45
SAME_SURFACE, OTHER_SURFACE = 0.35, 0.65  # Of `difference`.
NOISE = 0.004  # The mean square of a texture in which there is nothing to recognise.


def texture_of(brightness: np.ndarray) -> np.ndarray:
    """(rows // 2, columns // 2) local contrast from −1 to 1, without glints: they do not move with the tissue."""
    rows, columns = (max(size // STEP, 1) for size in brightness.shape)
    small = cv2.resize(
        brightness[: rows * STEP, : columns * STEP], (columns, rows), interpolation=cv2.INTER_AREA
    )
    around = cv2.morphologyEx(small, cv2.MORPH_OPEN, _GLARE)
    sample = small[::5, ::5].ravel()
    bright = np.partition(sample, rank := sample.size * 9 // 10)[rank]
    glare = small > _GLARE_RATIO * np.maximum(around, bright)
    small = cv2.morphologyEx(small, cv2.MORPH_OPEN, _GLINT)
    level = cv2.log(cv2.copyTo(around, cv2.dilate(glare.view(np.uint8), _GLINT), small) + _BLACK)
    contrast = level - cv2.blur(level, _SURROUND)
    return contrast / np.sqrt(contrast * contrast + _FULL_CONTRAST**2)


def difference(known: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """Around each pixel: near 0 where two aligned textures agree or both are blank, and near 1 where they have
    nothing in common. Where `known` is NaN, so is the result.
    """
    gaps = np.isnan(known)
    known = np.where(gaps, texture, known)
    result = cv2.blur(np.square(known - texture), _PATCH)
    result /= cv2.blur(known * known + texture * texture, _PATCH) + 2 * NOISE
    result[gaps] = np.nan
    return result


def is_replaced(known: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """Where the known pattern is plainly gone and another is there. A sheen only adds to it, and a film dims it."""
    known = np.where(np.isnan(known), texture, known)
    left = (cv2.blur(known * texture, _PATCH) + NOISE / 2) / (cv2.blur(known * known, _PATCH) + NOISE / 2)
    return (left < _GONE) & is_patterned(texture)


def has_returned(first: np.ndarray, latest: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """Where a texture is more like the first one than like the one that replaced it."""
    return grown(wide(difference(first, texture) < difference(latest, texture) - 0.1))


def is_patterned(texture: np.ndarray) -> np.ndarray:
    """Whether there is anything to recognise around each pixel."""
    return cv2.blur(texture * texture, _PATCH) > NOISE


def is_sharp(texture: np.ndarray) -> bool:
    """False if it is plainly out of focus, whatever it shows."""
    down, across = (cv2.Sobel(texture, -1, *axis, ksize=1, scale=0.5) for axis in ((0, 1), (1, 0)))
    return bool(np.sum(down * down + across * across) > _MIN_FINENESS * np.sum(texture * texture))


def enlarged(mask: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """A texture's mask or labels at the cube's size."""
    doubled = cv2.resize(mask.view(np.uint8), None, fx=STEP, fy=STEP, interpolation=cv2.INTER_NEAREST)
    rows, columns = shape[0] - doubled.shape[0], shape[1] - doubled.shape[1]
    return cv2.copyMakeBorder(doubled, 0, rows, 0, columns, cv2.BORDER_REPLICATE).view(mask.dtype)


def wide(mask: np.ndarray) -> np.ndarray:
    """A texture's mask without the specks and strips that a glint or a small error in the pose would explain."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones(_PATCH, np.uint8)).view(bool)


def grown(mask: np.ndarray) -> np.ndarray:
    """A texture's mask with the rim in which `difference` sees both sides."""
    return cv2.dilate(mask.view(np.uint8), np.ones(_PATCH, np.uint8)).view(bool)


def patches(centres: np.ndarray) -> np.ndarray:
    """(n, samples, 2) cube pixels around (n, 2) centres: the neighbourhood that `difference` looks at."""
    return centres[:, None] + STEP * (np.indices(_PATCH).reshape(2, -1).T - _PATCH[0] // 2)


def difference_at(known: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """As `difference`, for (n, samples) textures at `patches`."""
    return np.square(known - seen).mean(axis=1) / ((known * known + seen * seen).mean(axis=1) + 2 * NOISE)


def closed(mask: np.ndarray) -> np.ndarray:
    """A texture's mask with its small holes filled, in which there was no pattern to judge by."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones(_PATCH, np.uint8)).view(bool)
