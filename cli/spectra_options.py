"""Options that the spectra commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..core.choices import Baseline, Scaling, SpectraKind
from ..core.errors import InputError, validated
from .options import TRAINING

if TYPE_CHECKING:
    from ..spectra.preparation import Preparation
    from ..spectra.spectrum import Spectrum
    from ..training.spectra.recipe import SpectraRecipe
    from ..training.spectra.samples import Samples

PREPARATION = "Preparation (by default, that of the kind's paper)"

Files = Annotated[list[Path], Argument(help="Instrument files, tables, or folders of them.")]
Data = Annotated[list[Path], Argument(help="Labelled tables, a label sheet, or a folder with labels.csv.")]
Labels = Annotated[Path | None, Option(help="A CSV of file,label,subject and, for replicates, sample.")]
Merge = Annotated[list[str] | None, Option(metavar="A,B", help="Classes that count as one. May be repeated.")]
Transmittance = Annotated[
    bool, Option("--transmittance", help="Tables hold transmittance, and do not say so.")
]

Low = Annotated[float | None, Option(help="Crop below this wavenumber.", rich_help_panel=PREPARATION)]
High = Annotated[float | None, Option(help="Crop above this wavenumber.", rich_help_panel=PREPARATION)]
Points = Annotated[int | None, Option(help="Resample to so many even steps.", rich_help_panel=PREPARATION)]
Median = Annotated[
    bool, Option("--median", help="Join a sample's replicate scans.", rich_help_panel=PREPARATION)
]
BaselineKind = Annotated[Baseline | None, Option(rich_help_panel=PREPARATION)]
Degree = Annotated[
    int | None, Option(help="Of the polynomial.", show_default="5", rich_help_panel=PREPARATION)
]
Derivative = Annotated[int | None, Option(help="0, 1 or 2.", rich_help_panel=PREPARATION)]
ScalingKind = Annotated[Scaling | None, Option(rich_help_panel=PREPARATION)]

Cascade = Annotated[
    bool, Option("--cascade", help="Two stages, as CLARA always has.", rich_help_panel=TRAINING)
]
SecondStage = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="The classes that the first stage pools and the second parts.",
        show_default="the two most confused",
        rich_help_panel=TRAINING,
    ),
]
Steps = Annotated[
    int, Option(min=1, help="Optimiser steps of ann, cnn and CLARA's first stage.", rich_help_panel=TRAINING)
]
ImageSteps = Annotated[
    int, Option(min=0, help="Fine-tuning steps of CLARA's second.", rich_help_panel=TRAINING)
]
Backbone = Annotated[
    str, Option(help="CLARA's image network: a hub name or a folder.", rich_help_panel=TRAINING)
]
Search = Annotated[
    bool, Option("--search", help="The genetic search, for fnn…, rnn and ftir-cnn.", rich_help_panel=TRAINING)
]
Individuals = Annotated[int, Option(min=2, rich_help_panel=TRAINING)]
Generations = Annotated[int, Option(min=1, rich_help_panel=TRAINING)]


def chosen_steps(given: dict[str, Any]) -> dict[str, Any]:
    kinds = {"baseline": Baseline, "degree": int, "derivative": int, "scaling": Scaling}
    return {name: kind(given[name]) for name, kind in kinds.items() if given.get(name) is not None}


def frame_for(spectra: list["Spectrum"], given: dict[str, Any]) -> "Preparation":
    """The axis that all the spectra cover."""
    from ..spectra.preparation import Preparation, shared_axis

    axis = shared_axis(spectra, given["low"], given["high"])
    points = len(axis) if given["points"] is None else given["points"]
    fields = {"low": axis[0], "high": axis[-1], "points": points, "median": given["median"]}
    validated(Preparation, fields | chosen_steps(given))
    return Preparation(**fields)


def read_all(files: list[Path], transmittance: bool) -> tuple[list["Spectrum"], bool]:
    """The spectra, and whether a file was bad. It is reported, and does not lose the others."""
    from ..core.progress import showing_progress, tracked
    from ..spectra.formats.files import entries
    from .output import report_error

    spectra, failed, found = [], False, entries(files)
    with showing_progress():
        for entry in tracked(found, "Reading", len(found)):
            try:
                spectra += entry.read(transmittance=transmittance)
            except InputError as error:
                report_error(error)
                failed = True
    return spectra, failed


def open_samples(given: dict[str, Any], known: Sequence[str] = ()) -> "Samples":
    from collections import Counter

    from ..training.spectra.samples import Samples, read_labelled

    spectra, unlisted = read_labelled(
        list(map(Path, given["data"])),
        given["labels"] and Path(given["labels"]),
        merged=[_names(group) for group in given["merge"] or ()],
        transmittance=given["transmittance"],
    )
    if unlisted:
        print(
            f"note: {len(unlisted)} file(s) are not in the label sheet and are left out, such as {min(unlisted)}"
        )
    samples = Samples.of(spectra, frame_for(spectra, given), known)
    for flag, count in Counter(filter(None, samples.resampled.flags)).items():
        print(f"note: {count} of {len(samples.labels)} left out of training, each because {flag}")
    return samples


def recipe_for(kind: SpectraKind, samples: "Samples", given: dict[str, Any]) -> "SpectraRecipe":
    from ..training.spectra.recipe import SpectraRecipe

    second_stage = tuple({samples.label_of(name) for name in _names(given["second_stage"] or "")})
    if len(second_stage) == 1:
        raise InputError(f"--second-stage is {given['second_stage']!r}; expected two classes or more")
    same = ("seed", "steps", "image_steps", "backbone", "search", "individuals", "generations")
    return SpectraRecipe(
        kind,
        steps_given=chosen_steps(given),
        cascade=given["cascade"] or bool(second_stage),
        second_stage=second_stage,
        checkpoints=given["checkpoints"] and Path(given["checkpoints"]),
        **{name: given[name] for name in same},
    )


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
