import pytest

from cortimap.core.choices import SpectraKind
from cortimap.spectra.preparation import Preparation
from cortimap.training.spectra.recipe import SpectraRecipe
from cortimap.training.spectra.samples import Samples
from cortimap.training.spectra.training_set import TrainingSet
from support import simulated_spectra


@pytest.fixture(scope="session")
def samples():
    return Samples.of(simulated_spectra(), Preparation(low=600, high=1800, points=151))


@pytest.fixture(scope="session")
def dataset(samples):
    values = samples.prepared(SpectraRecipe(SpectraKind.LDA).preparation(samples.resampling))
    return TrainingSet(values, samples.labels - 1, samples.subjects)
