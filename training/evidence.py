"""From which odds each class may be shown, judged by the errors on held-out patients.

Harmless classes get their threshold by conformal risk control over patients (Angelopoulos et al. 2022, "Conformal
Risk Control", theorem 1). A patient's loss is the share of a critical class that is shown as harmless. It falls as
the threshold rises, and is at most 1. So if n patients' losses have (sum + 1) / (n + 1) ≤ `RISK`, then the expected
loss of the next patient is at most `RISK`. The other limits here can only raise that threshold.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.tissue import UNLABELLED, Role, Roles, unstated_roles, with_role
from ..models.maps.decision import Thresholds, odds_of_likeliest
from ..models.maps.mapping import TissueMap

RISK = 0.05
# The bound needs 1 / RISK − 1 patients. One more lets each be scored under a threshold that the others chose.
GUARANTEE_PATIENTS = math.ceil(1 / RISK)
ODDS = np.geomspace(1, 1e8, 129)  # The thresholds that are tried.

_MIN_PATIENTS = 2
_MEAN_HARM = {Role.HARMLESS: 0.03, Role.CRITICAL: 0.025, Role.OTHER: 0.015}  # Shared among a role's classes.
_PRECISION = 0.95
# For a harmless class, into which smoothing blurs fine vessels at any threshold. Also for a tiny cohort, whose
# held-out models each knew one or two patients, and understate the final one.
_LOWER_PRECISION = 0.90
_TINY_COHORT = 3
# With too few patients for the guarantee, a threshold may pass by luck. These limits then hold too.
_WORST_HARM = 0.10
_SENSITIVITY = 1 / 3
_LEAST_ODDS = 3.0


class Counts(NamedTuple):
    """One patient's labelled pixels. Classes are in ascending label order."""

    present: np.ndarray  # (true classes,)
    shown: np.ndarray  # (true classes, shown classes, thresholds): how many reach each of `ODDS`.

    @classmethod
    def of(cls, tissue_map: TissueMap, truth: np.ndarray, labels: list[int], roles: Roles) -> "Counts":
        """From a map made with even odds for every class, and its (rows, columns) `truth`."""
        index, size = np.zeros(256, int), len(labels)
        index[labels] = np.arange(size)
        decided = (truth != UNLABELLED) & np.isin(tissue_map.labels, labels)
        odds = odds_of_likeliest(
            tissue_map.probabilities.swapaxes(1, 2)[decided],
            Thresholds.of(list(tissue_map.classes), roles, {}),
        )
        pairs = index[truth[decided]] * size + index[tissue_map.labels[decided]]
        steps = np.searchsorted(ODDS[1:], odds, side="right")
        exactly = np.bincount(pairs * len(ODDS) + steps, minlength=size**2 * len(ODDS)).reshape(
            size, size, -1
        )
        present = np.bincount(index[truth[truth != UNLABELLED]], minlength=size)
        return cls(present, exactly[..., ::-1].cumsum(axis=2)[..., ::-1])

    @classmethod
    def unscored(cls, present: np.ndarray) -> "Counts":
        """Of a patient who could not be held out."""
        return cls(present, np.zeros((len(present), len(present), len(ODDS)), int))

    def plus(self, other: "Counts") -> "Counts":
        return Counts(self.present + other.present, self.shown + other.shown)

    def confusion(self, labels: list[int], minimum_odds: dict[int, float]) -> np.ndarray:
        """(true classes, shown classes + undecided) pixels under these thresholds, each one of `ODDS`."""
        shown = np.zeros(self.shown.shape[:2], int)
        for label, odds in minimum_odds.items():
            shown[:, labels.index(label)] = self.shown[:, labels.index(label), np.searchsorted(ODDS, odds)]
        return np.column_stack([shown, self.present - shown.sum(axis=1)])


class Verdicts(NamedTuple):
    """Each class is in one of the two, by label."""

    minimum_odds: dict[int, float]
    withheld: dict[int, str]  # With the reason.


