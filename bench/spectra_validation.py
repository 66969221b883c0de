"""The accuracy figures of docs/spectra.md. About half an hour on two cores."""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from cortimap.core.choices import Baseline, Scaling, SpectraKind
from cortimap.spectra.preparation import Preparation, shared_axis
from cortimap.training.spectra.evaluation.cross_validation import SplitResult, ValidationPlan, cross_validate
from cortimap.training.spectra.evaluation.scoring import Scores
from cortimap.training.spectra.recipe import SpectraRecipe
from cortimap.training.spectra.samples import Samples, read_labelled

from .common import DATA, print_table

# Each set's lowest wavenumber, and the baseline removal that the reference method gets.
SETS = {
    "ftir-brain": (None, Baseline.NONE),
    "raman-mouse-colon": (600, Baseline.NONE),
    "raman-saliva-covid": (None, Baseline.POLYNOMIAL),
}
CASCADES = (SpectraKind.PCA_SVM, SpectraKind.PCA_LDA, SpectraKind.LDA, SpectraKind.ANN, SpectraKind.CNN)


def open_set(name: str) -> Samples:
    spectra, _ = read_labelled([DATA / "spectra" / "sets" / f"{name}.npz"], None)
    axis = shared_axis(spectra, SETS[name][0], None)
    return Samples.of(spectra, Preparation(low=axis[0], high=axis[-1], points=len(axis)))


def reference(samples: Samples, baseline: Baseline) -> Iterator[SplitResult]:
    """SNV, 20 principal components and LDA, in plain scikit-learn on the same folds."""
    values = samples.prepared(
        samples.resampling.model_copy(update={"baseline": baseline, "scaling": Scaling.SNV})
    )
    for split in ValidationPlan().splits(samples):
        rows = np.setdiff1d(np.arange(len(values)), split.test)
        model = make_pipeline(PCA(20, random_state=0), LinearDiscriminantAnalysis())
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    recipes = [SpectraRecipe(kind, image_steps=5) for kind in SpectraKind]
    recipes += [SpectraRecipe(kind, cascade=True) for kind in CASCADES]
    searching = replace(SpectraRecipe(SpectraKind.FNN2), search=True, individuals=10, generations=5)
    for name in parser.parse_args().sets:
        samples = open_set(name)
        rows = [row("reference", samples, list(reference(samples, SETS[name][1])))]
        for recipe in (*recipes, searching):
            plan = ValidationPlan(repeats=3 if recipe.kind == SpectraKind.AUTO else 1)
            rows.append(
                row(
                    recipe.name + ", searched" * recipe.search, samples, cross_validate(samples, recipe, plan)
                )
            )
        header = ["Model", "Per spectrum", "Per subject", "Accuracy", "No grade", "Plain, per spectrum"]
        print_table(f"{name}: balanced accuracy on unseen subjects", header, rows)


if __name__ == "__main__":
    main()
