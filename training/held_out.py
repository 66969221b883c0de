"""Running models on patients that they never saw, to set a model's rules and to measure it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..core.tissue import BLOOD, UNLABELLED, Role, Roles
from ..models.card import Accuracy, ModelCard
from ..models.maps import novelty
from ..models.maps.mapping import Display, finish_map, merged_vessels
from ..models.model import Model
from ..models.rules import EVEN_ODDS, NoveltyRule, Rules
from .datasets.cohort import Capture, Cohort
from .evidence import GUARANTEE_PATIENTS, Counts, judge
from .metrics import Tally, mean_metrics, never_shown, worst_metrics
from .scoring import both_maps, tally_map

_FAMILIAR_SHARE = 0.97
_FAMILIAR_MARGIN = 1.2


class HeldOutModel(NamedTuple):
    """A model without rules, its novelty rule without a limit, and captures of patients that it never saw."""

    model: Model
    novelty: NoveltyRule
    held_out: list[Capture]


@dataclass(frozen=True, eq=False)
class _Outcome:
    counts: Counts
    merged_counts: Counts  # With the vessels as one class.
    shown: Tally  # At even odds.
    plain: Tally

    def __add__(self, other: "_Outcome") -> "_Outcome":
        return _Outcome(
            self.counts.plus(other.counts),
            self.merged_counts.plus(other.merged_counts),
            self.shown + other.shown,
            self.plain + other.plain,
        )


def rules_and_accuracy(
    card: ModelCard, own: NoveltyRule, cohort: Cohort, models: Sequence[HeldOutModel]
) -> tuple[Rules, Accuracy | None]:
    """The rules for the model of `card`, and its accuracy if any patient was held out.

    `own` is that model's novelty rule, without a limit.
    """
    seen = [(capture.patient, _reach(own, capture)) for capture in cohort.captures]
    unseen = [(c.patient, _reach(model.novelty, c)) for model in models for c in model.held_out]

    def limited(rule: NoveltyRule, without: str | None = None) -> NoveltyRule:
        kept = ([reach for patient, reach in side if patient != without] for side in (seen, unseen))
        return rule.model_copy(update={"limit": _novelty_limit(*kept)})

    if not models:
        return Rules(novelty=limited(own), withheld=_without_folds(card, cohort)), None
    outcomes: list[_Outcome] = []
    for model, rule, captures in models:
        for patient in dict.fromkeys(capture.patient for capture in captures):
            lenient = Rules(
                novelty=limited(rule, patient),
                minimum_odds=dict.fromkeys(model.card.classes, EVEN_ODDS),
                merged_blood_odds=EVEN_ODDS,
            )
            ruled = model.with_card(rules=lenient)
            outcomes.append(
                reduce(_Outcome.__add__, (_run(ruled, card, c) for c in captures if c.patient == patient))
            )
    verdicts = judge([outcome.counts for outcome in outcomes], card.classes, card.roles)
    merged = judge([outcome.merged_counts for outcome in outcomes], *_merged_classes(card))
    rules = Rules(
        novelty=limited(own),
        minimum_odds=verdicts.minimum_odds,
        merged_blood_odds=merged.minimum_odds.get(BLOOD) if merged_vessels(card) else None,
        withheld=verdicts.withheld,
    )
    return rules, _accuracy(outcomes, card)


def _without_folds(card: ModelCard, cohort: Cohort) -> dict[int, str]:
    if len(cohort.patients) > 1:
        return dict.fromkeys(card.classes, "no patient was held out to test it; see --folds")
    return judge([Counts.unscored(cohort.counts[card.labels])], card.classes, card.roles).withheld


def _reach(rule: NoveltyRule, capture: Capture) -> float:
    cube, labels = capture.load()
    return float(np.quantile(novelty.distances(cube.data, rule)[labels != UNLABELLED], _FAMILIAR_SHARE))


def _novelty_limit(seen: list[float], unseen: list[float]) -> float:
    """Wide enough for nearly all the tissue of nearly all new patients, and of the training ones."""
    limits = [np.quantile(seen, 0.9) * (1 if unseen else 2), np.quantile(unseen or [0], 0.9)]
    return _FAMILIAR_MARGIN * float(max(limits))


def _merged_classes(card: ModelCard) -> tuple[dict[int, str], Roles]:
    if not (vessels := merged_vessels(card)):
        return card.classes, card.roles
    classes = {label: name for label, name in card.classes.items() if label not in vessels}
    return classes | {BLOOD: "blood"}, {label: card.roles[label] for label in classes} | {BLOOD: Role.OTHER}


def _run(model: Model, card: ModelCard, capture: Capture) -> _Outcome:
    """`card` has all the cohort's classes, of which the model may lack some."""
    labelled = capture.load()
    truth, (shown, plain) = labelled.labels, both_maps(model, labelled)
    counts = merged_counts = Counts.of(shown, truth, list(card.classes), card.roles)
    if vessels := merged_vessels(card):
        merged = finish_map(model, plain.cube, plain.device_array, Display(merge_blood=True))
        merged_truth = np.where(np.isin(truth, vessels), BLOOD, truth)
        merged_counts = Counts.of(merged, merged_truth, list(_merged_classes(card)[0]), card.roles)
    return _Outcome(counts, merged_counts, *(tally_map(card.classes, one, truth) for one in (shown, plain)))


def _accuracy(outcomes: Sequence[_Outcome], card: ModelCard) -> Accuracy:
    """Each patient is scored under the thresholds that the others give."""
    tallies = []
    for outcome in outcomes:
        others = [other.counts for other in outcomes if other is not outcome]
        odds = judge(others, card.classes, card.roles, needed=GUARANTEE_PATIENTS - 1).minimum_odds
        tallies.append(replace(outcome.shown, confusion=outcome.counts.confusion(list(card.classes), odds)))
    shown = [tally.metrics(roles=card.roles) for tally in tallies]
    plain = [outcome.plain.metrics(roles=card.roles) for outcome in outcomes]
    return Accuracy(
        patients=len(outcomes),
        shown=mean_metrics(shown),
        plain=mean_metrics(plain),
        worst=worst_metrics(shown),
        worst_plain=worst_metrics(plain),
        never_shown=never_shown(tallies),
    )
