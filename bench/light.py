"""Detections and false alarms of the light watch, on simulated video and on the real patients' frames."""

from collections.abc import Callable, Iterator

import numpy as np

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.calibration.light import LightWatch
from cortimap.camera.cube import Cube
from cortimap.camera.formats.images import read_image
from cortimap.camera.formats.sensors import read_sensor
from cortimap.camera.lamps import HALOGEN_KELVIN, black_body, theatre_lamp
from cortimap.camera.simulation.operation import Operation, Stage
from cortimap.camera.simulation.scene import MARGIN, simulated_sensor

from .common import DATA, print_table

PATIENTS = range(100, 110)
CHECKS = 4  # Before the change, and again after it: two seconds each.
LIGHTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": np.ones_like,
    **{
        f"theatre lamps add {share:.0%} at 660 nm": lambda nm, share=share: 1 + share * theatre_lamp(nm)
        for share in (0.05, 0.1, 0.25, 0.3, 1.0)
    },
    **{
        f"halogen from 3200 K to {kelvin} K": lambda nm, kelvin=kelvin: (
            black_body(nm, kelvin) / black_body(nm, HALOGEN_KELVIN)
        )
        for kelvin in (3000, 2700)
    },
}
TISSUE = {
    "saturation 20 points lower": Stage(saturation=-20),
    "saturation 20 points higher": Stage(saturation=20),
    "20 points lower, with no drape in view": Stage(saturation=-20, zoom=1.5),
    "20 points higher, with no drape in view": Stage(saturation=20, zoom=1.5),
    "bleeding": Stage(blood=0.9),
    "resection, and the camera turned": Stage(resected=True, turn_degrees=25, zoom=1.2),
}


def seen(cube: Cube, light: str, gauze: bool, seed: int) -> Iterator[Cube]:
    """Views of a cube that is moved about, under this light. Gauze covers a quarter of two in three."""
    random = np.random.default_rng(seed)
    assert cube.wavelengths is not None
    curve = LIGHTS[light](cube.wavelengths).astype(np.float32)[:, None]
    for check in range(CHECKS):
        top, left = random.integers(2 * MARGIN, size=2)
        data = cube.data[top : top - 2 * MARGIN, :, left : left - 2 * MARGIN] * curve
        if gauze and check % 3:
            top, left = random.integers(90), random.integers(190)
            data[top : top + 96, :, left : left + 192] = curve
        yield Cube(data, data[:, 0], cube.wavelengths)


def raises_alarm(before: Cube, after: Cube, light: str = "none", gauze: bool = False) -> bool:
    watch = LightWatch()
    for cube in (*seen(before, "none", gauze, 0), *seen(after, light, gauze, 1)):
        watch.observe(cube)
    return watch.changed


def main() -> None:
    columns = ("simulated", "simulated, with gauze", "real", "real, with gauze")
    alarms = {name: dict.fromkeys(columns[: 4 if name in LIGHTS else 2], 0) for name in LIGHTS | TISSUE}
    for seed in PATIENTS:
        scene = Operation(simulated_sensor(), seed)
        calibration = Calibration(scene.sensor, scene.reference("white"), scene.reference("dark"))
        before, after = (calibration.to_cube(scene.render(seconds)) for seconds in (0, 0.2))
        for name, row in alarms.items():
            scene.enter(TISSUE.get(name, scene.stage))
            cubes = (after, name) if name in LIGHTS else (calibration.to_cube(scene.render(0.2)), "none")
            for gauze in (False, True):
                row[columns[gauze]] += raises_alarm(before, *cubes, gauze)
    folder = DATA / "captures"
    real = Calibration.from_files(
        read_sensor(folder / "sensor.csv"), folder / "white.tif", folder / "dark.tif"
    )
    for path in sorted((folder / "frames").iterdir()):
        cube = real.to_cube(read_image(path), stacked=True)
        for name in LIGHTS:
            for gauze in (False, True):
                alarms[name][columns[2 + gauze]] += raises_alarm(cube, cube, name, gauze)
    print_table(
        f"Alarms among {len(PATIENTS)} simulated patients and 3 real ones",
        ["Change", *columns],
        [[name, *(row.get(column, "") for column in columns)] for name, row in alarms.items()],
    )


if __name__ == "__main__":
    main()
