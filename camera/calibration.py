"""A sensor with its references, checked and laid out for the chain."""

import copy
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from ..core.errors import InputError, naming, size_text
from ..core.files import content_id
from ..core.gpu import Array, empty_beside, on_gpu, to_host
from ..core.parallel import read_only
from ..core.simd import pack_matrix
from .chain import pack_references, run_chain
from .cube import Cube
from .frame import CameraSettings
from .references import Reference, ReferenceKind, read_reference
from .sensor import Sensor
from .wavelengths import resampling_matrix

# Shares of the full scale.
MIN_SIGNAL = 0.01  # Below this, a pixel's spectrum is mostly noise.
MIN_WHITE = 0.05
MAX_DARK = 0.25
WHITE_TARGET = 0.85

MAX_SATURATED_WHITE = 0.05  # Share of pixels.
MAX_DETAIL = 0.08  # Of `detail`. Whites measure up to 0.03, and pictures of brain from 0.12.
MAX_TYPICAL_BRIGHTNESS = 1.25  # The white target reflects 95%; most of a scene cannot outshine it.
PAPER_FRAME_SHAPE = (1088, 2048)


class Calibration:
    """Turns raw frames into cubes. Never changed once made."""

    def __init__(self, sensor: Sensor, white: Reference, dark: Reference) -> None:
        _check_pair(white, dark)
        white_cells, dark_cells = _checked_cells(sensor, white), _checked_cells(sensor, dark)
        self.sensor, self.white, self.dark = sensor, white, dark
        self.full_scale = sensor.full_scale(white.pixels.dtype)
        self.cube_shape = sensor.cube_shape(white.pixels.shape)
        self.id = content_id(f"{sensor.id} {white.id} {dark.id}".encode())

        span = white_cells.astype(np.int32) - dark_cells
        level = float(np.median(span[::4, ::4]))
        if level < -MIN_WHITE * self.full_scale:
            raise InputError(f"{white.name}: is darker than the dark {dark.name}; are the two swapped?")
        check_reference(sensor, dark, "dark")
        check_reference(sensor, white, "white", dark_level=float(np.median(dark_cells[::4, ::4])))
        span[(span < 0) | (white_cells >= self.full_scale)] = 0
        self._phases = np.zeros((1,) * sensor.pattern[1], np.uint8)
        self._references = pack_references(dark_cells, span)
        self._matrix = _reflectance_matrix(sensor, span)
        self._packed_matrix = pack_matrix(self._matrix)
        self.wavelengths = sensor.wavelengths

    @classmethod
    def from_files(cls, sensor: Sensor, white: Path, dark: Path) -> Self:
        shape = sensor.frame_shape or PAPER_FRAME_SHAPE
        return cls(sensor, read_reference(white, raw_shape=shape), read_reference(dark, raw_shape=shape))

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.white.pixels.shape

    def resampled(self, wavelengths: np.ndarray) -> Self:
        """The same calibration giving a model's bands, at no cost: resampling folds into the matrix."""
        other = copy.copy(self)
        other.wavelengths = wavelengths
        other._packed_matrix = pack_matrix(
            resampling_matrix(self.sensor.wavelengths, wavelengths) @ self._matrix
        )
        return other

    def check_settings(self, settings: CameraSettings) -> None:
        for kind, reference in (("white", self.white), ("dark", self.dark)):
            if conflicts := reference.conditions.camera.conflicts(settings):
                raise InputError(
                    f"the {kind} reference was taken with {'; '.join(conflicts)}: take a new one"
                )

    def to_cube(self, frame: Array) -> Cube:
        """The cube stays where the frame is."""
        white = self.white.pixels
        if frame.shape != white.shape:
            raise InputError(
                f"the frame is {size_text(frame.shape)}; the references are {size_text(white.shape)}"
            )
        if frame.dtype != white.dtype:
            raise InputError(
                f"the frame has {_bits(frame)}-bit values; the references have {_bits(white)}-bit"
            )
        rows, columns = self.cube_shape
        lines = empty_beside(frame, (rows, len(self.wavelengths), columns))
        brightness, peaks = (empty_beside(frame, self.cube_shape, kind) for kind in (np.float32, np.uint16))
        run_chain(
            self.cube_shape,
            frame if on_gpu(frame) else read_only(frame),
            *self.sensor.origin,
            self._phases,
            self._references,
            self._packed_matrix,
            float(self.full_scale),
            MIN_SIGNAL * self.full_scale,
            lines,
            brightness,
            peaks,
            tile=max(self._matrix.shape[1], len(self.wavelengths)),
        )
        brightness, peaks = to_host(brightness), to_host(peaks)
        _check_peak(int(peaks.max()), self.full_scale, "the frame ")
        outshining = (brightness[::4, ::4] > MAX_TYPICAL_BRIGHTNESS) & (peaks[::4, ::4] < self.full_scale)
        if np.count_nonzero(outshining) > outshining.size / 2:
            raise InputError(
                "the frame is brighter than the white reference; expected references of the same bit depth, "
                "exposure and light"
            )
        return Cube(lines, brightness, self.wavelengths)


