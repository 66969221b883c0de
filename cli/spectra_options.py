"""Options that the spectra commands share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..core.choices import Baseline, Scaling
from ..core.errors import InputError, validated
from ..training.spectra.recipe import SpectraRecipe
from .options import TRAINING

if TYPE_CHECKING:
    from ..spectra.preparation import Preparation
    from ..spectra.spectrum import Spectrum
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


@dataclass(frozen=True)
class PreparationOptions:
    """None where the user chose nothing."""

    low: float | None
    high: float | None
    points: int | None
    median: bool
    baseline: Baseline | None
    degree: int | None
    derivative: int | None
    scaling: Scaling | None

    @property
    def overrides(self) -> dict[str, Any]:
        """The fields of `Preparation` after resampling that the user chose, by name."""
        names = ("baseline", "degree", "derivative", "scaling")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def resampling(self, spectra: list["Spectrum"]) -> "Preparation":
        """Return the preparation that only puts `spectra` on the axis that they all cover."""
        from ..spectra.preparation import Preparation, shared_axis

        axis = shared_axis(spectra, self.low, self.high)
        points = len(axis) if self.points is None else self.points
        fields = {"low": axis[0], "high": axis[-1], "points": points, "median": self.median}
        validated(Preparation, fields | self.overrides)
        return Preparation(**fields)


def read_all(files: list[Path], transmittance: bool) -> tuple[list["Spectrum"], bool]:
    """Return the spectra, and whether a file was bad. A bad file is reported, and does not lose the others."""
    from ..core.progress import showing_progress, tracked
    from ..spectra.formats.files import find_files
    from .output import report_error

    spectra, failed, found = [], False, find_files(files)
    with showing_progress():
        for entry in tracked(found, "Reading", len(found)):
            try:
                spectra += entry.read(transmittance=transmittance)
            except InputError as error:
                report_error(error)
                failed = True
    return spectra, failed


def open_samples(
    data: list[Path],
    labels: Path | None,
    merge: list[str] | None,
    transmittance: bool,
    preparation: PreparationOptions,
    known: Sequence[str] = (),
) -> "Samples":
    """Return the labelled spectra on one axis, and print what is left out. `known` are a model's classes."""
    from collections import Counter

    from ..training.spectra.samples import Samples, read_labelled

    merged = [_names(group) for group in merge or ()]
    spectra, unlisted = read_labelled(data, labels, merged=merged, transmittance=transmittance)
    if unlisted:
        print(
            f"note: {len(unlisted)} file(s) are not in the label sheet and are left out, such as {min(unlisted)}"
        )
    samples = Samples.of(spectra, preparation.resampling(spectra), known)
    for flag, count in Counter(filter(None, samples.resampled.flags)).items():
        print(f"note: {count} of {len(samples.labels)} left out of training, each because {flag}")
    return samples


def with_second_stage(recipe: SpectraRecipe, samples: "Samples", names: str | None) -> SpectraRecipe:
    """Return `recipe` as a cascade whose second stage parts the classes in `names`, if there are any."""
    labels = tuple({samples.label_of(name) for name in _names(names or "")})
    if len(labels) == 1:
        raise InputError(f"--second-stage is {names!r}; expected two classes or more")
    return replace(recipe, cascade=True, second_stage=labels) if labels else recipe


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
