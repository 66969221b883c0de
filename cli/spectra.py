"""`cortimap spectra …`"""

import re
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from ..core.choices import SpectraKind, SpectraProtocol
from ..core.errors import InputError
from ..core.progress import console, showing_progress
from ..training.spectra.recipe import FOLDS, REPEATS, SpectraRecipe
from . import options
from . import spectra_options as shared
from .output import print_metrics, refuse_overwriting

app = Typer(no_args_is_help=True, help="Grade tissue samples from their Raman or FTIR spectra.")


@app.command()
def convert(
    files: shared.Files,
    out: Annotated[Path, Option(help="The CSV table to write.")],
    transmittance: shared.Transmittance = False,
    low: shared.Low = None,
    high: shared.High = None,
    points: shared.Points = None,
    median: shared.Median = False,
    baseline: shared.BaselineKind = None,
    degree: shared.Degree = None,
    derivative: shared.Derivative = None,
    scaling: shared.ScalingKind = None,
) -> None:
    """Gather spectra in one table, one a row. Values change only if asked to, or if the axes differ."""
    import numpy as np

    from ..core.files import write_whole
    from ..spectra.formats.tables import table_bytes
    from ..spectra.preparation import shared_axis
    from ..spectra.spectrum import check_count

    refuse_overwriting(out, *files)
    spectra, failed = shared.read_all(files, transmittance)
    if not spectra:
        raise Exit(2)
    preparation = shared.PreparationOptions(low, high, points, median, baseline, degree, derivative, scaling)
    if preparation.overrides or median or points is not None:
        steps = preparation.resampling(spectra).model_copy(update=preparation.overrides)
        spectra, (values, flags) = steps.resample(spectra)
        values[[flag is not None for flag in flags]] = np.nan  # Once prepared, it would look sound.
        axis, values = steps.wavenumbers, steps.apply(values)
        for spectrum, flag in zip(spectra, flags, strict=True):
            if flag:
                print(f"note: {spectrum.name} has no values in the table, because {flag}")
    else:
        axis = shared_axis(spectra, low, high)
        check_count(len(spectra), len(axis))
        values = np.array([np.interp(axis, spectrum.wavenumbers, spectrum.values) for spectrum in spectra])
        if not all(np.array_equal(spectrum.wavenumbers, spectra[0].wavenumbers) for spectrum in spectra):
            print(f"note: the axes differ, so all were resampled to that of {spectra[0].name}")
    write_whole(out, table_bytes(axis, values, spectra))
    print(f"{out}: {len(spectra)} spectra, {len(axis)} points from {axis[0]:g} to {axis[-1]:g} cm-1")
    if failed:
        raise Exit(2)


@app.command()
def peaks(
    data: shared.Data,
    out: Annotated[Path, Option(help="The folder for the report.")],
    labels: shared.Labels = None,
    merge: shared.Merge = None,
    transmittance: shared.Transmittance = False,
    low: shared.Low = None,
    high: shared.High = None,
    points: shared.Points = None,
    median: shared.Median = False,
    baseline: shared.BaselineKind = None,
    degree: shared.Degree = None,
    derivative: shared.Derivative = None,
    scaling: shared.ScalingKind = None,
) -> None:
    """Describe labelled spectra: mean spectra, the PCA biplot, and the peak table with its tests."""
    from ..core.files import write_json
    from ..training.reports.page import write_page
    from ..training.spectra.reports.peaks import describe

    preparation = shared.PreparationOptions(low, high, points, median, baseline, degree, derivative, scaling)
    samples = shared.open_samples(data, labels, merge, transmittance, preparation)
    sections, table = describe(samples, preparation.overrides)
    write_json(out / "peaks.json", {"format_version": 1, "peaks": table})
    write_page(out / "report.html", "Spectra", [], sections)
    print(out / "report.html")


