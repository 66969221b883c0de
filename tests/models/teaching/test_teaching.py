import numpy as np
import pytest
from scipy.ndimage import rotate

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.cube import Cube
from cortimap.camera.sensor import Sensor
from cortimap.camera.simulation.scene import Scene, simulated_sensor
from cortimap.core.choices import Kind
from cortimap.core.errors import InputError
from cortimap.core.tissue import ARTERIAL, BRAIN_CLASSES, DURA, HEALTHY, TUMOUR, UNDECIDED, VENOUS
from cortimap.models.maps.mapping import DEFAULT, CalibratedModel, map_image
from cortimap.models.maps.summary import NOT_AS_TAUGHT, MapSummary
from cortimap.models.model import Model
from cortimap.models.rules import TeachingPoint
from cortimap.models.teaching.learning import lessons_from, teach
from cortimap.training.recipe import Recipe
from cortimap.training.train import train
from support import SMALL_FRAME, stock_probabilities


@pytest.fixture(scope="module")
def patient():
    """One who differs from the training patients more than they do from each other."""
    scene = Scene(simulated_sensor(), 5, frame_shape=SMALL_FRAME, variation=1)
    cube = Calibration(scene.sensor, scene.reference("white"), scene.reference("dark")).to_cube(
        scene.render()
    )
    return cube, scene.labels() * cube.readable


def clicks(truth, *labels):
    random = np.random.default_rng(0)
    places = (
        (label, place) for label in labels for place in random.choice(np.argwhere(truth == label), 3).tolist()
    )
    return [
        TeachingPoint(row=row, column=column, tissue=BRAIN_CLASSES[label]) for label, (row, column) in places
    ]


def taught(base, cube, points):
    return teach(base, cube, lessons_from(base, cube, points))


@pytest.mark.parametrize("kind", ["svm", "forest"])
@pytest.mark.parametrize("labels", [(1, 2, 3, 4, 5), (1, 2), (1,), (2,)])
def test_the_result_is_an_ordinary_model_file(request, patient, kind, labels):
    base, (cube, truth) = request.getfixturevalue(kind), patient
    model = taught(base, cube, clicks(truth, *labels))
    reopened = Model(model.content, "reopened")
    assert "compiled" in reopened.engine.name
    assert np.array_equal(
        *(list(map_image(CalibratedModel(one), cube).layers.values()) for one in (reopened, model))
    )
    found = model.engine.probabilities(cube.data).swapaxes(1, 2)[cube.readable]
    np.testing.assert_allclose(found, stock_probabilities(model.content, cube)[cube.readable], atol=2e-3)
    assert (len(reopened.card.provenance.points), reopened.card.provenance.base_model) == (
        3 * len(labels),
        base.id,
    )
    assert not base.taught


def test_teaching_learns_the_patient_and_follows_the_tissue_not_the_place(small_svm, patient):
    cube, truth = patient
    model = taught(small_svm, cube, clicks(truth, 1, 2, 3, 4, 5))
    flipped = map_image(
        CalibratedModel(model), Cube.from_spectra(cube.spectra[::-1, ::-1], cube.wavelengths)
    ).labels[::-1, ::-1]
    assert np.mean((flipped == truth)[truth > 0]) > 0.95
    assert np.mean(flipped[truth == TUMOUR] == HEALTHY) < 0.03
    assert np.mean(flipped[np.isin(truth, (VENOUS, ARTERIAL))] == HEALTHY) < 0.05


def test_healthy_alone_shows_healthy_but_not_the_tumour(small_svm, patient):
    cube, truth = patient
    labels = map_image(CalibratedModel(taught(small_svm, cube, clicks(truth, HEALTHY))), cube).labels
    assert np.mean(labels[truth == HEALTHY] == HEALTHY) > 0.6
    assert np.mean(labels[truth == TUMOUR] == HEALTHY) < 0.1


def test_teaching_other_tissues_does_not_show_healthy(small_svm, patient):
    cube, truth = patient
    assert (
        HEALTHY
        not in map_image(CalibratedModel(taught(small_svm, cube, clicks(truth, TUMOUR, DURA))), cube).labels
    )


