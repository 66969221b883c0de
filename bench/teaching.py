"""The teaching figures of docs/validation.md that `cortimap evaluate` does not give."""

import argparse
import itertools
from unittest.mock import patch

import numpy as np

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.cube import Cube
from cortimap.camera.formats.images import read_image
from cortimap.camera.formats.sensors import read_sensor
from cortimap.core.choices import CLICKS, Kind
from cortimap.core.tissue import BRAIN_CLASSES
from cortimap.models.maps.mapping import CalibratedModel, map_image
from cortimap.models.model import Model
from cortimap.models.teaching import learning as teaching
from cortimap.models.teaching.blank import blank_model
from cortimap.training.datasets.cohort import Labelled
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.datasets.folds import patient_folds
from cortimap.training.datasets.manifest import read_labels
from cortimap.training.evaluation.clicks import Scenario, taught_models
from cortimap.training.metrics import Metrics, mean_metrics, worst_metrics
from cortimap.training.recipe import Recipe
from cortimap.training.scoring import tally_map
from cortimap.training.train import train

from .common import DATA, print_table

GRID = {
    "_REGIONAL_WEIGHT": (0, 5),
    "_VESSEL_PRIOR": (0.4, 1),
    "_SHARPNESS": (1.5, 2.5),
    "_CRITICAL_ODDS": (1, 1.15, 1.6),
}
FIGURES = (
    "overall_accuracy",
    "tumour_sensitivity",
    "tumour_precision",
    "tumour_dice",
    "tumour_shown_healthy",
)
USUAL = Scenario(CLICKS)

Patients = list[tuple[Model, Labelled]]  # Each with a base model that was trained on the others.


def score(model: Model, labelled: Labelled) -> Metrics:
    classes = {
        label: BRAIN_CLASSES[label]
        for label in {*model.card.classes, *np.unique(labelled.labels).tolist()} - {0}
    }
    return tally_map(
        dict(sorted(classes.items())), map_image(CalibratedModel(model), labelled.cube), labelled.labels
    ).metrics()


def scores(patients: Patients, scenario: Scenario = USUAL) -> list[Metrics]:
    return [
        mean_metrics(
            [
                score(model, Labelled(own.cube, labels))
                for model, labels in taught_models(base, own, scenario, 0)
            ]
        )
        for base, own in patients
    ]


def show(title: str, rows: dict[str, list[Metrics]]) -> None:
    def cells(each: list[Metrics]) -> list[str]:
        mean, worst = mean_metrics(each), worst_metrics(each)
        return ["–" if mean[name] is None else f"{mean[name]:.3f} ({worst[name]:.2f})" for name in FIGURES]

    print_table(
        f"{title}: mean (worst)", ["", *FIGURES], [[name, *cells(each)] for name, each in rows.items()]
    )


def whole_frames(patients: Patients, names: list[str], *, stacked: bool) -> Patients:
    folder = DATA / "captures"
    calibration = Calibration.from_files(
        read_sensor(folder / "sensor.csv"), folder / "white.tif", folder / "dark.tif"
    )
    result = []
    for (base, _), name in zip(patients, names, strict=True):
        frame = read_image(folder / "frames" / f"{name}.tif")
        cube = calibration.to_cube(frame, stacked=stacked)
        result.append(
            (base, Labelled(cube, read_labels(folder / "labels" / f"{name}.png", None) * cube.readable))
        )
    return result


def without_model(patients: Patients) -> Patients:
    return [(blank_model(own.cube.bands, own.cube.wavelengths), own) for _, own in patients]


def on_labelled_pixels(patients: Patients) -> list[Metrics]:
    """Taught on the whole frame, but shown only the pixels whose spectra are their own."""
    result = []
    for base, (cube, truth) in patients:
        own = Cube.from_spectra(cube.spectra * (truth > 0)[..., None], cube.wavelengths)
        draws = taught_models(base, Labelled(cube, truth), USUAL, 0)
        result.append(mean_metrics([score(model, Labelled(own, labels)) for model, labels in draws]))
    return result


def on_other_patients(patients: Patients) -> list[Metrics]:
    return [
        score(model, other)
        for (base, own), (_, other) in itertools.permutations(patients, 2)
        for model, _ in taught_models(base, own, USUAL, 0)
    ]


def with_settings_of_the_others(patients: Patients) -> list[Metrics]:
    """The shipped settings were chosen while looking at all three patients. This shows how much that flatters."""
    table = []
    for settings in itertools.product(*GRID.values()):
        with patch.multiple(teaching, **dict(zip(GRID, settings, strict=True))):
            table.append(scores(patients))
    merit = np.array(
        [[(m["tumour_dice"] or 0) - (m["tumour_shown_healthy"] or 0) for m in row] for row in table]
    )
    chosen = (merit.sum(axis=1, keepdims=True) - merit).argmax(axis=0)
    return [table[best][patient] for patient, best in enumerate(chosen)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--settings", action="store_true", help="also choose settings without the scored patient"
    )
    cohort, settings = read_cohort([DATA / "brain"]), parser.parse_args().settings
    folds = patient_folds(cohort, None, 0)
    patients = [(train(cohort.only(fold.training), Recipe(Kind.SVM)), fold.test[0].load()) for fold in folds]
    stacked, aligned = (
        whole_frames(patients, [f.test[0].name for f in folds], stacked=s) for s in (True, False)
    )
    rows = {
        "Labelled pixels": scores(patients),
        **{
            f"{more} more healthy": scores(patients, Scenario(CLICKS, more_harmless=more))
            for more in (3, 10, 40)
        },
        "Whole frames": scores(aligned),
        "No trained model": scores(without_model(patients)),
        "No trained model, whole frames": scores(without_model(aligned)),
        "No trained model, another patient": on_other_patients(without_model(aligned)),
        "Whole frames, 40 more healthy": scores(aligned, Scenario(CLICKS, more_harmless=40)),
        "Whole frames, stacked": scores(stacked),
        "Taught on those, shown labelled pixels": on_labelled_pixels(stacked),
        "Another patient": on_other_patients(patients),
        "Another patient, whole frames": on_other_patients(aligned),
    }
    if settings:
        rows["Settings chosen on the others"] = with_settings_of_the_others(patients)
    show(f"{CLICKS} clicks per tissue", rows)


if __name__ == "__main__":
    main()
