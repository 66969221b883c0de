import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from bench.plain_torch import PlainNetwork
from cortimap.core.choices import SpectraKind, SpectraProtocol
from cortimap.spectra.preparation import Preparation
from cortimap.training.spectra.classical import gini_splits, principal_components
from cortimap.training.spectra.evaluate import Plan, cross_validate
from cortimap.training.spectra.recipe import SELU_KINDS, SpectraRecipe, Task
from cortimap.training.spectra.samples import Samples
from cortimap.training.spectra.scoring import Scores, aggregated_accuracy
from cortimap.training.spectra.search import Search
from cortimap.training.spectra.selu import Genes, Network, lay_out
from cortimap.training.spectra.selu_kernel import descend
from cortimap.training.spectra.train import train
from support import refusal, simulated_spectra, succeed, write_spectra

FRAME = Preparation(low=600, high=1800, points=151)
SAMPLES = Samples.of(simulated_spectra(), FRAME)
TASK = Task(
    SAMPLES.prepared(SpectraRecipe(SpectraKind.LDA).preparation(FRAME)), SAMPLES.labels - 1, SAMPLES.subjects
)


@pytest.mark.parametrize("kind", SELU_KINDS)
def test_the_compiled_trainer_takes_the_same_steps_as_torch(kind):
    random = np.random.default_rng(0)
    layers, size = lay_out(kind, Genes(partitions=12, filter_size=5, stride=3), 151, 3)
    layers["keep"] = 1
    network = Network.untrained(layers, size, random)
    plain, before = PlainNetwork(network), network.scores(TASK.values)
    orders = np.array([random.permutation(len(TASK.values)) for _ in range(2)])
    descend(layers, network.weights, TASK.values, TASK.channels, orders, 0.01, 0.01, random)
    plain.fit(TASK.values, TASK.channels, orders, 0.01, 0.01)
    expected = plain(torch.from_numpy(TASK.values)).detach().numpy()
    np.testing.assert_allclose(network.scores(TASK.values), expected, atol=2e-3)
    assert np.abs(before - expected).max() > 0.1


@pytest.mark.parametrize("kind", [SpectraKind.RNN, SpectraKind.FTIR_CNN])
def test_the_exported_network_is_the_trained_one(kind):
    grader = train(SAMPLES, SpectraRecipe(kind))
    task = TASK._replace(values=SAMPLES.prepared(grader.card.preparation))
    scores = Network.trained(kind, Genes(**grader.card.provenance.settings["stages"][0]), task, 0).scores(
        task.values
    )
    np.testing.assert_allclose(
        grader.assess(simulated_spectra()).probabilities, torch.tensor(scores).softmax(1), atol=1e-4
    )


def test_the_exported_radial_svm_agrees_with_scikit_learn():
    new = simulated_spectra(seed=3)
    assessment = train(SAMPLES, SpectraRecipe(SpectraKind.PCA_SVM)).assess(new)
    pca = principal_components(TASK.values, 30, 0)
    expected = SVC().fit(pca.transform(TASK.values), SAMPLES.labels).predict(pca.transform(assessment.values))
    assert np.mean(assessment.plain == expected) > 0.97


def test_gini_splits_are_those_of_a_stump():
    thresholds, ranking = gini_splits(TASK._replace(values=TASK.values[:, 60:]))
    stump = DecisionTreeClassifier(max_depth=1).fit(TASK.values[:, [60 + ranking[0]]], TASK.channels)
    assert thresholds[ranking[0]] == pytest.approx(stump.tree_.threshold[0], abs=1e-5)


def test_a_search_never_loses_its_best_and_resumes(tmp_path):
    recipe = SpectraRecipe(SpectraKind.FNN2, individuals=8, generations=4)
    whole = Search(TASK, recipe)
    best = whole.run()
    assert whole.history == sorted(whole.history)
    assert whole.fitness[best] == max(whole.fitness.values()) > 0.9
    assert not set(whole.training.subjects) & set(whole.validation.subjects)
    Search(TASK, replace(recipe, generations=2, checkpoints=tmp_path)).run()
    resumed = Search(TASK, replace(recipe, checkpoints=tmp_path))
    assert 8 < len(resumed.fitness) < len(whole.fitness)
    assert (resumed.run(), resumed.fitness) == (best, whole.fitness)


