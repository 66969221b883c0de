"""A cohort to a model file, with the rules that it has earned."""

from dataclasses import replace
from functools import partial

from ..core.choices import Kind
from ..core.errors import InputError, require_extra
from ..models.card import ModelCard, Provenance
from ..models.model import Model
from ..models.rules import NoveltyRule, Rules
from .datasets.cohort import Cohort
from .datasets.folds import patient_folds
from .evidence import MIN_PATIENTS, HeldOutModel, healthy_threshold, measured_accuracy, novelty_limit
from .parallel import run_folds
from .pixel_models import fit_pixel_model, tuned_setting
from .recipe import Recipe
from .statistics import healthy_similarity_limit, tissue_statistics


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
    (model, novelty), *fitted = run_folds(jobs, side_by_side=measure and recipe.kind == Kind.SVM)
    held_out_models = [HeldOutModel(*pair, fold.test) for pair, fold in zip(fitted, folds, strict=False)]
    unlimited = [self_test.novelty for self_test in held_out_models] or [
        tissue_statistics(part)[1] for part in parts
    ]
    novelty.limit = novelty_limit(list(zip(unlimited, folds, strict=True)), cohort, novelty)
    rules = Rules(novelty=novelty, healthy_from=healthy_threshold(held_out_models, cohort.classes))
    tissues = model.card.tissues
    if tissues:
        tissues = tissues.model_copy(
            update={"healthy_similarity_limit": healthy_similarity_limit(cohort, tissues, recipe.seed)}
        )
    accuracy = measured_accuracy(held_out_models, rules, cohort.classes) if measure else None
    return model.with_card(rules=rules, tissues=tissues, accuracy=accuracy)


def _fit(cohort: Cohort, recipe: Recipe) -> tuple[Model, NoveltyRule]:
    if recipe.kind.is_network:
        require_extra("networks", "torch")
        from .networks.fit import fit_network

        fitted = fit_network(cohort, recipe)
    else:
        fitted = fit_pixel_model(cohort, recipe)
    statistics, novelty = tissue_statistics(cohort)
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
    return Model.from_graph(fitted.graph, card), novelty
