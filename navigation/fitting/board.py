"""A lens from pictures of a printed chessboard (Zhang 2000, as OpenCV has it)."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...camera.sensor import Sensor
from ...core.errors import InputError
from ..camera import Lens

MIN_VIEWS = 5
GOOD_COVERAGE = 0.6
_MAX_RESIDUAL_PX = 0.5
_MAX_FOCAL_DEVIATION = 0.02
_MIN_TILT_DEGREES = 10
_ZOOM = 3  # OpenCV finds small squares more surely when they are enlarged.


class Corners(NamedTuple):
    """A board's inner corners."""

    pixels: np.ndarray  # (n, 2) as x and y, in cube pixels.
    squares: np.ndarray  # (n, 3) on the board, in squares.


class LensFit(NamedTuple):
    lens: Lens
    views: int  # How many were used.
    residual_px: float
    focal_deviation: float  # Relative.
    coverage: float  # The share of the picture within the corners' outline.


def grey_picture(sensor: Sensor, frame: np.ndarray) -> np.ndarray:
    """The cube's (rows, columns): each block's mean, with the cells made equally bright so that it is centred."""
    cells = sensor.cells(frame).astype(np.float32)
    return (cells / cells.mean(axis=(0, 1)).clip(1e-6)).mean(axis=2)


def find_corners(picture: np.ndarray) -> Corners | None:
    """Of a chessboard of any size from 5×4 squares up, or of the part of one that is seen."""
    large = cv2.resize(picture, None, fx=_ZOOM, fy=_ZOOM, interpolation=cv2.INTER_CUBIC)
    grey = (large * (255 / max(np.quantile(picture, 0.99), 1e-6))).clip(0, 255).astype(np.uint8)
    flags = cv2.CALIB_CB_LARGER | cv2.CALIB_CB_EXHAUSTIVE
    found, corners, layout = cv2.findChessboardCornersSBWithMeta(grey, (4, 3), flags)
    if not found:
        return None
    # On squares this small, the finder's own places are biased enough to put the focal length 3% out.
    side = np.median(np.linalg.norm(np.diff(corners.reshape(*layout.shape, 2), axis=1), axis=2))
    window, until = (max(round(0.33 * side), 2),) * 2, (cv2.TERM_CRITERIA_COUNT, 30, 0)
    corners = cv2.cornerSubPix(
        cv2.GaussianBlur(large, (0, 0), 0.75 * _ZOOM), corners, window, (-1, -1), until
    )
    squares = np.indices((1, *layout.shape), np.float32).reshape(3, -1).T[:, ::-1]
    return Corners((corners.reshape(-1, 2) + 0.5) / _ZOOM - 0.5, np.ascontiguousarray(squares))


def fit_lens(views: Sequence[Corners], shape: tuple[int, int]) -> LensFit:
    """With two radial terms, as a narrow view cannot fix more; with one if the boards miss much of the picture."""
    if len(views) < MIN_VIEWS:
        raise InputError(f"a chessboard was found in {len(views)} frame(s); expected at least {MIN_VIEWS}")
    coverage = cv2.contourArea(cv2.convexHull(np.concatenate([view.pixels for view in views]))) / (
        shape[0] * shape[1]
    )
    # OpenCV's own first guess fails for long lenses.
    guess = np.array([[3.0 * shape[1], 0, shape[1] / 2], [0, 3.0 * shape[1], shape[0] / 2], [0, 0, 1]])
    flags = cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST
    residual, matrix, distortion, turns, _, deviations, _, by_view = cv2.calibrateCameraExtended(
        [view.squares for view in views],
        [view.pixels for view in views],
        shape[::-1],
        guess,
        np.zeros(5),
        flags=flags | (cv2.CALIB_FIX_K2 if coverage < GOOD_COVERAGE else 0),
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-12),
    )
    if by_view.max() > max(
        3 * np.median(by_view), 0.1
    ):  # The finder now and then adds a row that is not there.
        return fit_lens([view for number, view in enumerate(views) if number != by_view.argmax()], shape)
    if not residual <= _MAX_RESIDUAL_PX:
        raise InputError(
            f"the corners fit with a residual of {residual:.2f} pixels; expected at most {_MAX_RESIDUAL_PX:g}. "
            "Is the board flat and sharp, and was the lens left alone?"
        )
    normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
    spread = np.degrees(np.arccos(min(np.abs(normals @ normals.T).min(), 1)))
    deviation = float(deviations.ravel()[0] / matrix[0, 0])
    if not (spread >= _MIN_TILT_DEGREES and 0 < deviation <= _MAX_FOCAL_DEVIATION):
        raise InputError(
            "the frames do not fix the focal length; tilt the board by about 30°, in several directions"
        )
    lens = Lens(
        shape=shape,
        focal_px=(matrix[0, 0], matrix[1, 1]),
        centre_px=(matrix[0, 2], matrix[1, 2]),
        distortion=distortion.ravel()[:5].tolist(),
    )
    return LensFit(lens, len(views), residual, deviation, coverage)
