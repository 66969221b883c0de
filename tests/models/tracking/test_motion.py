import numpy as np
import pytest

from bench.tracking import FRAME_S, Film, Tracked, craniotomy, operate
from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.simulation.scene import Scene, simulated_sensor
from cortimap.models.tracking.motion import Motion, locate


@pytest.fixture(scope="module", params=["photograph", "simulated"])
def picture(request):
    if request.param == "photograph":
        request.getfixturevalue("shared")
        return craniotomy(1)
    scene = Scene(simulated_sensor(), 5)
    calibration = Calibration(scene.sensor, scene.reference("white", 1), scene.reference("dark", 1))
    return calibration.to_cube(scene.render()).brightness


@pytest.fixture
def film(picture):
    return Film(picture, 1)


def test_points_stay_on_their_tissue_past_gauze_an_instrument_and_a_camera_move(film):
    tracked, errors = Tracked(film), []
    for seconds in np.arange(0.25, 30, 0.25):
        operate(film, seconds, 100)
        found = tracked.errors(seconds)
        if 25 <= seconds < 27:
            assert found is None
        elif not 27 <= seconds < 28:
            errors.extend(found)
    assert np.quantile(errors, 0.95) < 1


@pytest.mark.parametrize(("degrees", "zoom"), [(30, 1.25), (-30, 0.8), (6, 1)])
def test_a_turn_is_followed_at_once(film, degrees, zoom):
    tracked = Tracked(film)
    film.turn_degrees, film.zoom, film.shift = degrees, zoom, np.array([6, -9])
    assert np.quantile(tracked.errors(FRAME_S), 0.9) < 1
    assert not tracked.motion.blurred


@pytest.mark.parametrize("blur", [(2.5, 2.5), (0, 3), (8, 8)])
def test_blur_is_noticed_and_never_becomes_the_view(film, blur):
    tracked = Tracked(film)
    film.blur = blur
    for seconds in range(1, 9):
        tracked.errors(seconds)
        assert tracked.motion.blurred or tracked.motion.pose is None
    film.blur = (0, 0)
    assert tracked.errors(9) is not None
    assert not tracked.motion.blurred


def test_another_view_is_never_taken_for_this_one_and_a_kept_view_is_found_much_later(film):
    picture = film.frame(0)
    motion = Motion().follow(picture, 0).keeping_view()
    first, mirrored = motion.pose, picture[::-1].copy()
    assert locate(picture, mirrored) is None
    for seconds in (0.1, 2, 3, 1000):
        motion = motion.follow(mirrored, seconds)
        assert motion.pose is None or motion.pose.matches(first) is None
    before, now = motion.follow(np.roll(picture, 11, axis=1), 1001).pose.matches(first)
    assert np.median(now - before, axis=0) == pytest.approx([0, 11], abs=0.2)


def test_an_earlier_picture_is_warped_to_where_its_tissue_lies_now(film):
    motion = Motion().follow(film.frame(0), 0)
    pixels = np.moveaxis(np.indices(motion.pose.shape, np.float32), 0, -1)
    places = film.tissue_at(pixels, 0)
    film.turn_degrees = 20
    warped = motion.follow(film.frame(1), 1).pose.warp(places, motion.pose)
    errors = np.linalg.norm(warped - film.tissue_at(pixels, 1), axis=-1)
    assert np.isnan(errors[0, 0])
    assert np.nanmedian(errors) < 0.5


@pytest.mark.parametrize("shape", [(2, 2), (3, 500), (217, 409)])
def test_a_blank_or_tiny_picture_has_no_pose(shape):
    assert Motion().follow(np.full(shape, 0.5, np.float32), 0).pose is None
