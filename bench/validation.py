"""The accuracy figures of docs/validation.md. The paper's network takes over half an hour on two cores."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cortimap.camera.cube import Cube
from cortimap.core.choices import Kind, Protocol
from cortimap.training.datasets.cohort import Capture, Cohort, Labelled
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.evaluation.evaluate import PLAIN, SHOWN, evaluate
from cortimap.training.metrics import KEY_METRICS
from cortimap.training.recipe import Recipe

from .common import DATA, print_table

# Two passes over the paper's 63,351 pixels, less its validation and test folds, in batches of 1,024.
PAPER_STEPS = {Protocol.WITHIN_PATIENT: 64, Protocol.UNSEEN_CAPTURE: 72}
FIGURES = (*KEY_METRICS, "tumour_shown_as_other", "healthy_shown_tumour", "dura_sensitivity")
FAST_KINDS = (Kind.SVM, Kind.FOREST, Kind.CNN_LIVE)


def score(
    cohort: Cohort, recipe: Recipe, protocol: Protocol, splits: int | None = None
) -> list[list[object]]:
    result = evaluate(cohort, [recipe], protocol, splits=splits).results[recipe.kind]
    name = f"{recipe.kind}, {recipe.steps} steps" if recipe.steps else recipe.kind
    summaries = {variant: result.summary(variant, cohort.bands) for variant in (PLAIN, SHOWN)}
    return [
        [name, f"{variant} {over}", *(summary[over].get(metric) for metric in FIGURES)]
        for variant, summary in summaries.items()
        for over in ("mean", "worst")
    ]


def show(title: str, models: list[list[list[object]]]) -> None:
    print_table(title, ["Model", "", *FIGURES], [row for rows in models for row in rows])


def indian_pines() -> Cohort:
    """Five stripes, taken in turn by two "patients". Labels near a seam are dropped, so no two patches meet."""
    values, truth = (np.load(DATA / "cubes" / f"Indian_pines_{part}.npy") for part in ("corrected", "gt"))
    cube = Cube.from_spectra(values.reshape(145, 145, 25, 8).mean(axis=3), None)
    stripe, place = np.divmod(np.arange(145), 29)
    clear = ((place >= 4) | (stripe == 0)) & ((place < 25) | (stripe == 4))
    classes = {label: f"crop {label}" for label in range(1, 17)}
    captures = []
    for name, side in (("a", 1), ("b", 0)):
        labels = (truth * (clear & (stripe % 2 == side))).astype(np.uint8)
        captures.append(Capture(name, name, Path(name), partial(Labelled, cube, labels), classes))
    return Cohort.survey(captures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part",
        choices=[*(protocol.value for protocol in Protocol if not protocol.is_taught), "indian-pines"],
    )
    parser.add_argument(
        "--cnn3d", type=Path, metavar="CHECKPOINTS", help="compare all kinds on the first split"
    )
    parser.add_argument("--kinds", type=Kind, nargs="+", default=FAST_KINDS)
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()
    pines = arguments.part == "indian-pines"
    cohort = indian_pines() if pines else read_cohort([DATA / "brain"])
    protocol = Protocol.UNSEEN_PATIENT if pines else Protocol(arguments.part)
    folds = None if arguments.part == Protocol.UNSEEN_PATIENT else 0  # Elsewhere only plain maps are quoted.
    if not arguments.cnn3d:
        show(
            arguments.part,
            [
                score(cohort, Recipe(kind, folds=folds, tune=arguments.tune), protocol)
                for kind in arguments.kinds
            ],
        )
        return
    paper = Recipe(Kind.CNN3D, folds=0, checkpoints=arguments.cnn3d)
    recipes = [
        paper,
        replace(paper, steps=PAPER_STEPS.get(protocol, 64)),
        *(Recipe(kind, folds=0) for kind in FAST_KINDS),
    ]
    show(f"{arguments.part}, first split", [score(cohort, recipe, protocol, 1) for recipe in recipes])


if __name__ == "__main__":
    main()
