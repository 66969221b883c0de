"""`--kind auto`: the preparation and model that do best on held-out subjects of the training data."""

import itertools
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC

from ....spectra.choices import Baseline
from ....spectra.preparation import Preparation
from ..recipe import SpectraRecipe
from ..training_set import Stage, TrainingSet
from .estimators import fit_on_components, principal_components

_PREPARATIONS = ({}, {"baseline": Baseline.POLYNOMIAL}, {"derivative": 1}, {"derivative": 2})
_MODELS = (*itertools.product(["lda"], (10, 20, 40, 80)), *itertools.product(["svm"], (30,)))
_FOLDS, _REPEATS = 5, 2


def _model(name: str, classes: int) -> Any:
    """Every class weighs the same: a rare grade matters no less than a common one."""
    if name == "svm":
        return SVC(C=3, class_weight="balanced", decision_function_shape="ovo")
    return LinearDiscriminantAnalysis(priors=np.full(classes, 1 / classes))


def choose(
    resampled: TrainingSet, usual: Preparation, recipe: SpectraRecipe
) -> tuple[Preparation, tuple[str, int]]:
    """Return the preparation and the (model name, components) with the best held-out balanced accuracy.

    The steps that the user chose are kept.
    """
    preparations = dict.fromkeys(
        usual.model_copy(update={key: steps[key] for key in steps.keys() - recipe.preparation_overrides})
        for steps in _PREPARATIONS
    )
    targets = resampled.targets
    weights, scores = 1 / np.bincount(targets)[targets], {}
    for preparation in preparations:
        dataset = resampled._replace(values=preparation.apply(resampled.values))
        for training, held_out in (
            f for n in range(_REPEATS) for f in dataset.folds(_FOLDS, recipe.seed + n)
        ):
            pca = principal_components(
                dataset.values[training], max(size for _, size in _MODELS), recipe.seed
            )
            seen, unseen = (
                pca.transform(dataset.values[part]).astype(np.float64) for part in (training, held_out)
            )
            for name, size in _MODELS:
                model = _model(name, dataset.classes).fit(seen[:, :size], targets[training])
                right = weights[held_out] @ (model.predict(unseen[:, :size]) == targets[held_out])
                scores[preparation, (name, size)] = scores.get((preparation, (name, size)), 0) + right
    return max(scores, key=scores.__getitem__)


def fit_chosen(choice: tuple[str, int], dataset: TrainingSet, seed: int) -> Stage:
    """Return the fitted stage for a (model name, components) from `choose`."""
    name, components = choice
    stage = fit_on_components(
        dataset._replace(values=dataset.values.astype(np.float64)),
        components,
        _model(name, dataset.classes),
        seed,
    )
    return stage._replace(settings={"model": f"pca-{name}"} | stage.settings)
