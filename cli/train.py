from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.choices import BALANCE, MAX_PIXELS, Kind
from ..core.progress import showing_progress
from . import options
from .output import print_model, refuse_overwriting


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
    from ..api import training
    from ..api.data import read_labelled

    refuse_overwriting(out, *data, sensor)
    with showing_progress():
        labelled = read_labelled(data, sensor=sensor, matrix=matrix, classes=classes)
        model = training.train(
            labelled,
            kind,
            seed=seed,
            tune=tune,
            folds=folds,
            max_pixels=max_pixels,
            steps=steps,
            balance=balance,
            checkpoints=checkpoints,
        )
    model.save(out)
    print(f"{out}: {kind}, {labelled!r}")
    print_model(model.card)
