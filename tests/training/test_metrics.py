import numpy as np
import pytest
from sklearn import metrics as reference

from cortimap.training.metrics import Tally, confidence_intervals, mean_metrics

CLASSES = {1: "healthy", 2: "tumour", 3: "venous", 4: "arterial"}


def tally(truth, shown, probabilities=None):
    table = np.full((len(truth), 4), 0.25) if probabilities is None else probabilities
    return Tally.of(CLASSES, np.array(truth), np.array(shown), dict(zip(CLASSES, table.T, strict=True)))


def test_metrics_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.integers(1, 5, 3000)
    probabilities = np.array([random.dirichlet(0.4 + 0.6 * np.eye(4)[label - 1]) for label in truth])
    shown = probabilities.argmax(axis=1) + 1
    found = (
        tally(truth[:1000], shown[:1000], probabilities[:1000])
        + tally(truth[1000:], shown[1000:], probabilities[1000:])
    ).metrics(bands=25)
    assert (
        found["overall_accuracy"]
        == pytest.approx(25 * found["accuracy_per_band"])
        == reference.accuracy_score(truth, shown)
    )
    assert found["macro_f1"] == pytest.approx(reference.f1_score(truth, shown, average="macro"))
    assert found["tumour_specificity"] == pytest.approx(reference.recall_score(truth != 2, shown != 2))
    assert found["tumour_error"] == pytest.approx(reference.zero_one_loss(truth == 2, shown == 2))
    assert found["auc"] == pytest.approx(
        reference.roc_auc_score(truth, probabilities, multi_class="ovr"), abs=1e-3
    )


def test_undecided_counts_as_wrong_but_not_as_healthy():
    found = tally([2, 2, 2, 2, 3, 3, 4, 4], [2, 1, 255, 255, 3, 4, 3, 1]).metrics()
    wanted = (
        "overall_accuracy",
        "undecided",
        "decided_accuracy",
        "tumour_shown_healthy",
        "blood_sensitivity",
        "merged_blood_sensitivity",
    )
    assert [found[name] for name in wanted] == [2 / 8, 2 / 8, 2 / 6, 1 / 4, 1 / 4, 3 / 4]


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    assert tally([1, 1, 1, 2], [1] * 4, np.tile([0.95, 0.05, 0, 0], (4, 1))).metrics()[
        "calibration_error"
    ] == pytest.approx(0.2)


def test_patients_weigh_the_same_and_a_missing_class_is_left_out():
    patients = [tally([1] * 1000, [1] * 1000).metrics(), tally([2, 2], [2, 1]).metrics()]
    mean = mean_metrics(patients)
    assert (mean["overall_accuracy"], mean["tumour_sensitivity"], mean["venous_sensitivity"]) == (
        0.75,
        0.5,
        None,
    )
    assert confidence_intervals(patients)["tumour_sensitivity"] is None
    assert confidence_intervals([{"a": 0.5}, {"a": 0.52}, {"a": 0.54}])["a"] == pytest.approx(
        (0.4703, 0.5697), abs=1e-4
    )
