import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_erosion

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.cube import Cube
from cortimap.camera.lamps import HALOGEN_KELVIN, black_body, theatre_lamp
from cortimap.camera.simulation.occlusion import territory
from cortimap.camera.simulation.operation import Operation, Stage
from cortimap.camera.simulation.optics import drape_reflectance
from cortimap.camera.simulation.scene import MARGIN, PAPER_EXPOSURE_US, simulated_sensor
from cortimap.camera.wavelengths import SLIM_BRAIN_NM
from cortimap.core.layers import SATURATION_CHANGE
from cortimap.models.perfusion.baseline import Baseline, Change
from cortimap.models.perfusion.blocks import blocks_of, enlarged, sample_blocks, sliding_blocks, usable_pixels
from cortimap.models.perfusion.estimator import estimator_for
from cortimap.models.perfusion.guards import PerfusionDoubt
from cortimap.models.perfusion.regions import History, on_baseline, region_mean
from cortimap.models.tracking.motion import Motion
from cortimap.models.tracking.pose import Pose, nodes
from support import SMALL_FRAME, deep_inside

HALOGEN = black_body(SLIM_BRAIN_NM, HALOGEN_KELVIN)


class Patient:
    def __init__(self):
        self.scene = scene = Operation(simulated_sensor(), 77, frame_shape=SMALL_FRAME)
        self.calibration = Calibration(scene.sensor, scene.reference("white"), scene.reference("dark"))
        self.first, self.still = self.cube(0), self.cube(0)
        self.tissue = scene.labels() > 0
        self.motion = Motion().follow(self.first.brightness, 0)

    def cube(self, seconds=1.0):
        return self.calibration.to_cube(self.scene.render(seconds))

    def change(self, cube):
        motion = self.motion.follow(cube.brightness, 0.3).follow(cube.brightness, 0.6)
        return Baseline(self.first, self.motion.pose).follow(cube, motion)

    def saturation(self, cube):
        return self.change(cube).layers[SATURATION_CHANGE]

    def edited(self, edit):
        """The unchanged patient, after `edit` has changed the (rows, columns, bands) reflectance in place."""
        edit(values := self.still.spectra * self.still.brightness[..., None])
        return Cube.from_spectra(values, SLIM_BRAIN_NM)


@pytest.fixture(scope="module")
def resting():
    """For tests that leave the scene as it is."""
    return Patient()


@pytest.fixture
def patient():
    return Patient()


def test_breathing_and_a_dimmer_light_are_no_change(patient):
    patient.scene.exposure_us = 0.7 * PAPER_EXPOSURE_US
    for seconds in (0.6, 1.0, 3.0):
        saturation = patient.saturation(patient.cube(seconds))
        known = np.isfinite(saturation)
        assert np.mean(np.abs(saturation[known]) <= 3) >= 0.95
        assert known[patient.tissue].mean() > 0.75
        assert not known[:4, :4].any()  # The drape has no perfusion.


def test_a_clipped_arterys_territory_shows_at_once(patient):
    truth = territory(patient.scene.anatomy)[MARGIN : MARGIN + 100, MARGIN : MARGIN + 170] > 0.5
    patient.scene.occlude(1)
    found = patient.saturation(patient.cube()) < -15
    assert 2 * np.sum(found & truth) / (found.sum() + truth.sum()) > 0.85


def test_a_change_and_its_region_follow_a_turn_of_the_camera(patient):
    patient.scene.enter(Stage(saturation=-20, turn_degrees=20, zoom=1.1))
    change = patient.change(patient.cube())
    assert np.nanpercentile(change.layers[SATURATION_CHANGE], [5, 95]) == pytest.approx([-20, -20], abs=6)
    assert region_mean([on_baseline(change)], (50, 85))[0, 0] == pytest.approx(-20, abs=5)


@pytest.mark.parametrize(
    "stage",
    [Stage(gauze=0.25), Stage(instrument=0.6), Stage(blood=0.9), Stage(resected=True)],
    ids=["gauze", "instrument", "blood", "resected"],
)
def test_a_covered_or_resected_place_shows_no_perfusion(patient, stage):
    patient.scene.enter(stage)
    saturation, labels = patient.saturation(patient.cube(0)), patient.scene.labels()
    gone = (
        patient.tissue & (labels == 0) | stage.resected & (patient.scene.anatomy.labels == 2)[12:112, 12:182]
    )
    assert (
        np.isfinite(saturation[binary_erosion(gone)]).mean() < 0.02
    )  # The outermost pixels are barely touched.
    assert np.nanpercentile(np.abs(saturation), 99) < 5
    assert np.isfinite(saturation).mean() > 0.3


@pytest.mark.parametrize("added", [np.nan, 0.25], ids=["saturated", "a sheen"])
def test_glare_shows_no_perfusion(resting, added):
    def shine(values):
        values[40:60, 70:100] += added

    saturation = resting.saturation(resting.edited(shine))
    assert np.isnan(saturation[40:60, 70:100]).all()
    assert np.nanmax(np.abs(saturation)) < 5


@pytest.mark.parametrize("zoomed_in", [False, True], ids=["with a drape", "without"])
@pytest.mark.parametrize(
    "light",
    [*(black_body(SLIM_BRAIN_NM, kelvin) for kelvin in (2700, 3100, 3300))]
    + [HALOGEN + share * theatre_lamp(SLIM_BRAIN_NM) for share in (0.05, 0.3, 1)],
    ids=["2700 K", "3100 K", "3300 K", "5% lamps", "30% lamps", "100% lamps"],
)
def test_light_of_another_colour_shows_no_perfusion(resting, light, zoomed_in):
    part = np.s_[20:80, 40:130] if zoomed_in else np.s_[:]
    before = Cube.from_spectra(resting.first.spectra[part], SLIM_BRAIN_NM)
    now, still = (
        Cube.from_spectra(resting.still.spectra[part] * light / HALOGEN, SLIM_BRAIN_NM),
        Pose.first(before.shape),
    )
    change = Baseline(before).compare(now, still, still)
    assert change.doubt == PerfusionDoubt.LIGHT_CHANGED
    assert all(np.isnan(values).all() for values in change.layers.values())


