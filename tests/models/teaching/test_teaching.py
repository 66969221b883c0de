import numpy as np
import pytest

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.cube import Cube
from cortimap.camera.simulation.scene import Scene, simulated_sensor
from cortimap.core.errors import InputError
from cortimap.core.tissue import BRAIN_CLASSES, DURA, HEALTHY, TUMOUR
from cortimap.models.maps.mapping import CalibratedModel, map_image
from cortimap.models.model import Model
from cortimap.models.rules import TeachingPoint
from cortimap.models.teaching.learning import lessons_from, teach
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


def unproven(model):
    return model.with_card(rules=model.card.rules.model_copy(update={"healthy_from": None}))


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


def test_teaching_learns_the_patient_and_follows_the_tissue_not_the_place(svm, patient):
    cube, truth = patient
    model = taught(unproven(svm), cube, clicks(truth, 1, 2, 3, 4, 5))
    flipped = map_image(
        CalibratedModel(model), Cube.from_spectra(cube.spectra[::-1, ::-1], cube.wavelengths)
    ).labels[::-1, ::-1]
    assert np.mean((flipped == truth)[truth > 0]) > 0.95
    assert np.mean(flipped[truth == TUMOUR] == HEALTHY) < 0.03


def test_healthy_alone_shows_healthy_but_not_the_tumour(svm, patient):
    cube, truth = patient
    labels = map_image(CalibratedModel(taught(unproven(svm), cube, clicks(truth, HEALTHY))), cube).labels
    assert np.mean(labels[truth == HEALTHY] == HEALTHY) > 0.6
    assert np.mean(labels[truth == TUMOUR] == HEALTHY) < 0.1


def test_teaching_other_tissues_does_not_earn_healthy(svm, patient):
    cube, truth = patient
    assert (
        HEALTHY
        not in map_image(
            CalibratedModel(taught(unproven(svm), cube, clicks(truth, TUMOUR, DURA))), cube
        ).labels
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
