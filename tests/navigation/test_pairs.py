import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from cortimap.core.errors import InputError
from cortimap.navigation.camera import Camera, Lens
from cortimap.navigation.fitting.pairs import Pairs
from cortimap.navigation.registering import Matches, followed
from cortimap.navigation.surface import Mesh, Plane
from cortimap.navigation.survey import Survey, Touches
from craniotomy import CAVITY_MM, Scope, brain
from support import PINHOLE, pose_of, see, surface_point

SHAPE = (100, 170)


def register(pairs, lens=None, surface=None):
    return Survey(surface).by_touches(Touches(pairs, SHAPE, lens), np.eye(4))[1]


def mesh_of(scope):
    return Mesh.exact(scope.brain.vertices, scope.brain.faces, "mesh")


def test_the_lens_model_is_opencvs(opened):
    scope, visible = opened
    camera = Camera.at(scope.lens, scope.pose)
    assert np.abs(camera.project(visible) - scope.project(visible)).max() < 1e-6
    assert scope.sideways(camera, visible).max() < 1e-3
    barrel = Lens(shape=SHAPE, focal_px=(200, 200), centre_px=(85, 50), distortion=(-0.2, 0, 0, 0, 0))
    assert np.isnan(barrel.pixels(np.array([(2.2, 0)]))).all()  # The polynomial would put it in the picture.


@settings(max_examples=15, deadline=None)
@given(st.tuples(st.floats(-35, 35), st.floats(-35, 35), st.floats(-180, 180)))
def test_on_a_plane_the_error_is_under_half_a_pixel(angles):
    random, pose = np.random.default_rng(0), pose_of(angles)
    pixels = np.array([(row, column) for row in (5, 50, 95) for column in (5, 85, 165)], float)
    touched = np.array([surface_point(pose, pixel) for pixel in pixels]) + random.normal(0, 0.04, (9, 3))
    camera = Camera.at(Lens(shape=SHAPE, focal_px=PINHOLE[:2], centre_px=PINHOLE[2:]), pose)
    probes = np.array([surface_point(pose, pixel) for pixel in random.uniform(0, SHAPE, (50, 2))])
    for registration in (
        register(Pairs(pixels, touched)),
        Survey().by_pose(camera, Plane.ahead(pose, 400, np.array([0, 0, 1.0])))[1],
    ):
        assert np.abs(registration.locate(probes).pixels - see(pose, probes)).max() < 0.5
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
            "disagree",
        ),
        ([(10, 10), (10, 160), (90, 160), (190, 10)], lambda p: p, "outside the picture"),
    ],
)
def test_degenerate_or_badly_fitting_points_are_refused(pixels, spoil, cause):
    patient = np.array([surface_point(pose_of((0, 0, 0)), pixel) for pixel in pixels])
    with pytest.raises(InputError, match=cause):
        register(Pairs(np.array(pixels, float), spoil(patient)))


@pytest.mark.parametrize("lens", [False, True])
def test_exact_pairs_on_a_curved_brain_are_accepted(opened, lens):
    scope, visible = opened
    registration = register(scope.pairs(visible, 9, noise=0), scope.lens if lens else None, mesh_of(scope))
    assert scope.errors(registration, visible).mean() < (0.01 if lens else 0.15)


def test_the_sideways_bound_holds_and_is_not_slack(opened):
    scope, visible = opened
    made = [register(scope.pairs(visible)) for _ in range(20)]
    ratios = [
        scope.sideways(each.camera, visible).mean() / each.accuracy.errors.sideways_bound_mm for each in made
    ]
    assert np.count_nonzero(np.array(ratios) > 1) <= 3
    assert np.mean(ratios) > 0.45


def test_only_a_pair_that_is_wrong_is_named(opened):
    scope, visible = opened
    for wrong in range(0, 10, 3):
        pixels, points = scope.pairs(visible)
        points[wrong] += 6 * scope.pose[:3, wrong % 2]
        with pytest.raises(InputError, match=f"^pair {wrong + 1} misses by"):
            register(Pairs(pixels, points))
    pixels, points = scope.pairs(visible)
    with pytest.raises(InputError, match="do not show which"):
        register(Pairs(pixels, points[[1, 0, *range(2, 10)]]))


