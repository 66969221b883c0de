"""From frames, files and arrays to cubes."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..camera import cube as plain
from ..camera.calibration.calibration import Calibration
from ..camera.calibration.plausibility import check_covered
from ..camera.calibration.references import Reference, average_frames, read_reference
from ..camera.formats.cubes import write_cube
from ..camera.formats.images import as_frame
from ..camera.formats.sensors import read_sensor
from ..camera.formats.stored_cube import StoredCube
from ..camera.inputs import ImageReader
from ..camera.picture import colour_picture
from ..core.errors import InputError, naming, size_text
from ..models.maps.colours import png_bytes

FilePath = str | PathLike[str]
Image = FilePath | np.ndarray | plain.Cube


@dataclass(frozen=True, eq=False, repr=False)
class Cube(plain.Cube):
    """Spectra of RMS 1. `spectra`, or `numpy.asarray(cube)`, is (rows, columns, bands), NaN without a reading."""

    calibration: Calibration | None = None  # That it was made under, if from a raw frame.

    @classmethod
    def of(cls, cube: plain.Cube, calibration: Calibration | None = None) -> Self:
        return cls(cube.device_array, cube.brightness, cube.wavelengths, cube.spatial, calibration)

    @property
    def reflectance(self) -> np.ndarray:
        """float32 (rows, columns, bands), before normalisation."""
        return self.spectra * self.brightness[..., None]

    def picture(self) -> np.ndarray:
        """uint8 (rows, columns, 3) RGB, in false colours."""
        return colour_picture(self)

    def save(self, path: FilePath, *, reflectance: bool = False, mat73: bool = False) -> None:
        """Write it as .npy, .mat, .hdr (ENVI) or .tif, with its wavelengths."""
        write_cube(Path(path), self, mat73=mat73, reflectance=reflectance)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.spectra, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"{size_text(self.spectra.shape)}, {1 - self.readable.mean():.1%} with no reading"

    def _repr_png_(self) -> bytes:
        return png_bytes(self.picture())


class Camera:
    """A sensor file with its white and dark references. Raw cubes need references only, and calibrated ones nothing.

    A reference is a file, or raw counts as (rows, columns) or (frames, rows, columns).
    """

    def __init__(
        self,
        sensor: FilePath | None = None,
        white: FilePath | np.ndarray | None = None,
        dark: FilePath | np.ndarray | None = None,
        *,
        matrix: str | None = None,
        origin: tuple[int, int] | None = None,
        bit_depth: int | None = None,
    ) -> None:
        described = (
            None
            if sensor is None
            else read_sensor(Path(sensor), matrix=matrix, origin=origin, bit_depth=bit_depth)
        )
        if not isinstance(white, np.ndarray) and not isinstance(dark, np.ndarray):
            self.reader = ImageReader.from_files(
                described, *(Path(one) if one else None for one in (white, dark))
            )
            return
        if described is None or white is None or dark is None:
            raise InputError("raw frames need a sensor, a white and a dark")
        shape = described.default_frame_shape
        calibration = Calibration(
            described, _reference(white, "white", shape), _reference(dark, "dark", shape)
        )
        check_covered(described, calibration.dark)
        self.reader = ImageReader(calibration)

    @property
    def notes(self) -> list[str]:
        """What to know about the files that it has read."""
        return list(self.reader.notes)

    def read(self, image: Image, wavelengths: ArrayLike | None = None) -> np.ndarray | plain.Cube:
        """A file or array as a raw (rows, columns) frame, or as a cube if it is one."""
        if isinstance(image, plain.Cube):
            return image
        if not isinstance(image, str | PathLike):
            if (values := np.asarray(image)).dtype.kind not in "uif" or not values.size:
                raise InputError(
                    f"the array holds {values.size} {values.dtype} values; expected real numbers"
                )
            with naming("the array"):
                if values.ndim != 3:
                    return as_frame(values)
                stored = StoredCube(
                    values, None if wavelengths is None else np.array(wavelengths, np.float64)
                )
                references = self.reader.cube_references
                return (references.calibrate(stored) if references else stored).normalised()
        return self.reader.read(Path(image))

    def cube(
        self, image: Image, *, plain: bool = False, full: bool = False, wavelengths: ArrayLike | None = None
    ) -> Cube:
        """The cube of a raw frame or a raw cube, as a file or an array.

        `plain` stacks each block's cells as the paper does. `full` gives one spectrum per sensor pixel.
        """
        if plain and full:
            raise InputError(
                "--plain and --full exclude each other: the paper's cube has one spectrum per block"
            )
        read, calibration = self.read(image, wavelengths), self.reader.calibration
        with naming_file(image):
            if not isinstance(read, np.ndarray):
                if full:
                    raise InputError("is a cube already; --full needs a raw frame")
                return read if isinstance(read, Cube) else Cube.of(read)
            if calibration is None:
                raise InputError("is a raw frame, which needs --sensor, --white and --dark")
            return Cube.of(
                calibration.to_full_cube(read) if full else calibration.to_cube(read, stacked=plain),
                calibration,
            )


def read_cube(image: FilePath | np.ndarray, wavelengths: ArrayLike | None = None) -> Cube:
    """A calibrated cube from its file, or from (rows, columns, bands) values with their `wavelengths` in nm."""
    return Camera().cube(image, wavelengths=wavelengths)


def naming_file(image: Image) -> AbstractContextManager[None]:
    """Say which file an input error is about, if the image is one."""
    return naming(image) if isinstance(image, str | PathLike) else nullcontext()


def _reference(given: FilePath | np.ndarray, kind: str, frame_shape: tuple[int, int]) -> Reference:
    if not isinstance(given, np.ndarray):
        return read_reference(Path(given), raw_shape=frame_shape)
    with naming(f"the {kind}"):
        return Reference(average_frames(map(as_frame, given if given.ndim == 3 else [given])), f"the {kind}")
