"""Options that the spectra commands share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..core.choices import SpectraKind
from ..core.errors import InputError, validated
from ..spectra.choices import Baseline, Scaling, Substance, Technique
from ..training.spectra.recipe import SpectraRecipe
from .options import TRAINING, Checkpoints, Seed

if TYPE_CHECKING:
    from ..spectra.preparation import Preparation
    from ..spectra.spectrum import Spectrum
    from ..training.spectra.samples import Samples

PREPARATION = "Preparation (by default, that of the technique and of the kind's paper)"


def _step(*names: str, **settings: Any) -> Any:
    return Option(*names, **settings, rich_help_panel=PREPARATION)


def _training(*names: str, **settings: Any) -> Any:
    return Option(*names, **settings, rich_help_panel=TRAINING)


Files = Annotated[list[Path], Argument(help="Instrument files, tables, or folders of them.")]
Data = Annotated[list[Path], Argument(help="Labelled tables, a label sheet, or a folder with labels.csv.")]
Labels = Annotated[
    Path | None, Option(help="A CSV of file,label,subject, and any of sample, instrument, site and date.")
]
Merge = Annotated[list[str] | None, Option(metavar="A,B", help="Classes that count as one. May be repeated.")]
Transmittance = Annotated[
    bool, Option("--transmittance", help="Tables hold transmittance, and do not say so.")
]


@dataclass(frozen=True)
class InputOptions:
    """How to read spectra that are not trained on."""

    transmittance: Transmittance = False
    standard: Annotated[
        Path | None, Option(help="The instrument's Raman spectrum of --substance, to calibrate the axis.")
    ] = None
    substance: Annotated[Substance | None, Option(help="What --standard shows.")] = None


@dataclass(frozen=True)
class LabelOptions:
    labels: Labels = None
    merge: Merge = None
    transmittance: Transmittance = False


@dataclass(frozen=True)
class PreparationOptions:
    """None where the user chose nothing."""

    technique: Annotated[Technique | None, _step(show_default="what the files say or look like")] = None
    low: Annotated[float | None, _step(help="Crop below this wavenumber.")] = None
    high: Annotated[float | None, _step(help="Crop above this wavenumber.")] = None
    points: Annotated[int | None, _step(help="Resample to so many even steps.")] = None
    despike: Annotated[bool | None, _step(help="Remove cosmic rays.", show_default="for Raman")] = None
    align: Annotated[bool | None, _step(help="Undo a shift of the axis.", show_default="for Raman")] = None
    median: Annotated[bool, _step("--median", help="Join a sample's replicate scans.")] = False
    suppress_air: Annotated[bool | None, _step(help="Water vapour and CO₂.", show_default="for FTIR")] = None
    baseline: Annotated[Baseline | None, _step()] = None
    degree: Annotated[int | None, _step(help="Of the polynomial, also in EMSC.", show_default="5")] = None
    derivative: Annotated[int | None, _step(help="0, 1 or 2.")] = None
    scaling: Annotated[Scaling | None, _step()] = None

    @property
    def overrides(self) -> dict[str, Any]:
        """The steps that the user chose, by their field in `Preparation`."""
        names = ("despike", "align", "suppress_air", "baseline", "degree", "derivative", "scaling")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def resampling(self, spectra: list["Spectrum"]) -> "Preparation":
        """Return the preparation that only puts `spectra` on the axis that they all cover."""
        from ..spectra.preparation import Preparation, shared_axis

        axis = shared_axis(spectra, self.low, self.high)
        points = len(axis) if self.points is None else self.points
        fields = {"low": axis[0], "high": axis[-1], "points": points, "median": self.median}
        validated(Preparation, fields | self.overrides)
        return Preparation(**fields)


@dataclass(frozen=True)
class TrainingOptions:
    cascade: Annotated[bool, _training("--cascade", help="Two stages, as CLARA always has.")] = (
        SpectraRecipe.cascade
    )
    second_stage: Annotated[
        str | None,
        _training(
            metavar="A,B",
            help="The classes that the first stage pools and the second parts.",
            show_default="the two most confused",
        ),
    ] = None
    steps: Annotated[int, _training(min=1, help="Optimiser steps of ann, cnn and CLARA's first stage.")] = (
        SpectraRecipe.steps
    )
    image_steps: Annotated[int, _training(min=0, help="Fine-tuning steps of CLARA's second.")] = (
        SpectraRecipe.image_steps
    )
    backbone: Annotated[str, _training(help="CLARA's image network: a hub name or a folder.")] = (
        SpectraRecipe.backbone
    )
    search: Annotated[bool, _training("--search", help="The genetic search, for fnn…, rnn and ftir-cnn.")] = (
        SpectraRecipe.search
    )
    individuals: Annotated[int, _training(min=2)] = SpectraRecipe.individuals
    generations: Annotated[int, _training(min=1)] = SpectraRecipe.generations
    checkpoints: Checkpoints = None
    seed: Seed = SpectraRecipe.seed

    def recipe(self, kind: SpectraKind, samples: "Samples", preparation: PreparationOptions) -> SpectraRecipe:
        """Return what to train. Naming a second stage makes it a cascade."""
        labels = tuple({samples.label_of(name) for name in _names(self.second_stage or "")})
        if len(labels) == 1:
            raise InputError(f"--second-stage is {self.second_stage!r}; expected two classes or more")
        stages = {"cascade": self.cascade or bool(labels), "second_stage": labels}
        return SpectraRecipe(kind, preparation_overrides=preparation.overrides, **vars(self) | stages)


def read_all(
    files: list[Path], options: InputOptions, *, distinct_names: bool = False
) -> tuple[list["Spectrum"], bool]:
    """Return the spectra, and whether a file was bad. A bad file is reported, and does not lose the others."""
    from ..core.progress import showing_progress, tracked
    from ..spectra.formats.files import find_files, named_apart
    from .output import report_error

    if bool(options.standard) != bool(options.substance):
        raise InputError("expected --standard and --substance together")
    by_file, failed, found = {}, False, find_files(files)
    if options.standard and options.standard.exists():  # It may lie among the samples.
        found = [e for e in found if e.file in files or not e.file.samefile(options.standard)]
    with showing_progress():
        for entry in tracked(found, "Reading", len(found)):
            try:
                by_file[entry.file] = entry.read(transmittance=options.transmittance)
            except InputError as error:
                report_error(error)
                failed = True
    spectra = named_apart(by_file) if distinct_names else [s for each in by_file.values() for s in each]
    if options.standard and options.substance:
        spectra = _calibrated(spectra, options.standard, options.substance)
    return spectra, failed


def _calibrated(spectra: list["Spectrum"], standard: Path, substance: Substance) -> list["Spectrum"]:
    from ..core.progress import console
    from ..spectra.axis import AxisCalibration
    from ..spectra.formats.files import read_spectra

    calibration = AxisCalibration(read_spectra(standard)[0], substance)
    console.print(
        f"note: by {len(calibration.bands)} band(s) of {substance}, the axis was off by up to "
        f"{calibration.largest_error:+.1f} cm-1; {calibration.residual:.1f} remain (root mean square)"
    )
    return [replace(s, wavenumbers=calibration.corrected(s.wavenumbers)) for s in spectra]


def open_samples(
    data: list[Path],
    options: LabelOptions,
    preparation: PreparationOptions,
    known: Sequence[str] = (),
) -> "Samples":
    """Return the labelled spectra on one axis, and print what is left out. `known` are a model's classes."""
    from collections import Counter

    from ..spectra.spectrum import technique_of
    from ..training.spectra.samples import Samples, read_labelled

    merged = [_names(group) for group in options.merge or ()]
    spectra, unlisted = read_labelled(
        data, options.labels, merged=merged, transmittance=options.transmittance
    )
    if unlisted:
        print(
            f"note: {len(unlisted)} file(s) are not in the label sheet and are left out, such as {min(unlisted)}"
        )
    technique = preparation.technique or technique_of(spectra)
    if not (known or preparation.technique or any(spectrum.technique for spectrum in spectra)):
        print(f"note: the spectra are taken for {technique}; pass --technique if they are not")
    samples = Samples.of(
        spectra, preparation.resampling(spectra).model_copy(update={"technique": technique}), known
    )
    for flag, count in Counter(filter(None, samples.resampled.flags)).items():
        print(f"note: {count} of {len(samples.labels)} left out of training, each because {flag}")
    return samples


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
