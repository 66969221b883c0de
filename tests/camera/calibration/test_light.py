import numpy as np
import pytest

from cortimap.camera.calibration.light import Light, LightState, LightWatch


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


def test_a_cover_does_not_make_new_light_the_baseline_and_the_alarm_is_restored(scene, calibration):
    watch, usual = LightWatch(), scene.view
    for scene.view, scene.theatre_lamps, light in [
        ("white", 0, Light.UNVERIFIED),
        (usual, 0, Light.SAME),
        ("white", 0.3, Light.UNVERIFIED),
        (usual, 0.3, Light.CHANGED),
        ("white", 0.3, Light.CHANGED),
        (usual, 0, Light.SAME),
    ]:
        watch_video(watch, scene, calibration)
        watch = LightWatch(LightState.model_validate_json(watch.state.model_dump_json()))
        assert watch.state.light == light
