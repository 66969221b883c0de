"""The report of `cortimap spectra evaluate`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ....core.files import write_json
from ....spectra.charts import explanation_chart
from ....spectra.preparation import shapes_of
from ....spectra.spectrum import CIRCUMSTANCES
from ...evaluation.evaluate import FORMAT_VERSION, PLAIN
from ...reports.figures import lines_chart, reliability_chart, roc_chart
from ...reports.page import Section, Table, confusion_table, title_of, with_interval, write_page
from ..evaluation.confounding import confounders
from ..evaluation.cross_validation import SplitResult
from ..evaluation.scoring import KEY_METRICS, PAPER_METRICS, Scores, aggregated_accuracy
from ..samples import Samples
from .peaks import describe

_CLASS_METRICS = ("sensitivity", "specificity", "ppv", "npv", "f1", "auc")
_TOO_GOOD = 0.99
_VIEWS = {"per_spectrum": (False, False), "per_subject": (False, True), "plain_per_spectrum": (True, False)}
_EXPLANATION = (
    "A spectrum that is saturated, empty or unlike the training data gets no grade, which counts as wrong; "
    "“plain” grades it all the same. Per subject, the probabilities of a subject's spectra of one class are "
    "averaged. The 95% intervals come from resampling subjects. Balanced accuracy is the mean recall; AUC, PPV, "
    "NPV and specificity are means over the classes too."
)


def write_report(
    folder: Path,
    samples: Samples,
    results: Mapping[str, Sequence[SplitResult]],
    header: dict[str, Any],
    steps: dict[str, Any],
) -> dict[str, Any]:
    """Write report.html and metrics.json, and return the latter's content. Every model is compared with the first."""
    scores = {
        name: {view: Scores(samples, outcomes, plain=p, per_subject=s) for view, (p, s) in _VIEWS.items()}
        for name, outcomes in results.items()
    }
    first = next(iter(results))
    kinds = {name: _figures(samples, results[name], views, scores[first]) for name, views in scores.items()}
    data, peaks = describe(samples, steps)
    sections = [
        _summary(kinds),
        *data,
    ]
    for name in kinds:
        sections += [
            _details(name, kinds[name], scores[name]),
            _reasons(name, kinds[name], samples, results[name]),
        ]
    confounded = confounders(samples)
    warnings = [*confounded.values(), *_unchecked(samples, kinds)]
    if header["leak"]:
        warnings.insert(
            0, f"This evaluation leaks, so it overstates what a new subject would get. {header['leak']}"
        )
    write_page(folder / "report.html", f"Spectra: {header['protocol']}", warnings, sections)
    figures = {
        "format_version": FORMAT_VERSION,
        **header,
        "confounded_with": list(confounded),
        "warnings": warnings,
        "mean": kinds[first]["mean"],
        "kinds": kinds,
        "peaks": peaks,
    }
    write_json(folder / "metrics.json", figures)
    return figures


def _figures(
    samples: Samples, outcomes: Sequence[SplitResult], views: dict[str, Scores], rival: dict[str, Scores]
) -> dict[str, Any]:
    spectra = views["per_spectrum"]
    figures = {
        "mean": spectra.mean_over_subjects(),
        **{view: scores.summary() for view, scores in views.items()},
    }
    figures |= {"over_folds": spectra.over_splits(), "folds": [outcome.settings for outcome in outcomes]}
    figures["misgraded"] = _misgraded(views["per_subject"])
    if views is not rival:
        figures["against_first"] = spectra.against(rival["per_spectrum"])
    each = [
        aggregated_accuracy(tally.confusion, np.isin(list(samples.classes), outcome.second_stage))
        for tally, outcome in zip(spectra.by_split, outcomes, strict=True)
        if outcome.second_stage
    ]
    for settings, outcome in zip(figures["folds"], outcomes, strict=True):
        settings["second_stage"] = [samples.classes[label] for label in outcome.second_stage]
    return figures | (
        {"cascade": {key: float(np.mean([e[key] for e in each])) for key in each[0]}} if each else {}
    )


def _unchecked(samples: Samples, kinds: dict[str, Any]) -> list[str]:
    """A warning if a figure is too good to believe, and nothing says how the spectra were measured."""
    best = max(
        figures["plain_per_spectrum"]["figures"]["balanced_accuracy"] or 0 for figures in kinds.values()
    )
    if best < _TOO_GOOD or any((samples.circumstance(field) != "").any() for field in CIRCUMSTANCES):
        return []
    return [
        f"A balanced accuracy of {best:.3f} is also what comes out where label and instrument are confounded. "
        "That could not be checked: add instrument, site and date to the label sheet."
    ]


