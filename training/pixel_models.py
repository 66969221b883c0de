"""Fitting, tuning and exporting the paper's linear SVM and random forest (section 2.5), or a user's estimator.

scikit-learn is imported where it is needed: that takes as long as growing several forests.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
import onnx

from ..core.choices import Kind
from ..models.engines.forest.graph import Forest
from ..models.engines.forest.layout import Tree
from ..models.engines.linear import Linear
from .datasets.cohort import Cohort
from .random_forest import TREES, RandomForest, fit_forest
from .recipe import Fitted, Recipe

T = TypeVar("T")

CANDIDATES = {Kind.SVM: (0.1, 1.0, 10.0, 100.0), Kind.FOREST: (None, 16, 12, 8)}  # C, and depth.
TUNING_PIXELS = 5000
_FOLDS = 5
_RARE = 200  # A class keeps this many of a capture's pixels, however much the rest are thinned.
_CHECKED_PIXELS = 4000


def pixel_table(cohort: Cohort, limit: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """(pixels, bands) spectra and their (pixels,) labels, thinned at random to about `limit`."""
    random, share = np.random.default_rng(seed), limit / cohort.counts.sum()
    spectra, labels = [], []
    for capture in cohort.captures:
        labelled = capture.load()
        truth = labelled.truth
        rare = min(_RARE, limit // (10 * len(cohort.captures)) + 1)
        kept = random.random(len(truth)) < np.maximum(share, rare / np.bincount(truth)[truth])
        spectra.append(labelled.spectra[kept])
        labels.append(truth[kept])
    return np.concatenate(spectra), np.concatenate(labels)


def fit_pixel_model(cohort: Cohort, recipe: Recipe) -> Fitted:
    """The graph of an SVM, a forest or the recipe's estimator, checked against its own predictions."""
    spectra, labels = pixel_table(cohort, recipe.max_pixels, recipe.seed)
    settings: dict[str, Any]
    export: Callable[[Any], onnx.GraphProto] | None
    if recipe.estimator is not None:
        from .foreign.estimators import fit_estimator

        settings = {"estimator": " ".join(repr(recipe.estimator).split())}
        fit, export = partial(fit_estimator, template=recipe.estimator), None
    elif recipe.kind == Kind.SVM:
        from .svm import export_svm, fit_svm

        settings = {"C": recipe.setting or 1.0}
        fit, export = partial(fit_svm, c=settings["C"]), export_svm
    else:
        settings = {"trees": TREES, "depth": recipe.setting and int(recipe.setting)}
        fit, export = partial(fit_forest, seed=recipe.seed, depth=settings["depth"]), RandomForest.graph
    if recipe.best_of_folds:
        settings["best_of"] = _FOLDS**2
        estimator = _double_cross_validation(
            labels, recipe.seed, lambda fitted, scored: [_fitted_on(fit, spectra, labels, fitted, scored)]
        )
    else:
        estimator: Any = fit(spectra, labels)
    settings["pixels"] = len(labels)
    if export is None:
        from .foreign.estimators import as_fitted

        return as_fitted(estimator, spectra, for_a_file=recipe.for_a_file)._replace(settings=settings)
    graph = export(estimator)
    if recipe.for_a_file:
        check_export(graph, estimator, spectra)
    return Fitted(graph, settings)


def _fitted_on(
    fit: Callable[..., Any], spectra: np.ndarray, labels: np.ndarray, fitted: np.ndarray, scored: np.ndarray
) -> tuple[Any, np.ndarray]:
    # A class so rare that this fold lacks it lends one pixel, so that every model has every class.
    classes, firsts = np.unique(labels, return_index=True)
    fitted = np.concatenate([fitted, firsts[~np.isin(classes, labels[fitted])]])
    estimator = fit(spectra[fitted], labels[fitted])
    return estimator, estimator.predict(spectra[scored])


def trees_of(members: Any) -> list[Tree]:
    """The nodes of each of scikit-learn's fitted trees."""
    trees = (member.tree_ for member in members)
    return [
        Tree(t.children_left, t.children_right, t.feature, t.threshold, t.value[:, 0].astype(np.float32))
        for t in trees
    ]


def check_export(graph: onnx.GraphProto, estimator: Any, spectra: np.ndarray) -> None:
    """Fail unless our kernels, reading the graph, give the estimator's labels but for ties."""
    engine = Linear.from_graph(graph) or Forest.from_graph(graph)
    if engine is None:
        raise RuntimeError("the exported graph is not one that the compiled kernels can run")
    seen = spectra[:: max(1, len(spectra) // _CHECKED_PIXELS)]
    probes = np.vstack([seen, (seen + seen[::-1]) / 2]).astype(
        np.float32
    )  # Mixtures lie near the boundaries.
    expected = estimator.predict_proba(probes.astype(np.float64))
    found = engine.probabilities(np.ascontiguousarray(probes.T[None]))[0].T
    shortfall = expected.max(axis=1) - expected[np.arange(len(probes)), found.argmax(axis=1)]
    if not max(error := float(np.abs(found - expected).max()), shortfall.max()) <= 2e-3:
        raise RuntimeError(f"the exported model differs from the fitted one by {error:.2g} in probability")


def stratified_folds(labels: np.ndarray, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test indices of five folds. A class of under five pixels is simply missing from some."""
    from sklearn.model_selection import StratifiedKFold

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return list(StratifiedKFold(_FOLDS, shuffle=True, random_state=seed).split(labels, labels))


def _double_cross_validation(
    labels: np.ndarray,
    seed: int,
    candidates: Callable[[np.ndarray, np.ndarray], Iterable[tuple[T, np.ndarray]]],
) -> T:
    """The winner of the paper's section 2.7. `candidates` fits on some pixels, and predicts others' labels.

    In each outer fold, the inner candidate with the best validation accuracy is scored on the outer test
    pixels. The best of those five wins.
    """

    def entries(training: np.ndarray, test: np.ndarray) -> Iterator[tuple[float, float, T]]:
        for calibration, validation in stratified_folds(labels[training], seed):
            scored = np.concatenate([training[validation], test])
            for candidate, predicted in candidates(training[calibration], scored):
                right = predicted == labels[scored]
                yield right[: len(validation)].mean(), right[len(validation) :].mean(), candidate

    finalists = (max(entries(*fold), key=lambda entry: entry[0]) for fold in stratified_folds(labels, seed))
    return max(finalists, key=lambda entry: entry[1])[2]


def tuned_setting(cohort: Cohort, recipe: Recipe) -> float | None:
    """The SVM's C or the forest's depth that wins a double cross-validation on about 5,000 pixels."""
    spectra, labels = pixel_table(cohort, TUNING_PIXELS, recipe.seed)
    return _double_cross_validation(
        labels,
        recipe.seed,
        lambda fitted, scored: _candidates(recipe, spectra[fitted], labels[fitted], spectra[scored]),
    )


def _candidates(
    recipe: Recipe, spectra: np.ndarray, labels: np.ndarray, scored: np.ndarray
) -> Iterator[tuple[float | None, np.ndarray]]:
    if recipe.kind == Kind.SVM:
        from .svm import pairwise_svm

        for c in CANDIDATES[Kind.SVM]:
            mean = spectra.mean(axis=0, dtype=np.float64)
            yield c, pairwise_svm(c).fit(spectra - mean, labels).predict(scored - mean)
        return
    # A tree cut off at some depth is the tree that would have been grown to it, so one forest serves all.
    forest = fit_forest(spectra, labels, recipe.seed)
    yield from ((depth, forest.predict(scored, depth)) for depth in CANDIDATES[Kind.FOREST])