def test_no_subject_is_on_both_sides_and_shuffled_labels_score_chance():
    for protocol in (SpectraProtocol.UNSEEN_SUBJECT, SpectraProtocol.ONE_PER_CLASS):
        for _, test in Plan(protocol).splits(SAMPLES):
            assert not set(SAMPLES.subjects[test]) & set(np.delete(SAMPLES.subjects, test))
            assert set(SAMPLES.labels[test]) == {1, 2, 3}
    spectra = simulated_spectra(45)
    marks = (
        np.random.default_rng(1).normal(0, 0.1, (45, 151)).repeat(4, axis=0)
    )  # A subject can be recognised.
    spectra = [replace(s, values=s.values + mark) for s, mark in zip(spectra, marks, strict=True)]
    labels = np.random.default_rng(0).permutation([spectrum.label for spectrum in spectra[::4]]).repeat(4)
    shuffled = Samples.of([replace(s, label=label) for s, label in zip(spectra, labels, strict=True)], FRAME)

    def score(kind, protocol):
        outcomes = cross_validate(shuffled, SpectraRecipe(kind), Plan(protocol, folds=3, repeats=1))
        return Scores(shuffled, outcomes, plain=True, per_subject=False).total.metrics()["balanced_accuracy"]

    assert (
        score(SpectraKind.AUTO, SpectraProtocol.UNSEEN_SUBJECT)
        < 0.5
        < score(SpectraKind.AUTO, SpectraProtocol.RANDOM) - 0.2
    )


def test_the_aggregated_accuracy_of_claras_own_tables():
    confusion = np.array([[31, 0, 0, 0], [4, 20, 0, 0], [0, 0, 99, 0]])
    found = aggregated_accuracy(confusion, np.array([True, True, False]))
    assert found == pytest.approx({"first_stage": 1, "second_stage": 0.9273, "aggregated": 0.974}, abs=1e-4)


def test_the_report_compares_kinds_and_keeps_names_as_text(tmp_path):
    spectra = [replace(s, label=s.label.replace("low", "<b>$low$")) for s in simulated_spectra()]
    table = write_spectra(tmp_path / "t.csv", spectra)
    succeed(
        "spectra",
        "evaluate",
        table,
        "--kind",
        "pca-lda",
        "--kind",
        "tree",
        "--cascade",
        "--repeats",
        2,
        "--out",
        tmp_path,
    )
    figures, page = (
        json.loads((tmp_path / "metrics.json").read_text()),
        (tmp_path / "report.html").read_text(),
    )
    assert min(figures["mean"]["overall_accuracy"], figures["mean"]["macro_f1"]) > 0.9
    assert ("<b>" not in page, "&lt;b&gt;" in page, figures["leak"]) == (True, True, None)
    first, tree = figures["kinds"].values()
    gap = tree["per_spectrum"]["figures"]["auc"] - first["per_spectrum"]["figures"]["auc"]
    assert tree["against_first"]["auc"]["difference"] == pytest.approx(gap)
    peak = next(peak for peak in figures["peaks"] if abs(peak["wavenumber"] - 1000) < 10)
    assert peak["mann_whitney_p"]["<b>$low$ / benign"] == pytest.approx(
        stats.mannwhitneyu(range(6), range(6, 12)).pvalue
    )


def test_scoring_on_training_subjects_is_named(table, grading_model, tmp_path):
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


def test_an_ensemble_is_torn_over_a_sample_between_two_grades(table, tmp_path):
    benign, low = simulated_spectra(2, 1, seed=5)
    between = replace(
        low, name="between", values=benign.values / benign.values.std() + low.values / low.values.std()
    )
    disputed = write_spectra(tmp_path / "d.csv", [low, between])
    succeed("spectra", "dispute", table, "--disputed", disputed, "--members", 6, "--out", tmp_path)
    clear, torn = (
        s["probabilities"]["low"] for s in json.loads((tmp_path / "ensemble.json").read_text())["samples"]
    )
    assert clear["lowest"] > 0.5
    assert torn["highest"] - torn["lowest"] > clear["highest"] - clear["lowest"]
    assert (tmp_path / "ensemble.png").read_bytes().startswith(b"\x89PNG")


def test_a_random_split_flatters_on_real_spectra(shared, tmp_path):
    def accuracy(*options):
        data = shared / "spectra" / "sets" / "ftir-brain.npz"
        succeed("spectra", "evaluate", data, "--kind", "pca-svm", "--repeats", 1, "--out", tmp_path, *options)
        return json.loads((tmp_path / "metrics.json").read_text())["mean"]["overall_accuracy"]

    assert accuracy("--protocol", "random") > accuracy() + 0.2
