from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.choices import BALANCE, CLICKS, MAX_PIXELS, Kind, Protocol
from ..core.errors import InputError
from ..core.progress import showing_progress
from . import options
from .output import print_accuracy


def evaluate(
    data: options.Data,
    out: Annotated[Path, Option(help="The folder for report.html and metrics.json.")],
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
    tune: Annotated[
        bool, Option(help="Choose the SVM's C or the forest's depth; the paper does not.")
    ] = False,
    scheduler: options.Scheduler = None,
    sensor: options.SensorFile = None,
    matrix: options.Matrix = None,
    classes: options.Classes = None,
    folds: options.Folds = None,
    max_pixels: options.MaxPixels = MAX_PIXELS,
    steps: options.Steps = None,
    balance: options.Balance = BALANCE,
    checkpoints: options.Checkpoints = None,
    seed: options.Seed = 0,
) -> None:
    """Measure accuracy, and write a report."""
    from ..models.model import Model
    from ..training.datasets.discovery import read_cohort
    from ..training.evaluation import evaluate as evaluation
    from ..training.recipe import Recipe
    from ..training.reports.map_report import write_report

    subjects: list[Recipe | Model] = [
        *(
            Recipe(k, seed, tune, folds, max_pixels, steps=steps, balance=balance, checkpoints=checkpoints)
            for k in kind or ()
        ),
        *(Model.load(path) for path in model or ()),
    ]
    if not subjects:
        raise InputError("nothing to evaluate; expected --kind or --model")
    out.mkdir(parents=True, exist_ok=True)
    with showing_progress():
        cohort = read_cohort(
            data, sensor=options.open_sensor(sensor, matrix), class_table=classes, stacked=plain
        )
        result = evaluation.evaluate(
            cohort,
            subjects,
            protocol,
            plain=plain,
            clicks=clicks,
            splits=splits,
            seed=seed,
            scheduler=scheduler,
        )
    for name, figures in write_report(out, result)["kinds"].items():
        for variant in (evaluation.SHOWN, evaluation.PLAIN):
            summary = figures[variant]
            print_accuracy(f"{name}, {variant}", summary["mean"], summary["worst"], summary["never_shown"])
    for name, outcomes in ((name, one.outcomes) for name, one in result.results.items() if one.outcomes):
        print(
            f"{name}: {sum(one.meets_targets for one in outcomes)} of {len(outcomes)} changes meet the targets"
        )
        for one in (one for one in outcomes if not one.meets_targets):
            print(f"  not {one.patient}: {one.trial.name}")
    for leak in result.leaks:
        print(f"This evaluation leaks. {leak}")
    print(out / "report.html")
