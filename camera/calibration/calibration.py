"""A sensor with its references, checked and laid out for the chain."""

import copy
from pathlib import Path
from typing import Self

import numpy as np

from ...core.errors import InputError, size_text
from ...core.files import content_id
from ...core.kernels.gpu import Array, empty_on_same_device, on_gpu, to_host
from ...core.kernels.parallel import read_only
from ...core.kernels.simd import LANES, pack_matrix
from ..cube import Cube
from ..sensor import Sensor
from ..settings import CameraSettings
from ..wavelengths import resampling_matrix
from .chain import NOTES, Job, align, pack_references, stack
from .checks import MIN_WHITE, bits, check_pair, check_peak, check_reference, checked_cells
from .references import Reference, read_reference

MIN_SIGNAL = 0.01  # Of the full scale. Below this, a pixel's spectrum is mostly noise.
MAX_TYPICAL_BRIGHTNESS = 1.25  # The white target reflects 95%; most of a scene cannot outshine it.


class Calibration:
    """Turns raw frames into cubes. Never changed once made."""

    def __init__(self, sensor: Sensor, white: Reference, dark: Reference) -> None:
        check_pair(white, dark)
        white_cells, dark_cells = checked_cells(sensor, white), checked_cells(sensor, dark)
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
        self._lines, self._phases = (np.zeros((1,) * count, np.uint8) for count in sensor.pattern)
        self._outside = np.pad(np.zeros(self.cube_shape[1], np.float32), (1, LANES), constant_values=np.nan)
        self._references = pack_references(dark_cells, span)
        self._matrix = _reflectance_matrix(sensor, span)
        self._packed_matrix = pack_matrix(self._matrix)
        self.wavelengths = sensor.wavelengths

    @classmethod
    def from_files(cls, sensor: Sensor, white: Path, dark: Path) -> Self:
        shape = sensor.default_frame_shape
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

    def to_cube(self, frame: Array, *, stacked: bool = False) -> Cube:
        """A raw frame's cube, on the frame's device, with every band estimated for the centre of its block.

        `stacked` gives the paper's cube, which takes the cells of a block as if they saw one place.
        """
        white = self.white.pixels
        if frame.shape != white.shape:
            raise InputError(
                f"the frame is {size_text(frame.shape)}; the references are {size_text(white.shape)}"
            )
        if frame.dtype != white.dtype:
            raise InputError(f"the frame has {bits(frame)}-bit values; the references have {bits(white)}-bit")
        rows, columns = self.cube_shape
        data = empty_on_same_device(frame, (rows, len(self.wavelengths), columns))
        brightness, peaks = (
            empty_on_same_device(frame, self.cube_shape, kind) for kind in (np.float32, np.uint16)
        )
        job = Job(
            frame if on_gpu(frame) else read_only(frame),
            *self.sensor.origin,
            self._lines,
            self._phases,
            self._references,
            self._packed_matrix,
            self._outside,
            float(self.full_scale),
            MIN_SIGNAL * self.full_scale,
            data,
            brightness,
            peaks,
        )
        cells = self._matrix.shape[1]
        tile = max(cells, len(self.wavelengths))
        if stacked:
            stack(self.cube_shape, job, tile=tile)
        else:
            align(self.cube_shape, job, planes=cells + NOTES, tile=tile)
        brightness, peaks = to_host(brightness), to_host(peaks)
        check_peak(int(peaks.max()), self.full_scale, "the frame ")
        outshining = (brightness[::4, ::4] > MAX_TYPICAL_BRIGHTNESS) & (peaks[::4, ::4] < self.full_scale)
        if np.count_nonzero(outshining) > outshining.size / 2:
            raise InputError(
                "the frame is brighter than the white reference; expected references of the same bit depth, "
                "exposure and light"
            )
        return Cube(data, brightness, self.wavelengths)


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
