"""The FTIR paper's look at the data: its peak table and its PCA biplot."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import signal, stats

from ....core.errors import InputError
from ....spectra.charts import WAVENUMBER
from ....spectra.choices import Baseline, Scaling, Technique
from ...reports.figures import chart, line_colours, spectra_chart
from ...reports.page import Section, Table
from ..classical.estimators import principal_components
from ..samples import Samples

_MOST_PEAKS = 12
_PROMINENCE = 0.02  # Of the highest peak.
_REACH_CM = 12.0  # How far a class's own peak may lie from the common one.


def describe(samples: Samples, steps: dict[str, Any]) -> tuple[list[Section], list[dict[str, Any]]]:
    """Return the report's sections on the data, and one record per peak, with positions in cm⁻¹.

    The baseline and scaling are the paper's, unless `steps` names others. Raman spectra are despiked.
    """
    steps = {"despike": samples.resampling.technique == Technique.RAMAN} | steps
    steps = (
        {"baseline": Baseline.RUBBER_BAND, "scaling": Scaling.MIN_MAX}
        | steps
        | {"derivative": 0, "align": False}
    )
    rows, axis = samples.usable, samples.resampling.wavenumbers
    if len(rows) < 4:
        raise InputError(f"{len(rows)} spectra are usable; expected at least 4")
    values, labels = samples.prepared(samples.resampling.model_copy(update=steps))[rows], samples.labels[rows]
    by_class = {label: values[labels == label] for label in np.unique(labels).tolist()}
    # One value per subject: their spectra are not independent, and would make every difference significant.
    subjects = {
        samples.classes[label]: np.array(
            [np.median(part[own == subject], axis=0) for subject in np.unique(own)]
        )
        for label, part in by_class.items()
        for own in [samples.subjects[rows][labels == label]]
    }
    places = _common_peaks(np.median(values, axis=0))
    table = list(_peak_table(subjects, axis, places))
    means, spreads = (
        {label: how(part, axis=0) for label, part in by_class.items()} for how in (np.mean, np.std)
    )
    charts = {
        "Mean spectrum of each class": spectra_chart(axis, WAVENUMBER, samples.classes, means, spreads),
        "PCA biplot, with the peaks' loadings": _biplot(samples, values, labels, places),
    }
    counts = [
        [
            name,
            len(samples.subjects_of(label)),
            int(own.sum()),
            int(own.sum() - np.sum(labels == label)),
        ]
        for label, name in samples.classes.items()
        for own in [samples.labels == label]
    ]
    unit = "subject" if samples.has_subjects else "sample"
    text = (
        f"Tested on one median spectrum per {unit} and class. A small Shapiro–Wilk p speaks against a normal "
        "distribution. Mann–Whitney's p is two-sided, and not corrected for the number of tests."
    )
    overview = Table(["Class", f"{unit.title()}s", "Spectra", "Flagged"], counts)
    return [
        Section("Data", tables=[overview], charts=charts),
        Section("Peaks", [text], _tables(table)),
    ], table


def _common_peaks(median: np.ndarray) -> np.ndarray:
    places, properties = signal.find_peaks(median, prominence=_PROMINENCE * np.ptp(median))
    return np.sort(places[np.argsort(-properties["prominences"])[:_MOST_PEAKS]])


def _peak_table(
    subjects: dict[str, np.ndarray], axis: np.ndarray, places: np.ndarray
) -> Iterator[dict[str, Any]]:
    medians = {name: np.median(values, axis=0) for name, values in subjects.items()}
    for place in places:
        near = np.flatnonzero(np.abs(axis - axis[place]) <= _REACH_CM)
        # Heights are read at one place for all: each class's own maximum would favour a difference.
        heights = {name: values[:, place].astype(np.float64) for name, values in subjects.items()}
        classes = {
            name: {
                "position": float(axis[near[medians[name][near].argmax()]]),
                "mean": float(own.mean()),
                "sd": float(own.std(ddof=1)) if len(own) > 1 else None,
                "shapiro_wilk_p": float(stats.shapiro(own[:5000]).pvalue)
                if len(own) > 2 and np.ptp(own)
                else None,
            }
            for name, own in heights.items()
        }
        tests: Any = {
            f"{a} / {b}": stats.mannwhitneyu(heights[a], heights[b])
            for a, b in itertools.combinations(heights, 2)
        }
        p = {pair: float(test.pvalue) if np.isfinite(test.pvalue) else None for pair, test in tests.items()}
        yield {"wavenumber": float(axis[place]), "classes": classes, "mann_whitney_p": p}


def _tables(peaks: list[dict[str, Any]]) -> list[Table]:
    if not peaks:
        return []
    names, pairs = list(peaks[0]["classes"]), list(peaks[0]["mann_whitney_p"])
    cells = {
        "Height ± SD (own peak's position)": lambda c: (
            f"{c['mean']:.3f} ± {c['sd'] or 0:.3f} ({c['position']:.0f})"
        ),
        "Shapiro–Wilk p": lambda c: c["shapiro_wilk_p"],
    }
    tables = [
        Table(
            ["cm⁻¹", *names],
            [[round(p["wavenumber"]), *map(cell, p["classes"].values())] for p in peaks],
            caption,
        )
        for caption, cell in cells.items()
    ]
    tests = [[round(peak["wavenumber"]), *peak["mann_whitney_p"].values()] for peak in peaks]
    return [*tables, Table(["cm⁻¹", *pairs], tests, "Mann–Whitney p")]


def _biplot(samples: Samples, values: np.ndarray, labels: np.ndarray, places: np.ndarray) -> bytes:
    pca = principal_components(values, 2, 0)
    scores, loadings = pca.transform(values), pca.components_.T[places]
    loadings = loadings * 0.8 * np.abs(scores).max(axis=0).min() / np.abs(loadings).max(initial=1e-12)
    names = (
        f"F{number} ({share:.1%} of the variance)"
        for number, share in enumerate(pca.explained_variance_ratio_, 1)
    )
    with chart(*names, size=(5.4, 3.6)) as result:
        for label, name in samples.classes.items():
            colour = line_colours(samples.classes)[label]
            result.axes.scatter(*scores[labels == label].T, s=7, color=colour, alpha=0.6, lw=0, label=name)
        for place, tip in zip(places, loadings, strict=True):
            result.axes.plot([0, tip[0]], [0, tip[1]], color="0.2", lw=0.6)
            result.axes.annotate(f"{samples.resampling.wavenumbers[place]:.0f}", tip, fontsize=7)
    return result.svg
