from concurrent.futures import Future
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.cube import Cube
from cortimap.camera.simulation.operation import Operation, Stage
from cortimap.core.tissue import BRAIN_CLASSES, DURA, HEALTHY, TUMOUR, UNDECIDED
from cortimap.models.maps.mapping import DEFAULT, PLAIN, CalibratedModel, map_image
from cortimap.models.rules import TeachingPoint
from cortimap.models.tracking.follower import Follower
from cortimap.models.tracking.outline import EarlierTumour
from cortimap.models.tracking.points import PointState
from cortimap.models.tracking.renewal import Doubt, at_once
from cortimap.models.tracking.teaching import Teaching, new_points


class Surgery:
    """A small simulated operation, taught at the heart of three tissues."""

    def __init__(self, base, scene, calibration, submit=at_once):
        self.scene = Operation(scene.sensor, 77, frame_shape=scene.frame_shape, variation=0.3)
        self.base, self.calibration, self.seconds, self.follower = base, calibration, 0.0, Follower(submit)
        self.teaching, self.alter = None, lambda cube: cube
        self.teach(HEALTHY, TUMOUR, DURA)

    def cube(self):
        return self.alter(self.calibration.to_cube(self.scene.render(self.seconds)))

    def heart_of(self, label):
        depth = distance_transform_edt(np.pad(self.scene.labels(self.seconds) == label, 1))[1:-1, 1:-1]
        return np.unravel_index(depth.argmax(), depth.shape)

    def teach(self, *labels, at=None):
        places = [at or self.heart_of(label) for label in labels]
        points = [
            TeachingPoint(row=row, column=column, tissue=BRAIN_CLASSES[label])
            for label, (row, column) in zip(labels, places, strict=True)
        ]
        cube, earlier = self.cube(), self.teaching.points if self.teaching else ()
        self.teaching = Teaching(
            self.base, None, earlier + new_points(self.base, earlier, cube, points), cube
        )
        self.model = CalibratedModel(self.teaching.model, self.calibration)

    def run(self, seconds, display=DEFAULT, **stage):
        """The last frame. `worst` is the largest share of tumour that any showed as healthy."""
        self.scene.enter(Stage(**stage))
        self.worst = 0
        for _ in range(round(4 * seconds)):
            self.seconds += 0.25
            self.last = self.follower.map(self.model, self.teaching, self.cube(), self.seconds, display)
            self.worst = max(self.worst, self.shown(TUMOUR, HEALTHY))
        return self.last

    def shown(self, true, label):
        shown = self.last.map.labels[self.scene.labels(self.seconds) == true]
        return np.sum(shown == label) / max(shown.size, 1)

    def disguise_tumour(self):
        """From now on it has the mean spectrum of healthy tissue."""
        cube, labels = self.cube(), self.scene.labels(self.seconds)
        ratio = np.divide(
            *(np.nanmedian(cube.spectra[labels == label], axis=0) for label in (HEALTHY, TUMOUR))
        )

        def alter(cube):
            where = (self.scene.labels(self.seconds) == TUMOUR)[..., None]
            changed = Cube.from_spectra(np.where(where, cube.spectra * ratio, cube.spectra), cube.wavelengths)
            return replace(changed, brightness=cube.brightness)

        self.alter = alter


@pytest.fixture
def surgery(svm, scene, calibration):
    return Surgery(svm, scene, calibration)


@pytest.mark.parametrize("saturation", [-20, 20])
def test_teaching_follows_the_tissue_and_is_the_surgeons_own_again_afterwards(surgery, saturation):
    surgery.run(3)
    usual = surgery.shown(HEALTHY, HEALTHY), surgery.shown(TUMOUR, TUMOUR)
    assert min(usual) > 0.9
    for change in (saturation, 0):
        last = surgery.run(2, saturation=change)
        assert surgery.worst < 0.03
        assert last.tracking.doubt is None
        assert (surgery.shown(HEALTHY, HEALTHY), surgery.shown(TUMOUR, TUMOUR)) == pytest.approx(
            usual, abs=0.04
        )
        assert (last.calibrated_model.model is surgery.teaching.model) == (change == 0)


def test_healthy_is_withdrawn_while_a_renewal_is_under_way(svm, scene, calibration):
    surgery = Surgery(svm, scene, calibration, submit=lambda _: Future())
    surgery.run(1)
    assert surgery.run(1, saturation=15).tracking.doubt == Doubt.RENEWING
    assert HEALTHY not in surgery.last.map.labels


def test_tumour_that_comes_to_look_healthy_is_undecided_until_a_point_says_so(surgery):
    surgery.run(1)
    surgery.disguise_tumour()
    alone = map_image(surgery.model, surgery.cube()).labels[surgery.scene.labels(surgery.seconds) == TUMOUR]
    assert np.mean(alone == HEALTHY) > 0.7
    assert surgery.run(3).tracking.doubt == Doubt.POINTS_CHANGED
    assert surgery.worst < 0.03
    surgery.teach(DURA)
    surgery.run(2)
    assert surgery.worst < 0.03


def test_without_a_tumour_point_only_the_memory_of_places_holds_and_a_healthy_point_frees_it(surgery):
    surgery.teaching = None
    surgery.teach(HEALTHY, DURA)
    surgery.run(1)
    surgery.disguise_tumour()
    assert surgery.run(2).tracking.doubt is None
    assert surgery.worst < 0.05
    surgery.teach(DURA)
    surgery.run(1)
    assert surgery.worst < 0.1
    surgery.teach(HEALTHY, at=surgery.heart_of(TUMOUR))
    surgery.run(1)
    assert surgery.worst > 0.5


