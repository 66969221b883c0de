"""Cross-validation folds: which patients, captures or pixels train, and which are tested."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.choices import Protocol
from ...core.errors import InputError
from .cohort import Capture, Cohort


class Fold(NamedTuple):
    training: list[Capture]
    test: list[Capture]


def group_folds(
    groups: Sequence[str] | np.ndarray, count: int | None, seed: int, labels: np.ndarray | None = None
) -> np.ndarray:
    """Return each item's fold number, (items,), with a group's items together. Without a `count`, one fold a group.

    With `labels`, the groups are dealt out class by class. A group counts for the rarest class that it has.

    StratifiedGroupKFold places groups by size and shuffles only ties, so on a small cohort of uneven subjects
    every seed tends to give the same folds, and repeats add nothing.
    """
    names, indices = np.unique(groups, return_inverse=True)
    if count is None or count >= len(names):
        return indices
    strata = np.full(len(names), np.inf)
    if labels is not None:
        np.minimum.at(strata, indices, np.bincount(labels)[labels] + labels / (labels.max() + 1))
    order = np.lexsort((np.random.default_rng(seed).random(len(names)), strata))
    return (order.argsort() % count)[indices]


def patient_folds(cohort: Cohort, count: int | None, seed: int) -> list[Fold]:
    """Return up to `count` folds that keep patients apart. Without a `count`, each patient is tested alone."""
    return _folds(cohort, group_folds([capture.patient for capture in cohort.captures], count, seed))


def protocol_folds(cohort: Cohort, protocol: Protocol, seed: int) -> list[Fold]:
    """Return the training and test captures of each of the protocol's folds."""
    if protocol == Protocol.WITHIN_PATIENT:
        return _pixel_folds(cohort, seed)
    if protocol == Protocol.UNSEEN_CAPTURE:
        unit, folds = "capture", _folds(cohort, np.arange(len(cohort.captures)))
    else:
        unit, folds = "patient", patient_folds(cohort, None, seed)
    if len(folds) < 2:
        raise InputError(f"the data has one {unit}; {protocol} needs at least two")
    return folds


def _folds(cohort: Cohort, numbers: np.ndarray) -> list[Fold]:
    numbered = list(zip(cohort.captures, numbers, strict=True))
    return [
        Fold([c for c, n in numbered if n != fold], [c for c, n in numbered if n == fold])
        for fold in np.unique(numbers)
    ]


def _pixel_folds(cohort: Cohort, seed: int) -> list[Fold]:
    """The paper's experiment A: a fifth of each class of each capture is tested in turn."""
    random, folds = np.random.default_rng(seed), [Fold([], []) for _ in range(5)]
    for capture in cohort.captures:
        truth = capture.load().truth
        numbers = np.empty(len(truth), int)
        numbers[np.lexsort((random.random(len(truth)), truth))] = np.arange(len(truth)) % len(folds)
        for number, fold in enumerate(folds):
            for side, chosen in ((fold.training, numbers != number), (fold.test, numbers == number)):
                if chosen.any():
                    side.append(capture.keeping(chosen, truth))
    return folds
