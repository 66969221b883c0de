import time
from dataclasses import dataclass, replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from cortimap.core.layers import FIRST, LABELS, SECOND
from cortimap.models.maps.mapping import TissueMap
from cortimap.models.tracking.motion import Motion
from cortimap.navigation.fitting.pairs import Pairs
from cortimap.navigation.pointer import Pointer
from cortimap.navigation.survey import Survey, Touches
from cortimap.service.faults import ConflictError
from cortimap.service.live.navigation import Navigation
from cortimap.service.live.navigation.cameras import Anchor, FixedCamera
from cortimap.service.live.navigation.glimpses import Glimpses
from support import pose_of, surface_point

SHAPE = (100, 170)
PIXELS = np.array([(20, 30), (20, 140), (80, 140), (80, 30), (50, 85)], float)
POINTS = np.array([surface_point(pose_of((10, 5, 20)), pixel) for pixel in PIXELS])
MODEL = SimpleNamespace(calibration=None)


@dataclass
class Result:
    """What navigation reads of a frame's result."""

    frame: SimpleNamespace
    cube: SimpleNamespace
    pose: object
    map: object
    calibrated_model = MODEL
    age = 0


@pytest.fixture
def registration():
    return Survey().by_touches(Touches(Pairs(PIXELS, POINTS), SHAPE, None), np.eye(4))[1]


@pytest.fixture
def film(scene, calibration):
    """Gives a result for each (2, 3) move of the picture, ten a second, with the product's motion estimate."""
    brightness, state = calibration.to_cube(scene.render(0)).brightness, [Motion(), 0]

    def show(move=None, cover=None):
        picture = cv2.warpAffine(
            brightness, np.eye(2, 3) if move is None else move, SHAPE[::-1], borderValue=0.3
        )
        if cover:
            picture[cover] = 0.05
        state[:] = state[0].follow(picture, state[1] / 10), state[1] + 1
        frame = SimpleNamespace(number=state[1], arrived=state[1] / 10)
        shown = SimpleNamespace(labels=np.where(picture == np.float32(0.05), 255, 2), classes={2: "tumour"})
        return Result(frame, SimpleNamespace(brightness=picture), state[0].pose, shown)

    return show


def watch(camera, results):
    """The registration after the last frame, or why there is none."""
    for result in results:
        try:
            camera.search(result)
            outcome = camera.registration_for(result)
        except ConflictError as error:
            outcome = str(error)
    return outcome


def anchored(registration, result):
    return FixedCamera(registration, Anchor(result.cube.brightness, result.pose))


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize(("centre", "degrees"), [((30, 20), 5), ((140, 70), -8), ((85, 50), 10)])
def test_a_camera_that_is_knocked_is_followed(registration, film, centre, degrees, restarted):
    camera, move = anchored(registration, film()), cv2.getRotationMatrix2D(centre, degrees, 1)
    camera.anchor = replace(camera.anchor, pose=None) if restarted else camera.anchor
    followed = watch(camera, (film(move) for _ in range(12)))
    moved = (PIXELS[:, ::-1] @ move[:, :2].T + move[:, 2])[:, ::-1]
    assert np.linalg.norm(followed.patient_points(moved) - POINTS, axis=1).max() < 0.5


def test_a_cover_pauses_a_registration_and_a_creep_or_a_large_move_ends_it(registration, film):
    def shift(columns):
        return np.array([[1, 0, columns], [0, 1, 0]], float)

    camera = anchored(registration, first := film())
    assert watch(camera, (film(shift(np.sin(step)), np.s_[:40, :60]) for step in range(10))) is registration
    assert "covered" in watch(camera, (film(cover=np.s_[:, :]) for _ in range(30)))
    assert (watch(camera, (film() for _ in range(12))), camera.failure) == (registration, None)
    assert "crept" in watch(camera, (film(shift(0.03 * step)) for step in range(100)))
    assert camera.failure
    camera = anchored(registration, first)
    assert "has moved" in watch(camera, (film(shift(32)) for _ in range(40)))


def test_teaching_takes_a_frame_that_neither_the_tip_nor_the_shaft_covers(registration, film):
    pointer, shaft = Pointer(), np.s_[48:53, 83:]
    glimpses, clear = Glimpses(pointer), []
    for cover, tip in ((None, None), (None, None), (None, None), (shaft, POINTS[0]), (shaft, POINTS[4])):
        clear += [film(cover=cover) for _ in range(8)][-1:]
        pointer.lose() if tip is None else pointer.observe(time.monotonic(), tip)
        glimpses.observe(clear[-1], registration, MODEL)
    pointer.lose()
    for moment in np.arange(0, 1, 0.1):
        pointer.observe(time.monotonic() - 1 + moment, POINTS[4])
    frame, *pixel = glimpses.clear_view(glimpses.last_rest(registration), clear[-1], registration)
    assert (frame.frame, pixel) == (clear[2].frame, [50, 85])
    assert (
        glimpses.earlier(POINTS[4], MODEL).tissue == "undecided"
    )  # Not the newest that happens to be decided.
    assert glimpses.earlier(POINTS[0], MODEL).tissue == "tumour"
    assert glimpses.earlier(POINTS[0], "after more teaching") is None
    with pytest.raises(ConflictError, match="take the pointer away"):
        Glimpses(pointer).clear_view(POINTS[4], clear[-1], registration)


def test_the_pointers_own_steel_is_not_named_as_the_tissue_under_it(registration, film):
    def tip_on(label, config):
        classes, labels = {2: "tumour", 5: "dura"}, np.full(SHAPE, label, np.uint8)
        shown = TissueMap(
            None,
            classes,
            np.ones((SHAPE[0], 2, SHAPE[1])),
            dict.fromkeys((LABELS, FIRST, SECOND), labels),
            None,
        )
        live.config = config
        return navigation.tip_answer(shown, registration, POINTS[4])

    navigation = Navigation(live := SimpleNamespace(config=MODEL), print)
    assert tip_on(5, MODEL)["tissue"] == "dura"  # Nothing is known against it.
    navigation.glimpses.observe(before := film(), registration, MODEL)
    assert (tip_on(2, MODEL)["tissue"], tip_on(5, MODEL)["tissue"]) == ("tumour", "undecided")
    assert tip_on(5, MODEL)["earlier"].tissue == "tumour"
    assert tip_on(5, "after more teaching")["tissue"] == "undecided"
    before.map.labels[:] = 255
    assert (tip_on(5, MODEL)["tissue"], tip_on(5, "after more teaching")["tissue"]) == ("undecided", "dura")