def test_the_drape_gives_away_light_that_looks_like_oxygen(resting):
    oxygen = 0.75 * estimator_for(SLIM_BRAIN_NM).basis[0]
    cube = resting.edited(lambda values: np.multiply(values, np.exp(oxygen), out=values))
    assert resting.change(cube).doubt == PerfusionDoubt.LIGHT_CHANGED


def test_a_glove_at_the_baseline_spoils_only_its_own_place(resting):
    def glove(values):
        values[20:80, 20:60] = drape_reflectance(SLIM_BRAIN_NM)

    still = Pose.first(resting.first.shape)
    saturation = (
        Baseline(resting.edited(glove)).compare(resting.first, still, still).layers[SATURATION_CHANGE]
    )
    assert np.isnan(saturation[20:80, 20:60]).all()
    assert np.isfinite(saturation[20:80, 80:140]).mean() > 0.7


def test_a_headlamps_spot_is_not_shown_as_more_oxygen(resting):
    rows, columns = np.indices(resting.first.shape)
    spot = np.exp(-(np.hypot(rows - 50, columns - 60) ** 4) / 22**4)[..., None]
    lamp = 1 + 0.2 * spot * theatre_lamp(SLIM_BRAIN_NM) / HALOGEN
    saturation = resting.saturation(resting.edited(lambda values: np.multiply(values, lamp, out=values)))
    assert np.nanmax(saturation) < 5
    assert np.isfinite(saturation[:, 120:]).any()


def test_a_blurred_or_other_view_shows_no_perfusion(resting):
    def defocus(values):
        values[:] = cv2.GaussianBlur(np.nan_to_num(values, nan=1), (0, 0), 2)

    assert resting.change(resting.edited(defocus)).doubt in (PerfusionDoubt.BLURRED, PerfusionDoubt.VIEW_LOST)
    other = resting.calibration.to_cube(Operation(simulated_sensor(), 5, frame_shape=SMALL_FRAME).render())
    motion = Motion().follow(other.brightness, 0)
    assert (
        Baseline(resting.first, resting.motion.pose).follow(other, motion).doubt == PerfusionDoubt.VIEW_LOST
    )


@given(st.integers(8, 30), st.integers(8, 90), st.integers(0, 3), st.integers(0, 3), st.integers(0, 2**30))
def test_a_moved_picture_has_the_baselines_blocks(rows, columns, down, across, seed):
    random, estimator = np.random.default_rng(seed), estimator_for(SLIM_BRAIN_NM)
    values = random.uniform(0.2, 0.8, (rows + 8, columns + 8, 25))
    values[random.integers(4, rows), random.integers(4, columns)] = np.nan
    whole, moved = (
        Cube.from_spectra(one, SLIM_BRAIN_NM) for one in (values, values[down:, across:][:rows, :columns])
    )
    now = blocks_of(moved, usable_pixels(moved), estimator)
    before = np.empty_like(now)
    sample_blocks(sliding_blocks(whole, estimator), nodes(moved.shape) + np.array([down, across]), before)
    both = np.isfinite(now[-1] + before[-1])
    assert both.sum() >= both.size - 9
    np.testing.assert_allclose(before[:, both], now[:, both], atol=1e-4)
    plain = estimator.basis @ np.log(values[down:, across:][0:3:2, :4].mean(axis=(0, 1)))
    assert not usable_pixels(moved)[:4, :4].all() or now[:-1, 0, 0] == pytest.approx(plain, abs=1e-4)


@given(st.integers(8, 30), st.integers(8, 90), st.integers(0, 2**30))
def test_enlarging_keeps_a_slope_and_every_unknown_pixel(rows, columns, seed):
    random, (y, x) = np.random.default_rng(seed), np.indices((rows, columns))
    known, usable = random.random((rows // 4, columns // 4)) < 0.8, random.random((rows, columns)) < 0.9
    plane = (y + 2 * x + 4.0)[: rows // 4 * 4 : 4, : columns // 4 * 4 : 4].astype(np.float32)
    result = enlarged(plane[None], known, usable.view(np.uint8))[0]
    shown = usable & known[np.minimum(y // 4, len(known) - 1), np.minimum(x // 4, known.shape[1] - 1)]
    np.testing.assert_array_equal(np.isfinite(result), shown)
    inner = shown & (y > 1) & (x > 1) & (y < rows - 6) & (x < columns - 6)
    np.testing.assert_allclose(result[inner], (y + 2 * x)[inner], atol=1e-3)


def test_a_long_history_stays_small_and_keeps_its_gaps(resting):
    history, known = History(), resting.change(resting.still)
    lost = Change.unknown(resting.first.shape, PerfusionDoubt.VIEW_LOST)
    for seconds in np.r_[0:100:0.5, 110:700:0.5]:
        history.add(seconds, lost if seconds == 50 else known)
    times = np.array([sample.seconds for sample in history.samples])
    curve = region_mean([sample.blocks for sample in history.samples], deep_inside(resting.tissue, True))[
        :, 0
    ]
    assert len(times) <= 600
    assert (times[0], times[-1]) == (0, 699.5)
    assert (np.diff(times) > 0).all()
    assert times[np.isnan(curve)].tolist() == [50, 100]
