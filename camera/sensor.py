"""A mosaic sensor: where its cells lie and how they combine into bands."""

from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt, PositiveInt, model_validator

from ..core.errors import InputError, size_text
from ..core.files import content_id

PAPER_FRAME_SHAPE = (1088, 2048)
_SENSOR_BITS = 10


class Sensor(BaseModel):
    """Sizes and positions are (rows, columns) of raw pixels."""

    model_config = ConfigDict(frozen=True)

    name: str
    wavelengths_nm: Annotated[list[Annotated[float, Field(ge=200, le=3000)]], Field(min_length=1)]
    coefficients: list[list[FiniteFloat]]  # One row per band; cell = width × row + column.
    pattern: tuple[PositiveInt, PositiveInt]
    origin: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    area: tuple[PositiveInt, PositiveInt] | None = None  # None: every whole cell after the origin.
    frame_shape: tuple[PositiveInt, PositiveInt] | None = None  # None: that of the references.
    bit_depth: Annotated[int, Field(ge=8, le=16)] = 10
    serial_number: str | None = None  # imec's `sensor_id`, which the camera knows too.

    @model_validator(mode="after")
    def _check_matrix(self) -> Self:
        cells = self.pattern[0] * self.pattern[1]
        for wavelength, row in zip(self.wavelengths_nm, self.coefficients, strict=True):
            if len(row) != cells or not any(row):
                raise ValueError(f"the band at {wavelength:g} nm needs {cells} coefficients, not all zero")
        return self

    @property
    def wavelengths(self) -> np.ndarray:
        """(bands,), in nm."""
        return np.array(self.wavelengths_nm)

    @property
    def matrix(self) -> np.ndarray:
        """The paper's spectral correction matrix, (bands, cells)."""
        return np.array(self.coefficients)

    @property
    def default_frame_shape(self) -> tuple[int, int]:
        """The (rows, columns) of frames that do not state their size: the file's, or the paper's camera's."""
        return self.frame_shape or PAPER_FRAME_SHAPE

    @cached_property
    def id(self) -> str:
        """A digest of all that shapes a cube, which name and serial number do not."""
        return content_id(self.model_dump_json(exclude={"name", "serial_number"}).encode())

    def full_scale(self, dtype: np.dtype) -> int:
        """The value from which a frame of this type is saturated.

        The camera's 8-bit mode drops the low bits, and its wider modes may leave them empty.
        """
        return min(2**self.bit_depth - 2 ** max(self.bit_depth - _SENSOR_BITS, 0), np.iinfo(dtype).max)

    def cube_shape(self, frame_shape: tuple[int, ...]) -> tuple[int, int]:
        """The (rows, columns) of whole blocks in a frame of this size."""
        if self.frame_shape not in (None, frame_shape):
            raise InputError(
                f"is {size_text(frame_shape)} pixels; the sensor has {size_text(self.frame_shape or ())}"
            )
        room = np.subtract(frame_shape, self.origin)
        rows, columns = (room if self.area is None else np.array(self.area)) // self.pattern
        if min(rows, columns) < 1 or np.any(np.multiply((rows, columns), self.pattern) > room):
            raise InputError(f"is {size_text(frame_shape)} pixels, too small for the sensor's mosaic")
        return int(rows), int(columns)

    def cells(self, frame: np.ndarray) -> np.ndarray:
        """The paper's cube creation: a raw frame as (rows, columns, cells)."""
        (rows, columns), (height, width) = self.cube_shape(frame.shape), self.pattern
        top, left = self.origin
        active = frame[top : top + rows * height, left : left + columns * width]
        return to_cells(active, self.pattern)


def to_cells(mosaic: np.ndarray, pattern: tuple[int, int]) -> np.ndarray:
    """Whole blocks of sensor pixels as (rows, columns, cells)."""
    height, width = pattern
    rows, columns = mosaic.shape[0] // height, mosaic.shape[1] // width
    return mosaic.reshape(rows, height, columns, width).swapaxes(1, 2).reshape(rows, columns, -1)


def to_mosaic(cells: np.ndarray, pattern: tuple[int, int]) -> np.ndarray:
    """The inverse of `to_cells`."""
    rows, columns, _ = cells.shape
    return cells.reshape(rows, columns, *pattern).swapaxes(1, 2).reshape(rows * pattern[0], -1)
