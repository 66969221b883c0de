"""Training, importing and scoring models."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

import onnx

from ..core.choices import CLICKS, BandAxis, Kind, Protocol
from ..core.errors import InputError
from ..training import importing
from ..training import train as training
from ..training.evaluation import evaluate as evaluation
from ..training.metrics import accuracy_lines
from ..training.recipe import Recipe
from .cubes import FilePath
from .data import Data, read_labelled
from .maps import Model, load_model

E = TypeVar("E", bound=StrEnum)


class TrainingOptions(TypedDict, total=False):
    """As the options of `cortimap train` with these names."""

    seed: int
    tune: bool
    folds: int | None
    max_pixels: int
    steps: int | None
    balance: float
    checkpoints: Path | None


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `evaluate` measured."""

    evaluation: evaluation.Evaluation

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """As metrics.json: `mean`, `worst` and `patients` of the first model, and all of them under `kinds`."""
        return self.evaluation.to_json()

    def save(self, folder: FilePath) -> Path:
        """Write report.html, metrics.json, the tables as CSV and the figures as SVG. Returns the page's path."""
        from ..training.reports.map_report import write_report

        write_report(Path(folder), self.evaluation)
        return Path(folder) / "report.html"

    def __repr__(self) -> str:
        lines = []
        for name, figures in self.metrics["kinds"].items():
            for variant in (evaluation.SHOWN, evaluation.PLAIN):
                summary = figures[variant]
                lines += accuracy_lines(
                    f"{name}, {variant}", summary["mean"], summary["worst"], summary["never_shown"]
                )
        for name, result in self.evaluation.results.items():
            if outcomes := result.outcomes:
                missed = [
                    f"  not {one.patient}: {one.trial.name}" for one in outcomes if not one.meets_targets
                ]
                lines += [
                    f"{name}: {len(outcomes) - len(missed)} of {len(outcomes)} changes meet the targets",
                    *missed,
                ]
        return "\n".join([*lines, *(f"This evaluation leaks. {leak}" for leak in self.evaluation.leaks)])

    def _repr_html_(self) -> str:
        from ..training.reports.map_report import report_page

        page = html.escape(
            report_page(self.evaluation).html()
        )  # In a frame, so that its styles stay its own.
        style = "width: 100%; height: 44rem; border: 0; background: white"
        return f'<iframe sandbox srcdoc="{page}" style="{style}"></iframe>'


def train(
    data: Data, kind: str | None = None, *, estimator: Any = None, **options: Unpack[TrainingOptions]
) -> Model:
    """A model of one `kind` (by default an SVM), or from a scikit-learn `estimator`, of which a copy is fitted."""
    if kind is not None and estimator is not None:
        raise InputError("expected a kind or an estimator, not both")
    recipe = Recipe(_choice(Kind, kind or Kind.SVM), estimator=estimator, **options)
    return Model(training.train(read_labelled(data).cohort, recipe))


def evaluate(
    data: Data,
    kind: str | Sequence[str] = (),
    *,
    estimator: Any = None,
    model: FilePath | Model | Sequence[FilePath | Model] = (),
    protocol: str = Protocol.UNSEEN_PATIENT,
    plain: bool = False,
    clicks: int = CLICKS,
    splits: int | None = None,
    scheduler: str | None = None,
    **options: Unpack[TrainingOptions],
) -> Report:
    """Score each `kind` and scikit-learn `estimator`, fitted afresh in every fold, and each `model` as it is.

    Each of the three may be a list, to compare.
    """
    estimators = estimator if isinstance(estimator, list) else [] if estimator is None else [estimator]
    models = [model] if isinstance(model, str | PathLike | Model) else model
    subjects = [
        *(Recipe(_choice(Kind, one), **options) for one in ([kind] if isinstance(kind, str) else kind)),
        *(Recipe(estimator=one, for_a_file=False, **options) for one in estimators),
        *((one if isinstance(one, Model) else load_model(one)).file for one in models),
    ]
    if not subjects:
        raise InputError("nothing to evaluate; expected --kind or --model")
    return Report(
        evaluation.evaluate(
            read_labelled(data, plain=plain).cohort,
            subjects,
            _choice(Protocol, protocol),
            plain=plain,
            clicks=clicks,
            splits=splits,
            seed=options.get("seed", 0),
            scheduler=scheduler,
        )
    )


def import_model(
    source: FilePath | onnx.ModelProto,
    data: Data,
    *,
    trained_on: Sequence[str] = (),
    outputs: Sequence[str] | None = None,
    band_axis: str | None = None,
    logits: bool = False,
) -> Model:
    """An ONNX model of pixels, patches or pictures, with the classes and statistics of `data`. As `cortimap import`."""
    return Model(
        importing.import_model(
            source if isinstance(source, onnx.ModelProto) else Path(source),
            read_labelled(data).cohort,
            trained_on=[trained_on] if isinstance(trained_on, str) else [str(one) for one in trained_on],
            outputs=outputs,
            band_axis=None if band_axis is None else _choice(BandAxis, band_axis),
            logits=logits,
        )
    )


def _choice(choices: type[E], name: str) -> E:
    if name not in list(choices):
        raise InputError(f"unknown {choices.__name__.lower()} {name!r}; expected one of {', '.join(choices)}")
    return choices(name)
