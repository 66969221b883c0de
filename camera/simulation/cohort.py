"""A folder of simulated patients, laid out as users lay out their own data."""

from pathlib import Path

import cv2

from ...core.files import write_whole
from ..formats.arrays import tiff_bytes
from ..formats.sensors import write_sensor_table
from .scene import Scene, simulated_sensor


def write_cohort(
    folder: Path,
    *,
    patients: int,
    seed: int = 0,
    variation: float = 1.0,
    frame_shape: tuple[int, int] | None = None,
) -> Path:
    """Write frames, labels, references, the sensor and a manifest. Returns the manifest's path."""
    sensor = simulated_sensor()
    write_sensor_table(folder / "sensor.csv", sensor)
    manifest = ["patient,image,labels,sensor,white,dark"]
    for number in range(patients):
        scene = Scene(sensor, 1000 * seed + number, frame_shape=frame_shape, variation=variation)
        name, patient = (f"simulated-{first + number + 1}" for first in (0, 1000 * seed))
        write_whole(folder / "frames" / f"{name}.tif", tiff_bytes(scene.render()))
        write_whole(folder / "labels" / f"{name}.png", cv2.imencode(".png", scene.labels())[1].tobytes())
        manifest.append(f"{patient},frames/{name}.tif,labels/{name}.png,sensor.csv,white.tif,dark.tif")
        if number == 0:
            for kind in ("white", "dark"):
                write_whole(folder / f"{kind}.tif", scene.reference(kind).to_tiff())
    write_whole(folder / "manifest.csv", ("\n".join(manifest) + "\n").encode())
    return folder / "manifest.csv"
