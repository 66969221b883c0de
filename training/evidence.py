"""The rules that a model earns on patients that it was not trained on."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from ..core.tissue import UNLABELLED, find_label
from ..models.card import Accuracy
from ..models.maps import novelty
from ..models.maps.mapping import rivals_of_healthy
from ..models.model import Model
from ..models.rules import NoveltyRule, Rules
from .datasets.cohort import Capture, Cohort
from .datasets.folds import Fold
from .metrics import mean_metrics
from .scoring import both_maps, summed, tally_map

MIN_PATIENTS = 3  # With two, a network earned a threshold that showed the third's tumour as healthy.
MEAN_TUMOUR_SHOWN_HEALTHY = 0.025
WORST_TUMOUR_SHOWN_HEALTHY = 0.10
MIN_HEALTHY_KEPT = 0.5
_HEALTHY_FOR_MARGIN = 0.05
_ODDS_FLOOR = 1e-3  # A forest gives probabilities of exactly 0.
_WITHIN_TUMOUR = 1.0  # In log-odds: how far its pixels lie above its mean.
_THRESHOLDS = 1 - np.geomspace(0.3, 1e-4, 80)
_FAMILIAR_SHARE = 0.97
_FAMILIAR_MARGIN = 1.2


class HeldOutModel(NamedTuple):
    """A model without rules, its novelty rule without a limit, and captures of patients that it never saw."""

    model: Model
    novelty: NoveltyRule
    held_out: list[Capture]


def novelty_limit(held_out: Sequence[tuple[NoveltyRule, Fold]], cohort: Cohort, own: NoveltyRule) -> float:
    """Wide enough for nearly all the tissue of nearly all new patients, and of the training ones."""

    def reach(rule: NoveltyRule, capture: Capture) -> float:
        cube, labels = capture.load()
        return float(np.quantile(novelty.distances(cube.data, rule)[labels != UNLABELLED], _FAMILIAR_SHARE))

    seen = [reach(own, capture) for capture in cohort.captures]
    unseen = [reach(rule, capture) for rule, fold in held_out for capture in fold.test]
    limits = [np.quantile(seen, 0.9) * (1 if unseen else 2), np.quantile(unseen or [0], 0.9)]
    return _FAMILIAR_MARGIN * float(max(limits))


def healthy_threshold(held_out_models: Sequence[HeldOutModel], classes: dict[int, str]) -> float | None:
    """A threshold that shows next to no held-out tumour as healthy; None if little healthy is left.

    A threshold that hides most healthy tissue has not shown that the model can tell the two apart.
    """
    healthy, rivals = find_label("healthy", classes), rivals_of_healthy(classes)
    if healthy is None:
        return None
    passed = defaultdict(list), defaultdict(list)  # Healthy, then its rivals.
    tumour_odds = defaultdict(list)
    for model, _, held_out in held_out_models:
        known = model.card.labels
        if healthy not in known or not np.isin(known, rivals).any():
            continue
        sides = np.stack([known == healthy, np.isin(known, rivals)], axis=1).astype(np.float32)
        for capture in held_out:
            labelled = capture.load()
            shown, plain = both_maps(model, labelled)
            for label in np.intersect1d([healthy, *rivals], labelled.labels).tolist():
                own = labelled.labels == label
                claimed = shown.probabilities.swapaxes(1, 2)[own & (shown.candidates[0] == healthy)] @ sides
                above = len(claimed) - np.searchsorted(
                    np.sort(claimed[:, 0] / claimed.sum(axis=1)), _THRESHOLDS
                )
                passed[label != healthy][capture.patient, label].append([np.count_nonzero(own), *above])
                if label != healthy:
                    odds = plain.probabilities.swapaxes(1, 2)[own] @ sides + _ODDS_FLOOR
                    tumour_odds[capture.patient].append(np.log(odds[:, 0] / odds[:, 1]).mean())
    if min(len(passed[0]), len(tumour_odds)) < MIN_PATIENTS:
        return None
    kept, painted = (np.array([np.sum(rows, axis=0) for rows in side.values()]) for side in passed)
    kept, painted = kept[:, 1:] / kept[:, :1], painted[:, 1:] / painted[:, :1]
    safe = (painted.mean(axis=0) <= MEAN_TUMOUR_SHOWN_HEALTHY) & (
        painted.max(axis=0) <= WORST_TUMOUR_SHOWN_HEALTHY
    )
    safe &= _next_patients_tumour(np.array([max(odds) for odds in tumour_odds.values()])) <= _THRESHOLDS
    kept = kept.mean(axis=0)[safe]
    if not kept.size or kept[0] < MIN_HEALTHY_KEPT:
        return None
    # The next patient's tumour may be harder than any so far, so take all the margin that comes cheaply.
    return float(_THRESHOLDS[safe][kept >= kept[0] - _HEALTHY_FOR_MARGIN][-1])


def _next_patients_tumour(log_odds: np.ndarray) -> float:
    """How healthy a new patient's tumour may look, from how the held-out ones differ among themselves.

    This is Student's 95% prediction bound, so few patients, or unlike ones, earn little.
    """
    count = len(log_odds)
    reach = stats.t.ppf(0.95, count - 1) * log_odds.std(ddof=1) * np.sqrt(1 + 1 / count)
    return float(special.expit(log_odds.mean() + reach + _WITHIN_TUMOUR))


def measured_accuracy(
    held_out_models: Sequence[HeldOutModel], rules: Rules, classes: dict[int, str]
) -> Accuracy | None:
    shown, plain = [], []
    for model, own_novelty, held_out in held_out_models:
        limit = rules.novelty.limit if rules.novelty else np.inf
        ruled = model.with_card(
            rules=rules.model_copy(update={"novelty": own_novelty.model_copy(update={"limit": limit})})
        )
        for capture in held_out:
            labelled = capture.load()
            for tallies, tissue_map in zip((shown, plain), both_maps(ruled, labelled), strict=True):
                tallies.append((capture.patient, tally_map(classes, tissue_map, labelled.labels)))
    if not shown:
        return None
    shown, plain = ([tally.metrics() for tally in summed(tallies).values()] for tallies in (shown, plain))
    return Accuracy(patients=len(shown), shown=mean_metrics(shown), plain=mean_metrics(plain))
