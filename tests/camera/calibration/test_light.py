import numpy as np
import pytest

from cortimap.camera.calibration.light import LightWatch


def watch_video(watch, scene, calibration):
    random = np.random.default_rng(0)
    for check in range(5):
        watch.observe(calibration.to_cube(scene.render(check / 2, tuple(random.uniform(-10, 10, 2)))))
    return watch.changed


@pytest.mark.parametrize(
    ("setting", "value", "alarm"),
    [
        ("theatre_lamps", 0.3, True),
        ("kelvin", 2700, True),
        ("exposure_us", 50_000, False),
        ("view", "white", False),
    ],
)
def test_only_another_spectrum_raises_the_alarm_and_the_old_light_clears_it(
    scene, calibration, setting, value, alarm
):
    watch, usual = LightWatch(), getattr(scene, setting)
    assert not watch_video(watch, scene, calibration)
    setattr(scene, setting, value)
    assert watch_video(watch, scene, calibration) == alarm
    setattr(scene, setting, usual)
    assert not watch_video(watch, scene, calibration)
