import json
from dataclasses import replace

import numpy as np

from cortimap.core.choices import SpectraKind
from cortimap.spectra.choices import SpectraProtocol
from cortimap.training.spectra.evaluation.cross_validation import ValidationPlan, cross_validate
from cortimap.training.spectra.evaluation.scoring import Scores
from cortimap.training.spectra.recipe import SpectraRecipe
from cortimap.training.spectra.samples import Samples
from support import refusal, simulated_spectra, succeed, write_spectra


def test_no_subject_is_on_both_sides_and_shuffled_labels_score_chance(samples):
    for protocol in (SpectraProtocol.UNSEEN_SUBJECT, SpectraProtocol.ONE_PER_CLASS):
        for _, test, _ in ValidationPlan(protocol).splits(samples):
            assert not set(samples.subjects[test]) & set(np.delete(samples.subjects, test))
            assert set(samples.labels[test]) == {1, 2, 3}
    spectra = simulated_spectra(45)
    marks = (
        np.random.default_rng(1).normal(0, 0.1, (45, 151)).repeat(4, axis=0)
    )  # A subject can be recognised.
    spectra = [replace(s, values=s.values + mark) for s, mark in zip(spectra, marks, strict=True)]
    labels = np.random.default_rng(0).permutation([spectrum.label for spectrum in spectra[::4]]).repeat(4)
    shuffled = Samples.of(
        [replace(s, label=label) for s, label in zip(spectra, labels, strict=True)], samples.resampling
    )

    def score(kind, protocol):
        outcomes = cross_validate(shuffled, SpectraRecipe(kind), ValidationPlan(protocol, folds=3, repeats=1))
        return Scores(shuffled, outcomes, plain=True, per_subject=False).total.metrics()["balanced_accuracy"]

    assert (
        score(SpectraKind.AUTO, SpectraProtocol.UNSEEN_SUBJECT)
        < 0.5
        < score(SpectraKind.AUTO, SpectraProtocol.RANDOM) - 0.2
    )


def test_scoring_on_training_subjects_is_named(tmp_path):
    table, grading_model = (
        write_spectra(tmp_path / "table.csv", simulated_spectra()),
        tmp_path / "grades.onnx",
    )
    succeed("spectra", "train", table, "--kind", "pca-lda", "--folds", 0, "--out", grading_model)
    assert "leaks" in succeed("spectra", "evaluate", table, "--model", grading_model, "--out", tmp_path)
    one_class = write_spectra(tmp_path / "one.csv", simulated_spectra(1, seed=4))
    assert "leaks" not in succeed(
        "spectra", "evaluate", one_class, "--model", grading_model, "--out", tmp_path
    )
    few = write_spectra(tmp_path / "few.csv", simulated_spectra(4))
    assert "has one subject" in refusal("spectra", "evaluate", few, "--kind", "lda", "--out", tmp_path)
    anonymous = write_spectra(tmp_path / "t.csv", [replace(s, subject="") for s in simulated_spectra()])
    command = ["spectra", "evaluate", anonymous, "--kind", "lda", "--repeats", 1, "--out", tmp_path]
    assert "names no subjects" in refusal(*command)
    assert "leaks" in succeed(*command, "--protocol", "random")


def test_a_random_split_flatters_on_real_spectra(shared, tmp_path):
    def accuracy(*options):
        data = shared / "spectra" / "sets" / "ftir-brain.npz"
        succeed("spectra", "evaluate", data, "--kind", "pca-svm", "--repeats", 1, "--out", tmp_path, *options)
        return json.loads((tmp_path / "metrics.json").read_text())["mean"]["overall_accuracy"]

    assert accuracy("--protocol", "random") > accuracy() + 0.2
