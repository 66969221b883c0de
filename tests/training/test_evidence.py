from dataclasses import replace

import numpy as np
import pytest

from cortimap.camera.simulation.cohort import write_cohort
from cortimap.core.choices import Kind
from cortimap.core.errors import InputError
from cortimap.core.tissue import BLOOD, HEALTHY, TUMOUR, UNDECIDED, VENOUS, Role, brain_roles
from cortimap.models.maps.mapping import CalibratedModel, Display, map_image
from cortimap.models.rules import TeachingPoint
from cortimap.models.teaching.learning import lessons_from, teach
from cortimap.training.datasets.cohort import Cohort
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.evidence import ODDS, Counts, judge
from cortimap.training.recipe import Recipe
from cortimap.training.train import train
from support import deep_inside, succeed

CLASSES = {HEALTHY: "healthy", TUMOUR: "tumour", VENOUS: "venous"}
ROLES = brain_roles(CLASSES)
QUICK = Recipe(Kind.SVM, max_pixels=8000, folds=2)


def patient(*errors, present=(100_000, 100, 100_000)):
    """All right at any odds, but for `errors` of (true label, shown label, share, odds)."""
    shown = np.zeros((3, 3, len(ODDS)))
    shown[range(3), range(3)] = np.array(present)[:, None]
    for true, label, share, odds in errors:
        shown[true - 1, true - 1] -= share * present[true - 1]
        shown[true - 1, label - 1] = share * present[true - 1] * (odds >= ODDS)
    return Counts(np.array(present), shown)


@pytest.mark.parametrize("size", [20, 35, 45])
def test_the_next_patients_expected_loss_is_at_most_five_percent_in_the_worst_case(size):
    """All of a tumour passes or none. Every patient of a cohort is the next in turn, so the mean is exact."""
    odds = np.random.default_rng(size).permutation(ODDS[: size + 1]) * 1.01
    patients, losses = [patient((TUMOUR, HEALTHY, 1, one)) for one in odds], []
    for number, own in enumerate(odds):
        others = patients[:number] + patients[number + 1 :]
        losses.append(own >= judge(others, CLASSES, ROLES).minimum_odds[HEALTHY])
    assert 0 < np.mean(losses) <= 0.05


def test_healthy_needs_twenty_patients_with_tumour_however_perfect_the_model():
    without_tumour = [patient(present=(100, 0, 100))] * 10
    assert HEALTHY in judge([patient()] * 20, CLASSES, ROLES).minimum_odds
    verdicts = judge([patient()] * 19 + without_tumour, CLASSES, ROLES)
    assert list(verdicts.minimum_odds) == [TUMOUR, VENOUS]
    assert "needs 1 more patient with tumour" in verdicts.withheld[HEALTHY]


@pytest.mark.parametrize(
    ("true", "shown", "share", "present"),
    [
        (TUMOUR, VENOUS, 0.04, (1000, 100, 1000)),
        (HEALTHY, TUMOUR, 0.04, (100, 1000, 1000)),
        (HEALTHY, VENOUS, 0.2, (1000, 1000, 1000)),
    ],
)
def test_any_class_is_shown_only_above_the_odds_of_its_errors(true, shown, share, present):
    def verdicts(odds):
        return judge([patient((true, shown, share, odds), present=present)] * 4, CLASSES, ROLES)

    assert 50 < verdicts(50).minimum_odds[shown] < 60
    assert "too often wrong" in verdicts(np.inf).withheld[shown]


def test_a_patient_is_scored_under_thresholds_that_they_did_not_choose(large_cohort):
    """One tumour is labelled on healthy tissue. It must hide healthy from the model, yet count as missed."""
    first, *others = large_cohort.captures
    cube, labels = first.load()
    odd = replace(first, read=lambda: (cube, np.where(labels == HEALTHY, np.uint8(TUMOUR), labels)))
    card = train(Cohort.survey([odd, *others[:19]]), QUICK).card
    assert card.rules.minimum_odds.get(HEALTHY, np.inf) > 20
    assert card.accuracy.worst["tumour_shown_healthy"] > 0.5


def test_merged_vessels_need_evidence_of_their_own(svm, scene, calibration):
    unproven = svm.with_card(rules=svm.card.rules.model_copy(update={"merged_blood_odds": None}))
    for model in (svm, unproven):
        labels = map_image(
            CalibratedModel(model, calibration), scene.render(), Display(merge_blood=True)
        ).labels
        assert (BLOOD in labels) == (model is svm)


def test_one_patient_shows_nothing_and_says_how_many_more_are_needed(cohort):
    model = train(cohort.only(cohort.captures[:1]), QUICK)
    assert model.card.accuracy is None
    assert "19 more patients" in model.card.rules.withheld[HEALTHY]
    assert set(np.unique(map_image(CalibratedModel(model), cohort.captures[0].load().cube).labels)) <= {
        0,
        UNDECIDED,
    }


def test_train_says_what_is_never_shown(simulated, tmp_path):
    output = succeed("train", simulated, "--kind", "svm", "--max-pixels", 2000, "--out", tmp_path / "m.onnx")
    assert "0.000 (healthy is never shown)" in output
    assert "needs 16 more patients with tumour" in output


def with_classes(folder, roles):
    names = ["normal tissue", "glioma", "vein", "artery", "dura"]
    rows = (f"{code},{name},{role}" for code, (name, role) in enumerate(zip(names, roles, strict=True), 1))
    (folder / "classes.csv").write_text("\n".join(["code,name,role", *rows]))
    return read_cohort([folder])


def test_unknown_names_show_nothing_until_their_roles_are_stated(tmp_path):
    write_cohort(tmp_path, patients=20, variation=0.3, frame_shape=(200, 300))
    unstated, stated = (
        with_classes(tmp_path, [*roles, "", "", ""]) for roles in (["", ""], ["Harmless", "critical"])
    )
    cube, truth = stated.captures[0].load()

    def shown(model):
        return np.mean(map_image(CalibratedModel(model), cube).labels[truth == 1] == 1)

    model = train(unstated, QUICK)
    row, column = deep_inside(truth, 1)
    lessons = lessons_from(model, cube, [TeachingPoint(row=row, column=column, tissue="normal tissue")])
    assert shown(model) == shown(teach(model, cube, lessons)) == 0
    assert "no role is stated for normal tissue, glioma; add a column `role`" in model.card.rules.withheld[1]

    model = train(stated, QUICK)
    assert shown(model) > 0.8
    assert (model.card.roles[1], model.card.roles[3]) == (Role.HARMLESS, Role.OTHER)
    assert model.card.accuracy.shown["glioma_shown_normal tissue"] < 0.05
    assert shown(train(stated.only(stated.captures[:19]), QUICK)) == 0
    with pytest.raises(InputError, match="line 2: role is 'safe'"):
        with_classes(tmp_path, ["safe"] * 5)
