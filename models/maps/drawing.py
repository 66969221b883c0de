"""A map drawn on a picture that is finer than the cube. The console's paint.js draws by the same rule."""

import cv2
import numpy as np

from ...core.choices import Palette
from ...core.kernels.parallel import kernel
from ...core.tissue import NO_READING, UNDECIDED
from .colours import colour_map

_TIE = 1e-6  # Settles a tied vote for the pixel that the place lies in.
_TINT = 0.18  # How strongly a region's inside takes its colour.


def smooth_labels(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The labels enlarged to `shape`, (height, width, …), with smooth borders.

    The four cube pixels around a place vote, so its label is always that of a pixel at most half a pixel away.
    """
    enlarged = np.empty(shape[:2], np.uint8)
    _vote(np.pad(labels, 2, "edge"), enlarged)
    return enlarged


def outlined(
    picture: np.ndarray, labels: np.ndarray, classes: dict[int, str], palette: Palette = Palette.ACCESSIBLE
) -> np.ndarray:
    """A copy of an RGB picture of any size, with each tissue faintly tinted and outlined just inside its border.

    What is undecided is hatched in grey, and what has no reading stays clear.
    """
    fine = smooth_labels(labels, picture.shape)
    reach = max(1, round(0.4 * picture.shape[1] / labels.shape[1]))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
    weight = np.where(cv2.morphologyEx(fine, cv2.MORPH_GRADIENT, disc), np.float32(1), np.float32(_TINT))
    weight[(fine == NO_READING) | (fine == UNDECIDED)] = 0
    period = 8 * reach
    for row in range(len(fine)):
        weight[row, -row % period :: period][fine[row, -row % period :: period] == UNDECIDED] = 1
    return cv2.blendLinear(colour_map(fine, classes, palette), picture, weight, 1 - weight)


@kernel
def _vote(padded: np.ndarray, enlarged: np.ndarray) -> None:
    rows, columns = padded.shape[0] - 4, padded.shape[1] - 4
    # A pixel's vote is strong where its neighbours agree, which slides a border along a staircase. A speck or a
    # line, which most neighbours contradict, votes as a straight edge does, and so keeps its size.
    strength = np.zeros(padded.shape, np.float32)
    for row in range(1, rows + 3):
        for column in range(1, columns + 3):
            agreeing = 0
            for down in range(-1, 2):
                for across in range(-1, 2):
                    same = padded[row + down, column + across] == padded[row, column]
                    agreeing += same * (2 - abs(down)) * (2 - abs(across))
            strength[row, column] = agreeing - 8 if agreeing > 8 else 4
    places = (np.arange(enlarged.shape[1]) + 0.5) * columns / enlarged.shape[1] + 1.5
    for y in range(len(enlarged)):
        position = (y + 0.5) * rows / len(enlarged) + 1.5
        top, low = int(position), position % 1
        for x, place in enumerate(places):
            left = int(place)
            four = padded[top, left], padded[top, left + 1], padded[top + 1, left], padded[top + 1, left + 1]
            enlarged[y, x] = four[0]
            if four[0] == four[1] == four[2] == four[3]:
                continue
            right, most = place - left, 0.0
            votes = (
                strength[top, left] * (1 - low) * (1 - right),
                strength[top, left + 1] * (1 - low) * right,
                strength[top + 1, left] * low * (1 - right),
                strength[top + 1, left + 1] * low * right,
            )
            for label in four:
                total = _TIE * (label == padded[int(position + 0.5), int(place + 0.5)])
                for corner in range(4):
                    total += votes[corner] * (four[corner] == label)
                if total > most:
                    enlarged[y, x], most = label, total
