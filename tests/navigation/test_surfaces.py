import io

import numpy as np
import pytest
import SimpleITK as sitk
import trimesh

from cortimap.core.errors import InputError, reading
from cortimap.navigation.camera import Camera
from cortimap.navigation.formats.meshes import parse_surface
from cortimap.navigation.formats.stored import StoredNavigation, navigation_bytes, parse_navigation
from cortimap.navigation.plan import Plan
from cortimap.navigation.pointer import Pointer
from cortimap.navigation.registration import Sight
from cortimap.navigation.surface import Mesh
from cortimap.navigation.survey import Survey, Touches
from craniotomy import ANATOMY, CAVITY_MM, SHAPE, Brain, Scope, ball_mask, brain

TO_RAS = np.array((-1, -1, 1))


def seen_by(scope, *surfaces):
    survey = Survey()
    for surface in surfaces:
        survey = survey.with_surface(surface)
    return survey.by_pose(Camera.at(scope.lens, scope.pose), None)[1]


def whole_sphere():
    return Mesh.exact(brain("sphere").vertices, brain("sphere").faces, "mesh")


@pytest.mark.parametrize("site", ["sphere", *["cortex0"] * ANATOMY.exists()])
def test_the_targets_hold_with_ten_pairs_and_a_sweep(site):
    scope = Scope(brain(site).resected(), np.random.default_rng(5), 25)
    visible, hidden = scope.visible()
    touches, survey = Touches(scope.pairs(visible), SHAPE, None), Survey().with_surface(scope.sweep(visible))
    registration, off_axis = survey.by_touches(touches, np.eye(4))[1], scope.brain.off_axis(visible)
    answered = registration.locate(scope.touch(visible)).sights == Sight.IN_VIEW
    assert min(answered.mean(), answered[off_axis < CAVITY_MM - 3].mean()) >= 0.97
    assert scope.sideways(registration.camera, visible).mean() < 0.5
    assert scope.errors(registration, visible[np.abs(off_axis - CAVITY_MM - 4) < 0.5]).mean() < 1
    assert np.count_nonzero(registration.locate(hidden).sights == Sight.IN_VIEW) <= 0.02 * len(hidden)


def test_a_point_under_the_surface_or_behind_a_wall_gets_no_pixel():
    pit = trimesh.creation.revolve([(0, -15), (10, -15), (10, 0), (60, 0)], sections=64)
    scope = Scope(Brain(pit.vertices, pit.faces, np.zeros(3), np.eye(3)[2]), np.random.default_rng(0), 25)
    away = np.r_[scope.pose[:2, 2], 0] / np.linalg.norm(scope.pose[:2, 2])
    floor, side = np.array((0, 0, -15)), 25 * np.cross(away, (0, 0, 1))
    points = np.array(
        [floor + 5 * away, floor - 8 * away, *(side + np.outer((-3, 4, 9), (0, 0, 1))), 9 * side]
    )
    located = seen_by(scope, Mesh.exact(pit.vertices, pit.faces, "mesh")).locate(points)
    assert [Sight(sight).name for sight in located.sights] == [
        *("IN_VIEW", "HIDDEN_FROM_THE_CAMERA", "HIDDEN_FROM_THE_CAMERA"),
        *("IN_VIEW", "FAR_FROM_THE_SURFACE", "OUTSIDE_THE_VIEW"),
    ]
    assert located.distances[[0, 2, 3, 4]] == pytest.approx([0, 3, 4, 9], abs=0.05)
    assert np.abs(located.pixels[[0, 3]] - scope.project(np.array([points[0], side]))).max() < 0.7


def test_areas_and_distances_are_measured_on_the_surface():
    scope = Scope(brain("sphere"), np.random.default_rng(0), 15)
    registration, top = seen_by(scope, whole_sphere()), scope.brain.centre
    cap = np.argwhere(registration.placed[..., 2] > top[2] - 8)
    assert registration.areas(cap).sum() == pytest.approx(
        2 * np.pi * 70 * 8, rel=0.005
    )  # Flat, it is 6% less.
    ends = scope.project(top + 70 * np.array([(side * np.sin(0.5), 0, np.cos(0.5) - 1) for side in (-1, 1)]))
    assert registration.distances_to(ends[:1], np.rint(ends[1:]).astype(int)) == pytest.approx(
        70, abs=0.6
    )  # Not 67.


@pytest.mark.parametrize("coarse", [False, True])
def test_a_new_sweep_replaces_the_cavity_and_nothing_else(opened, coarse):
    scope, visible = opened
    off_axis, before = scope.brain.off_axis(visible), whole_sphere()
    if coarse:
        ball = trimesh.creation.icosphere(3, 70)
        before = Mesh.exact(ball.vertices + scope.brain.centre - (0, 0, 70), ball.faces, "mesh")
    floor, cortex = visible[off_axis < CAVITY_MM - 4], visible[off_axis > CAVITY_MM + 1]
    assert (seen_by(scope, before).locate(floor).sights == Sight.HIDDEN_FROM_THE_CAMERA).all()
    after = seen_by(scope, before, scope.sweep(visible[off_axis < CAVITY_MM + 3], 2))
    assert scope.errors(after, floor).mean() < 0.4
    assert scope.errors(after, cortex).mean() < 0.4


