import numpy as np
import pytest
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from cortimap.core.choices import SpectraKind
from cortimap.training.spectra.classical.estimators import gini_splits, principal_components
from cortimap.training.spectra.recipe import SpectraRecipe
from cortimap.training.spectra.train import train
from support import simulated_spectra


def test_the_exported_radial_svm_agrees_with_scikit_learn(samples, dataset):
    new = simulated_spectra(seed=3)
    assessment = train(samples, SpectraRecipe(SpectraKind.PCA_SVM)).assess(new)
    pca = principal_components(dataset.values, 30, 0)
    expected = (
        SVC().fit(pca.transform(dataset.values), samples.labels).predict(pca.transform(assessment.values))
    )
    assert np.mean(assessment.plain == expected) > 0.97


def test_gini_splits_are_those_of_a_stump(dataset):
    thresholds, ranking = gini_splits(dataset._replace(values=dataset.values[:, 60:]))
    stump = DecisionTreeClassifier(max_depth=1).fit(dataset.values[:, [60 + ranking[0]]], dataset.targets)
    assert thresholds[ranking[0]] == pytest.approx(stump.tree_.threshold[0], abs=1e-5)
