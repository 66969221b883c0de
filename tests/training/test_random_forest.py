import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from cortimap.training import random_forest
from cortimap.training.random_forest import fit_forest


def impurity(tree, spectra, labels, weights, depth):
    """The weighted Gini impurity that is left at a depth."""
    nodes = np.zeros(len(spectra), int)
    for _ in range(depth):
        goes_left = spectra[np.arange(len(spectra)), tree.feature[nodes]] <= tree.threshold[nodes]
        nodes = np.where(
            tree.left[nodes] < 0, nodes, np.where(goes_left, tree.left[nodes], tree.right[nodes])
        )
    counts = [np.bincount(labels[nodes == node], weights[nodes == node]) for node in np.unique(nodes)]
    return sum(one.sum() - (one**2).sum() / one.sum() for one in counts)


@settings(max_examples=25)
@given(
    st.sampled_from([2, 30, 700, 9000]),
    st.integers(2, 6),
    st.sampled_from([2, 20, 10**6]),
    st.integers(0, 99),
)
def test_a_split_is_as_good_as_scikit_learns_on_the_same_weighted_sample(pixels, classes, levels, seed):
    random = np.random.default_rng(seed)
    spectra = (random.integers(levels, size=(pixels, 1)) / levels).astype(np.float32)
    labels, weights = random.integers(classes, size=pixels), random.integers(1, 5, pixels)
    order = spectra.T.argsort(axis=1)
    sample = np.column_stack([np.arange(pixels), labels, weights]).astype(np.uint32)
    ordered, ranks = np.sort(spectra.T, axis=1).copy(), order.argsort(axis=1).astype(np.uint32)
    ours = random_forest.Tree(*random_forest._grow(ordered, ranks, sample, classes, 1, seed))
    theirs = DecisionTreeClassifier(max_depth=1).fit(spectra, labels, weights).tree_
    leaves = theirs.children_left < 0
    expected = theirs.impurity[leaves] @ theirs.weighted_n_node_samples[leaves]
    assert impurity(ours, spectra, labels, weights, 1) == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(
        ours.shares[0], np.bincount(labels, weights, classes) / weights.sum(), rtol=1e-6
    )


def test_the_forest_is_like_scikit_learns_in_size_and_probabilities():
    random = np.random.default_rng(0)
    labels = random.choice([2, 3, 7], 1500)
    spectra = random.normal(size=(1500, 9)) + random.normal(0, 0.6, (8, 9))[labels]
    spectra[:, 0] = 1
    training, new = (spectra[:500], labels[:500]), spectra[500:]
    ours = fit_forest(*training, 0)
    theirs, other = (RandomForestClassifier(random_state=seed).fit(*training) for seed in (0, 1))
    by_chance = np.abs(other.predict_proba(new) - theirs.predict_proba(new)).mean()
    assert np.abs(ours.predict_proba(new) - theirs.predict_proba(new)).mean() < 1.15 * by_chance
    sizes = [len(tree.left) for tree in ours.trees], [tree.tree_.node_count for tree in theirs]
    assert np.mean(sizes[0]) == pytest.approx(np.mean(sizes[1]), rel=0.04)
    assert np.array_equal(ours.predict(training[0]), training[1])


def test_a_seed_gives_one_forest_and_a_depth_limits_it():
    random = np.random.default_rng(0)
    spectra, labels = random.random((200, 4)), random.integers(3, size=200)
    first, again, other = (fit_forest(spectra, labels, seed, 2).graph() for seed in (5, 5, 6))
    assert first == again != other
    assert max(len(tree.left) for tree in fit_forest(spectra, labels, 0, 2).trees) == 7
    full = fit_forest(spectra, labels, 0)
    assert np.mean(full.predict(spectra, 2) == labels) < 0.7 < np.mean(full.predict(spectra) == labels)