@pytest.mark.parametrize(
    ("stage", "state"), [({"gauze": 0.15}, PointState.COVERED), ({"blood": 0.5}, PointState.CHANGED)]
)
def test_a_hidden_point_is_set_aside_teaches_nothing_and_returns(surgery, stage, state):
    surgery.run(1)
    assert surgery.run(5, **stage).tracking.states == (PointState.TRACKED, state, PointState.TRACKED)
    assert surgery.last.calibrated_model.model is surgery.teaching.model
    assert surgery.run(1).tracking.states == (PointState.TRACKED,) * 3
    assert surgery.worst < 0.03
    assert surgery.shown(TUMOUR, TUMOUR) > 0.85


def test_a_cavity_is_a_new_surface_whose_remnant_is_found_inside_the_old_outline(surgery):
    first = surgery.run(1)
    before = EarlierTumour(first.tracking.motion.texture, first.map.labels == TUMOUR)
    cavity = surgery.scene.labels(surgery.seconds) == TUMOUR
    last = surgery.run(4, resected=True, saturation=-10)
    truth = surgery.scene.labels(surgery.seconds)
    assert last.tracking.states[1] != PointState.TRACKED
    # This tumour is under two patches wide, so its rim is not recognisably new and stays undecided.
    assert np.mean(last.map.labels[cavity & (truth == HEALTHY)] == HEALTHY) > 0.3
    assert surgery.shown(TUMOUR, TUMOUR) > 0.6
    last = surgery.run(1, resected=True, saturation=-10, turn_degrees=15, zoom=1.2)
    compared, truth = (
        before.compare(last.tracking.motion, last.map.labels, [TUMOUR]),
        surgery.scene.labels(surgery.seconds),
    )
    assert compared.tumour_then == pytest.approx(1.44 * before.mask.sum(), rel=0.08)
    assert compared.tumour_inside == pytest.approx(np.sum(truth == TUMOUR), rel=0.4)
    outline = np.float32(max(compared.outlines, key=len))
    assert cv2.pointPolygonTest(outline, tuple(map(float, surgery.heart_of(TUMOUR))), False) > 0


def test_a_cover_withdraws_healthy_and_the_points_are_found_after_the_camera_has_moved(surgery):
    surgery.run(1)
    last = surgery.run(3, gauze=2)
    assert last.tracking.doubt in (Doubt.VIEW_LOST, Doubt.POINTS_LOST)
    assert [point.row for point in last.tracking.points] == [None] * 3
    last = surgery.run(1, turn_degrees=-25, zoom=1.2)
    assert last.tracking.doubt is None
    under = surgery.scene.labels(surgery.seconds)[
        *np.rint([(point.row, point.column) for point in last.tracking.points[:2]]).astype(int).T
    ]
    assert under.tolist() == [HEALTHY, TUMOUR]
    assert surgery.shown(HEALTHY, HEALTHY) > 0.85


def test_a_point_added_after_a_change_does_not_mix_old_spectra_with_new(surgery):
    surgery.run(1, saturation=20)
    surgery.teach(HEALTHY)
    alone = map_image(surgery.model, surgery.cube()).labels
    assert np.mean(alone[surgery.scene.labels(surgery.seconds) == TUMOUR] == TUMOUR) > 0.85


def test_defocus_withholds_healthy_but_not_from_the_plain_map(surgery):
    surgery.run(1)
    surgery.alter = lambda cube: replace(cube, brightness=cv2.GaussianBlur(cube.brightness, (0, 0), 2))
    assert surgery.run(0.25).tracking.doubt in (Doubt.BLURRED, Doubt.VIEW_LOST)
    assert surgery.shown(HEALTHY, UNDECIDED) > 0.9
    surgery.run(0.25, PLAIN)
    assert surgery.shown(HEALTHY, HEALTHY) > 0.8


@pytest.mark.parametrize("shift", [(1, 0), (0, 3), (8, -8)])
def test_smoothing_over_time_moves_with_the_tissue(surgery, shift):
    last = None
    for number, offset in enumerate([(0, 0)] * 8 + [shift]):
        earlier = last
        cube = surgery.calibration.to_cube(surgery.scene.render(0, offset))
        last = surgery.follower.map(surgery.model, surgery.teaching, cube, number / 14, DEFAULT)
    assert np.median(last.shifts, axis=(0, 1)).tolist() == list(shift)
    # Away from the edges, what the last frames knew has come along, and outweighs this frame.
    came = np.roll(earlier.map.temporal_state.own, np.negative(shift), (0, 2))
    kept, alone = (
        np.nanmean(np.abs(one.temporal_state.own - came)[16:-16, :, 16:-26])
        for one in (last.map, map_image(surgery.model, cube))
    )
    assert kept < alone / 2
    assert last.continues
    assert np.mean(last.map.labels != map_image(surgery.model, cube).labels) < 0.04


def test_a_new_white_has_the_points_read_again_before_healthy_is_shown(surgery):
    surgery.run(1.25)  # The next frame is not due for a reading.
    scene = surgery.scene
    scene.kelvin = 2900
    surgery.calibration = Calibration(scene.sensor, scene.reference("white"), scene.reference("dark"))
    scene.kelvin, surgery.model = 3200, CalibratedModel(surgery.teaching.model, surgery.calibration)
    assert surgery.run(0.25).tracking.doubt == Doubt.RENEWING
    assert surgery.follower._taught.read_at == surgery.seconds
    assert surgery.run(0.5).tracking.doubt is None
    assert min(surgery.shown(HEALTHY, HEALTHY), surgery.shown(TUMOUR, TUMOUR)) > 0.85
