"""The report of `cortimap evaluate`."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ...core.choices import Protocol
from ...core.files import write_json
from ...core.tissue import label_names
from ...models.maps.colours import class_colours
from ..evaluation.changing import SETTLED_S, Outcome
from ..evaluation.evaluate import PLAIN, SHOWN, Evaluation, Result
from ..metrics import hollow_figure, key_metrics
from ..statistics import tissue_statistics
from .figures import lines_chart, reliability_chart, roc_chart, spectra_chart
from .page import Estimate, Page, Section, Table, confusion_table, title_of, write_page

_MORE_METRICS = (
    *("balanced_accuracy", "auc", "calibration_error", "accuracy_per_band"),
    *("blood_sensitivity", "merged_blood_sensitivity", "merged_blood_overall_accuracy"),
)
_CHARTED = ("overall_accuracy", "undecided", "_sensitivity", "_precision", "_shown_as_other")
_CLASS_METRICS = ("accuracy", "sensitivity", "specificity", "ppv", "error", "f1", "auc")
_PROTOCOLS = [
    [Protocol.UNSEEN_PATIENT, "each patient in turn, with all their captures", "no"],
    [
        Protocol.UNSEEN_CAPTURE,
        "each capture in turn (the paper's experiment B)",
        "if a patient has several captures",
    ],
    [Protocol.WITHIN_PATIENT, "a fifth of every capture's pixels (the paper's experiment A)", "yes"],
    [Protocol.TAUGHT, "each patient in turn, after clicks on their labelled pixels", "only the clicks"],
    [Protocol.CHANGING, "as taught; then the tissue moves and changes", "only the clicks"],
]


def write_report(folder: Path, evaluation: Evaluation) -> dict[str, Any]:
    """Write report.html with its tables and figures, and metrics.json. Returns the latter's content."""
    write_page(folder / "report.html", *report_page(evaluation))
    write_json(folder / "metrics.json", figures := evaluation.to_json())
    return figures


def report_page(evaluation: Evaluation) -> Page:
    """The report's title, warnings and sections."""
    figures = evaluation.to_json()
    sections = [_summary(evaluation, figures["kinds"]), _data(evaluation)]
    for name, result in evaluation.results.items():
        if evaluation.protocol == Protocol.TAUGHT:
            sections.append(_teaching(name, figures["kinds"][name], evaluation.clicks))
        if result.outcomes:
            sections.append(_changes(name, result.outcomes))
        sections += _details(name, evaluation, result, figures["kinds"][name])
    return Page(f"Evaluation: {evaluation.protocol}", _warnings(evaluation), sections)


def _warnings(evaluation: Evaluation) -> list[str]:
    cohort, warnings = evaluation.cohort, []
    if evaluation.leaks:
        leaks = " ".join(evaluation.leaks)
        warnings.append(f"This evaluation leaks, so it may overstate what a new patient would get. {leaks}")
    if any(capture.simulated for capture in cohort.captures):
        warnings.append("SIMULATED: these figures say nothing about real tissue.")
    if cohort.sparse:
        warnings.append(
            "Only labelled pixels have spectra here, and labels grown by spectral similarity are easier than a "
            "whole picture. Figures that use neighbours, as the shown map does, flatter."
        )
    return warnings


def _summary(evaluation: Evaluation, kinds: dict[str, Any]) -> Section:
    columns = {f"{name}, {variant}": kinds[name][variant] for name in kinds for variant in (SHOWN, PLAIN)}
    known = next(iter(columns.values()))["mean"]
    rows = [
        [title_of(metric), *(_mean_and_worst(figures, metric) for figures in columns.values())]
        for metric in (*key_metrics(known), *_MORE_METRICS)
        if metric in known
    ]
    text = [
        "“Shown” is the map that the product shows by default; “plain” is the most probable class of each pixel. "
        "An undecided pixel counts as wrong. Figures are averaged within a patient and then across patients, "
        "with 95% intervals across patients, and the worst patient. A class that a patient lacks is left out."
    ]
    protocols = [
        [f"{row[0]}{' (used here)' * (row[0] == evaluation.protocol)}", *row[1:]] for row in _PROTOCOLS
    ]
    return Section(
        "Summary",
        text,
        [Table(["Figure", *columns], rows), Table(["Protocol", "Tests on", "Leaks"], protocols, "Protocols")],
    )


def _mean_and_worst(figures: dict[str, Any], metric: str) -> Estimate | None:
    if (mean := figures["mean"][metric]) is None:
        return None
    if hollow := hollow_figure(metric, figures["never_shown"]):
        return Estimate(mean, remark=hollow)
    interval = figures["confidence_intervals"][metric]
    return Estimate(mean, interval[0], interval[1], figures["worst"][metric]) if interval else Estimate(mean)


