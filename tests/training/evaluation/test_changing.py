import json
from functools import partial

import pytest

from cortimap.core.choices import Kind, Protocol
from cortimap.training.evaluation import changing, evaluate
from cortimap.training.evaluation.changing import Trial
from cortimap.training.recipe import Recipe
from cortimap.training.reports.map_report import write_report

TRIALS = [
    Trial("saturation 20 points higher"),
    Trial("theatre lamps add 30%", local=True),
    Trial("saturation 20 points lower"),
]


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(evaluate, "outcomes", partial(changing.outcomes, trials=TRIALS))
    return lambda cohort: evaluate.evaluate(
        cohort, [Recipe(Kind.SVM, max_pixels=8000)], Protocol.CHANGING, splits=1
    )


def test_a_real_patient_is_followed_and_the_report_says_how_well(run, brain, tmp_path):
    write_report(tmp_path, run(brain))
    changes = json.loads((tmp_path / "metrics.json").read_text())["kinds"]["svm"]["changes"]
    assert [one["meets_targets"] for one in changes[:2]] == [True, True]
    # The last is the known miss of docs/tracking.md: it loses too much accuracy, but keeps to the limits on errors.
    usual, settled = changes[2]["unchanged"], changes[2]["settled"]
    assert settled["tumour_shown_healthy"] <= usual["tumour_shown_healthy"] + 0.02
    assert settled["healthy_shown_tumour"] <= usual["healthy_shown_tumour"] + 0.05
    assert settled["accuracy"] > 0.85
    assert TRIALS[1].name in (tmp_path / "report.html").read_text("utf-8")


def test_teaching_that_is_never_renewed_misses_the_targets(run, cohort, monkeypatch):
    monkeypatch.setattr(
        changing.Teaching,
        "renewed",
        lambda self, *_, first=changing.Teaching.renewed: first(self, self.cube, self.lessons),
    )
    assert not run(cohort).results["svm"].outcomes[0].meets_targets


@pytest.mark.parametrize("name", changing.CHANGES)
def test_each_change_alters_the_tumour_and_a_local_one_nothing_far_from_it(cohort, name):
    labelled = cohort.captures[0].load()
    film, tumour = changing.Film(labelled), labelled.labels == 2
    film.prepare(name, tumour)
    before, after = (film.frame(0, amount, labelled.labels).cube for amount in (0, 1))
    gap = abs(after.brightness - before.brightness)
    assert gap[tumour].mean() > 0.003
    assert not gap[labelled.labels == 5].any()
