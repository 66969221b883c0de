"""The guarantee on simulated cohorts: each trains a model, which is then scored on patients of its own."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.simulation.scene import Scene, simulated_sensor
from cortimap.core.choices import Kind
from cortimap.core.tissue import BRAIN_CLASSES
from cortimap.models.maps.mapping import CalibratedModel, map_image
from cortimap.models.model import Model
from cortimap.training.datasets.cohort import Capture, Cohort, Labelled
from cortimap.training.metrics import Metrics, mean_metrics
from cortimap.training.recipe import Recipe
from cortimap.training.scoring import tally_map
from cortimap.training.train import train

from .common import print_table

FRAME_SHAPE = (300, 400)
NEW_PATIENTS = 25
FIGURES = ("healthy_sensitivity", "tumour_shown_as_other", "healthy_shown_tumour", "decided_accuracy")


def patients(seeds: range, variation: float) -> list[Capture]:
    sensor, captures = simulated_sensor(), []
    camera = Scene(sensor, 0, frame_shape=FRAME_SHAPE)
    calibration = Calibration(sensor, camera.reference("white"), camera.reference("dark"))
    for seed in seeds:
        scene = Scene(sensor, seed, frame_shape=FRAME_SHAPE, variation=variation)
        read = partial(Labelled, calibration.to_cube(scene.render()), scene.labels())
        captures.append(Capture(str(seed), str(seed), Path(str(seed)), read, BRAIN_CLASSES))
    return captures


def scores(model: Model, captures: list[Capture]) -> list[Metrics]:
    return [
        tally_map(model.card.classes, map_image(CalibratedModel(model), cube), labels).metrics()
        for cube, labels in (capture.load() for capture in captures)
    ]


def row(cohorts: list[list[Metrics]]) -> list[object]:
    means = [mean_metrics(cohort) for cohort in cohorts]
    missed = np.array([[patient["tumour_shown_healthy"] for patient in cohort] for cohort in cohorts], float)
    by_cohort = missed.mean(axis=1)
    return [
        sum(bool(mean["healthy_sensitivity"]) for mean in means),
        *(by_cohort.mean(), by_cohort.std(ddof=1) / np.sqrt(len(cohorts)), by_cohort.max(), missed.max()),
        *(mean_metrics(means)[name] for name in FIGURES),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", type=Kind, default=Kind.SVM)
    parser.add_argument("--sizes", type=int, nargs="+", default=[5, 20, 30, 60])
    parser.add_argument("--cohorts", type=int, default=20)
    parser.add_argument("--variation", type=float, default=1.0)
    parser.add_argument("--max-pixels", type=int, default=20_000)
    arguments = parser.parse_args()
    recipe, results = (
        Recipe(arguments.kind, max_pixels=arguments.max_pixels),
        {n: [] for n in arguments.sizes},
    )
    for first in range(10_000, 10_000 * (arguments.cohorts + 1), 10_000):
        captures = patients(range(first, first + NEW_PATIENTS + max(results)), arguments.variation)
        for size, cohorts in results.items():
            model = train(Cohort.survey(captures[NEW_PATIENTS:][:size]), recipe)
            cohorts.append(scores(model, captures[:NEW_PATIENTS]))
    print_table(
        f"{arguments.kind}, {arguments.cohorts} cohorts, each scored on {NEW_PATIENTS} new patients",
        ["Patients", "Show healthy", "Missed", "Its error", "Worst cohort", "Worst patient", *FIGURES],
        [[size, *row(cohorts)] for size, cohorts in results.items()],
    )


if __name__ == "__main__":
    main()
