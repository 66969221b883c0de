from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.choices import Kind
from ..core.progress import showing_progress
from . import options
from .option_groups import with_option_groups
from .output import print_model, refuse_overwriting
from .recipe_options import RecipeOptions


@with_option_groups
def train(
    data: options.Data,
    kind: Annotated[Kind, Option(help="The kind of model.")],
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    sensor: options.SensorFile = None,
    matrix: options.Matrix = None,
    classes: options.Classes = None,
    *,
    recipe: RecipeOptions,
) -> None:
    """Train a model. With --sensor, on the bands that the data shares with that sensor."""
    from ..api import training
    from ..api.data import read_labelled

    refuse_overwriting(out, *data, sensor)
    with showing_progress():
        labelled = read_labelled(data, sensor=sensor, matrix=matrix, classes=classes)
        model = training.train(labelled, kind, **vars(recipe))
    model.save(out)
    print(f"{out}: {kind}, {labelled!r}")
    print_model(model.card)