def check_reference(
    sensor: Sensor, reference: Reference, kind: ReferenceKind, *, dark_level: float = 0
) -> None:
    """Refuse a white that is saturated, nearly black or a picture of something, and a dark that has seen light."""
    cells = _checked_cells(sensor, reference)[::2, ::2]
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


def _bits(pixels: np.ndarray) -> int:
    return pixels.dtype.itemsize * 8


def _check_peak(peak: int, full_scale: int, subject: str = "") -> None:
    if peak > full_scale:
        raise InputError(
            f"{subject}holds the value {peak}; expected at most {full_scale} at a bit depth of "
            f"{full_scale.bit_length()} (see --bit-depth)"
        )


def _check_pair(white: Reference, dark: Reference) -> None:
    if white.conditions.kind == "dark" and dark.conditions.kind == "white":
        fault = f"was saved as a dark, and {dark.name} as a white; are the two swapped?"
    elif white.pixels.shape != dark.pixels.shape:
        fault = f"is {size_text(white.pixels.shape)}; the dark {dark.name} is {size_text(dark.pixels.shape)}"
    elif white.pixels.dtype != dark.pixels.dtype:
        fault = f"has {_bits(white.pixels)}-bit values; the dark {dark.name} has {_bits(dark.pixels)}-bit"
    elif conflicts := white.conditions.camera.conflicts(dark.conditions.camera):
        fault = f"does not match the dark {dark.name}: it was taken with {'; '.join(conflicts)}"
    else:
        return
    raise InputError(f"{white.name}: {fault}")


def _checked_cells(sensor: Sensor, reference: Reference) -> np.ndarray:
    with naming(reference.name):
        cells = sensor.cells(reference.pixels)
        _check_peak(int(cells.max()), sensor.full_scale(cells.dtype))
        return cells


def _reflectance_matrix(sensor: Sensor, span: np.ndarray) -> np.ndarray:
    """The correction matrix for calibrated cells, under which the white target is flat.

    Rows that do not sum to 1 are meant for raw counts: band = M(I − D) / M(W − D). Weighting each
    column by its cell's white level gives that ratio from calibrated cells.
    """
    matrix = sensor.matrix
    if np.allclose(matrix.sum(axis=1), 1, atol=0.01):
        return matrix
    weighted = matrix * np.median(span[::4, ::4], axis=(0, 1))
    response = weighted.sum(axis=1, keepdims=True)
    if np.any(response <= 0):
        wavelength = sensor.wavelengths[response.argmin()]
        raise InputError(
            f"{sensor.name}: the white reference gives no signal in the band at {wavelength:.0f} nm"
        )
    return weighted / response
