import numpy as np
import pytest

from cortimap.api.maps import Model, teach
from cortimap.core.errors import InputError
from cortimap.models.teaching.blank import blank_model
from support import deep_inside


@pytest.fixture(scope="module")
def patient(cohort):
    return cohort.captures[0].load()


def points(truth, names):
    return [
        (*deep_inside(truth, label), *([name] if isinstance(name, str) else name))
        for label, name in names.items()
    ]


def shown(model, cube, **options):
    result = model.classify(cube, **options)
    return {result.classes[label] for label in np.unique(result.labels).tolist() if label in result.classes}


def test_nothing_is_shown_until_two_tissues_are_taught(patient):
    cube, truth = patient
    for model in (
        Model(blank_model(cube.bands, cube.wavelengths)),
        teach(cube, points(truth, {1: "healthy"})),
    ):
        assert shown(model, cube) == shown(model, cube, plain=True) == set()


def test_healthy_is_shown_only_beside_something_that_must_not_be_missed(patient):
    cube, truth = patient
    assert shown(teach(cube, points(truth, {1: "healthy", 3: "vein"})), cube) == {"venous"}
    assert shown(teach(cube, points(truth, {1: "healthy", 2: "glioma"})), cube) == {"glioma"}
    model = teach(cube, points(truth, {1: "healthy", 2: ("glioma", "critical")}))
    assert shown(model, cube) == {"healthy", "glioma"}
    assert model.classify(cube).regions[0].tissue == "glioma"


def test_tissues_of_any_name_are_learnt(patient, cohort):
    cube, truth = patient
    names = {label: f"{'vessel' if label in (3, 4) else '组织'} {label}" for label in cohort.classes}
    result = teach(cube, points(truth, names)).classify(cube)
    usual = teach(cube, points(truth, cohort.classes)).classify(cube)
    assert list(result.classes.values()) == list(names.values())
    assert np.mean((result.labels == truth + 8)[truth > 0]) > 0.9
    assert np.mean((result.labels == usual.labels + 8)[truth > 0]) > 0.95
    with pytest.raises(InputError, match="cannot be named"):
        teach(cube, points(truth, {1: "Undecided", 2: "tumour"}))