def _data(evaluation: Evaluation) -> Section:
    cohort = evaluation.cohort
    labels, (statistics, _) = list(cohort.classes), tissue_statistics(cohort)
    rows = [[c.name, c.patient, *c.counts[labels].tolist()] for c in cohort.captures if c.counts is not None]
    positions, unit = (
        (np.arange(cohort.bands), "Band")
        if cohort.wavelengths is None
        else (cohort.wavelengths, "Wavelength (nm)")
    )
    spectra = spectra_chart(positions, unit, cohort.classes, statistics.means, statistics.spreads)
    table = Table(["Capture", "Patient", *cohort.classes.values()], rows, "Labelled pixels")
    return Section("Data", tables=[table], charts={"Mean normalised spectrum of each class": spectra})


def _metric_table(first_column: str, rows: dict[str, dict[str, Any]], caption: str) -> Table:
    metrics = key_metrics(next(iter(rows.values())))
    return Table(
        [first_column, *map(title_of, metrics)],
        [[name, *(row[m] for m in metrics)] for name, row in rows.items()],
        caption,
    )


def _changes(name: str, outcomes: list[Outcome]) -> Section:
    rows = [
        [
            trial.name,
            *np.max([one.excess for one in outcomes if one.trial == trial], axis=0).tolist(),
            ", ".join(one.patient for one in outcomes if one.trial == trial and not one.meets_targets)
            or None,
        ]
        for trial in dict.fromkeys(one.trial for one in outcomes)
    ]
    header = [
        *("Change", "Tumour shown healthy", "Healthy shown as tumour, while changing"),
        *("The same, once settled", "Accuracy lost, once settled", "Misses a target"),
    ]
    text = (
        "After teaching, each capture is played as a film in which it breathes, sags and turns, and one modelled "
        "change sets in. Each figure is the worst frame of the worst capture, less that of the same film without the "
        f"change. A change has settled {SETTLED_S:g} s after its end. Undecided counts as wrong."
    )
    return Section(f"{name}: tissue that changes", [text], [Table(header, rows)])


def _teaching(name: str, figures: dict[str, Any], clicks: int) -> Section:
    variants = {
        f"{clicks} per tissue" if v == SHOWN else v: figures[v] for v in figures if v not in (PLAIN, "folds")
    }
    means = {variant: summary["mean"] for variant, summary in variants.items()}
    cells = {
        variant: {metric: _mean_and_worst(summary, metric) for metric in summary["mean"]}
        for variant, summary in variants.items()
    }
    curve = {
        int(match[1]): mean
        for variant, mean in means.items()
        if (match := re.fullmatch(r"(\d+) per tissue", variant))
    }
    counts = sorted(curve := curve | {0: means["untaught"]})
    lines = {
        title_of(m): (counts, [curve[count][m] for count in counts])
        for m in key_metrics(curve[0])
        if m.endswith(_CHARTED)
    }
    return Section(
        f"{name}: teaching",
        ["Ten draws of clicks for each patient. Pixels within 10 of a click are not scored."],
        [_metric_table("Clicks", cells, "")],
        {"Accuracy against clicks": lines_chart("Clicks per tissue", "Mean over patients", lines)},
    )


def _details(name: str, evaluation: Evaluation, result: Result, figures: dict[str, Any]) -> list[Section]:
    tallies = {
        v: [sum(draws[1:], draws[0]) for draws in result.by_patient(v).values()] for v in (SHOWN, PLAIN)
    }
    tables = [_metric_table("Patient", figures[v]["patients"], f"By patient, {v}") for v in tallies]
    for variant in tallies:
        rows = [
            [
                tissue,
                *(_mean_and_worst(figures[variant], f"{tissue}_{m}") for m in _CLASS_METRICS),
            ]
            for tissue in evaluation.classes.values()
        ]
        tables.append(Table(["Class", *map(title_of, _CLASS_METRICS)], rows, f"By class, {variant}"))
    tables += [confusion_table(f"Confusion, {variant}", patients) for variant, patients in tallies.items()]
    tables.append(_folds(result.settings))
    charts = {
        f"ROC, {evaluation.headline}": roc_chart(tallies[evaluation.headline]),
        "Reliability": reliability_chart(tallies),
    }
    colours = class_colours(evaluation.classes)
    legend = {tissue: colours[label] for label, tissue in label_names(evaluation.classes).items()}
    maps = [Section(f"{name}: maps", galleries=result.pictures, legend=legend)] if result.pictures else []
    return [Section(f"{name}: details", tables=tables, charts=charts), *maps]


def _folds(settings: list[dict[str, Any]]) -> Table:
    """A column for each setting that some fold has a value for."""
    names = list(
        dict.fromkeys(name for fold in settings for name, value in fold.items() if value is not None)
    )

    def cell(value: Any) -> Any:
        if isinstance(value, dict):
            return ", ".join(f"{name} {item}" for name, item in value.items()) or "nothing is shown"
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    return Table(
        [*map(title_of, names)], [[cell(fold.get(name)) for name in names] for fold in settings], "Folds"
    )