def _misgraded(per_subject: Scores) -> list[dict[str, Any]]:
    """Each subject and class that was not always graded rightly, the worst first."""
    names = [*per_subject.total.classes.values(), "no grade"]
    found = [
        {
            "subject": subject,
            "class": names[truth],
            "tested": int(counts.sum()),
            "graded_as": {names[n]: int(count) for n, count in enumerate(counts) if count and n != truth},
        }
        for subject, tally in per_subject.by_subject.items()
        for truth, counts in enumerate(tally.confusion)
        if counts[truth] < counts.sum()
    ]
    return sorted(found, key=lambda entry: -sum(entry["graded_as"].values()) / entry["tested"])


def _reasons(
    name: str, figures: dict[str, Any], samples: Samples, outcomes: Sequence[SplitResult]
) -> Section:
    shapes, charts = shapes_of(samples.resampled.values[samples.usable]), {}
    for label, title in samples.classes.items():
        if supports := [outcome.explanations[label] for outcome in outcomes if label in outcome.explanations]:
            support, own = np.mean(supports, axis=0), shapes[samples.labels[samples.usable] == label]
            charts[f"What spoke for {title} in its rightly graded test spectra: the mean over the folds"] = (
                explanation_chart(
                    samples.resampling.wavenumbers,
                    own.mean(axis=0),
                    support / max(support.max(), 1e-12),
                    title,
                    "svg",
                )
            )
    choices = Counter(map(_settings_text, figures["folds"])).most_common()
    wrong = [
        [
            entry["subject"],
            entry["class"],
            ", ".join(f"{c} ({n} of {entry['tested']})" for c, n in entry["graded_as"].items()),
        ]
        for entry in figures["misgraded"]
    ]
    tables = [Table(["Preparation and model", "Folds"], choices, "What was chosen")]
    tables += [
        Table(["Subject", "Class", "Graded as, in so many tests"], wrong, "Misgraded subjects")
    ] * bool(wrong)
    return Section(
        f"{name}: why, and for whom it failed", ["No subject was misgraded."] * (not wrong), tables, charts
    )


def _settings_text(fold: dict[str, Any]) -> str:
    settings = [*fold.items(), *(item for stage in fold["stages"] for item in stage.items())]
    return ", ".join(
        key.replace("_", " ") + ("" if value is True else f" {value}")
        for key, value in settings
        if isinstance(value, str | int | float) and value and value != "none"
    )


def _cells(summary: dict[str, Any], names: Sequence[str]) -> list[Any]:
    return [with_interval(summary["figures"][name], summary["confidence_intervals"][name]) for name in names]


def _summary(kinds: dict[str, Any]) -> Section:
    def table(caption: str, metrics: Sequence[str], rows: dict[str, list[Any]]) -> Table:
        return Table(
            ["Model", *map(title_of, metrics)], [[name, *row] for name, row in rows.items()], caption
        )

    tables = [
        table(
            title_of(view),
            KEY_METRICS[:5],
            {name: _cells(k[view], KEY_METRICS[:5]) for name, k in kinds.items()},
        )
        for view in _VIEWS
    ]
    spread = {
        name: [None if mean is None else f"{mean:.3f} ± {sd:.3f}" for mean, sd in k["over_folds"].values()]
        for name, k in kinds.items()
    }
    tables.append(table("Per spectrum: mean ± standard deviation over the folds", PAPER_METRICS, spread))
    gaps = {
        name: [
            (g := k["against_first"].get(m)) and f"{g['difference']:+.3f} (p {g['p']:.3f})"
            for m in PAPER_METRICS
        ]
        for name, k in kinds.items()
        if "against_first" in k
    }
    if gaps:
        tables.append(
            table(f"Difference from {next(iter(kinds))}, on the same resampled subjects", PAPER_METRICS, gaps)
        )
    if stages := {name: list(k["cascade"].values()) for name, k in kinds.items() if "cascade" in k}:
        tables.append(table("Accuracy of cascades", ("first_stage", "second_stage", "aggregated"), stages))
    return Section("Summary", [_EXPLANATION], tables)


def _details(name: str, figures: dict[str, Any], views: dict[str, Scores]) -> Section:
    total = views["per_spectrum"].total
    rows = [
        [c, *_cells(figures["per_spectrum"], [f"{c}_{m}" for m in _CLASS_METRICS])]
        for c in total.classes.values()
    ]
    tables = [
        Table(["Class", *map(title_of, _CLASS_METRICS)], rows, "By class, per spectrum"),
        confusion_table("Confusion, per spectrum", [total]),
        confusion_table("Confusion, per subject", [views["per_subject"].total]),
    ]
    plain = views["plain_per_spectrum"].total
    charts = {"ROC": roc_chart([total]), "Reliability": reliability_chart({PLAIN: [plain]})}
    histories = [
        s[key] for fold in figures["folds"] for s in fold["stages"] if (key := "fitness_by_generation") in s
    ]
    if histories:
        curve = range(1, len(histories[0]) + 1), np.mean(histories, axis=0).tolist()
        charts["The genetic search"] = lines_chart(
            "Generation", "Best validation accuracy", {"mean over folds": curve}
        )
    return Section(name, tables=tables, charts=charts)
