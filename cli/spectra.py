"""`cortimap spectra …`"""

import re
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from ..core.choices import SpectraKind
from ..core.errors import InputError
from ..core.progress import console, showing_progress
from ..spectra.choices import SpectraProtocol
from ..training.spectra.recipe import FOLDS, REPEATS
from . import options
from . import spectra_options as shared
from .option_groups import with_option_groups
from .output import print_metrics, refuse_overwriting
from .simulate import simulate_spectra

app = Typer(no_args_is_help=True, help="Grade tissue samples from their Raman or FTIR spectra.")


@app.command()
@with_option_groups
def convert(
    files: shared.Files,
    out: Annotated[Path, Option(help="The CSV table to write.")],
    *,
    reading: shared.InputOptions,
    preparation: shared.PreparationOptions,
) -> None:
    """Gather spectra in one table, one a row. Values change only if asked to, or if the axes differ."""
    import numpy as np

    from ..core.files import write_whole
    from ..spectra.formats.tables import table_bytes
    from ..spectra.preparation import shared_axis
    from ..spectra.spectrum import check_count

    refuse_overwriting(out, *files, reading.standard)
    spectra, failed = shared.read_all(files, reading)
    if not spectra:
        raise Exit(2)
    if preparation.overrides or preparation.median or preparation.points is not None:
        steps = preparation.resampling(spectra).model_copy(update=preparation.overrides).fitted(spectra)
        spectra, (values, flags) = steps.resample(spectra)
        values[[flag is not None for flag in flags]] = np.nan  # Once prepared, it would look sound.
        axis, values = steps.wavenumbers, steps.apply(values)
        for spectrum, flag in zip(spectra, flags, strict=True):
            if flag:
                print(f"note: {spectrum.name} has no values in the table, because {flag}")
    else:
        axis = shared_axis(spectra, preparation.low, preparation.high)
        check_count(len(spectra), len(axis))
        values = np.array([np.interp(axis, spectrum.wavenumbers, spectrum.values) for spectrum in spectra])
        if not all(np.array_equal(spectrum.wavenumbers, spectra[0].wavenumbers) for spectrum in spectra):
            print(f"note: the axes differ, so all were resampled to that of {spectra[0].name}")
    write_whole(out, table_bytes(axis, values, spectra))
    print(f"{out}: {len(spectra)} spectra, {len(axis)} points from {axis[0]:g} to {axis[-1]:g} cm-1")
    if failed:
        raise Exit(2)


@app.command()
@with_option_groups
def peaks(
    data: shared.Data,
    out: Annotated[Path, Option(help="The folder for the report.")],
    *,
    labelling: shared.LabelOptions,
    preparation: shared.PreparationOptions,
) -> None:
    """Describe labelled spectra: mean spectra, the PCA biplot, and the peak table with its tests."""
    from ..core.files import write_json
    from ..training.reports.page import write_page
    from ..training.spectra.reports.peaks import describe

    samples = shared.open_samples(data, labelling, preparation)
    sections, table = describe(samples, preparation.overrides)
    write_json(out / "peaks.json", {"format_version": 1, "peaks": table})
    write_page(out / "report.html", "Spectra", [], sections)
    print(out / "report.html")


@app.command()
@with_option_groups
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
    *,
    labelling: shared.LabelOptions,
    preparation: shared.PreparationOptions,
    training: shared.TrainingOptions,
    scheduler: options.Scheduler = None,
) -> None:
    """Train a model, which carries its own preparation."""
    from ..core.files import write_whole
    from ..training.spectra.evaluation.scoring import KEY_METRICS, with_accuracy
    from ..training.spectra.train import train as train_model

    refuse_overwriting(out, *data, labelling.labels)
    if folds is None:
        folds = 0 if kind == SpectraKind.CLARA or training.search else FOLDS
    with showing_progress():
        samples = shared.open_samples(data, labelling, preparation)
        recipe = training.recipe(kind, samples, preparation)
        grader = with_accuracy(train_model(samples, recipe), samples, recipe, folds, scheduler)
    write_whole(out, grader.content)
    card = grader.card
    print(f"{out}: {recipe.name}, {card.provenance.samples} spectra of {', '.join(card.classes.values())}")
    if recipe.preparation(samples.resampling).align and not card.preparation.align:
        print(
            "note: it does not align the axis: the range is too short or coarse, or the spectra share no bands"
        )
    for warning in card.warnings:
        print(f"warning: {warning}")
    if card.accuracy:
        print_metrics("On unseen subjects", card.accuracy.shown, KEY_METRICS[:4])
    else:
        print(
            "Its accuracy on unseen subjects was not measured: "
            "that needs a subject column, three subjects a class, and --folds."
        )


