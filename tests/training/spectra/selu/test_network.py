import numpy as np
import pytest
import torch

from bench.plain_torch import PlainNetwork
from cortimap.core.choices import SpectraKind
from cortimap.training.spectra.recipe import SELU_KINDS, SpectraRecipe
from cortimap.training.spectra.selu.kernel import train_adagrad
from cortimap.training.spectra.selu.network import Genes, Network, build_layers
from cortimap.training.spectra.train import train
from support import simulated_spectra


@pytest.mark.parametrize("kind", SELU_KINDS)
def test_the_compiled_trainer_takes_the_same_steps_as_torch(dataset, kind):
    random = np.random.default_rng(0)
    layers, size = build_layers(kind, Genes(partitions=12, filter_size=5, stride=3), 151, 3)
    layers["keep"] = 1
    network = Network.untrained(layers, size, random)
    plain, before = PlainNetwork(network), network.scores(dataset.values)
    orders = np.array([random.permutation(len(dataset.values)) for _ in range(2)])
    train_adagrad(layers, network.weights, dataset.values, dataset.targets, orders, 0.01, 0.01, random)
    plain.fit(dataset.values, dataset.targets, orders, 0.01, 0.01)
    expected = plain(torch.from_numpy(dataset.values)).detach().numpy()
    np.testing.assert_allclose(network.scores(dataset.values), expected, atol=2e-3)
    assert np.abs(before - expected).max() > 0.1


@pytest.mark.parametrize("kind", [SpectraKind.RNN, SpectraKind.FTIR_CNN])
def test_the_exported_network_is_the_trained_one(samples, dataset, kind):
    grader = train(samples, SpectraRecipe(kind))
    prepared = dataset._replace(values=samples.prepared(grader.card.preparation))
    scores = Network.trained(kind, Genes(**grader.card.provenance.settings["stages"][0]), prepared, 0).scores(
        prepared.values
    )
    np.testing.assert_allclose(
        grader.assess(simulated_spectra()).probabilities, torch.tensor(scores).softmax(1), atol=1e-4
    )
