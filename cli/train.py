from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.choices import BALANCE, MAX_PIXELS, Kind
from ..core.progress import showing_progress
from . import options
from .output import print_accuracy, refuse_overwriting


def train(
    data: options.Data,
    kind: Annotated[Kind, Option(help="The kind of model.")],
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    sensor: options.SensorFile = None,
    matrix: options.Matrix = None,
    classes: options.Classes = None,
    tune: Annotated[
        bool, Option("--tune", help="Choose the SVM's C or the forest's depth by cross-validation.")
    ] = False,
    folds: options.Folds = None,
    max_pixels: options.MaxPixels = MAX_PIXELS,
    steps: options.Steps = None,
    balance: options.Balance = BALANCE,
    checkpoints: options.Checkpoints = None,
    seed: options.Seed = 0,
) -> None:
    """Train a model. With --sensor, on the bands that the data shares with that sensor."""
    from ..core.files import write_whole
    from ..models.maps.summary import evidence_notes
    from ..training import train as training
    from ..training.datasets.discovery import read_cohort
    from ..training.recipe import Recipe

    refuse_overwriting(out, *data, sensor)
    recipe = Recipe(
        kind, seed, tune, folds, max_pixels, steps=steps, balance=balance, checkpoints=checkpoints
    )
    with showing_progress():
        cohort = read_cohort(data, sensor=options.open_sensor(sensor, matrix), class_table=classes)
        model = training.train(cohort, recipe)
    write_whole(out, model.content)
    print(
        f"{out}: {kind}, {cohort.bands} bands, {cohort.counts.sum():,} pixels of {len(cohort.patients)} patient(s)"
    )
    if accuracy := model.card.accuracy:
        print_accuracy("On unseen patients, as shown", accuracy.shown, accuracy.worst, accuracy.never_shown)
        print_accuracy("On unseen patients, plain", accuracy.plain, accuracy.worst_plain)
    for note in evidence_notes(model.card):
        print(f"note: {note}")