@app.command()
@with_option_groups
def evaluate(
    data: shared.Data,
    out: Annotated[Path, Option(help="The folder for report.html and metrics.json.")],
    kind: Annotated[list[SpectraKind] | None, Option(help="Repeat it to compare with the first.")] = None,
    model: Annotated[list[Path] | None, Option(help="An existing model to score. May be repeated.")] = None,
    protocol: SpectraProtocol = SpectraProtocol.UNSEEN_SUBJECT,
    folds: Annotated[int, Option(min=2)] = FOLDS,
    repeats: Annotated[int, Option(min=1)] = REPEATS,
    *,
    labelling: shared.LabelOptions,
    preparation: shared.PreparationOptions,
    training: shared.TrainingOptions,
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
    plan, results = ValidationPlan(protocol, folds, repeats, training.seed), {}
    header = (
        {"protocol": protocol, "leak": plan.leak} if kind else {"protocol": "existing model", "leak": None}
    )
    with showing_progress():
        graders = {str(path): Grader.load(path) for path in model or ()}
        known = sorted({name for grader in graders.values() for name in grader.card.classes.values()})
        samples = shared.open_samples(data, labelling, preparation, known)
        for each in kind or ():
            recipe = training.recipe(each, samples, preparation)
            results[recipe.name] = cross_validate(samples, recipe, plan, scheduler)
        for name, grader in graders.items():
            results[name], leak = score_model(samples, grader)
            header["leak"] = header["leak"] or leak
    report = write_report(out, samples, results, header, preparation.overrides)
    for name, figures in report["kinds"].items():
        for view in ("per_spectrum", "per_subject"):
            print_metrics(f"{name}, {view.replace('_', ' ')}", figures[view]["figures"], KEY_METRICS[:4])
    for warning in report["warnings"]:
        print(f"warning: {warning}")
    print(out / "report.html")


@app.command()
@with_option_groups
def predict(
    files: shared.Files,
    model: Annotated[Path, Option(help="An ONNX model made by `cortimap spectra train`.")],
    out: Annotated[
        Path | None, Option(help="A folder for verdicts.csv, scans.csv, report.html and maps.")
    ] = None,
    scans: Annotated[bool, Option("--scans", help="Print each scan's grade too.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a scan instead.")] = False,
    explain: Annotated[
        Path | None, Option(help="A folder for pictures of the wavenumbers that support each verdict.")
    ] = None,
    *,
    reading: shared.InputOptions,
) -> None:
    """Give each sample a verdict from its scans. One that is unsound or unlike the training data gets no grade."""
    from ..core.files import write_whole
    from ..spectra.grader import Grader
    from ..spectra.verdict import grade_text, grades_csv, verdicts_csv, verdicts_of

    grader = Grader.load(model)
    spectra, failed = shared.read_all(files, reading, distinct_names=True)
    if not spectra:
        raise Exit(2)
    verdicts = verdicts_of(grader, assessment := grader.assess(spectra))
    grades = grader.grades(assessment, explain=bool(explain) and as_json)
    for warning in grader.card.warnings:
        console.print(f"warning: {warning}")
    if as_json:
        print("\n".join(grade.model_dump_json() for grade in grades))
    else:
        for verdict in verdicts:
            print(f"{verdict.sample}: {verdict.text}")
            for row in verdict.rows if scans and len(verdict.rows) > 1 else ():
                print(f"  {grades[row].name}: {grade_text(grades[row])}")
    if out or explain:
        from ..spectra.charts import map_chart, sample_chart
        from ..spectra.report import verdict_page

        for number, verdict in enumerate(verdicts, 1):
            stem = f"{number:04d}-{re.sub(r'[^A-Za-z0-9.-]', '_', verdict.sample)[-80:]}"
            if explain and verdict.grade:
                write_whole(explain / f"{stem}.png", sample_chart(grader, assessment, verdict))
            if out and (picture := map_chart(grader, assessment, verdict)):
                write_whole(out / f"{stem}.map.png", picture)
        if out:
            tables = {"verdicts.csv": verdicts_csv(verdicts), "scans.csv": grades_csv(grades, verdicts)}
            for name, content in (
                tables | {"report.html": verdict_page(grader, assessment, verdicts)}
            ).items():
                refuse_overwriting(out / name, *files)
                write_whole(out / name, content)
            console.print(str(out / "report.html"))
    if failed:
        raise Exit(2)


@app.command()
@with_option_groups
def dispute(
    data: shared.Data,
    disputed: Annotated[list[Path], Option(help="A file or folder of disputed samples. May be repeated.")],
    out: Annotated[Path, Option(help="The folder for ensemble.png and ensemble.json.")],
    kind: SpectraKind = SpectraKind.FNN4,
    members: Annotated[int, Option(min=2)] = 50,
    *,
    labelling: shared.LabelOptions,
    preparation: shared.PreparationOptions,
    training: shared.TrainingOptions,
    scheduler: options.Scheduler = None,
) -> None:
    """Train an ensemble on the undisputed samples, and picture its median and range for the disputed ones."""
    from ..core.files import write_json, write_whole
    from ..training.spectra.evaluation.ensemble import ensemble_probabilities, involved_subjects
    from ..training.spectra.reports.charts import ensemble_chart

    spectra, failed = shared.read_all(disputed, shared.InputOptions(labelling.transmittance))
    if failed:
        raise Exit(2)
    with showing_progress():
        samples = shared.open_samples(data, labelling, preparation)
        recipe = training.recipe(kind, samples, preparation)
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


app.command("simulate")(simulate_spectra)
