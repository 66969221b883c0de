"""A cohort to a model file, with the rules that held-out patients support."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..core.choices import Kind
from ..core.errors import InputError, require_extra
from ..models.card import ModelCard, Provenance
from ..models.model import Model
from ..models.rules import NoveltyRule
from .datasets.cohort import Cohort
from .datasets.folds import patient_folds
from .held_out import HeldOutModel, rules_and_accuracy
from .parallel import run_folds
from .pixel_models import fit_pixel_model, tuned_setting
from .recipe import Fitted, Recipe
from .statistics import healthy_similarity_limit, tissue_statistics


def train(cohort: Cohort, recipe: Recipe, *, side_by_side: bool = True) -> Model:
    """A model fitted to the whole cohort, with the rules and accuracy that its held-out folds give.

    Turn `side_by_side` off where several trainings already share the cores.
    """
    if len(cohort.classes) < 2:
        raise InputError(
            f"the training data holds only {', '.join(cohort.classes.values())}; expected two classes or more"
        )
    if recipe.tune and not recipe.kind.is_network:
        recipe = replace(recipe, setting=tuned_setting(cohort, recipe))
    folds = patient_folds(cohort, recipe.held_out_folds, recipe.seed) if recipe.held_out_folds > 1 else []
    folds = [fold for fold in folds if fold.training and len(cohort.only(fold.training).classes) > 1]
    held_out_recipe = replace(recipe, best_of_folds=False, for_a_file=False)
    jobs = [
        partial(_fit, cohort, recipe),
        *(partial(_fit, cohort.only(f.training), held_out_recipe) for f in folds),
    ]
    # The other kinds use every core for one fit.
    (model, novelty), *fitted = run_folds(jobs, side_by_side=side_by_side and recipe.kind == Kind.SVM)
    held_out = [HeldOutModel(*pair, fold.test) for pair, fold in zip(fitted, folds, strict=True)]
    return with_rules(model, novelty, cohort, held_out, seed=recipe.seed)


def with_rules(
    model: Model,
    novelty: NoveltyRule,
    cohort: Cohort,
    held_out: Sequence[HeldOutModel],
    *,
    seed: int = 0,
    untested_because: str | None = None,
) -> Model:
    """The model with the rules and accuracy that `held_out` supports. Without any, it shows nothing untaught."""
    rules, accuracy = rules_and_accuracy(model.card, novelty, cohort, held_out)
    if untested_because and not held_out:
        rules.withheld = dict.fromkeys(model.card.classes, untested_because)
    tissues = model.card.tissues
    if tissues:
        tissues = tissues.model_copy(
            update={"healthy_similarity_limit": healthy_similarity_limit(cohort, tissues, seed)}
        )
    return model.with_card(rules=rules, tissues=tissues, accuracy=accuracy)


def _fit(cohort: Cohort, recipe: Recipe) -> tuple[Model, NoveltyRule]:
    if recipe.kind.is_network:
        require_extra("networks", "torch")
        from .networks.fit import fit_network

        fitted = fit_network(cohort, recipe)
    else:
        fitted = fit_pixel_model(cohort, recipe)
    provenance = Provenance(
        patients=cohort.patients,
        captures=[capture.name for capture in cohort.captures],
        samples=int(cohort.counts.sum()),
        simulated=any(capture.simulated for capture in cohort.captures),
        settings=fitted.settings | {"seed": recipe.seed},
    )
    return described(fitted, cohort, str(recipe), provenance)


def described(
    fitted: Fitted, cohort: Cohort, kind: str, provenance: Provenance, name: str | None = None
) -> tuple[Model, NoveltyRule]:
    """The model with the cohort's classes and statistics but no rules, and its novelty rule without a limit."""
    statistics, novelty = tissue_statistics(cohort)
    card = ModelCard(
        kind=kind,
        classes=cohort.classes,
        roles=cohort.roles,
        bands=cohort.bands,
        wavelengths_nm=None if cohort.wavelengths is None else cohort.wavelengths.tolist(),
        context=fitted.context,
        width=fitted.width,
        provenance=provenance,
        tissues=statistics,
        opsets=fitted.opsets,
    )
    return Model.from_graph(fitted.graph, card, name, fitted.engine), novelty
