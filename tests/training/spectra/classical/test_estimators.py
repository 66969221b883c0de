import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from cortimap.core.choices import SpectraKind
from cortimap.training.spectra.classical.estimators import gini_splits, principal_components
from cortimap.training.spectra.recipe import SpectraRecipe
from cortimap.training.spectra.train import train
from support import simulated_spectra


def test_the_exported_radial_svm_agrees_with_scikit_learn(samples, dataset):
    new = simulated_spectra(seed=3)
    grader = train(samples, SpectraRecipe(SpectraKind.PCA_SVM))
    assessment = grader.assess(new)
    pca = principal_components(dataset.values, 30, 0)
    seen, unseen = (
        pca.transform(dataset.values),
        pca.transform(grader.card.preparation.finished(assessment.corrected)),
    )
    svm = SVC(decision_function_shape="ovo").fit(seen, samples.labels)
    platt = LogisticRegression(solver="newton-cholesky").fit(svm.decision_function(seen), samples.labels)
    expected = platt.predict_proba(svm.decision_function(unseen))
    np.testing.assert_allclose(assessment.probabilities, expected, atol=2e-3)


def test_gini_splits_are_those_of_a_stump(dataset):
    noise = np.random.default_rng(0).normal(size=dataset.values.shape)  # No two points split equally well.
    thresholds, ranking = gini_splits(dataset._replace(values=noise))
    stump = DecisionTreeClassifier(max_depth=1).fit(noise, dataset.targets).tree_
    assert ranking[0] == stump.feature[0]
    assert thresholds[ranking[0]] == pytest.approx(stump.threshold[0], abs=1e-5)