def rim_of(scope):
    angles = np.arange(6) * np.pi / 3
    return (
        scope.brain.centre
        + np.c_[35 * np.cos(angles), 35 * np.sin(angles), np.full(6, np.sqrt(70**2 - 35**2) - 70)]
    )


def test_pairs_on_the_rim_own_up_to_the_dome_between_them(opened):
    scope, visible = opened
    registration = register(Pairs(scope.project(rim := rim_of(scope)), rim))
    assert isinstance(registration.surface, Plane)
    true_error = scope.errors(registration, visible[scope.brain.off_axis(visible) > CAVITY_MM]).mean()
    assert 3 < true_error < registration.accuracy.errors.error_bound_mm < 4 * true_error


def test_a_mirrored_twin_is_resolved_or_refused():
    outcomes = set()
    for seed, distance in enumerate((150, 300, 3000, 3000)):
        scope = Scope(brain("sphere"), np.random.default_rng(seed), 25, SHAPE, distance)
        pairs = Pairs(scope.project(rim := rim_of(scope)), scope.touch(rim))
        try:
            registration = register(pairs, scope.lens, mesh_of(scope))
        except InputError as error:
            outcomes.add("mirrored" if "mirrored" in str(error) else str(error))
        else:
            outcomes.add(
                "resolved" if scope.sideways(registration.camera, scope.brain.centre[None]) < 1 else "wrong"
            )
    assert outcomes == {"resolved", "mirrored"}


def moved(pose, about, degrees, shift=(0, 0, 0)):
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    motion[:3, 3] = about - motion[:3, :3] @ about + shift
    return motion @ pose


def test_pairs_through_a_tracked_camera_give_its_hand_eye_calibration(opened):
    scope, visible = opened
    hand_eye, home = moved(np.eye(4), np.zeros(3), (40, 10, -70), (30, -80, 55)), scope.pose
    pixels, poses, points = (
        [],
        [],
        scope.pairs(visible[scope.brain.off_axis(visible) < 30], 12, noise=0).points,
    )
    for point in points:
        scope.pose = moved(home, scope.brain.centre, scope.random.uniform(-10, 10, 3))
        pixels.append(scope.project(point[None])[0])
        poses.append(scope.pose @ np.linalg.inv(hand_eye))
    touches = Touches(Pairs(np.array(pixels), scope.touch(points)), SHAPE, scope.lens, np.array(poses))
    scope.pose = moved(home, scope.brain.centre, (-15, 12, 30), (3, 0, 10))
    motion = scope.pose @ np.linalg.inv(hand_eye) @ np.linalg.inv(poses[-1])
    assert scope.sideways(Survey().by_touches(touches, motion)[1].camera, visible).mean() < 0.5


@pytest.mark.parametrize(
    ("degrees", "shift", "follows"),
    [
        ((0, 0, 7), (2, 0, 0), True),
        ((4, -3, 0), (0, 3, 15), True),
        ((0, 0, 0), (25, 0, 0), False),
        ((18, 0, 0), (0, 0, 0), False),
    ],
)
def test_a_small_camera_move_is_followed_and_a_large_one_refused(opened, degrees, shift, follows):
    scope, visible = opened
    first, places = register(scope.pairs(visible), surface=mesh_of(scope)), visible[:100]
    before = scope.project(places)
    scope.pose = moved(scope.pose, np.add(scope.brain.centre, (15, 10, 0)), degrees, shift)
    matches = Matches.of(first, before, scope.project(places) + scope.random.normal(0, 0.2, before.shape))
    if follows:
        assert scope.sideways(followed(first.camera, matches)[0], visible).mean() < 0.5
    else:
        with pytest.raises(InputError, match="has moved"):
            followed(first.camera, matches)


def test_a_brain_that_deforms_is_not_taken_for_a_camera_move(opened):
    scope, visible = opened
    first, before = register(scope.pairs(visible), surface=mesh_of(scope)), scope.project(visible[:100])
    sagged = before + 6 * np.exp(-np.square(before - (50, 85)).sum(axis=1, keepdims=True) / 25**2)
    with pytest.raises(InputError, match="cannot be followed"):
        followed(first.camera, Matches.of(first, before, sagged))
