"""A cohort to a model file, with the rules that it has earned."""

from dataclasses import replace
from functools import partial

from ..core.choices import Kind
from ..core.errors import InputError, require_extra
from ..models.card import ModelCard, Provenance
from ..models.model import Model
from ..models.rules import Familiarity, Rules
from .cohort import Cohort
from .evidence import MIN_PATIENTS, Trial, familiarity_limit, healthy_threshold, measured_accuracy
from .folds import patient_folds
from .parallel import run_folds
from .pixel_models import fit_pixel_model, tuned_setting
from .recipe import Recipe
from .statistics import likeness_limit, tissue_statistics


def train(cohort: Cohort, recipe: Recipe, *, measure: bool = True) -> Model:
    """`measure` stores the accuracy on held-out patients in the model."""
    if len(cohort.classes) < 2:
        raise InputError(
            f"the training data holds only {', '.join(cohort.classes.values())}; expected two classes or more"
        )
    if recipe.tune and not recipe.kind.is_network:
        recipe = replace(recipe, setting=tuned_setting(cohort, recipe))
    folds = patient_folds(cohort, recipe.held_out_folds, recipe.seed) if recipe.held_out_folds > 1 else []
    folds = [fold for fold in folds if fold.training and len(cohort.only(fold.training).classes) > 1]
    parts = [cohort.only(fold.training) for fold in folds]
    # With too few patients to earn healthy, held-out models would serve only to measure.
    worthwhile = measure or len(cohort.patients) >= MIN_PATIENTS
    jobs = [partial(_fit, part, recipe) for part in (cohort, *(parts if worthwhile else ()))]
    # The other kinds use every core for one fit, and so do an evaluation's folds.
    (model, familiarity), *fitted = run_folds(jobs, side_by_side=measure and recipe.kind == Kind.SVM)
    trials = [Trial(*pair, fold.test) for pair, fold in zip(fitted, folds, strict=False)]
    unlimited = [trial.familiarity for trial in trials] or [tissue_statistics(part)[1] for part in parts]
    familiarity.limit = familiarity_limit(list(zip(unlimited, folds, strict=True)), cohort, familiarity)
    rules = Rules(familiarity=familiarity, healthy_from=healthy_threshold(trials, cohort.classes))
    tissues = model.card.tissues
    if tissues:
        tissues = tissues.model_copy(update={"likeness_limit": likeness_limit(cohort, tissues, recipe.seed)})
    accuracy = measured_accuracy(trials, rules, cohort.classes) if measure else None
    return model.with_card(rules=rules, tissues=tissues, accuracy=accuracy)


def _fit(cohort: Cohort, recipe: Recipe) -> tuple[Model, Familiarity]:
    if recipe.kind.is_network:
        require_extra("networks", "torch")
        from .networks.fit import fit_network

        fitted = fit_network(cohort, recipe)
    else:
        fitted = fit_pixel_model(cohort, recipe)
    statistics, familiarity = tissue_statistics(cohort)
    provenance = Provenance(
        patients=cohort.patients,
        captures=[capture.name for capture in cohort.captures],
        samples=int(cohort.counts.sum()),
        simulated=any(capture.simulated for capture in cohort.captures),
        settings=fitted.settings | {"seed": recipe.seed},
    )
    card = ModelCard(
        kind=recipe.kind,
        classes=cohort.classes,
        bands=cohort.bands,
        wavelengths_nm=None if cohort.wavelengths is None else cohort.wavelengths.tolist(),
        context=fitted.context,
        width=fitted.width,
        provenance=provenance,
        tissues=statistics,
    )
    return Model.from_graph(fitted.graph, card), familiarity
