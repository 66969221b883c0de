"""The paper's linear SVM and random forest (section 2.5), fitted with scikit-learn and exported."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import onnx
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from ..core.choices import Kind
from ..models.engines.forest.graph import Forest, forest_graph
from ..models.engines.forest.layout import Tree
from ..models.engines.linear import Linear
from .datasets.cohort import Cohort
from .foreign.estimators import as_fitted, fit_estimator
from .recipe import Fitted, Recipe

T = TypeVar("T")

TREES = 100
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
    """The graph of an SVM, a forest or the recipe's estimator, checked against scikit-learn's own predictions."""
    spectra, labels = pixel_table(cohort, recipe.max_pixels, recipe.seed)
    settings: dict[str, Any]
    if recipe.estimator is not None:
        settings = {"estimator": " ".join(repr(recipe.estimator).split())}
        fit, export = partial(fit_estimator, template=recipe.estimator), None
    elif recipe.kind == Kind.SVM:
        settings = {"C": recipe.setting or 1.0}
        fit, export = partial(fit_svm, c=settings["C"]), export_svm
    else:
        settings = {"trees": TREES, "depth": recipe.setting and int(recipe.setting)}
        fit, export = partial(fit_forest, seed=recipe.seed, depth=settings["depth"]), export_forest
    if recipe.best_of_folds:
        settings["best_of"] = _FOLDS**2
        estimator = _double_cross_validation(
            labels, recipe.seed, lambda fitted, scored: [_fitted_on(fit, spectra, labels, fitted, scored)]
        )
    else:
        estimator = fit(spectra, labels)
    settings["pixels"] = len(labels)
    if export is None:
        return as_fitted(estimator, spectra, for_a_file=recipe.for_a_file)._replace(settings=settings)
    check_export(graph := export(estimator), estimator, spectra)
    return Fitted(graph, settings)


def _fitted_on(
    fit: Callable[..., Any], spectra: np.ndarray, labels: np.ndarray, fitted: np.ndarray, scored: np.ndarray
) -> tuple[Any, np.ndarray]:
    # A class so rare that this fold lacks it lends one pixel, so that every model has every class.
    classes, firsts = np.unique(labels, return_index=True)
    fitted = np.concatenate([fitted, firsts[~np.isin(classes, labels[fitted])]])
    estimator = fit(spectra[fitted], labels[fitted])
    return estimator, estimator.predict(spectra[scored])


def _pairwise_svm(c: float) -> OneVsOneClassifier:
    # As in scikit-learn's SVC, but solved in the primal: time grows with the pixels, not with their square.
    return OneVsOneClassifier(LinearSVC(C=c).set_params(dual=False))


class _PairwiseScores(TransformerMixin, BaseEstimator):
    """Each pixel's score under the linear SVM of each pair of classes."""

    def __init__(self, c: float) -> None:
        self.c = c

    def fit(self, spectra: np.ndarray, labels: np.ndarray) -> Self:
        mean = spectra.mean(axis=0)
        pairs: Any = _pairwise_svm(self.c).fit(spectra - mean, labels).estimators_
        self.weights_ = np.vstack([svm.coef_ for svm in pairs])
        self.biases_ = np.concatenate([svm.intercept_ for svm in pairs]) - self.weights_ @ mean
        return self

    def transform(self, spectra: np.ndarray) -> np.ndarray:
        return spectra @ self.weights_.T + self.biases_


def fit_svm(spectra: np.ndarray, labels: np.ndarray, c: float = 1.0) -> Pipeline:
    """Pairwise SVMs under one Platt scaling, which gives probabilities and keeps the model linear."""
    platt = LogisticRegression(C=0.01, solver="newton-cholesky")
    return make_pipeline(_PairwiseScores(c), platt).fit(spectra.astype(np.float64), labels)


def export_svm(estimator: Any) -> onnx.GraphProto:
    """The graph of `fit_svm`'s pipeline, folded into one linear layer."""
    svm, platt = estimator[0], estimator[1]
    weights, biases = platt.coef_ @ svm.weights_, platt.coef_ @ svm.biases_ + platt.intercept_
    if len(weights) == 1:
        weights, biases = np.vstack([-weights, weights]) / 2, np.concatenate([-biases, biases]) / 2
    return Linear(weights, biases, np.eye(len(biases))).graph()


def fit_forest(
    spectra: np.ndarray, labels: np.ndarray, seed: int, depth: int | None = None
) -> RandomForestClassifier:
    """A forest fitted to (pixels, bands) spectra, of full depth unless one is given."""
    return RandomForestClassifier(TREES, max_depth=depth, random_state=seed, n_jobs=-1).fit(spectra, labels)


def trees_of(members: Any) -> list[Tree]:
    """The nodes of each of scikit-learn's fitted trees."""
    trees = (member.tree_ for member in members)
    return [
        Tree(t.children_left, t.children_right, t.feature, t.threshold, t.value[:, 0].astype(np.float32))
        for t in trees
    ]


def export_forest(estimator: Any) -> onnx.GraphProto:
    """The graph of a fitted forest."""
    return forest_graph(trees_of(estimator.estimators_), bands=estimator.n_features_in_)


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
        raise RuntimeError(f"the exported model differs from scikit-learn's by {error:.2g} in probability")


def stratified_folds(labels: np.ndarray, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test indices of five folds. A class of under five pixels is simply missing from some."""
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
        for c in CANDIDATES[Kind.SVM]:
            mean = spectra.mean(axis=0, dtype=np.float64)
            yield c, _pairwise_svm(c).fit(spectra - mean, labels).predict(scored - mean)
        return
    # A tree cut off at some depth is the tree that would have been grown to it, so one forest serves all.
    forest: Any = fit_forest(spectra, labels, recipe.seed)
    depths = CANDIDATES[Kind.FOREST]
    votes = np.zeros((len(depths), len(scored), len(forest.classes_)))
    for member in forest.estimators_:
        paths = member.tree_.decision_path(scored)
        starts, leaves = paths.indptr[:-1], paths.indptr[1:] - 1
        for index, depth in enumerate(depths):
            ends = leaves if depth is None else np.minimum(starts + depth, leaves)
            votes[index] += member.tree_.value[paths.indices[ends], 0]
    yield from zip(depths, forest.classes_[votes.argmax(axis=2)], strict=True)
