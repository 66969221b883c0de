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
from .chain import NOTES, Job, align, pack_references, separate, stack
from .checks import MIN_WHITE, bits, check_pair, check_peak, check_reference, checked_cells
from .plausibility import check_covered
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
        self._band_matrix, self._packed_matrix = self._matrix, pack_matrix(self._matrix)
        self.wavelengths = sensor.wavelengths

    @classmethod
    def from_files(cls, sensor: Sensor, white: Path, dark: Path) -> Self:
        """The calibration under the references in these files."""
        shape = sensor.default_frame_shape
        calibration = cls(sensor, *(read_reference(path, raw_shape=shape) for path in (white, dark)))
        check_covered(
            sensor, calibration.dark
        )  # Not in the constructor, as a recording must open regardless.
        return calibration

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.white.pixels.shape

    def resampled(self, wavelengths: np.ndarray) -> Self:
        """The same calibration giving a model's bands, at no cost: resampling folds into the matrix."""
        other = copy.copy(self)
        other.wavelengths = wavelengths
        other._band_matrix = resampling_matrix(self.sensor.wavelengths, wavelengths) @ self._matrix
        other._packed_matrix = pack_matrix(other._band_matrix)
        return other

    def check_settings(self, settings: CameraSettings) -> None:
        """Refuse a camera whose settings differ from those of the references."""
        for kind, reference in (("white", self.white), ("dark", self.dark)):
            if conflicts := reference.conditions.camera.conflicts(settings):
                raise InputError(
                    f"the {kind} reference was taken with {'; '.join(conflicts)}: take a new one"
                )

    def to_cube(self, frame: Array, *, stacked: bool = False) -> Cube:
        """A raw frame's cube, on the frame's device, with every band estimated for the centre of its block.

        `stacked` gives the paper's cube, which takes the cells of a block as if they saw one place.
        """
        job = self._job(frame, self._packed_matrix, len(self.wavelengths), self.cube_shape, np.float32)
        if stacked:
            stack(self.cube_shape, job, tile=self._tile)
        else:
            align(self.cube_shape, job, planes=self._planes, tile=self._tile)
        brightness, peaks = to_host(job.brightness), to_host(job.peaks)
        check_peak(int(peaks.max()), self.full_scale, "the frame ")
        outshining = (brightness[::4, ::4] > MAX_TYPICAL_BRIGHTNESS) & (peaks[::4, ::4] < self.full_scale)
        if np.count_nonzero(outshining) > outshining.size / 2:
            raise InputError(
                "the frame is brighter than the white reference; expected references of the same bit depth, "
                "exposure and light"
            )
        return Cube(job.data, brightness, self.wavelengths)

    def to_full_cube(self, frame: np.ndarray) -> Cube:
        """A raw frame's cube with one pixel for each sensor pixel of the mosaic's whole blocks."""
        from .demosaic import demosaic

        readable = self.to_cube(frame).readable
        cells = self._reflectance(*map(self.sensor.cells, (frame, self.white.pixels, self.dark.pixels)))
        return Cube.from_spectra(
            demosaic(self.sensor.pattern, cells, readable, self._band_matrix), self.wavelengths
        )

    def brightness_and_colour(
        self, frame: Array, bands: np.ndarray, white_level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """What a sharp picture is made of.

        Returns the uint8 brightness of each sensor pixel, 255 at a reflectance of `white_level`, and the float32
        (rows, bands, columns) of these bands relative to it, per block: 1 where there is no reading.
        """
        shape = tuple(np.multiply(self.cube_shape, self.sensor.pattern))
        job = self._job(
            frame, pack_matrix(self._band_matrix[bands]), len(bands), shape, np.uint8, 255 / white_level
        )
        separate(self.cube_shape, job, planes=self._planes, tile=self._tile)
        return to_host(job.brightness), to_host(job.data)

    def sampled_reflectance(self, frame: np.ndarray) -> np.ndarray:
        """A sparse grid of the frame's calibrated cells, for choosing a picture's exposure."""
        self._check_frame(frame)
        return self._reflectance(
            *(image[::23, ::23] for image in (frame, self.white.pixels, self.dark.pixels))
        )

    @staticmethod
    def _reflectance(raw: np.ndarray, white: np.ndarray, dark: np.ndarray) -> np.ndarray:
        floor = dark.astype(np.float32)
        return (raw - floor) / np.maximum(white - floor, 1)

    @property
    def _planes(self) -> int:
        return self._matrix.shape[1] + NOTES

    @property
    def _tile(self) -> int:
        return max(self._band_matrix.shape)

    def _check_frame(self, frame: Array) -> None:
        white = self.white.pixels
        if frame.shape != white.shape:
            raise InputError(
                f"the frame is {size_text(frame.shape)}; the references are {size_text(white.shape)}"
            )
        if frame.dtype != white.dtype:
            raise InputError(f"the frame has {bits(frame)}-bit values; the references have {bits(white)}-bit")

    def _job(
        self,
        frame: Array,
        matrix: np.ndarray,
        bands: int,
        shape: tuple[int, ...],
        dtype: type,
        gain: float = 1.0,
    ) -> Job:
        """With room for the results on the frame's device. `shape` and `dtype` are the brightness's."""
        self._check_frame(frame)
        rows, columns = self.cube_shape
        return Job(
            frame if on_gpu(frame) else read_only(frame),
            *self.sensor.origin,
            self._lines,
            self._phases,
            self._references,
            matrix,
            self._outside,
            float(self.full_scale),
            MIN_SIGNAL * self.full_scale,
            float(gain),
            empty_on_same_device(frame, (rows, bands, columns)),
            empty_on_same_device(frame, shape, dtype),
            empty_on_same_device(frame, self.cube_shape, np.uint16),
        )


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
