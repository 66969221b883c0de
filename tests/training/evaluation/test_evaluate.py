import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from cortimap.camera.cube import Cube
from cortimap.camera.formats.images import read_image
from cortimap.core.choices import Kind, Protocol
from cortimap.core.tissue import UNDECIDED
from cortimap.models.maps.mapping import CalibratedModel, map_image
from cortimap.training import svm as svms
from cortimap.training.datasets.cohort import Capture, Cohort, Labelled
from cortimap.training.datasets.folds import protocol_folds
from cortimap.training.evaluation import evaluate as evaluation
from cortimap.training.evaluation.evaluate import evaluate
from cortimap.training.recipe import Recipe
from cortimap.training.train import train
from support import succeed


def noise_cohort():
    """Random spectra under shuffled labels; two patients with two captures each."""
    random = np.random.default_rng(0)
    captures = []
    for name in ("a1", "a2", "b1", "b2"):
        cube = Cube.from_spectra(random.uniform(0.5, 1, (10, 12, 60)), None)
        labels = random.permutation(np.arange(120) % 2 + 1).reshape(10, 12).astype(np.uint8)
        captures.append(
            Capture(name, name[0], Path(name), partial(Labelled, cube, labels), {1: "one", 2: "two"})
        )
    return Cohort.survey(captures)


def test_folds_keep_patients_captures_or_pixels_apart():
    cohort = noise_cohort()
    tested = {p: [[c.name for c in fold.test] for fold in protocol_folds(cohort, p, 0)] for p in Protocol}
    assert tested[Protocol.UNSEEN_PATIENT] == [["a1", "a2"], ["b1", "b2"]]
    assert tested[Protocol.UNSEEN_CAPTURE] == [["a1"], ["a2"], ["b1"], ["b2"]]
    folds = protocol_folds(cohort, Protocol.WITHIN_PATIENT, 0)
    assert np.array_equal(sum(fold.test[0].load().labels for fold in folds), cohort.captures[0].load().labels)
    assert not any((fold.test[0].load().labels * fold.training[0].load().labels).any() for fold in folds)


@pytest.mark.parametrize(
    ("kind", "protocol"),
    [
        (Kind.SVM, Protocol.WITHIN_PATIENT),
        (Kind.SVM, Protocol.UNSEEN_CAPTURE),
        (Kind.FOREST, Protocol.UNSEEN_PATIENT),
    ],
)
def test_shuffled_labels_score_at_chance_though_the_model_learns_them_by_heart(kind, protocol):
    cohort = noise_cohort()
    figures = evaluate(cohort, [Recipe(kind, folds=0)], protocol, plain=True).to_json()
    assert figures["mean"]["overall_accuracy"] == pytest.approx(0.5, abs=0.07)
    assert bool(figures["leak"]) == (protocol != Protocol.UNSEEN_PATIENT)
    leaked = evaluate(cohort, [train(cohort, Recipe(kind))], protocol, plain=True).to_json()
    assert leaked["mean"]["overall_accuracy"] > 0.6
    assert "who are scored here: a, b" in leaked["leak"]


def test_every_model_gets_its_own_warning_of_a_leak(cohort, svm, forest):
    unknown = svm.with_card(provenance=svm.card.provenance.model_copy(update={"patients": []}))
    leaks = evaluate(cohort.only(cohort.captures[:1]), [svm, forest, unknown], Protocol.UNSEEN_PATIENT).leaks
    assert [leak.split()[0] for leak in leaks] == ["svm", "forest", "svm"]
    assert "training patients unknown" in leaks[2]


@pytest.mark.parametrize("protocol", [Protocol.UNSEEN_CAPTURE, Protocol.UNSEEN_PATIENT])
def test_the_papers_protocols_keep_the_best_of_25_untuned_models(monkeypatch, protocol):
    fits, fit_svm = [], svms.fit_svm
    monkeypatch.setattr(svms, "fit_svm", lambda *data, c: fits.append(c) or fit_svm(*data, c))
    evaluate(noise_cohort(), [Recipe(Kind.SVM, folds=0)], protocol, splits=1)
    assert fits == [1.0] * (25 if protocol == Protocol.UNSEEN_CAPTURE else 1)


