import time

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortimap.core.errors import InputError
from cortimap.navigation import stillness
from cortimap.navigation.registration import Intrinsics, Registration, plane_ahead
from support import PINHOLE, deep_inside, eventually, pairs_for, pose_of, see, surface_point

SHAPE = (100, 170)


@given(st.tuples(st.floats(-35, 35), st.floats(-35, 35), st.floats(-180, 180)))
def test_against_a_camera_of_known_pose_the_error_is_under_half_a_pixel(angles):
    random, pose = np.random.default_rng(0), pose_of(angles)
    pixels = np.array([(row, column) for row in (5, 50, 95) for column in (5, 85, 165)], float)
    touched = np.array([surface_point(pose, pixel) for pixel in pixels]) + random.normal(0, 0.04, (9, 3))
    plane = plane_ahead(pose, 400, np.array([0, 0, 1.0]))
    probes = np.array([surface_point(pose, pixel) for pixel in random.uniform(0, SHAPE, (50, 2))])
    for registration in (
        Registration.from_points(pixels, touched, SHAPE)[0],
        Registration.from_pose(Intrinsics(*PINHOLE), pose, plane, SHAPE),
    ):
        assert np.abs(registration.locate(probes)[0] - see(pose, probes)).max() < 0.5
        marked = np.zeros(SHAPE, np.uint8)
        marked[18:23, 128:133] = 1
        flat, matrix = registration.flattened(marked)
        row, column = np.argwhere(flat).mean(axis=0)
        assert np.abs(see(pose, (matrix @ (column, row, 0, 1))[None, :3]) - (20, 130)).max() < 0.5


@pytest.mark.parametrize(
    ("pixels", "spoil", "cause"),
    [
        ([(10, 10), (20, 40), (30, 70), (90, 20)], lambda p: p, "too near one line"),
        ([(10, 10), (10, 160), (90, 160), (90, 10)], lambda p: p[[1, 0, 2, 3]], "swapped"),
        (
            [(10, 10), (10, 160), (90, 160), (90, 10), (50, 80), (20, 80)],
            lambda p: p + np.eye(6, 3, -4) * 9,
            "misses by",
        ),
        ([(10, 10), (10, 160), (90, 160), (190, 10)], lambda p: p, "outside the picture"),
    ],
)
def test_degenerate_or_badly_fitting_points_are_refused(pixels, spoil, cause):
    patient = np.array([surface_point(pose_of((0, 0, 0)), pixel) for pixel in pixels])
    with pytest.raises(InputError, match=cause):
        Registration.from_points(np.array(pixels, float), spoil(patient), SHAPE)


def test_the_picture_shows_a_shift_a_turn_or_a_zoom_but_not_breathing_or_a_hand(scene, calibration):
    def brightness(*when):
        return calibration.to_cube(scene.render(*when)).brightness

    first = brightness(0)
    hand = brightness(0.3)
    hand[:45, :70] = 0.8
    turned, zoomed = (
        cv2.warpAffine(first, cv2.getRotationMatrix2D((85, 50), *how), SHAPE[::-1])
        for how in ((5, 1), (0, 1.08))
    )
    after = [brightness(1), brightness(3.1), hand, brightness(0, (0, 4)), turned, zoomed, first[::-1, ::-1]]
    assert [
        stillness.has_moved(stillness.landmarks(first), stillness.landmarks(picture)) for picture in after
    ] == [False] * 3 + [True] * 4


def test_queries_in_patient_coordinates(still):
    pose, labels = pose_of((20, -10, 40)), still.labels()[0]
    assert "not registered" in still.get("/v1/navigation/point?x=0&y=0&z=0&system=LPS").json()["detail"]
    assert still.ok("PUT", "/v1/registration/points", pairs_for(pose))["residual_mm"] < 0.01
    tumour, dura = (surface_point(pose, deep_inside(labels, label)) for label in (2, 5))
    for system, (x, y, z) in (("LPS", tumour), ("RAS", tumour * (-1, -1, 1))):
        answer = still.ok(
            "GET", "/v1/navigation/point", params={"x": x, "y": y, "z": z + 2, "system": system}
        )
        assert (answer["tissue"], answer["plane_distance_mm"], answer["source"]) == (
            "tumour",
            pytest.approx(2, abs=0.01),
            "REPLAY",
        )
    assert still.get("/v1/navigation/point?x=0&y=0&z=0").status_code == 422
    batch = {
        "system": "LPS",
        "points": np.array([dura, dura + np.array((500, 0, 0)), dura + np.array((0, 0, 30))]).tolist(),
    }
    near, outside, far = still.ok("POST", "/v1/navigation/points", batch)["points"]
    nearest = min(np.linalg.norm(surface_point(pose, pixel) - dura) for pixel in np.argwhere(labels == 2))
    assert (near["tissue"], near["tumour_distance_mm"]) == ("dura", pytest.approx(nearest, abs=0.01))
    assert [(p["status"], p["tissue"]) for p in (outside, far)] == [
        ("outside the view", None),
        ("far from the surface", None),
    ]


def test_outlines_enclose_the_tumour_with_its_area(still):
    still.ok("PUT", "/v1/registration/points", pairs_for(pose_of((0, 0, 30))))
    outlines = still.ok("GET", "/v1/navigation/outlines?system=RAS")["outlines"]
    pixels = np.count_nonzero(still.labels()[0] == 2)
    assert sum(outline["area_pixels"] for outline in outlines) == pixels > 0
    assert sum(outline["area_mm2"] for outline in outlines) == pytest.approx(
        pixels * (400 / PINHOLE[0]) ** 2, rel=0.02
    )
    assert still.ok("GET", "/v1/navigation/outlines")["outlines"][0]["millimetres"] is None


def test_a_tracked_camera_is_followed_until_its_pose_goes_stale(still):
    pose = pose_of((0, 0, 0))
    camera = {"focal_px": PINHOLE[:2], "centre_px": PINHOLE[2:], "distance_mm": 400}
    still.ok("PUT", "/v1/registration/camera", camera | {"system": "LPS", "pose": pose.tolist()})
    point = dict(zip("xyz", surface_point(pose, (50, 80)), strict=True), system="LPS")
    pose[0, 3] += 5
    for _ in range(5):
        still.ok("PUT", "/v1/registration/pose", {"system": "LPS", "pose": pose.tolist()})
        time.sleep(0.1)
    assert still.ok("GET", "/v1/navigation/point", params=point)["pixel"] == pytest.approx((50, 70))
    eventually(lambda: "went stale" in still.get("/v1/navigation/point", params=point).text)
    skewed = np.diag([1, 2, 1, 1])
    assert (
        still.put(
            "/v1/registration/camera", json=camera | {"system": "LPS", "pose": skewed.tolist()}
        ).status_code
        == 422
    )


def test_a_registration_ends_with_the_case_or_when_the_camera_moves(serve_simulator):
    server = serve_simulator()
    server.ok("POST", "/v1/case")
    server.ok("PUT", "/v1/registration/points", pairs_for(pose_of((0, 0, 0))))
    time.sleep(1.5)
    assert server.state["registered"]
    server.ok("DELETE", "/v1/case")
    assert "case ended" in server.get("/v1/registration").json()["detail"]
    server.ready().ok("PUT", "/v1/registration/points", pairs_for(pose_of((0, 0, 0))))
    server.ok("PUT", "/v1/simulator", {"view": "white"})
    eventually(lambda: "has moved" in server.get("/v1/registration").text)
