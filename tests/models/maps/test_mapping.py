import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_erosion, binary_opening, gaussian_filter
from scipy.spatial.distance import cdist

from cortimap.camera.cube import Cube
from cortimap.core.errors import InputError
from cortimap.core.layers import LABELS
from cortimap.core.tissue import ARTERIAL, BLOOD, HEALTHY, TUMOUR, UNDECIDED, VENOUS, Role
from cortimap.models.maps import novelty, taught_picture
from cortimap.models.maps.blur import block_means, local_mean, local_mean_at
from cortimap.models.maps.colours import colour_map, stamped
from cortimap.models.maps.decision import DecisionRule, Thresholds, decide, odds_of_likeliest
from cortimap.models.maps.mapping import DEFAULT, PLAIN, CalibratedModel, Display, map_image
from cortimap.models.maps.smoothing import NEWEST_WEIGHT, TemporalState, smooth, steadily_within
from cortimap.models.maps.summary import MapSummary
from cortimap.models.rules import TaughtPicture
from cortimap.models.teaching.labelling import Region, label_map, spectral_angles


@given(
    st.tuples(st.integers(1, 70), st.integers(1, 4), st.integers(1, 90)),
    st.sampled_from([0.6, 2, 3]),
    st.integers(0, 99),
)
def test_local_and_block_means_equal_numpys(shape, sigma, seed):
    random = np.random.default_rng(seed)
    values, weights = random.random(shape, np.float32), random.integers(3, size=shape[::2]).astype(np.float32)
    gappy = np.where(weights[:, None] > 0, values, np.float32(np.nan))
    parts = values * weights[:, None], weights[:, None]
    blurred = [gaussian_filter(part, (sigma, 0, sigma), mode="constant", truncate=2.4) for part in parts]
    pooled = [
        np.add.reduceat(np.add.reduceat(part, range(0, shape[0], 4), 0), range(0, shape[2], 4), 2)
        for part in parts
    ]
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(local_mean(gappy, weights, sigma), blurred[0] / blurred[1], atol=1e-5)
        at = local_mean_at(gappy, weights, sigma, np.argwhere(weights < 9).copy())
        np.testing.assert_allclose(at, (blurred[0] / blurred[1]).swapaxes(1, 2).reshape(at.shape), atol=1e-5)
        np.testing.assert_allclose(block_means(gappy, weights)[0], pooled[0] / pooled[1], atol=1e-5)