def controls_risk(losses: np.ndarray) -> np.ndarray:
    """(thresholds,) whether conformal risk control allows each, from (patients, thresholds) losses in 0–1."""
    return losses.sum(axis=0) + 1 <= RISK * (len(losses) + 1) + 1e-9


def judge(
    patients: Sequence[Counts], classes: dict[int, str], roles: Roles, *, needed: int = GUARANTEE_PATIENTS
) -> Verdicts:
    """Each class's lowest safe threshold, or why it has none. Harmless ones need `needed` patients' evidence."""
    if reason := unstated_roles(classes, roles):
        return Verdicts({}, dict.fromkeys(classes, reason))
    verdicts, evidence = Verdicts({}, {}), _Evidence(patients, classes, roles)
    for label in classes:
        if reason := evidence.shortage(label, needed):
            verdicts.withheld[label] = reason
        elif (passed := evidence.supports(label)).any():
            step = max(passed.argmax(), np.searchsorted(ODDS, _LEAST_ODDS) if evidence.few else 0)
            verdicts.minimum_odds[label] = float(ODDS[step])
        else:
            verdicts.withheld[label] = "too often wrong, or too seldom found, on held-out patients"
    return verdicts


class _Evidence:
    def __init__(self, patients: Sequence[Counts], classes: dict[int, str], roles: Roles) -> None:
        self.classes, self.roles, self.labels, size = classes, roles, list(classes), len(classes)
        self.present = np.reshape([patient.present for patient in patients], (-1, size))
        self.shown = np.reshape([patient.shown for patient in patients], (-1, size, size, len(ODDS)))
        self.few = len(patients) < GUARANTEE_PATIENTS - 1

    def shortage(self, label: int, needed: int) -> str | None:
        """Why there are too few patients to judge a class, or None."""
        critical = with_role(Role.CRITICAL, self.roles)
        wanted = dict.fromkeys([label, *critical], _MIN_PATIENTS)
        if self.roles[label] == Role.HARMLESS:
            if not critical:
                return "the training data has no class that must not be missed, to test it against"
            wanted = dict.fromkeys(critical, needed) | {label: _MIN_PATIENTS}
        for other, count in wanted.items():
            if (found := int(np.count_nonzero(self.present[:, self.labels.index(other)]))) < count:
                return (
                    f"training needs {count - found} more patient{'s' * (count - found > 1)} "
                    f"with {self.classes[other]} ({found} of {count})"
                )
        return None

    def supports(self, label: int) -> np.ndarray:
        """(thresholds,) whether the class may be shown from each."""
        role = self.roles[label]
        peers = with_role(role, self.roles)
        lower = role == Role.HARMLESS or len(self.present) <= _TINY_COHORT
        passed = self._precision(label) >= (_LOWER_PRECISION if lower else _PRECISION)
        if self.few:
            passed &= self._shares(label, [label]).mean(axis=0) >= _SENSITIVITY
        harmed = with_role(Role.CRITICAL, self.roles)
        if role == Role.CRITICAL:
            harmed = with_role(Role.HARMLESS, self.roles)
        for other in harmed:
            if not len(harm := self._shares(other, [label])):
                continue
            passed &= harm.mean(axis=0) <= _MEAN_HARM[role] / len(peers)
            if self.few:
                passed &= harm.max(axis=0) <= _WORST_HARM
            if role == Role.HARMLESS:
                passed &= controls_risk(self._shares(other, peers))
        return passed

    def _shares(self, true: int, shown: list[int]) -> np.ndarray:
        """(patients who have `true`, thresholds) shares of it that are shown as any of `shown`."""
        row, columns = self.labels.index(true), [self.labels.index(label) for label in shown]
        having = self.present[:, row] > 0
        return self.shown[having, row][:, columns].sum(axis=1) / self.present[having, row, None]

    def _precision(self, label: int) -> np.ndarray:
        """Each patient's pixels weigh the same in all. Where nothing is shown, it is 0."""
        column = self.labels.index(label)
        weighted = (self.shown[:, :, column] / self.present.sum(axis=1)[:, None, None]).sum(axis=0)
        return weighted[column] / np.maximum(weighted.sum(axis=0), 1e-30)
