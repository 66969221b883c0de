"""Any scikit-learn classifier as a model of pixels."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from ...core.errors import InputError, in_brief, require_extra
from ...models.engines.linear import Linear
from ..recipe import Fitted
from .convert import converted, trial_picture
from .graph import ForeignGraph
from .layouts import Patches


def fit_estimator(spectra: np.ndarray, labels: np.ndarray, template: Any) -> Any:
    """A fresh copy of `template`, fitted to (pixels, bands) spectra."""
    return clone(template).fit(spectra, labels.astype(np.int64))  # pyright: ignore[reportAttributeAccessIssue]


@dataclass(frozen=True, eq=False)
class EstimatorEngine:
    """Runs the classifier itself, so that one with no ONNX form can still be scored."""

    estimator: Any
    shape: tuple[int, int]

    name = "scikit-learn"

    def of_pixels(self, spectra: np.ndarray) -> np.ndarray:
        """(pixels, classes). Margins go through a softmax, which keeps the likeliest class."""
        estimator = self.estimator
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(spectra)
        if not hasattr(estimator, "decision_function"):
            return (estimator.predict(spectra)[:, None] == estimator.classes_).astype(np.float64)
        margins = estimator.decision_function(spectra)
        return softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins, axis=1)

    def probabilities(self, data: Any) -> Any:
        readable = ~np.isnan(data[:, 0])
        result = np.full((data.shape[0], self.shape[1], data.shape[2]), np.nan, np.float32)
        if readable.any():
            result.swapaxes(1, 2)[readable] = self.of_pixels(data.swapaxes(1, 2)[readable])
        return result


def as_fitted(estimator: Any, spectra: np.ndarray, *, for_a_file: bool) -> Fitted:
    """Its graph, checked against it on these spectra. Unless `for_a_file`, the graph is empty and it runs as it is."""
    bands, classes = spectra.shape[1], len(estimator.classes_)
    engine = EstimatorEngine(estimator, (bands, classes))
    if not for_a_file:
        return Fitted(Linear.indifferent(bands, classes).graph(), {}, engine=engine)
    require_extra("sklearn", "skl2onnx")
    from skl2onnx import to_onnx

    picture, portable = trial_picture(spectra), _portable(estimator)
    expected = engine.of_pixels(picture.reshape(-1, bands)).reshape(*picture.shape[:2], classes)
    try:
        with warnings.catch_warnings(
            action="ignore"
        ):  # It reads attributes that scikit-learn has deprecated.
            foreign = ForeignGraph.of(to_onnx(portable, picture[0]))  # pyright: ignore[reportArgumentType]
        logits = not hasattr(portable, "predict_proba")
        return converted(foreign, Patches((bands,)), np.eye(classes), picture, expected, logits=logits)
    except Exception as error:  # Each converter fails in its own way.
        raise InputError(
            f"{type(estimator).__name__} has no faithful ONNX form, so it can be evaluated but not kept as a model "
            f"({in_brief(error)})"
        ) from error


def _portable(estimator: Any) -> Any:
    """skl2onnx fails on a pipeline that ends in LinearSVC. A softmax of its margins is a logistic regression."""
    if not (isinstance(estimator, Pipeline) and isinstance(svm := estimator[-1], LinearSVC)):
        return estimator
    twin, scale = LogisticRegression(), 2 if len(svm.classes_) == 2 else 1
    vars(twin).update(
        coef_=scale * svm.coef_,
        intercept_=scale * (svm.intercept_ + np.zeros(len(svm.coef_))),
        classes_=svm.classes_,
        n_features_in_=svm.coef_.shape[1],
    )
    return Pipeline([*estimator.steps[:-1], ("logistic", twin)])
