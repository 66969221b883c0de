"""The accuracy figures of docs/spectra.md. Ten minutes on two cores; over an hour with all kinds."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from cortimap.core.choices import SpectraKind
from cortimap.core.tissue import UNDECIDED
from cortimap.spectra.artefacts import without_air
from cortimap.spectra.axis import band_template, shifts
from cortimap.spectra.choices import Baseline, Scaling
from cortimap.spectra.preparation import Preparation, shared_axis
from cortimap.spectra.spectrum import Spectrum, technique_of
from cortimap.training.spectra.evaluation.confounding import confounders
from cortimap.training.spectra.evaluation.cross_validation import SplitResult, ValidationPlan, cross_validate
from cortimap.training.spectra.evaluation.scoring import Scores
from cortimap.training.spectra.recipe import SpectraRecipe
from cortimap.training.spectra.samples import Samples, read_labelled
from cortimap.training.spectra.train import train

from .common import DATA, print_table

# Each set's lowest wavenumber, and the baseline removal that the reference method gets.
SETS = {
    "ftir-brain": (None, Baseline.NONE),
    "raman-mouse-colon": (600, Baseline.NONE),
    "raman-saliva-covid": (None, Baseline.POLYNOMIAL),
}
KINDS = (SpectraKind.AUTO, SpectraKind.PCA_SVM, SpectraKind.PCA_LDA, SpectraKind.LDA, SpectraKind.LOGISTIC)
HEADER = ["Model", "Per spectrum", "Per subject", "Accuracy", "No grade", "Plain, per spectrum"]
UNCLEANED = {"despike": False, "align": False, "suppress_air": False}


def open_set(name: str) -> Samples:
    spectra, _ = read_labelled([DATA / "spectra" / "sets" / f"{name}.npz"], None)
    axis = shared_axis(spectra, SETS[name][0], None)
    return Samples.of(
        spectra, Preparation(low=axis[0], high=axis[-1], points=len(axis), technique=technique_of(spectra))
    )


def reference(samples: Samples, baseline: Baseline) -> Iterator[SplitResult]:
    """SNV, 20 principal components and LDA, in plain scikit-learn on the same folds."""
    values = samples.prepared(
        samples.resampling.model_copy(update={"baseline": baseline, "scaling": Scaling.SNV})
    )
    return fitted(samples, values, make_pipeline(PCA(20, random_state=0), LinearDiscriminantAnalysis()))


def fitted(samples: Samples, values: np.ndarray, model: Any) -> Iterator[SplitResult]:
    for split in ValidationPlan(repeats=1).splits(samples):
        rows = np.setdiff1d(np.arange(len(values)), split.test)
        labels = model.fit(values[rows], samples.labels[rows]).predict(values[split.test])
        yield SplitResult(split, model.predict_proba(values[split.test]), labels, labels, [], {})


def row(name: str, samples: Samples, outcomes: list[SplitResult]) -> list[object]:
    cells: list[object] = [name]
    for per_subject in (False, True):
        summary = Scores(samples, outcomes, plain=False, per_subject=per_subject).summary()
        low, high = summary["confidence_intervals"]["balanced_accuracy"]
        cells.append(f"{summary['figures']['balanced_accuracy']:.2f} ({low:.2f}–{high:.2f})")
    shown, plain = (
        Scores(samples, outcomes, plain=p, per_subject=False).total.metrics() for p in (False, True)
    )
    return [*cells, shown["overall_accuracy"], shown["undecided"], plain["balanced_accuracy"]]


def recipe_row(name: str, samples: Samples, kind: SpectraKind, steps: dict[str, bool]) -> list[object]:
    recipe = SpectraRecipe(kind, preparation_overrides=steps, image_steps=5)
    return row(name, samples, cross_validate(samples, recipe, ValidationPlan(repeats=1)))


def accuracy(name: str, kinds: Sequence[SpectraKind]) -> None:
    samples = open_set(name)
    rows = [row("reference", samples, list(reference(samples, SETS[name][1])))]
    rows += [recipe_row(kind, samples, kind, {}) for kind in kinds]
    rows.append(recipe_row("auto, uncleaned", samples, SpectraKind.AUTO, UNCLEANED))
    print_table(f"{name}: balanced accuracy on unseen subjects", HEADER, rows)


def disturbed(name: str) -> None:
    """The share of one fold's grades that change or are lost."""
    samples, random = open_set(name), np.random.default_rng(0)
    test = next(ValidationPlan().splits(samples)).test

    def ray(scan: Spectrum, shape: Sequence[float]) -> Spectrum:
        values, start = scan.values.copy(), random.integers(len(scan.values) - len(shape) + 1)
        values[start : start + len(shape)] += np.ptp(values) * np.array(shape)
        return replace(scan, values=values)

    changes = {
        "Ray on 1 point": partial(ray, shape=[1]),
        "on 3": partial(ray, shape=[1, 0.6, 0.2]),
        **{f"{shift:+} cm⁻¹": partial(moved, shift=shift) for shift in (3, -3, 8, 30)},
    }
    rows, scans = [], samples.scans_of(test)
    for title, steps in (("auto", {}), ("uncleaned", UNCLEANED)):
        recipe = SpectraRecipe(SpectraKind.AUTO, preparation_overrides=steps)
        grader = train(samples, recipe, np.setdiff1d(samples.usable, test))
        before = grader.assess(scans).shown
        after = (grader.assess(list(map(change, scans))).shown for change in changes.values())
        graded = before != UNDECIDED
        rows.append(
            [
                title,
                *(
                    f"{np.mean(a[graded] != before[graded]):.1%} ({np.mean(a[graded] == UNDECIDED):.1%})"
                    for a in after
                ),
            ]
        )
    print_table(f"{name}: grades changed or lost (lost)", ["Model", *changes], rows)


