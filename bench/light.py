"""Detections and false alarms of the light watch, on simulated video."""

import numpy as np

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.calibration.light import LightWatch
from cortimap.camera.simulation.scene import MARGIN, Scene, simulated_sensor

from .common import print_table

PATIENTS = range(100, 120)
CHECKS = 6  # Before the change, and again after it: three seconds each.
CHANGES: dict[str, dict[str, float]] = {
    "none": {},
    "dimmed by 30%, same spectrum": {"exposure_us": 49_000},
    "theatre lamps add 5% at 660 nm": {"theatre_lamps": 0.05},
    "theatre lamps add 10%": {"theatre_lamps": 0.1},
    "theatre lamps add 30%": {"theatre_lamps": 0.3},
    "theatre lamps add 100%": {"theatre_lamps": 1.0},
    "halogen from 3200 K to 3000 K": {"kelvin": 3000},
    "halogen from 3200 K to 2700 K": {"kelvin": 2700},
}


def raises_alarm(
    scene: Scene, calibration: Calibration, change: dict[str, float], motion: str, seed: int
) -> bool:
    random, watch = np.random.default_rng(seed), LightWatch()
    usual = {name: getattr(scene, name) for name in change}
    for check in range(2 * CHECKS):
        vars(scene).update(change if check >= CHECKS else usual)
        frame = scene.render(
            check / 2, None if motion == "breathing" else tuple(random.uniform(-MARGIN, MARGIN, 2))
        )
        if motion == "moving, with gauze" and check % 3:
            top, left = random.integers(0, 500), random.integers(0, 1100)
            gauze = np.s_[top : top + 580, left : left + 940]  # A quarter of the view.
            frame[gauze] = 0.8 * calibration.white.pixels[gauze]
        watch.observe(calibration.to_cube(frame))
    vars(scene).update(usual)
    return watch.changed


def main() -> None:
    motions = ("breathing", "moving", "moving, with gauze")
    alarms = {name: dict.fromkeys(motions, 0) for name in CHANGES}
    for seed in PATIENTS:
        scene = Scene(simulated_sensor(), seed)
        calibration = Calibration(scene.sensor, scene.reference("white"), scene.reference("dark"))
        for name, change in CHANGES.items():
            for motion in motions:
                alarms[name][motion] += raises_alarm(scene, calibration, change, motion, seed)
    print_table(
        f"Alarms among {len(PATIENTS)} patients",
        ["Change", *motions],
        [[n, *row.values()] for n, row in alarms.items()],
    )


if __name__ == "__main__":
    main()
