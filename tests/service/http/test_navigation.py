import io
import time

import numpy as np
import pytest
import SimpleITK as sitk
import trimesh

from craniotomy import CAVITY_MM, Scope, ball_mask, brain, by_points
from support import PINHOLE, deep_inside, eventually, pairs_for, pose_of, surface_point

SHAPE = (100, 170)


@pytest.fixture
def curved(still):
    """The service, registered to a sphere with a cavity; the camera, and the points that it sees."""
    scope = Scope(brain("sphere").resected(), np.random.default_rng(2), 20, SHAPE)
    visible = scope.visible(samples=80_000)[0]
    still.ok(
        "PUT",
        "/v1/registration/points",
        by_points(scope.pairs(visible[scope.brain.off_axis(visible) > CAVITY_MM])),
    )
    yield still, scope, visible
    for path in ("registration", "registration/surface", "plan"):
        still.delete(f"/v1/{path}")


def answers(server, points):
    return server.ok("POST", "/v1/navigation/points", {"system": "LPS", "points": points.tolist()})["points"]


def test_queries_in_patient_coordinates(still):
    pose, labels = pose_of((20, -10, 40)), still.labels()[0]
    assert "not registered" in still.get("/v1/navigation/point?x=0&y=0&z=0&system=LPS").json()["detail"]
    assert still.ok("PUT", "/v1/registration/points", pairs_for(pose))["residual_mm"] < 0.01
    tumour, dura = (surface_point(pose, deep_inside(labels, label)) for label in (2, 5))
    for system, (x, y, z) in (("LPS", tumour), ("RAS", tumour * (-1, -1, 1))):
        answer = still.ok(
            "GET", "/v1/navigation/point", params={"x": x, "y": y, "z": z + 2, "system": system}
        )
        assert (answer["tissue"], answer["surface_distance_mm"], answer["source"]) == (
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
    server.ok("PUT", "/v1/plan", content=server.ok("GET", "/v1/simulator/plan"))
    time.sleep(1.5)
    assert server.state["registered"]
    server.ok("DELETE", "/v1/case")
    assert "case ended" in server.get("/v1/registration").json()["detail"]
    assert server.get("/v1/plan").status_code == 404
    server.ready().ok("PUT", "/v1/registration/points", pairs_for(pose_of((0, 0, 0))))
    server.ok("PUT", "/v1/simulator", {"view": "white"})
    eventually(lambda: "has moved" in server.get("/v1/registration").text)


def test_a_sweep_gives_the_cavitys_floor_its_tissue(curved):
    server, scope, visible = curved
    floor, labels = visible[scope.brain.off_axis(visible) < CAVITY_MM - 4], server.labels()[0]
    guessed = server.ok("GET", "/v1/registration")
    assert guessed["surface_kind"] == "fitted"
    swept = {"system": "RAS", "points": (scope.sweep(visible, 2.5) * (-1, -1, 1)).tolist()}
    accuracy = server.ok("PUT", "/v1/registration/surface", swept)["registration"]["accuracy"]
    assert accuracy["error_bound_mm"] < min(1.5, guessed["accuracy"]["error_bound_mm"])
    found = answers(server, floor)
    pixels = np.array([answer["pixel"] for answer in found])
    assert np.linalg.norm(pixels - scope.project(floor), axis=1).mean() < 0.5
    assert [answer["label"] for answer in found] == labels[*np.floor(pixels + 0.5).astype(int).T].tolist()
    under = answers(server, floor - (0, 0, 5))
    assert {(answer["status"], answer["tissue"]) for answer in under} == {("hidden from the camera", None)}


def test_a_mesh_places_the_outline_and_a_plan_changes_no_label(curved, tmp_path):
    server, scope, visible = curved
    stl, labels = (
        trimesh.Trimesh(scope.brain.vertices, scope.brain.faces).export(file_type="stl"),
        server.labels()[0],
    )
    for query, cause in (("", "does not name its coordinates"), ("?system=RAS", "coordinate system")):
        assert cause in server.put(f"/v1/registration/surface{query}", content=stl).json()["detail"]
        assert server.ok("GET", "/v1/registration")["surface_kind"] == "fitted"
    server.ok("PUT", "/v1/registration/surface?system=LPS", content=stl)
    outline = server.ok("GET", "/v1/navigation/outlines?system=LPS")["outlines"][0]
    assert np.abs(scope.project(np.array(outline["millimetres"])) - outline["pixels"]).max() < 1

    sitk.WriteImage(ball_mask(scope.brain.centre - (0, 0, 26), 10), path := tmp_path / "plan.nii.gz")
    plan = server.ok("PUT", "/v1/plan", content=path.read_bytes())
    assert plan["contours"]
    assert plan["depth_mm"] == pytest.approx(4.3, abs=0.7)
    over_it, beside = answers(
        server, np.array([scope.brain.centre - (0, 0, 12), visible[scope.brain.off_axis(visible).argmax()]])
    )
    assert (over_it["plan_depth_mm"], beside["plan_depth_mm"]) == (pytest.approx(4.5, abs=0.7), None)
    assert np.array_equal(server.labels()[0], labels)
    np.save(array := io.BytesIO(), np.ones((3, 3)))
    assert "expected NIfTI" in server.put("/v1/plan", content=array.getvalue()).json()["detail"]


def test_pairs_taken_while_poses_arrive_outlast_a_hidden_marker(curved):
    server, scope, visible = curved
    marker = scope.pose @ np.linalg.inv(pose_of((10, 20, 30)))
    server.ok("PUT", "/v1/registration/pose", {"system": "LPS", "pose": marker.tolist()})
    assert server.ok("PUT", "/v1/registration/points", by_points(scope.pairs(visible)))["hand_eye"]
    eventually(lambda: "went stale" in str(server.state["alarms"]) and not server.state["registered"])
    marker[:3, 3] += (6, 0, 0)
    scope.pose[:3, 3] += (6, 0, 0)
    server.ok("PUT", "/v1/registration/pose", {"system": "LPS", "pose": marker.tolist()})
    point = visible[np.abs(scope.brain.off_axis(visible) - 25).argmin()][None]
    assert answers(server, point)[0]["pixel"] == pytest.approx(scope.project(point)[0], abs=1)


def test_a_resumed_case_has_its_registration_surface_and_plan(serve, models, camera_options):
    options = ["--model", models / "svm.onnx", *camera_options, "--source", "simulator"]
    server, scope = serve(*options).ready(), Scope(brain("sphere"), np.random.default_rng(2), 20, SHAPE)
    visible = scope.visible(samples=80_000)[0]
    server.ok("POST", "/v1/case")
    server.ok("PUT", "/v1/registration/surface", {"system": "LPS", "points": scope.sweep(visible).tolist()})
    before = server.ok("PUT", "/v1/registration/points", by_points(scope.pairs(visible)))
    volume = server.ok("PUT", "/v1/plan", content=server.ok("GET", "/v1/simulator/plan"))["volume_ml"]
    server.stop(9)
    server = serve(*options)
    server.ok("POST", "/v1/case/resume")
    eventually(lambda: server.state["registered"])
    assert server.ok("GET", "/v1/registration")["accuracy"] == pytest.approx(before["accuracy"])
    assert (before["surface_kind"], server.ok("GET", "/v1/plan")["volume_ml"]) == ("points", volume)
