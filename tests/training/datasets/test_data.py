import shutil

import numpy as np
import pytest
from scipy.io import savemat

from cortimap.camera.formats.sensors import read_sensor
from cortimap.camera.wavelengths import SLIM_BRAIN_NM
from cortimap.core.errors import InputError
from cortimap.training.datasets.discovery import read_cohort

CODES = np.array([[0, 101, 200], [301, 302, 0], [320, 331, 400]], np.uint16)
SPECTRA = np.random.default_rng(0).uniform(0.5, 1, (3, 3, 25))


def test_the_real_tables_become_sparse_cubes(shared, brain):
    assert (brain.patients, brain.counts.sum(), brain.sparse) == (
        ["ID0065", "ID0067", "ID0071"],
        15_500,
        True,
    )
    assert np.array_equal(brain.wavelengths, read_sensor(shared / "captures" / "sensor.csv").wavelengths)
    assert brain.captures[0].load().cube.shape == (194, 262)


def test_slim_brain_cubes_and_tables_agree_and_captures_group_by_patient(tmp_path):
    for folder in ("datasets", "GroundTruthMaps", "preProcessedImages"):
        (tmp_path / folder).mkdir()
    for name in ("ID0047C02", "ID000047C08"):
        savemat(
            tmp_path / f"GroundTruthMaps/SNAPgt{name}_cropped_Pre-processed.mat", {"groundTruthMap": CODES}
        )
    savemat(
        tmp_path / "preProcessedImages/SNAPimagesID0047C02_cropped_Pre-processed.mat",
        {"preProcessedImage": SPECTRA},
    )
    table = {"data": SPECTRA.swapaxes(0, 1)[CODES.T > 0], "label": CODES.T[CODES.T > 0][:, None]}
    savemat(tmp_path / "datasets/ID0047C08_dataset.mat", table)
    cohort = read_cohort([tmp_path])
    cube, sparse = (capture.load() for capture in cohort.captures)
    assert cohort.patients == ["ID0047"]
    assert cube.labels.tolist() == sparse.labels.tolist() == [[0, 1, 2], [3, 4, 0], [5, 6, 7]]
    np.testing.assert_allclose(cube.spectra, sparse.spectra)
    assert read_cohort([tmp_path / "datasets"]).spatial
    shutil.rmtree(tmp_path / "GroundTruthMaps")
    assert not read_cohort([tmp_path / "datasets"]).spatial
    assert np.array_equal(cohort.wavelengths, SLIM_BRAIN_NM)


@pytest.fixture
def own_data(tmp_path):
    (tmp_path / "cubes").mkdir()
    np.save(tmp_path / "cubes" / "a.npy", SPECTRA[..., :7])
    np.save(tmp_path / "labels.npy", np.array([[0, 10, 10], [20, 20, 30], [0, 0, 0]]))
    (tmp_path / "manifest.csv").write_text(
        "My study\r\n\r\nPatient;Image;Labels;Capture\r\n"
        "Ann;cubes\\a.npy;labels.npy;1\r\nANN ;cubes/a.npy;labels.npy;2\r\n"
    )
    return tmp_path


def test_a_manifest_brings_other_classes_and_band_counts(own_data):
    with pytest.raises(InputError, match="holds the value 10"):
        read_cohort([own_data])
    (own_data / "classes.csv").write_text("code,name\n10,Maize\n20,soy\n30,unlabelled\n")
    cohort = read_cohort([own_data / "manifest.csv"])
    assert (cohort.classes, cohort.bands, cohort.patients, cohort.counts.sum()) == (
        {10: "maize", 20: "soy"},
        7,
        ["Ann"],
        8,
    )


def test_another_sources_codes_map_onto_the_brain_table(own_data):
    (own_data / "classes.csv").write_text("code,name\n10,tumor\n20,normal\n30,normal\n")
    assert read_cohort([own_data]).captures[0].load().labels[:2].tolist() == [[0, 2, 2], [1, 1, 1]]


def test_a_class_with_a_role_but_no_name_is_refused(own_data):
    (own_data / "classes.csv").write_text("code,name,role\n10,maize,harmless\n20,,critical\n30,soy,other\n")
    with pytest.raises(InputError, match="line 3: the code 20 has a role but no name"):
        read_cohort([own_data])


def test_missing_and_repeated_data_are_refused(tmp_path, simulated):
    with pytest.raises(InputError, match="holds no labelled data"):
        read_cohort([tmp_path])
    with pytest.raises(InputError, match="given twice"):
        read_cohort([simulated, simulated / "manifest.csv"])
