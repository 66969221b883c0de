"""The paper's linear SVM (section 2.5), fitted with scikit-learn."""

from typing import Any, Self

import numpy as np
import onnx
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from ..models.engines.linear import Linear


def pairwise_svm(c: float) -> OneVsOneClassifier:
    """As in scikit-learn's SVC, but solved in the primal: time grows with the pixels, not with their square."""
    return OneVsOneClassifier(LinearSVC(C=c).set_params(dual=False))


class _PairwiseScores(TransformerMixin, BaseEstimator):
    """Each pixel's score under the linear SVM of each pair of classes."""

    def __init__(self, c: float) -> None:
        self.c = c

    def fit(self, spectra: np.ndarray, labels: np.ndarray) -> Self:
        mean = spectra.mean(axis=0)
        pairs: Any = pairwise_svm(self.c).fit(spectra - mean, labels).estimators_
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