@app.command()
def train(
    data: shared.Data,
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    kind: SpectraKind = SpectraKind.AUTO,
    folds: Annotated[
        int | None,
        Option(
            min=0,
            help="Groups of subjects to hold out in turn, to measure the accuracy that the model states.",
            show_default=f"{FOLDS}, but 0 for clara and with --search",
        ),
    ] = None,
    labels: shared.Labels = None,
    merge: shared.Merge = None,
    transmittance: shared.Transmittance = False,
    low: shared.Low = None,
    high: shared.High = None,
    points: shared.Points = None,
    median: shared.Median = False,
    baseline: shared.BaselineKind = None,
    degree: shared.Degree = None,
    derivative: shared.Derivative = None,
    scaling: shared.ScalingKind = None,
    cascade: shared.Cascade = SpectraRecipe.cascade,
    second_stage: shared.SecondStage = None,
    steps: shared.Steps = SpectraRecipe.steps,
    image_steps: shared.ImageSteps = SpectraRecipe.image_steps,
    backbone: shared.Backbone = SpectraRecipe.backbone,
    search: shared.Search = SpectraRecipe.search,
    individuals: shared.Individuals = SpectraRecipe.individuals,
    generations: shared.Generations = SpectraRecipe.generations,
    checkpoints: options.Checkpoints = None,
    seed: options.Seed = SpectraRecipe.seed,
    scheduler: options.Scheduler = None,
) -> None:
    """Train a model, which carries its own preparation."""
    from ..core.files import write_whole
    from ..training.spectra.evaluation.scoring import KEY_METRICS, with_accuracy
    from ..training.spectra.train import train as train_model

    refuse_overwriting(out, *data, labels)
    if folds is None:
        folds = 0 if kind == SpectraKind.CLARA or search else FOLDS
    preparation = shared.PreparationOptions(low, high, points, median, baseline, degree, derivative, scaling)
    with showing_progress():
        samples = shared.open_samples(data, labels, merge, transmittance, preparation)
        recipe = SpectraRecipe(
            kind,
            seed,
            preparation.overrides,
            cascade,
            steps=steps,
            image_steps=image_steps,
            backbone=backbone,
            search=search,
            individuals=individuals,
            generations=generations,
            checkpoints=checkpoints,
        )
        recipe = shared.with_second_stage(recipe, samples, second_stage)
        grader = with_accuracy(train_model(samples, recipe), samples, recipe, folds, scheduler)
    write_whole(out, grader.content)
    card = grader.card
    print(f"{out}: {recipe.name}, {card.provenance.samples} spectra of {', '.join(card.classes.values())}")
    if card.accuracy:
        print_metrics("On unseen subjects", card.accuracy.shown, KEY_METRICS[:4])
    else:
        print(
            "Its accuracy on unseen subjects was not measured: "
            "that needs a subject column, three subjects a class, and --folds."
        )


@app.command()
def evaluate(
    data: shared.Data,
    out: Annotated[Path, Option(help="The folder for report.html and metrics.json.")],
    kind: Annotated[list[SpectraKind] | None, Option(help="Repeat it to compare with the first.")] = None,
    model: Annotated[list[Path] | None, Option(help="An existing model to score. May be repeated.")] = None,
    protocol: SpectraProtocol = SpectraProtocol.UNSEEN_SUBJECT,
    folds: Annotated[int, Option(min=2)] = FOLDS,
    repeats: Annotated[int, Option(min=1)] = REPEATS,
    labels: shared.Labels = None,
    merge: shared.Merge = None,
    transmittance: shared.Transmittance = False,
    low: shared.Low = None,
    high: shared.High = None,
    points: shared.Points = None,
    median: shared.Median = False,
    baseline: shared.BaselineKind = None,
    degree: shared.Degree = None,
    derivative: shared.Derivative = None,
    scaling: shared.ScalingKind = None,
    cascade: shared.Cascade = SpectraRecipe.cascade,
    second_stage: shared.SecondStage = None,
    steps: shared.Steps = SpectraRecipe.steps,
    image_steps: shared.ImageSteps = SpectraRecipe.image_steps,
    backbone: shared.Backbone = SpectraRecipe.backbone,
    search: shared.Search = SpectraRecipe.search,
    individuals: shared.Individuals = SpectraRecipe.individuals,
    generations: shared.Generations = SpectraRecipe.generations,
    checkpoints: options.Checkpoints = None,
    seed: options.Seed = SpectraRecipe.seed,
    scheduler: options.Scheduler = None,
) -> None:
    """Cross-validate, and write a report."""
    from ..spectra.grader import Grader
    from ..training.spectra.evaluation.cross_validation import ValidationPlan, cross_validate, score_model
    from ..training.spectra.evaluation.scoring import KEY_METRICS
    from ..training.spectra.reports.evaluation import write_report

    if bool(kind) == bool(model):
        raise InputError("expected either --kind or --model")
    out.mkdir(parents=True, exist_ok=True)
    plan, results = ValidationPlan(protocol, folds, repeats, seed), {}
    header = (
        {"protocol": protocol, "leak": plan.leak} if kind else {"protocol": "existing model", "leak": None}
    )
    preparation = shared.PreparationOptions(low, high, points, median, baseline, degree, derivative, scaling)
    with showing_progress():
        graders = {str(path): Grader.load(path) for path in model or ()}
        known = sorted({name for grader in graders.values() for name in grader.card.classes.values()})
        samples = shared.open_samples(data, labels, merge, transmittance, preparation, known)
        for each in kind or ():
            recipe = SpectraRecipe(
                each,
                seed,
                preparation.overrides,
                cascade,
                steps=steps,
                image_steps=image_steps,
                backbone=backbone,
                search=search,
                individuals=individuals,
                generations=generations,
                checkpoints=checkpoints,
            )
            recipe = shared.with_second_stage(recipe, samples, second_stage)
            results[recipe.name] = cross_validate(samples, recipe, plan, scheduler)
        for name, grader in graders.items():
            results[name], leak = score_model(samples, grader)
            header["leak"] = header["leak"] or leak
    report = write_report(out, samples, results, header, preparation.overrides)
    for name, figures in report["kinds"].items():
        for view in ("per_spectrum", "per_subject"):
            print_metrics(f"{name}, {view.replace('_', ' ')}", figures[view]["figures"], KEY_METRICS[:4])
    if header["leak"]:
        print(f"This evaluation leaks. {header['leak']}")
    print(out / "report.html")


