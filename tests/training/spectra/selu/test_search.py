from dataclasses import replace
from unittest.mock import Mock

from cortimap.core.choices import SpectraKind
from cortimap.training.spectra.recipe import SpectraRecipe
from cortimap.training.spectra.selu.network import Network
from cortimap.training.spectra.selu.search import Search


def test_a_search_never_loses_its_best_and_resumes(dataset, tmp_path, monkeypatch):
    recipe = SpectraRecipe(SpectraKind.FNN2, individuals=8, generations=4)
    whole = Search(dataset, recipe)
    best = whole.run()
    assert whole.history == sorted(whole.history)
    assert whole.fitness[best] == max(whole.fitness.values()) > 0.9
    assert not set(whole.training.subjects) & set(whole.validation.subjects)
    Search(dataset, replace(recipe, generations=2, checkpoints=tmp_path)).run()
    resumed = Search(dataset, replace(recipe, checkpoints=tmp_path))
    assert 8 < len(resumed.fitness) < len(whole.fitness)
    missing = len(whole.fitness) - len(resumed.fitness)
    monkeypatch.setattr(Network, "trained", trained := Mock(wraps=Network.trained))
    assert (resumed.run(), resumed.fitness) == (best, whole.fitness)
    assert len(trained.call_args_list) == missing
