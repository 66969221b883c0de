"""Reading the frames and cubes that users give, under the references that go with them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from ..core.errors import InputError, naming
from .calibration.calibration import Calibration
from .calibration.raw_cubes import CubeReferences
from .calibration.references import with_stored_depth
from .cube import Cube
from .formats.arrays import File
from .formats.images import holds_cube, only_image, read_images, references_beside
from .formats.stored_cube import StoredCube
from .sensor import Sensor


@dataclass(frozen=True)
class ImageReader:
    """Safe to use from several threads."""

    calibration: Calibration | None = None  # For raw frames.
    cube_references: CubeReferences | None = None  # For raw cubes.
    notes: dict[str, None] = field(
        default_factory=dict
    )  # What the user should know of the files read so far.

    @classmethod
    def from_files(cls, sensor: Sensor | None, white: Path | None, dark: Path | None) -> Self:
        """References are frames, which need a sensor, or cubes. Calibrated cubes need none."""
        if white and holds_cube(white, unless_stack=sensor is not None):
            if dark is None:
                raise InputError("--dark missing; raw cubes need --white and --dark")
            return cls(cube_references=CubeReferences.from_files(white, dark))
        if sensor and white and dark:
            return cls(Calibration.from_files(with_stored_depth(sensor, white), white, dark))
        if white or dark:
            given = {"--sensor": sensor, "--white": white, "--dark": dark}
            missing = " and ".join(name for name, value in given.items() if not value)
            raise InputError(f"{missing} missing; raw frames need --sensor, --white and --dark")
        return cls()

    def read_all(self, file: File) -> Iterator[np.ndarray | Cube]:
        """The file's raw (rows, columns) frames, for `calibration`, or its cube, calibrated and normalised."""
        for image in read_images(file, raw_shape=self.calibration.frame_shape if self.calibration else None):
            with naming(file):
                ready = self._calibrated(file, image).normalised() if isinstance(image, StoredCube) else image
            yield ready

    def read(self, file: File) -> np.ndarray | Cube:
        """As `read_all`, for a file with one frame or cube."""
        return only_image(file, self.read_all(file))

    def _calibrated(self, file: File, cube: StoredCube) -> StoredCube:
        if self.cube_references:
            return self.cube_references.calibrate(cube)
        if self.calibration:
            self.notes["the references are raw frames, so they were not used for cubes"] = None
        if isinstance(file, Path) and cube.values.dtype.kind in "ui" and (beside := references_beside(file)):
            self.notes[
                f"raw cubes were calibrated with {beside[0].name} and {beside[1].name} beside them"
            ] = None
            return CubeReferences.from_files(*beside).calibrate(cube)
        return cube
