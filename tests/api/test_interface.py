import csv
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import nbformat
import numpy as np
import pytest
import tifffile
from nbclient import NotebookClient
from scipy.io import savemat
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import cortimap
from cortimap.models.card import ModelCard
from support import ROOT, simulated_spectra, succeed, write_spectra

STORED = ROOT / "tests" / "formats" / "v1"


@pytest.fixture(scope="module")
def camera(simulated):
    return cortimap.Camera(simulated / "sensor.csv", simulated / "white.tif", simulated / "dark.tif")


def test_the_import_loads_no_library():
    subprocess.run(
        [sys.executable, "-c", "import sys, cortimap; assert 'numpy' not in sys.modules"], check=True
    )
    manual = (ROOT / "docs" / "python.md").read_text()
    for name in cortimap.__all__:
        assert getattr(cortimap, name).__doc__
        assert name in manual


def test_the_manual_has_every_key_of_the_card():
    manual = (ROOT / "docs" / "python.md").read_text()
    assert [
        key for key, field in ModelCard.model_fields.items() if not field.exclude and f"`{key}`" not in manual
    ] == []


def test_the_tutorial_runs(tmp_path):
    notebook = nbformat.read(ROOT / "docs" / "tutorial.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        kind
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        for kind in output.get("data", ())
    ]
    assert shown.count("image/png") >= 3
    assert "text/html" in shown
    assert (tmp_path / "report" / "report.html").exists()


def test_paths_arrays_and_the_command_agree(camera, simulated, small_svm, camera_options, tmp_path):
    frame, model = simulated / "frames" / "simulated-1.tif", cortimap.Model(small_svm)
    model.save(tmp_path / "svm.onnx")
    result = model.classify(camera.cube(str(frame)), pixel_mm=0.25)
    white, dark = (tifffile.imread(simulated / name) for name in ("white.tif", "dark.tif"))
    from_arrays = cortimap.Camera(simulated / "sensor.csv", white, dark)
    assert np.array_equal(model.classify(tifffile.imread(frame), camera=from_arrays).labels, result.labels)
    assert np.mean(model.classify(camera.cube(frame).reflectance).labels == result.labels) > 0.999

    folder = tmp_path / "with-references"
    folder.mkdir()
    for file in (frame, simulated / "white.tif", simulated / "dark.tif"):
        (folder / file.name).symlink_to(file)
    options = ["--model", tmp_path / "svm.onnx", "--probabilities", "--pixel-mm", 0.25, "--out", tmp_path]
    assert "1 map(s)" in succeed("classify", folder, *camera_options, *options)
    assert np.array_equal(
        np.load(tmp_path / "simulated-1.probabilities.npy"), result.probabilities, equal_nan=True
    )
    assert (tmp_path / "simulated-1.figure.png").read_bytes() == result._repr_png_()
    summary = json.loads((tmp_path / "simulated-1.json").read_text())
    largest, possible = summary["regions"][0], summary["possible_regions"][0]
    assert largest["area_mm2"] == largest["area_pixels"] / 16 < possible["area_mm2"]
    assert largest["area_pixels"] <= np.sum(result.labels == 2)


def test_a_sparse_table_is_classified_in_place(small_svm, tmp_path):
    codes = np.zeros((12, 20), np.uint16)
    codes[2:6, 3:9] = 101
    spectra = np.tile(small_svm.card.tissues.means[1], (24, 1))
    savemat(tmp_path / "ID0001C01_dataset.mat", {"data": spectra, "label": np.full((24, 1), 101)})
    savemat(tmp_path / "SNAPgtID0001C01_cropped_Pre-processed.mat", {"groundTruthMap": codes})
    (tmp_path / "svm.onnx").write_bytes(small_svm.content)
    succeed("classify", tmp_path, "--model", tmp_path / "svm.onnx", "--plain", "--out", tmp_path / "out")
    assert np.array_equal(np.load(tmp_path / "out" / "ID0001C01_dataset.labels.npy") > 0, codes > 0)


class NearestMean(ClassifierMixin, BaseEstimator):
    """It has no probabilities and no ONNX form."""

    def fit(self, spectra, labels):
        self.classes_ = np.unique(labels)
        self.means_ = np.array([spectra[labels == label].mean(axis=0) for label in self.classes_])
        return self

    def predict(self, spectra):
        return self.classes_[np.square(spectra[:, None] - self.means_).sum(axis=2).argmin(axis=1)]


def test_any_classifier_is_fitted_afresh_in_each_fold(cohort, tmp_path):
    names = dict(cohort.names) | {3: "静脉"}
    two = cortimap.LabelledData(
        type(cohort)(**vars(cohort) | {"captures": cohort.captures[:2], "names": names})
    )
    report = cortimap.evaluate(two, estimator=NearestMean(), plain=True, max_pixels=10**6)
    for patient, figures in report.metrics["patients"].items():
        own = two.patients == patient
        expected = (
            NearestMean().fit(two.spectra[~own], two.labels[~own]).score(two.spectra[own], two.labels[own])
        )
        assert figures["overall_accuracy"] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(cortimap.InputError, match="can be evaluated but not kept"):
        cortimap.train(two, estimator=NearestMean(), folds=0)

    assert not re.search(
        r"\b(None|True, then)\b", re.sub('src="[^"]*"', "", report.save(tmp_path).read_text())
    )
    with (tmp_path / "tables" / "summary.csv").open(encoding="utf-8-sig") as file:
        first = next(csv.DictReader(file))
    assert float(first["NearestMean, plain"]) == report.metrics["mean"]["overall_accuracy"]
    assert float(first["NearestMean, plain, worst patient"]) == report.metrics["worst"]["overall_accuracy"]
    assert "静脉" in "".join(ElementTree.parse(next(tmp_path.glob("figures/*roc*.svg"))).getroot().itertext())


@pytest.mark.parametrize("estimator", [RidgeClassifier(1e-3), make_pipeline(StandardScaler(), LinearSVC())])
def test_a_classifier_without_probabilities_becomes_a_model(cohort, estimator):
    data = cortimap.LabelledData(cohort.only(cohort.captures[:1]))
    model, (_, cube, truth) = (
        cortimap.train(data, estimator=estimator, max_pixels=10**6),
        next(iter(data)),
    )
    expected = estimator.fit(data.spectra, data.labels).predict(data.spectra)
    assert np.mean(model.classify(cube, plain=True).labels[truth > 0] == expected) > 0.999
    assert model.file.engine.name == "compiled linear kernel"


def test_a_recording_gives_its_frames_and_maps():
    frames = list(cortimap.read_recording(STORED / "recording.mcap"))
    mapped = next(frame for frame in frames if frame.labels is not None)
    assert [frame.seconds for frame in frames] == sorted(frame.seconds for frame in frames)
    assert np.array_equal(mapped.labels.shape, mapped.cube.shape)
    assert set(np.unique(mapped.labels)) <= {0, 255, *mapped.classes}


def test_spectra_come_as_arrays_and_are_graded(tmp_path):
    spectra = simulated_spectra(3, 2)
    table = cortimap.read_spectra(write_spectra(tmp_path / "spectra.csv", spectra))
    assert np.allclose(table.values, [one.values for one in spectra], atol=1e-4)
    assert list(table.labels) == [one.label for one in spectra]
    model, stored = (
        cortimap.load_spectra_model(STORED / "grades.onnx"),
        cortimap.read_spectra(STORED / "spectra.csv"),
    )
    grades = [one.grade for one in model.classify(stored.values, stored.wavenumbers)]
    assert grades == [one.grade for one in model.classify(STORED / "spectra.csv")]
    assert any(grades)