def test_the_tested_patient_changes_nothing_in_the_model(cohort, monkeypatch):
    models = []
    monkeypatch.setattr(
        evaluation, "train", lambda *args, **options: models.append(train(*args, **options)) or models[-1]
    )
    first, *others = cohort.captures
    cube, labels = first.load()
    spoiled = replace(
        first,
        read=partial(Labelled, Cube.from_spectra(cube.spectra[..., ::-1], cube.wavelengths), labels[::-1]),
    )
    for tested in (first, spoiled):
        evaluate(
            cohort.only([tested, *others]),
            [Recipe(Kind.SVM, max_pixels=1500, tune=True)],
            Protocol.UNSEEN_PATIENT,
            splits=1,
        )
    assert models[0].graph() == models[1].graph()
    assert (models[0].card.rules, models[0].card.tissues) == (models[1].card.rules, models[1].card.tissues)


@pytest.mark.parametrize("kind", [Kind.SVM, Kind.FOREST])
def test_on_real_unseen_patients_tumour_is_not_shown_healthy(brain, kind):
    figures = evaluate(brain, [Recipe(kind, max_pixels=3000)], Protocol.UNSEEN_PATIENT).to_json()
    assert figures["plain"]["mean"]["tumour_shown_healthy"] > 0.5
    assert figures["worst"]["tumour_shown_as_other"] <= 0.05
    assert figures["worst"]["healthy_shown_tumour"] <= 0.05
    assert figures["mean"]["decided_accuracy"] >= 0.95
    assert figures["mean"]["dura_sensitivity"] >= 0.7


def test_on_real_unseen_patients_the_drape_is_rejected_and_tissue_is_not(shared, brain, real_calibration):
    for fold in protocol_folds(brain, Protocol.UNSEEN_PATIENT, 0):
        calibrated_model, (cube, truth) = (
            CalibratedModel(train(brain.only(fold.training), Recipe(Kind.SVM)), real_calibration),
            fold.test[0].load(),
        )
        drape = map_image(
            calibrated_model, read_image(shared / "captures" / "frames" / f"{fold.test[0].name}.tif")
        ).labels[:, :50]
        assert np.mean(drape == UNDECIDED) >= 0.95
        assert np.mean(map_image(calibrated_model, cube).candidates[0][truth > 0] == 0) < 0.1


def test_the_taught_protocol_on_real_patients(shared, tmp_path):
    succeed("evaluate", shared / "brain", "--kind", "svm", "--protocol", "taught", "--out", tmp_path)
    figures = json.loads((tmp_path / "metrics.json").read_text())
    healthy_only = figures["kinds"]["svm"]["3 healthy only"]["mean"]
    assert figures["mean"]["overall_accuracy"] > 0.93
    assert figures["mean"]["tumour_shown_healthy"] < 0.04
    assert healthy_only["healthy_sensitivity"] >= 0.6
    assert healthy_only["tumour_shown_healthy"] <= 0.1
    assert "Accuracy against clicks" in (tmp_path / "report.html").read_text()


def test_the_report_compares_kinds_and_keeps_names_as_text(simulated, models, tmp_path):
    manifest = (simulated / "manifest.csv").read_text().replace("\nsimulated-1,", "\n<script>$\\x$</script>,")
    (simulated / "marked.csv").write_text(manifest)
    succeed(
        "evaluate",
        simulated / "marked.csv",
        "--kind",
        "svm",
        "--model",
        models / "forest.onnx",
        "--max-pixels",
        2000,
        "--out",
        tmp_path,
    )
    report = (tmp_path / "report.html").read_text()
    assert list(json.loads((tmp_path / "metrics.json").read_text())["kinds"]) == ["svm", "forest"]
    assert "<script>" not in report
    assert all(text in report for text in ("&lt;script&gt;", "SIMULATED", "This evaluation leaks"))
    assert report.count('src="data:image/') == report.count("src=") == 1 + 2 * (2 + 4 * 4)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_dask_cluster_gives_the_same_results(cohort):
    from distributed import LocalCluster

    run = partial(evaluate, cohort, [Recipe(Kind.FOREST, max_pixels=500, folds=0)], Protocol.UNSEEN_PATIENT)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert run(scheduler=cluster.scheduler_address).to_json() == run().to_json()
        assert cluster.scheduler.n_tasks > 0
