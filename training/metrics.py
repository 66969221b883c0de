"""The paper's metrics (section 2.6) and ours, within a patient first and then across patients.

An undecided sample counts as wrong. A metric about a class that a patient lacks is None, and is left out.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from ..core.tissue import UNDECIDED, Role, Roles, brain_roles, find_label, with_role

Metrics = dict[str, float | None]

_OVERALL = ("overall_accuracy", "undecided", "decided_accuracy", "macro_f1")
_OF_CRITICAL = ("sensitivity", "precision", "dice", "specificity")
KEY_METRICS = (*_OVERALL, *(f"tumour_{name}" for name in _OF_CRITICAL), "tumour_shown_healthy")
_SCORE_BINS = 2000
_LOGIT_RANGE = 25.0
CONFIDENCE_BINS = 10


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts that add up over captures and folds, so that no per-pixel result is kept."""

    classes: dict[int, str]
    confusion: np.ndarray  # (true classes, shown classes + undecided)
    scores: np.ndarray  # (classes, others or itself, bins of the class's probability)
    reliability: np.ndarray  # (bins of confidence, count or right or summed confidence)

    @classmethod
    def of(
        cls,
        classes: dict[int, str],
        truth: np.ndarray,
        shown: np.ndarray,
        probabilities: Mapping[int, np.ndarray],
    ) -> Self:
        """`truth` and `shown` are labels. `probabilities` has an entry for each class that the model knows."""
        count = len(classes)
        index = np.full(UNDECIDED + 1, count)
        index[list(classes)] = np.arange(count)
        rows = index[truth]
        confusion = np.bincount(rows * (count + 1) + index[shown], minlength=count * (count + 1))
        table = np.stack([probabilities.get(label, np.zeros(len(truth))) for label in classes]).astype(
            np.float64
        )
        # Bins even in log-odds keep the order of probabilities near 0 and 1.
        odds = np.log(table + np.exp(-_LOGIT_RANGE)) - np.log(
            np.maximum(1 - table, 0) + np.exp(-_LOGIT_RANGE)
        )
        bins = np.clip((odds / _LOGIT_RANGE + 1) / 2 * _SCORE_BINS, 0, _SCORE_BINS - 1).astype(int)
        scores = [
            np.bincount((rows == n) * _SCORE_BINS + bins[n], minlength=2 * _SCORE_BINS) for n in range(count)
        ]
        confidence = table.max(axis=0)
        level = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
        sums = [
            np.bincount(level, w, CONFIDENCE_BINS) for w in (None, table.argmax(axis=0) == rows, confidence)
        ]
        return cls(
            classes, confusion.reshape(count, -1), np.reshape(scores, (count, 2, -1)), np.stack(sums, axis=1)
        )

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.classes,
            self.confusion + other.confusion,
            self.scores + other.scores,
            self.reliability + other.reliability,
        )

    @staticmethod
    def weighted_sums(tallies: Sequence["Tally"], weights: np.ndarray) -> list["Tally"]:
        """One sum for each row of (sums, tallies) `weights`."""
        parts = (
            np.tensordot(weights, np.array([getattr(tally, name) for tally in tallies], np.float64), 1)
            for name in ("confusion", "scores", "reliability")
        )
        return [Tally(tallies[0].classes, *sums) for sums in zip(*parts, strict=True)]

    def roc(self, index: int) -> tuple[np.ndarray, np.ndarray] | None:
        """False and true positive rates of one class against the rest, or None if either side is missing."""
        passed = np.pad(self.scores[index, :, ::-1], ((0, 0), (1, 0))).cumsum(axis=1)
        return (passed[0] / passed[0, -1], passed[1] / passed[1, -1]) if passed[:, -1].all() else None

    def metrics(self, *, bands: int | None = None, roles: Roles | None = None) -> Metrics:
        """Every figure by name, as a share from 0 to 1. Without `roles`, the brain table's hold."""
        confusion, total = self.confusion, self.confusion.sum()
        right, present, claimed = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)[:-1]
        false_alarms, misses = claimed - right, present - right
        rejections = total - present - false_alarms
        curves = [self.roc(index) for index in range(len(right))]
        by_class = {
            "accuracy": _ratios(right + rejections, np.full(len(right), total)),  # Equation 6.
            "sensitivity": _ratios(right, present),  # Equation 7.
            "specificity": _ratios(rejections, rejections + false_alarms),  # Equation 8.
            "error": _ratios(false_alarms + misses, np.full(len(right), total)),  # Equation 9.
            "ppv": _ratios(right, claimed),
            "npv": _ratios(rejections, rejections + misses),
            "f1": _ratios(2 * right, present + claimed),
            "auc": [None if curve is None else float(np.trapezoid(curve[1], curve[0])) for curve in curves],
        }
        by_class = {
            name: [v if n else None for v, n in zip(values, present, strict=True)]
            for name, values in by_class.items()
        }
        result: Metrics = {
            "overall_accuracy": _ratio(right.sum(), total),  # Equation 5.
            "undecided": _ratio(confusion[:, -1].sum(), total),
            "decided_accuracy": _ratio(right.sum(), claimed.sum()),
            "balanced_accuracy": mean_of(by_class["sensitivity"]),
            "macro_f1": mean_of(by_class["f1"]),
            **{name: mean_of(by_class[name]) for name in ("auc", "ppv", "npv", "specificity")},
            "calibration_error": _ratio(np.abs(self.reliability[:, 1] - self.reliability[:, 2]).sum(), total),
        }
        if bands:
            result["accuracy_per_band"] = _ratio(right.sum(), total * bands)
        for index, name in enumerate(self.classes.values()):
            result |= {f"{name}_{metric}": values[index] for metric, values in by_class.items()}
        result |= self._harm_metrics(brain_roles(self.classes) if roles is None else roles, result)
        return result | self._vessel_metrics()

    def _harm_metrics(self, roles: Roles, known: Metrics) -> Metrics:
        labels, result = list(self.classes), {}
        for label in with_role(Role.CRITICAL, roles):
            name, index = self.classes[label], labels.index(label)
            row = self.confusion[index]
            result |= {f"{name}_precision": known[f"{name}_ppv"], f"{name}_dice": known[f"{name}_f1"]}
            for other in with_role(Role.HARMLESS, roles):
                harmless, other_row = self.classes[other], self.confusion[labels.index(other)]
                result[f"{name}_shown_{harmless}"] = _ratio(row[labels.index(other)], row.sum())
                result[f"{harmless}_shown_{name}"] = _ratio(other_row[index], other_row.sum())
            result[f"{name}_shown_as_other"] = _ratio(row[:-1].sum() - row[index], row.sum())
        return result

    def _vessel_metrics(self) -> Metrics:
        def indices(*names: str) -> list[int]:
            labels = (find_label(name, self.classes) for name in names)
            return [list(self.classes).index(label) for label in labels if label is not None]

        result: Metrics = {}
        if len(vessels := indices("venous", "arterial")) == 2:
            among, present = self.confusion[np.ix_(vessels, vessels)], self.confusion[vessels].sum()
            result["blood_sensitivity"] = _ratio(among.trace(), present)  # Equation 10.
            result["merged_blood_sensitivity"] = _ratio(among.sum(), present)
            merged_right = self.confusion.trace() + among.sum() - among.trace()
            result["merged_blood_overall_accuracy"] = _ratio(merged_right, self.confusion.sum())
        return result


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _ratios(parts: np.ndarray, wholes: np.ndarray) -> list[float | None]:
    return [_ratio(part, whole) for part, whole in zip(parts, wholes, strict=True)]


