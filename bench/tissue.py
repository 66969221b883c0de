"""Cubes that are tissue all over. The captures' made-up drape takes much shorter ways through a forest."""

import numpy as np

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.formats.images import read_image
from cortimap.camera.formats.sensors import read_sensor

from .common import CAPTURES, FRAMES

_TISSUE = np.s_[12:204, :, 85:325]  # In every capture.
_NOISE = (
    0.01  # The captures repeat their labelled spectra, on which the models are trained. A camera never does.
)


def tissue_cubes() -> list[np.ndarray]:
    """Three (217, 25, 409) cubes, each with the tissue of two captures side by side. Glare is NaN."""
    sensor, random = read_sensor(CAPTURES / "sensor.csv"), np.random.default_rng(0)
    calibration = Calibration.from_files(sensor, CAPTURES / "white.tif", CAPTURES / "dark.tif")
    cubes = [calibration.to_cube(read_image(path), stacked=True).data for path in FRAMES]
    rows, _, columns = shape = cubes[0].shape
    pairs = (np.dstack([cubes[n - 1][_TISSUE], cube[_TISSUE]]) for n, cube in enumerate(cubes))
    return [
        (np.vstack([pair, pair[::-1]])[:rows, :, :columns] + random.normal(0, _NOISE, shape)).astype(
            np.float32
        )
        for pair in pairs
    ]
