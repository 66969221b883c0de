import numpy as np
import pytest

from bench.light import raises_alarm
from cortimap.camera.calibration.light import Light, LightState, LightWatch
from cortimap.camera.formats.images import read_image
from cortimap.camera.simulation.operation import Operation, Stage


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


@pytest.mark.parametrize("stage", [Stage(saturation=-20), Stage(saturation=20, resected=True)])
def test_tissue_that_changes_is_not_light_and_the_light_is_still_watched_after_it(scene, calibration, stage):
    scene = Operation(scene.sensor, 77, frame_shape=scene.frame_shape)
    watch = LightWatch()
    watch_video(watch, scene, calibration)
    scene.enter(stage)
    watch_video(watch, scene, calibration)
    assert watch.state.light == Light.SAME
    scene.theatre_lamps = 0.25
    assert watch_video(watch, scene, calibration)


def test_a_light_that_changes_slowly_is_not_got_used_to(scene, calibration):
    watch = LightWatch()
    for check, scene.theatre_lamps in enumerate(np.linspace(0, 0.2, 40)):
        watch.observe(calibration.to_cube(scene.render(check / 2)))
    assert watch.changed


@pytest.mark.parametrize("patient", ["ID0065C01", "ID0067C01", "ID0071C02"])
def test_theatre_lamps_are_noticed_on_real_patients(shared, real_calibration, patient):
    cube = real_calibration.to_cube(
        read_image(shared / "captures" / "frames" / f"{patient}.tif"), stacked=True
    )
    assert raises_alarm(cube, cube, "theatre lamps add 25% at 660 nm", gauze=True)
    assert not raises_alarm(cube, cube, gauze=True)


def test_with_only_cortex_in_view_oxygen_is_no_alarm_but_lamps_are(scene, calibration):
    scene, watch = Operation(scene.sensor, 77, frame_shape=scene.frame_shape), LightWatch()
    for saturation, scene.theatre_lamps in ((0, 0), (20, 0), (0, 0.25)):
        scene.enter(Stage(saturation, zoom=1.6))
        assert watch_video(watch, scene, calibration) == bool(scene.theatre_lamps)