def test_a_depth_cameras_cloud_may_have_holes_and_a_far_side(opened):
    scope, visible = opened
    near = scope.brain.sampled(scope.random, 40_000)
    cloud = np.r_[scope.touch(near), near - (0, 0, 100), np.full((50, 3), np.nan), np.zeros((50, 3))]
    np.save(file := io.BytesIO(), cloud * TO_RAS)
    assert scope.errors(seen_by(scope, parse_surface(file.getvalue(), "RAS")), visible).mean() < 0.4


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "ply", "obj", "cloud"])
def test_each_kind_of_file_gives_the_same_surface(kind):
    ball = trimesh.creation.icosphere(2, 70).apply_translation((10, 20, 30))
    content = (
        trimesh.PointCloud(ball.vertices).export(file_type="ply")
        if kind == "cloud"
        else ball.export(file_type=kind)
    )
    surface = parse_surface(content.encode() if isinstance(content, str) else content, "RAS")
    points = surface if kind == "cloud" else surface.vertices
    assert np.linalg.norm(points - (-10, -20, 30), axis=1) == pytest.approx(70, abs=1e-3)


@pytest.mark.parametrize(
    ("content", "system", "cause"),
    [
        (b"hello", "LPS", "unknown content"),
        (b"v 0 0 0\nv 90 0 0\nv 0 90 0\nf 1 2 3\n", None, "does not name its coordinates"),
        (b"# SPACE=RAS\nv 0 0 0\nv 90 0 0\nv 0 90 0\nf 1 2 3\n", "LPS", "says that it is in RAS"),
        (b"v 0 0 0\nv .09 0 0\nv 0 .09 0\nf 1 2 3\n", "LPS", "not metres"),
        (b"v 0 0 0\nv nan 0 0\nv 0 90 0\nf 1 2 3\n", "LPS", "not millimetres"),
        (b"v 0 0 0\nv 90 0 0\nv 0 90 0\nf 1 2 7\n", "LPS", "not a readable|does not exist"),
        (
            b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 9000 9000 9000\nencoding: gzip\n\n",
            None,
            "expected between",
        ),
        (
            b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\ndata file: x\n\n",
            None,
            "another file",
        ),
        (b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 1 1 1\nencoding: raw\n\n1", None, "where it lies"),
    ],
)
def test_a_bad_surface_is_refused_by_its_cause(content, system, cause):
    with pytest.raises(InputError, match=cause), reading("it", "surface"):
        parse_surface(content, system)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd"])
def test_an_oblique_mask_is_a_surface_and_a_plan(tmp_path, suffix):
    scope = Scope(brain("sphere"), np.random.default_rng(0), 0)
    centre, registration = scope.brain.centre - (0, 0, 19), seen_by(scope, whole_sphere())
    sitk.WriteImage(ball_mask(centre, 12), path := tmp_path / f"mask{suffix}", useCompression=True)
    radii = np.linalg.norm(parse_surface(path.read_bytes(), None).vertices - centre, axis=1)
    assert np.abs(radii - 12).max() < 0.6
    plan = Plan.parse(path.read_bytes())
    view = plan.view(registration)
    assert (plan.volume_ml, view.depth_mm) == pytest.approx((7.2, 7), abs=0.35)
    outline = next(contour.pixels for contour in view.contours if contour.depth_mm is None)
    assert scope.brain.off_axis(registration.patient_points(outline * 1.0)) == pytest.approx(11.4, abs=1)


def test_a_plan_is_at_the_surface_in_a_cavity_and_gone_once_it_is_resected(opened, tmp_path):
    scope, _ = opened
    registration = seen_by(scope, Mesh.exact(scope.brain.vertices, scope.brain.faces, "mesh"))
    floor = scope.project(scope.brain.centre[None] - (0, 0, 12))
    for depth, expected in ((12, 0), (5, np.nan)):
        sitk.WriteImage(ball_mask(scope.brain.centre - (0, 0, depth), 5), path := tmp_path / "mask.nrrd")
        assert Plan.parse(path.read_bytes()).depths(registration, floor) == pytest.approx(
            expected, nan_ok=True
        )


def test_a_surface_in_the_wrong_system_is_refused(opened):
    scope, visible = opened
    touches = Touches(scope.pairs(visible), scope.shape, None)
    with pytest.raises(InputError, match="coordinate system"):
        Survey(Mesh.exact(scope.brain.vertices * TO_RAS, scope.brain.faces, "mesh")).by_touches(
            touches, np.eye(4)
        )


def test_what_is_stored_gives_the_same_registration(opened):
    scope, visible = opened
    touches = Touches(scope.pairs(visible), scope.shape, scope.lens)
    survey, before = (
        Survey(plan=Plan(whole_sphere())).with_surface(scope.sweep(visible)).by_touches(touches, np.eye(4))
    )
    stored = parse_navigation(navigation_bytes(StoredNavigation(survey, touches, np.ones(scope.shape))))
    after = stored.survey.by_touches(stored.touches, np.eye(4))[1]
    assert np.array_equal(after.placed, before.placed)
    assert (after.accuracy.errors, stored.survey.plan.volume_ml) == (
        before.accuracy.errors,
        survey.plan.volume_ml,
    )


def test_a_pointer_rests_only_where_it_stays_and_is_seen():
    pointer, random = Pointer(), np.random.default_rng(0)
    for now in np.arange(0, 4, 0.02):  # It passes by at 8 mm/s, rests from 1 s to 2.2 s, and leaves.
        pointer.observe(
            now, np.array((8 * min(now, 1) + 8 * max(now - 2.2, 0), 0, 0)) + random.normal(0, 0.3, 3)
        )
    (rest,) = pointer.rests
    assert rest.point == pytest.approx((8, 0, 0), abs=0.2)
    assert (pointer.resting(4), pointer.tip(6)) == (False, None)
    for now in np.arange(6, 8, 0.1):
        pointer.observe(now, np.zeros(3))
        pointer.lose()
    assert len(pointer.rests) == 1