@given(st.integers(1, 40), st.integers(1, 60), st.integers(0, 99))
def test_the_past_of_each_cell_comes_from_where_its_tissue_lay(rows, columns, seed):
    random, ones = np.random.default_rng(seed), np.ones((rows, columns), np.float32)
    new, old = (0.4 + 0.1 * random.random((rows, 2, columns), np.float32) for _ in range(2))
    was_usable = random.integers(2, size=ones.shape).astype(np.float32)
    shifts = random.integers(-3, 4, (-(-rows // 16), -(-columns // 16), 2), np.int16)
    expected, still_usable = new.copy(), 0 * ones
    for row, cell in np.ndindex(rows, shifts.shape[1]):
        (down, across), here = shifts[row // 16, cell], np.arange(16 * cell, min(16 * cell + 16, columns))
        if 0 <= row + down < rows and here[0] + across >= 0 and here[-1] + across < columns:
            expected[row, :, here] += (1 - NEWEST_WEIGHT) * (
                old[row + down, :, here + across] - new[row, :, here]
            )
            still_usable[row, here] = was_usable[row + down, here + across]
    past = TemporalState(old, old, ones, was_usable).shifted(shifts)
    rule = DecisionRule(np.array([1, 2], np.uint8), familiar=ones)
    np.testing.assert_allclose(
        smooth(new, ones, np.zeros(2, np.float32), past, rule)[2].own, expected, atol=1e-6
    )
    assert np.array_equal(steadily_within(ones, 1.0, ones, past), still_usable)
    # Under an instrument, which is darker, a pixel must be familiar by the stricter limit.
    assert not steadily_within(0.8 * ones, 1.0, 0.6 * ones, past).any()
    assert steadily_within(0.7 * ones, 1.0, 0.6 * ones, past).all()


@given(st.integers(1, 70), st.integers(1, 90), st.integers(0, 99))
def test_a_picture_matches_by_its_median_distance_over_all_tissue_and_over_cortex(rows, columns, seed):
    random = np.random.default_rng(seed)
    data, usable = (
        random.random((rows, 7, columns), np.float32),
        np.float32(random.random((rows, columns)) < 0.3),
    )
    usable[0, 0], labels = 1, random.choice(np.uint8([1, 2, 5]), usable.shape, p=[0.01, 0.01, 0.98])
    matrix, spectra = random.normal(size=(7, 7)), random.random((int(random.integers(1, 30)), 7))
    means, weights = block_means(data, usable)
    gaps = cdist(local_mean(means, weights, 1.5).swapaxes(1, 2).reshape(-1, 7) @ matrix.T, spectra).min(
        axis=1
    )
    with_cortex = np.zeros(weights.shape, bool)
    with_cortex[*(np.argwhere(labels < 5) // 4).T] = True
    found = [gaps[blocks.ravel()] for blocks in (weights > 0, with_cortex & (weights > 0))]
    spread = [one[np.linspace(1e-6, len(one) - 1 + 1e-6, min(128, len(one))).astype(int)] for one in found]
    gap = max(np.median(one) for one in spread if len(one))
    for factor in (0.999, 1.001):
        taught = taught_picture.stored(TaughtPicture(whitening=matrix, spectra=spectra, limit=factor * gap))
        assert taught_picture.matches(data, usable, labels, np.uint8([1, 2]), taught) == (factor > 1)
    assert taught_picture.matches(data, 0 * usable, labels, np.uint8([1, 2]), taught) is None


def test_novelty_is_a_mahalanobis_distance(svm, scene, calibration):
    rule, cube = svm.card.rules.novelty, calibration.to_cube(scene.render())
    axes = np.array(rule.axes)
    covariance = axes.T * np.square(rule.spreads) @ axes + rule.other_spread**2 * (np.eye(25) - axes.T @ axes)
    offsets = cube.spectra[..., None, :] - np.array(rule.centres)
    expected = np.sum(offsets @ np.linalg.inv(covariance) * offsets, axis=-1).min(axis=-1)
    np.testing.assert_allclose(novelty.distances(cube.data, rule), expected, rtol=0.01, atol=0.1)


@pytest.mark.parametrize("display", [DEFAULT, PLAIN, Display(merge_blood=True)])
def test_exactly_the_pixels_with_no_reading_get_label_zero(svm, scene, calibration, display):
    calibrated_model, frame = CalibratedModel(svm, calibration), scene.render()
    temporal_state = map_image(calibrated_model, frame, display).temporal_state
    frame[100:160, 300:380] = 1023
    for result in (
        map_image(calibrated_model, frame, display),
        map_image(calibrated_model, frame, display, temporal_state),
    ):
        assert np.array_equal(result.labels == 0, ~result.cube.readable)
        assert not result.labels[20:32, 60:76].any()


def test_a_model_that_generalises_decides_tissue_but_not_drape_gauze_or_steel(svm, scene, calibration):
    frame, truth = scene.render(), scene.labels()
    for rows, reflectance in ((np.s_[200:250], 0.85), (np.s_[300:350], 0.4)):
        frame[rows, 200:300] = 14 + reflectance * (calibration.white.pixels[rows, 200:300] - 14.0)
    result = map_image(CalibratedModel(svm, calibration), frame)
    foreign = np.zeros_like(truth, bool)
    foreign[40:50, 40:60] = foreign[60:70, 40:60] = foreign[:4, :4] = True
    inner = binary_erosion(foreign, np.ones((3, 3)))  # A patch's rim mixes with tissue.
    assert (result.labels[inner] == UNDECIDED).all()
    assert not result.candidates[0][inner].any()
    assert np.mean((result.labels == truth)[(truth > 0) & ~foreign]) > 0.9


def test_unproven_healthy_is_undecided_between_healthy_and_tumour(small_svm, scene, calibration):
    unproven = CalibratedModel(small_svm, calibration)
    result = map_image(unproven, scene.render())
    withheld = result.candidates[0] == HEALTHY
    assert withheld.mean() > 0.2
    assert set(result.labels[withheld]) == {UNDECIDED}
    assert set(result.candidates[1][withheld]) == {TUMOUR}
    assert MapSummary.of(result, unproven, DEFAULT).undecided_between["healthy or tumour"] >= withheld.mean()
    assert len(np.unique(result.picture()[withheld], axis=0)) == 3


@given(st.integers(0, 999))
def test_the_kernel_shows_a_class_from_the_odds_that_training_measures(seed):
    random, labels = np.random.default_rng(seed), np.array([1, 2, 3, 7, 9], np.uint8)
    roles = dict(zip(labels.tolist(), random.choice(list(Role), 5), strict=True))
    odds = {label: random.uniform(1, 6) for label in roles if random.random() < 0.8}
    table = random.dirichlet(np.full(5, 0.4), 150).astype(np.float32)
    thresholds, ones = Thresholds.of(list(roles), roles, odds), np.ones((1, 150), np.float32)
    first = labels[table.argmax(axis=1)]
    enough = odds_of_likeliest(table, thresholds) >= [odds.get(label, np.inf) for label in first]
    shown = decide(table.T[None].copy(), DecisionRule(labels, True, ones, ones, thresholds))[LABELS][0]
    assert np.array_equal(shown, np.where(enough & (table.max(axis=1) >= 0.4), first, UNDECIDED))


def test_a_plain_map_is_made_from_the_stacked_cube_and_says_so(svm, scene, calibration):
    plain = map_image(CalibratedModel(svm, calibration), frame := scene.render(), PLAIN)
    np.testing.assert_allclose(plain.cube.data, calibration.to_cube(frame, stacked=True).data, atol=1e-5)
    assert np.array_equal(plain.picture(), stamped(colour_map(plain.labels, plain.classes), "PLAIN"))


def test_smoothing_keeps_thin_vessels(svm, scene, calibration):
    frame, vessels = scene.render(), np.isin(scene.labels(), (VENOUS, ARTERIAL))
    thin = vessels & ~binary_opening(vessels, np.ones((3, 3)))
    merged = map_image(CalibratedModel(svm, calibration), frame, Display(merge_blood=True)).labels
    assert thin.sum() > 100
    assert np.mean(merged[thin] == BLOOD) > 0.85
    assert not np.isin(merged, (VENOUS, ARTERIAL)).any()


def video(calibrated_model, frames, display):
    temporal_state, maps = None, []
    for frame in frames:
        result = map_image(calibrated_model, frame, display, temporal_state)
        temporal_state = result.temporal_state
        maps.append(result.labels)
    return np.array(maps)


def test_labels_flip_a_fifth_as_often_as_plain(svm, scene, calibration):
    frames = [scene.render(number / 14, (0, 0)) for number in range(40)]
    shown, plain = (
        np.count_nonzero(np.diff(video(CalibratedModel(svm, calibration), frames, d)[10:], axis=0))
        for d in (DEFAULT, PLAIN)
    )
    assert shown < plain / 5


def test_a_cube_is_normalised_and_resampled_or_refused(svm, scene, calibration):
    cube, calibrated_model = calibration.to_cube(scene.render()), CalibratedModel(svm)
    expected = map_image(calibrated_model, cube, PLAIN).labels
    for other in (
        Cube.from_spectra(37 * cube.spectra, None),
        Cube.from_spectra(cube.spectra[..., ::-1], cube.wavelengths[::-1]),
    ):
        assert np.mean(map_image(calibrated_model, other, PLAIN).labels != expected) < 1e-3
    with pytest.raises(InputError, match="train --sensor"):
        map_image(calibrated_model, Cube.from_spectra(cube.spectra, cube.wavelengths + 8))
    with pytest.raises(InputError, match="24 bands"):
        map_image(calibrated_model, Cube.from_spectra(cube.spectra[..., 1:], None))


def test_labelling_by_spectral_angle_inside_an_outline():
    turns = np.broadcast_to(0.3 + 0.01 * np.arange(10), (6, 10))
    cube = Cube.from_spectra(np.dstack([np.cos(turns), np.sin(turns)]), None)
    np.testing.assert_allclose(spectral_angles(cube, 0, 0), turns - 0.3, atol=1e-6)
    regions = [
        Region(row=0, column=0, tissue="Healthy", threshold=0.045),
        Region(row=0, column=5, tissue="tumor", threshold=0.015, outline=[(0, 0), (0, 9), (2, 9), (2, 0)]),
    ]
    labels = label_map(cube, regions)
    assert labels[0].tolist() == [1, 1, 1, 1, 2, 2, 2, 0, 0, 0]
    assert labels[3].tolist() == [1, 1, 1, 1, 1, 0, 0, 0, 0, 0]
