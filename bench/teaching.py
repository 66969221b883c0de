"""The taught protocol, with settings chosen without the scored patient.

The shipped settings were chosen while looking at all three real patients. Here each patient is scored under the
settings that did best on the other two, which shows how much that flatters.
"""

import itertools
from unittest.mock import patch

import numpy as np

from cortimap.core.choices import Kind
from cortimap.models.maps.mapping import CalibratedModel, map_image
from cortimap.models.teaching import learning as teaching
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.datasets.folds import patient_folds
from cortimap.training.evaluation.clicks import Scenario, taught_models
from cortimap.training.metrics import KEY_METRICS, Metrics, mean_metrics
from cortimap.training.recipe import Recipe
from cortimap.training.scoring import tally_map
from cortimap.training.train import train

from .common import DATA, print_table

GRID = {"_RADIUS": (2, 4, 6), "_ROUNDS": (0, 2, 5), "_OWN_COVARIANCE": (0.4, 0.8)}


def main() -> None:
    cohort, rows = read_cohort([DATA / "brain"]), []
    patients = [
        (train(cohort.only(fold.training), Recipe(Kind.SVM)), fold.test[0].load())
        for fold in patient_folds(cohort, None, 0)
    ]

    def scores(clicks: int, settings: tuple[float, ...]) -> list[Metrics]:
        with patch.multiple(teaching, **dict(zip(GRID, settings, strict=True))):
            return [
                mean_metrics(
                    [
                        tally_map(
                            cohort.classes, map_image(CalibratedModel(model), labelled.cube), labels
                        ).metrics()
                        for model, labels in taught_models(base, labelled, Scenario(clicks), 0)
                    ]
                )
                for base, labelled in patients
            ]

    for clicks in (3, 1):
        table = [scores(clicks, settings) for settings in itertools.product(*GRID.values())]
        merit = np.array([[metrics["macro_f1"] for metrics in row] for row in table])
        chosen = (merit.sum(axis=1, keepdims=True) - merit).argmax(axis=0)
        mean = mean_metrics([table[best][patient] for patient, best in enumerate(chosen)])
        rows.append([clicks, *(mean[name] for name in KEY_METRICS)])
    print_table("Settings chosen by macro F1 on the other patients", ["Clicks", *KEY_METRICS], rows)


if __name__ == "__main__":
    main()
