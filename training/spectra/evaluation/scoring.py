"""Outcomes to figures: per spectrum, per subject, and with intervals from resampling subjects."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from ....models.card import Accuracy
from ....models.onnx_file import serialise
from ....spectra.grader import Grader
from ....spectra.verdict import pooled_grade
from ...metrics import Metrics, Tally, mean_metrics
from ...scoring import summed
from ..recipe import SpectraRecipe
from ..samples import Samples
from .confounding import confounders
from .cross_validation import SplitResult, ValidationPlan, cross_validate

PAPER_METRICS = ("auc", "overall_accuracy", "ppv", "npv", "specificity", "balanced_accuracy")
KEY_METRICS = (
    "overall_accuracy",
    "balanced_accuracy",
    "undecided",
    "macro_f1",
    "auc",
    "ppv",
    "npv",
    "specificity",
)
_RESAMPLES = 400


class Scores:
    """One tally per subject, over all repeats. A subject's spectra are alike, so subjects are what is resampled."""

    def __init__(
        self, samples: Samples, outcomes: Sequence[SplitResult], *, plain: bool, per_subject: bool
    ) -> None:
        tallies, self.by_split, classes = [], [], np.array(list(samples.classes))
        for outcome in outcomes:
            rows, shown = outcome.split.test, outcome.plain if plain else outcome.shown
            self.by_split.append(_tally(samples, samples.labels[rows], shown, outcome.probabilities))
            subjects = defaultdict(list)
            for place, subject in enumerate(samples.subjects[rows].tolist()):
                subjects[subject].append(place)
            for subject, places in subjects.items():
                truth, labels, probabilities = (
                    samples.labels[rows[places]],
                    shown[places],
                    outcome.probabilities[places],
                )
                if per_subject:  # One grade for each class that the subject carries.
                    votes = [
                        pooled_grade(
                            probabilities[truth == n], labels[truth == n], classes, outcome.second_stage
                        )
                        for n in np.unique(truth)
                    ]
                    truth, (probabilities, labels) = np.unique(truth), map(np.array, zip(*votes, strict=True))
                tallies.append((subject, _tally(samples, truth, labels, probabilities)))
        self.by_subject = dict(sorted(summed(tallies).items(), key=lambda item: item[0]))
        self._tallies = list(self.by_subject.values())
        self.total = sum(self._tallies[1:], self._tallies[0])

    def mean_over_subjects(self) -> Metrics:
        """Return the metrics with each subject weighing the same, however many spectra they gave."""
        weights = np.array([[1 / tally.confusion.sum() for tally in self._tallies]])
        return Tally.weighted_sums(self._tallies, weights)[0].metrics()

    @cached_property
    def resampled(self) -> dict[str, np.ndarray]:
        """Each metric's (400,) bootstrap values. Every model gets the same draws, so that differences are paired."""
        count = len(self._tallies)
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        each = [tally.metrics() for tally in Tally.weighted_sums(self._tallies, draws.astype(np.float64))]
        return {name: np.array([metrics[name] for metrics in each], np.float64) for name in each[0]}

    def summary(self) -> dict[str, Any]:
        """Return the pooled metrics under "figures", and their 95% intervals under "confidence_intervals"."""
        return {
            "figures": self.total.metrics(),
            "confidence_intervals": {name: _interval(values) for name, values in self.resampled.items()},
        }

    def over_splits(self) -> dict[str, tuple[float | None, float | None]]:
        """Return each of the FTIR paper's metrics as (mean, standard deviation) over all folds of all repeats."""
        each = [tally.metrics() for tally in self.by_split]
        means, known = (
            mean_metrics(each),
            {n: [m[n] for m in each if m[n] is not None] for n in PAPER_METRICS},
        )
        return {
            name: (means[name], float(np.std(values)) if values else None) for name, values in known.items()
        }

    def against(self, other: "Scores") -> dict[str, dict[str, Any]]:
        """Return each metric's difference from `other`, with its 95% interval and two-sided bootstrap p."""
        ours, theirs, result = self.total.metrics(), other.total.metrics(), {}
        for name in PAPER_METRICS:
            if (own := ours[name]) is not None and (rival := theirs[name]) is not None:
                gaps = self.resampled[name] - other.resampled[name]
                against = min(np.count_nonzero(~(gaps > 0)), np.count_nonzero(~(gaps < 0)))
                p = min(2 * (against + 1) / (len(gaps) + 1), 1.0)
                result[name] = {
                    "difference": own - rival,
                    "confidence_interval": _interval(gaps),
                    "p": float(p),
                }
        return result


def _tally(samples: Samples, truth: np.ndarray, shown: np.ndarray, probabilities: np.ndarray) -> Tally:
    return Tally.of(samples.classes, truth, shown, dict(zip(samples.classes, probabilities.T, strict=True)))


def _interval(values: np.ndarray) -> list[float] | None:
    return None if np.isnan(values).all() else np.nanquantile(values, (0.025, 0.975)).tolist()


def with_accuracy(
    grader: Grader, samples: Samples, recipe: SpectraRecipe, folds: int, scheduler: str | None
) -> Grader:
    """Return the model with its data's confounders in its card, and its recipe's accuracy if subjects suffice."""
    findings: dict[str, Any] = {"warnings": list(confounders(samples).values())}
    subjects = [len(samples.subjects_of(label)) for label in samples.classes]
    if folds >= 2 and samples.has_subjects and min(subjects) >= 3:
        outcomes = cross_validate(
            samples, recipe, ValidationPlan(folds=folds, repeats=1, seed=recipe.seed), scheduler
        )
        shown, plain = (
            Scores(samples, outcomes, plain=p, per_subject=False).total.metrics() for p in (False, True)
        )
        findings["accuracy"] = Accuracy(patients=len(np.unique(samples.subjects)), shown=shown, plain=plain)
    graph = onnx.load_model_from_string(grader.content).graph
    return Grader(serialise(graph, grader.card.model_copy(update=findings)), grader.name)


def aggregated_accuracy(confusion: np.ndarray, pooled: np.ndarray) -> dict[str, float]:
    """Return the first stage's, the second's and the aggregated accuracy, by equations 2–5 of the CLARA paper.

    `confusion` counts (true classes, shown classes + undecided); `pooled` marks the second stage's classes.
    """
    present, right = confusion.sum(axis=1), confusion.diagonal()
    routed = confusion[:, :-1][:, pooled].sum(axis=1) * pooled
    first = routed.sum() / max(present[pooled].sum(), 1)
    final = np.where(pooled, right / np.maximum(routed, 1) * first, right / np.maximum(present, 1))
    return {
        "first_stage": float((routed.sum() + right[~pooled].sum()) / present.sum()),
        "second_stage": float(right[pooled].sum() / max(routed.sum(), 1)),
        "aggregated": float(present @ final / present.sum()),
    }