def mean_of(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are not None, or None."""
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def mean_metrics(each: Sequence[Metrics]) -> Metrics:
    """Each figure's mean over the patients who have it."""
    return {name: mean_of(metrics[name] for metrics in each) for name in each[0]}


def worst_metrics(each: Sequence[Metrics]) -> Metrics:
    """Each figure's value in the patient who has it worst."""

    def worst(name: str) -> float | None:
        is_error = name == "undecided" or name.endswith("_error") or "_shown_" in name
        return (max if is_error else min)((v for m in each if (v := m[name]) is not None), default=None)

    return {name: worst(name) for name in each[0]}


def never_shown(tallies: Sequence[Tally]) -> list[str]:
    """The names of the classes that no scored pixel was shown as."""
    shown = np.sum([tally.confusion[:, :-1] for tally in tallies], axis=(0, 1))
    return [name for name, count in zip(tallies[0].classes.values(), shown, strict=True) if not count]


def key_metrics(metrics: Metrics) -> list[str]:
    """The names of the figures to lead with: the overall ones, and those about the critical classes."""
    critical = [name.removesuffix("_dice") for name in metrics if name.endswith("_dice")]
    names = [*_OVERALL, *(f"{name}_{figure}" for name in critical for figure in _OF_CRITICAL)]
    return [name for name in (*names, *(name for name in metrics if "_shown_" in name)) if name in metrics]


def hollow_figure(name: str, never: Sequence[str]) -> str | None:
    """Why a figure is perfect for no merit, given the classes that are `never` shown, or None."""
    for tissue in never:
        if name.endswith(f"_shown_{tissue}") or name == f"{tissue}_specificity":
            return f"{tissue} is never shown"
    return None


def confidence_intervals(each: Sequence[Metrics]) -> dict[str, tuple[float, float] | None]:
    """Student's 95% interval of the mean over patients, cut to 0–1. None for fewer than two."""
    intervals: dict[str, tuple[float, float] | None] = dict.fromkeys(each[0])
    for name in intervals:
        if len(values := np.array([m[name] for m in each if m[name] is not None])) > 1:
            half = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
            intervals[name] = max(float(values.mean() - half), 0.0), min(float(values.mean() + half), 1.0)
    return intervals


def accuracy_lines(title: str, mean: Metrics, worst: Metrics, never: Sequence[str] = ()) -> list[str]:
    """A title, and a line for each key figure with its worst patient."""
    names, lines = [name for name in key_metrics(mean) if mean[name] is not None], [f"{title}:"]
    for name in names:
        remark = hollow_figure(name, never) or f"worst patient {worst[name]:.3f}"
        lines.append(f"  {name.replace('_', ' '):{max(map(len, names))}} {mean[name]:.3f} ({remark})")
    return lines