@app.command()
def predict(
    files: shared.Files,
    model: Annotated[Path, Option(help="An ONNX model made by `cortimap spectra train`.")],
    as_json: Annotated[bool, Option("--json", help="One JSON object a spectrum.")] = False,
    explain: Annotated[Path | None, Option(help="A folder for CLARA's class activation pictures.")] = None,
    transmittance: shared.Transmittance = False,
) -> None:
    """Grade spectra. One that is saturated, empty, too short or unlike the training data gets no grade."""
    from ..core.files import write_whole
    from ..spectra.grader import Grader

    grader = Grader.load(model)
    if explain and not grader.card.wavelet:
        raise InputError(f"{model}: is of the kind {grader.card.kind}; --explain needs clara")
    spectra, failed = shared.read_all(files, transmittance)
    if not spectra:
        raise Exit(2)
    assessment = grader.assess(spectra)
    grades = grader.grades(assessment, explain=bool(explain))
    if len(grades) < len(spectra):
        console.print(f"note: {len(spectra)} scans were joined into {len(grades)} sample(s), as in training")
    for grade in grades:
        shares = ", ".join(f"{name} {share:.2f}" for name, share in (grade.probabilities or {}).items())
        verdict = f"{grade.grade} ({shares})" if grade.grade else f"no grade, because {grade.reason}"
        print(grade.model_dump_json() if as_json else f"{grade.name}: {verdict}")
    if explain:
        from ..training.spectra.reports.charts import activation_chart

        for row, activation in assessment.activations.items():
            name, axis = grades[row].name, grader.card.preparation.wavenumbers
            picture = activation_chart(
                axis, assessment.values[row], activation, f"{name}: {grades[row].grade}"
            )
            write_whole(explain / f"{row + 1:04d}-{re.sub(r'[^A-Za-z0-9.-]', '_', name):.80}.png", picture)
    if failed:
        raise Exit(2)


@app.command()
def dispute(
    data: shared.Data,
    disputed: Annotated[list[Path], Option(help="A file or folder of disputed samples. May be repeated.")],
    out: Annotated[Path, Option(help="The folder for ensemble.png and ensemble.json.")],
    kind: SpectraKind = SpectraKind.FNN4,
    members: Annotated[int, Option(min=2)] = 50,
    labels: shared.Labels = None,
    merge: shared.Merge = None,
    transmittance: shared.Transmittance = False,
    low: shared.Low = None,
    high: shared.High = None,
    points: shared.Points = None,
    median: shared.Median = False,
    baseline: shared.BaselineKind = None,
    degree: shared.Degree = None,
    derivative: shared.Derivative = None,
    scaling: shared.ScalingKind = None,
    cascade: shared.Cascade = SpectraRecipe.cascade,
    second_stage: shared.SecondStage = None,
    steps: shared.Steps = SpectraRecipe.steps,
    image_steps: shared.ImageSteps = SpectraRecipe.image_steps,
    backbone: shared.Backbone = SpectraRecipe.backbone,
    search: shared.Search = SpectraRecipe.search,
    individuals: shared.Individuals = SpectraRecipe.individuals,
    generations: shared.Generations = SpectraRecipe.generations,
    checkpoints: options.Checkpoints = None,
    seed: options.Seed = SpectraRecipe.seed,
    scheduler: options.Scheduler = None,
) -> None:
    """Train an ensemble on the undisputed samples, and picture its median and range for the disputed ones."""
    from ..core.files import write_json, write_whole
    from ..training.spectra.evaluation.ensemble import ensemble_probabilities, involved_subjects
    from ..training.spectra.reports.charts import ensemble_chart

    spectra, failed = shared.read_all(disputed, transmittance)
    if failed:
        raise Exit(2)
    preparation = shared.PreparationOptions(low, high, points, median, baseline, degree, derivative, scaling)
    with showing_progress():
        samples = shared.open_samples(data, labels, merge, transmittance, preparation)
        recipe = SpectraRecipe(
            kind,
            seed,
            preparation.overrides,
            cascade,
            steps=steps,
            image_steps=image_steps,
            backbone=backbone,
            search=search,
            individuals=individuals,
            generations=generations,
            checkpoints=checkpoints,
        )
        recipe = shared.with_second_stage(recipe, samples, second_stage)
        left_out = involved_subjects(samples, spectra)
        opinions = ensemble_probabilities(samples, recipe, spectra, left_out, members, scheduler)
    print(
        f"Left out of training, as the disputed samples' subjects: {', '.join(left_out) or 'none were recognised'}"
    )
    write_json(
        out / "ensemble.json",
        {"format_version": 1, "members": members, "left_out": left_out, "samples": opinions},
    )
    write_whole(out / "ensemble.png", ensemble_chart(samples.classes, opinions))
    print(out / "ensemble.png")
