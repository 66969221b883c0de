from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from cortimap.camera.cube import Cube
from cortimap.core.choices import Kind, Protocol
from cortimap.models.card import ModelCard
from cortimap.models.engines import runtime
from cortimap.models.engines.networks.engine import Network
from cortimap.models.maps.mapping import CalibratedModel, map_image
from cortimap.models.model import Model
from cortimap.models.onnx_file import serialise
from cortimap.models.rules import TeachingPoint
from cortimap.models.teaching.learning import lessons_from, teach
from cortimap.training.datasets.cohort import Labelled
from cortimap.training.datasets.folds import protocol_folds
from cortimap.training.evaluation.evaluate import evaluate
from cortimap.training.networks import fit
from cortimap.training.networks.cnn3d import Cnn3d
from cortimap.training.networks.cnn_live import CnnLive
from cortimap.training.recipe import Recipe
from cortimap.training.train import train
from support import deep_inside, stock_probabilities


@pytest.mark.parametrize(("network_type", "bands"), [(Cnn3d, 25), (Cnn3d, 16), (CnnLive, 25), (CnnLive, 7)])
def test_the_kernels_and_the_graph_in_strips_equal_the_network_patch_by_patch(
    monkeypatch, network_type, bands
):
    torch.manual_seed(0)
    cube = Cube.from_spectra(np.random.default_rng(0).uniform(0.2, 1, (37, 4, bands)), None)
    padded = torch.tensor(np.pad(cube.spectra, ((4, 4), (4, 4), (0, 0)), "edge"))
    patches = padded.unfold(0, 9, 1).unfold(1, 9, 1).reshape(-1, bands, 9, 9)
    network = network_type(np.full(bands, 0.9), np.full(bands, 0.05), 3)
    with torch.no_grad():
        network(patches)  # Gives the batch normalisation something to fold in.
        expected = network.eval()(patches).softmax(dim=1).reshape(37, 4, 3).numpy()
    card = ModelCard(kind="n", classes={1: "a", 2: "b", 3: "c"}, bands=bands, wavelengths_nm=None, context=4)
    model = Model.from_graph(network.graph(), card.model_copy(update={"width": network.width}))
    for budget in ("_STRIP_VALUES", "_CACHED_VALUES"):  # Of wide graphs, and of narrow ones.
        monkeypatch.setattr(runtime, budget, 1)
    in_strips = runtime.Runtime(model.content, context=4, width=network.width)
    runs = Mock(wraps=in_strips._session.run)
    monkeypatch.setattr(in_strips._session, "run", runs)
    assert np.ptp(expected, axis=(0, 1)).min() > 0.01
    assert isinstance(model.engine, Network)
    for engine in (model.engine, in_strips):
        np.testing.assert_allclose(engine.probabilities(cube.data).swapaxes(1, 2), expected, atol=1e-4)
    assert runs.call_count == 3, "the cube was not cut into strips"
    np.testing.assert_allclose(stock_probabilities(model.content, cube), expected, atol=1e-4)


def test_leaving_out_columns_without_readings_changes_no_probability():
    torch.manual_seed(0)
    spectra = np.random.default_rng(0).uniform(0.2, 1, (12, 30, 7))
    spectra[:, :10] = spectra[:, 20:] = 0
    cube, graph = Cube.from_spectra(spectra, None), CnnLive(np.full(7, 0.9), np.full(7, 0.05), 2).graph()
    card = ModelCard(kind="n", classes={1: "a", 2: "b"}, bands=7, wavelengths_nm=None)
    cropped, whole = (
        runtime.Runtime(serialise(graph, card), context=context, width=card.width).probabilities(cube.data)
        for context in (4, None)
    )
    assert np.ptp(whole[..., 10:20]) > 0.01
    np.testing.assert_allclose(cropped, whole, atol=1e-5)


def test_cnn_live_learns_and_can_be_taught(cohort, scene, calibration):
    model = train(cohort, Recipe(Kind.CNN_LIVE, steps=160, folds=0))
    cube, truth = calibration.to_cube(scene.render()), scene.labels()
    places = {"healthy": deep_inside(truth, 1), "tumour": deep_inside(truth, 2)}
    points = [TeachingPoint(row=row, column=column, tissue=name) for name, (row, column) in places.items()]
    reopened = Model(teach(model, cube, lessons_from(model, cube, points)).content, "taught")
    assert (
        np.mean((map_image(CalibratedModel(model), cube).candidates[0] == truth)[np.isin(truth, (1, 2))])
        > 0.9
    )
    shown = map_image(CalibratedModel(reopened), cube).labels
    assert np.mean((shown == truth)[np.isin(truth, (1, 2))]) > 0.9
    assert not np.isin(shown, (3, 4, 5)).any(), "with no folds there is no evidence for an untaught tissue"


def test_a_resumed_run_equals_an_unbroken_one(cohort, tmp_path, monkeypatch):
    recipe, take_step, steps = Recipe(Kind.CNN_LIVE, steps=40, checkpoints=tmp_path), fit.training_step, []

    def fail_once(*arguments):
        steps.append(None)
        if len(steps) == 35:
            raise KeyboardInterrupt
        take_step(*arguments)

    monkeypatch.setattr(fit, "training_step", fail_once)
    with pytest.raises(KeyboardInterrupt):
        fit.fit_network(cohort, recipe)
    resumed = fit.fit_network(cohort, recipe).graph
    assert len(steps) == 35 + 8
    assert resumed == fit.fit_network(cohort, replace(recipe, checkpoints=None)).graph


def test_cnn3d_trains_on_a_cube_with_gaps(cohort, monkeypatch):
    monkeypatch.setitem(fit._HYPERPARAMETERS, Kind.CNN3D, fit._HYPERPARAMETERS[Kind.CNN3D]._replace(batch=16))
    cube, labels = cohort.captures[0].load()
    sparse = Cube.from_spectra(
        cube.spectra[40:60, 60:90] * (np.arange(30) % 3 == 0)[:, None], cube.wavelengths
    )
    small = cohort.survey([replace(cohort.captures[0], read=partial(Labelled, sparse, labels[40:60, 60:90]))])
    model = train(small, Recipe(Kind.CNN3D, steps=2))
    assert np.array_equal(map_image(CalibratedModel(model), sparse).labels > 0, sparse.readable)


def test_the_pattern_of_missing_pixels_is_no_feature(brain):
    cube, labels = brain.captures[2].load()

    def shuffled(seed):
        spectra = cube.spectra.copy()
        spectra[labels > 0] = np.random.default_rng(seed).permutation(spectra[labels > 0])
        read = partial(Labelled, Cube.from_spectra(spectra, cube.wavelengths), labels)
        return brain.only([replace(brain.captures[2], read=read)])

    fold = protocol_folds(shuffled(0), Protocol.WITHIN_PATIENT, 0)[0]
    model = train(brain.only(fold.training), Recipe(Kind.CNN_LIVE))
    held_out, reshuffled = (
        evaluate(scored, [model], Protocol.WITHIN_PATIENT, plain=True).to_json()["mean"]
        for scored in (brain.only(fold.test), shuffled(1))
    )
    commonest = np.bincount(labels[labels > 0]).max() / np.count_nonzero(labels)
    assert held_out["overall_accuracy"] < commonest + 0.04
    assert held_out["balanced_accuracy"] < 0.24
    assert reshuffled["auc"] == pytest.approx(0.5, abs=0.05)