def test_contradictions_and_glare_are_pointed_out(svm, patient):
    cube, truth = patient
    points = clicks(truth, HEALTHY, TUMOUR, DURA)
    assert not any(point.warning for point in taught(svm, cube, points).card.provenance.points)
    row, column = np.argwhere(~cube.readable)[0].tolist()
    slip = points[-1].model_copy(update={"tissue": "tumour", "row": points[-1].row})
    marked = taught(
        svm, cube, [*points, slip, TeachingPoint(row=row, column=column, tissue="dura")]
    ).card.provenance.points
    assert "looks like the dura point" in marked[-2].warning
    assert "glare" in marked[-1].warning


@pytest.mark.parametrize(
    ("row", "tissue", "cause"),
    [(100, "dura", "outside the 100×170"), (-1, "dura", "outside"), (5, "liver", "unknown tissue")],
)
def test_bad_points_are_refused(svm, patient, row, tissue, cause):
    with pytest.raises(InputError, match=cause):
        taught(svm, patient[0], [TeachingPoint(row=row, column=5, tissue=tissue)])


def test_a_taught_model_follows_its_own_picture_and_decides_nothing_on_another_patient(brain):
    for capture in brain.captures:
        others = [other for other in brain.captures if other is not capture]
        base, (cube, truth) = train(brain.only(others), Recipe(Kind.SVM, max_pixels=2000)), capture.load()
        model = CalibratedModel(taught(base, cube, clicks(truth, 1, 2, 3, 4, 5)))
        turned = Cube.from_spectra(
            rotate(np.nan_to_num(cube.spectra), 30, order=0)[21:, 14:], cube.wavelengths
        )
        own = map_image(model, turned)
        assert own.matches_teaching
        assert own.shares["healthy"] > 0.2 * turned.readable.mean()
        for other in others:
            result = map_image(model, other.load().cube)
            assert result.matches_teaching is False
            assert set(np.unique(result.labels)) == {0, UNDECIDED}
            assert NOT_AS_TAUGHT in MapSummary.of(result, model, DEFAULT).notes


def test_a_taught_model_is_refused_under_another_origin_or_matrix(svm, scene, calibration):
    cube, sensor = calibration.to_cube(scene.render()), scene.sensor
    lessons = lessons_from(svm, cube, clicks(scene.labels() * cube.readable, HEALTHY, TUMOUR))
    model = Model(teach(svm, cube, lessons, sensor=sensor).content, "taught")

    def under(**changes):
        other = Sensor(**sensor.model_dump() | changes)
        return CalibratedModel(model, Calibration(other, calibration.white, calibration.dark))

    assert map_image(under(name="a copy"), scene.render(1, (6, -5))).matches_teaching
    with pytest.raises(InputError, match="origin"):
        under(origin=(0, 1))
    with pytest.raises(InputError, match="another matrix"):
        under(coefficients=(0.9 * sensor.matrix + 0.1 * sensor.matrix[::-1]).tolist())


def test_many_healthy_points_hide_no_more_real_tumour_than_a_few(brain):
    *others, capture = brain.captures
    base, (cube, truth) = train(brain.only(others), Recipe(Kind.SVM, max_pixels=2000)), capture.load()
    places = np.random.default_rng(1).permutation(np.argwhere(truth == HEALTHY)).tolist()

    def hidden(count):
        more = [TeachingPoint(row=row, column=column, tissue="healthy") for row, column in places[:count]]
        model = taught(base, cube, clicks(truth, 1, 2, 3, 4, 5) + more)
        return np.mean(map_image(CalibratedModel(model), cube).labels[truth == TUMOUR] == HEALTHY)

    assert max(hidden(10), hidden(40)) <= hidden(0)


def test_surroundings_that_every_patient_shares_do_not_pass_for_the_taught_patient(brain):
    *others, capture = brain.captures
    base, (cube, truth) = train(brain.only(others), Recipe(Kind.SVM, max_pixels=2000)), capture.load()
    dura = np.random.default_rng(0).choice(cube.spectra[truth == DURA], (217, 300))

    def beside_dura(spectra):
        padded = np.pad(spectra, ((0, 217 - len(spectra)), (0, 0), (0, 0)))
        return Cube.from_spectra(np.hstack([padded, dura]), cube.wavelengths)

    model = CalibratedModel(taught(base, beside_dura(cube.spectra), clicks(truth, 1, 2, 3, 4, 5)))
    outcomes = [
        map_image(model, beside_dura(one.load().cube.spectra)).matches_teaching for one in brain.captures
    ]
    assert outcomes == [False, False, True]