def moved(scan: Spectrum, shift: float) -> Spectrum:
    """The bands `shift` cm⁻¹ higher, on the same axis."""
    return replace(scan, values=np.interp(scan.wavenumbers - shift, scan.wavenumbers, scan.values))


def drift() -> None:
    """Saliva with each subject's drift swapped for another's, so that it says nothing about the class."""
    samples = open_set("raman-saliva-covid")
    values, step = samples.resampled.values, samples.resampling.step
    found = shifts(values, band_template(values[samples.usable], samples.labels[samples.usable], step), step)
    subjects, owner = np.unique(samples.subjects, return_inverse=True)
    own = np.array([np.median(found[samples.subjects == subject]) for subject in subjects])
    swaps = (np.random.default_rng(0).permutation(own) - own)[owner]
    swapped = Samples.of(
        [moved(scan, by) for (scan,), by in zip(samples.scans, swaps, strict=True)], samples.resampling
    )
    rows = [
        recipe_row(f"{title}, align {align}", data, SpectraKind.PCA_LDA, {"align": align})
        for title, data in (("As measured", samples), ("Swapped", swapped))
        for align in (False, True)
    ]
    print_table("Saliva and its drift, with pca-lda", HEADER, rows)
    print(*confounders(samples).values())


def vapour() -> None:
    """LDA in plain scikit-learn, on parts of the brain spectra."""
    samples = open_set("ftir-brain")
    values, axis = samples.resampled.values, samples.resampling.wavenumbers
    dry = without_air(values, axis)
    parts = {
        "As measured": values,
        "What suppression removes": (values - dry)[:, axis > 1300],
        "That, above 1750 cm⁻¹": (values - dry)[:, axis > 1750],
        "What it leaves": dry,
        "Below 1300 cm⁻¹": values[:, axis < 1300],
    }
    rows = [
        row(name, samples, list(fitted(samples, part, LinearDiscriminantAnalysis())))
        for name, part in parts.items()
    ]
    print_table("Where the brain spectra's classes differ", HEADER, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*SETS, "disturbed", "drift", "vapour"])
    parser.add_argument("--kind", action="append", type=SpectraKind, choices=list(SpectraKind))
    arguments = parser.parse_args()
    parts = {name: partial(accuracy, name, arguments.kind or KINDS) for name in SETS}
    parts |= {
        "disturbed": lambda: [disturbed(name) for name in SETS if "raman" in name],
        "drift": drift,
        "vapour": vapour,
    }
    for part in arguments.parts:
        parts[part]()


if __name__ == "__main__":
    main()
