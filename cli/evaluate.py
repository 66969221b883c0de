from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.choices import CLICKS, Kind, Protocol
from ..core.progress import showing_progress
from . import options
from .option_groups import with_option_groups
from .recipe_options import RecipeOptions


@with_option_groups
def evaluate(
    data: options.Data,
    out: Annotated[Path, Option(help="The folder for report.html, metrics.json, tables and figures.")],
    kind: Annotated[
        list[Kind] | None, Option(help="A kind to train and score. Repeat it to compare.")
    ] = None,
    model: Annotated[
        list[Path] | None, Option(help="An existing model to score. Repeat it to compare.")
    ] = None,
    protocol: Protocol = Protocol.UNSEEN_PATIENT,
    plain: options.Plain = False,
    clicks: Annotated[
        int, Option(min=1, max=10, help="Per tissue, for the taught protocol's headline.")
    ] = CLICKS,
    splits: Annotated[int | None, Option(min=1, help="Run only so many of the protocol's folds.")] = None,
    scheduler: options.Scheduler = None,
    sensor: options.SensorFile = None,
    matrix: options.Matrix = None,
    classes: options.Classes = None,
    *,
    recipe: RecipeOptions,
) -> None:
    """Measure accuracy, and write a report."""
    from ..api import training
    from ..api.data import read_labelled
    from ..api.maps import load_model

    models = [load_model(path) for path in model or ()]
    out.mkdir(parents=True, exist_ok=True)
    with showing_progress():
        report = training.evaluate(
            read_labelled(data, sensor=sensor, matrix=matrix, classes=classes, plain=plain),
            kind or (),
            model=models,
            protocol=protocol,
            plain=plain,
            clicks=clicks,
            splits=splits,
            scheduler=scheduler,
            **vars(recipe),
        )
    print(repr(report), report.save(out), sep="\n")
