from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

from cortimap.models.card import ModelCard
from cortimap.models.engines.gaps import filled_planes
from cortimap.models.engines.networks import cnn3d
from cortimap.models.engines.networks.cnn_live import CnnLiveWeights
from cortimap.models.engines.networks.engine import Network
from cortimap.models.engines.runtime import Runtime
from cortimap.models.model import Model

RELEASED = Path(__file__).parents[2] / "formats" / "v1" / "cnn-live.onnx"


def random_model(kind, bands, classes, random):
    weights = kind(
        *(
            random.standard_normal(shape, np.float32) * np.sqrt(2 / np.prod(shape[1:]) if shape[1:] else 0.1)
            for shape in kind.shapes(bands, classes)
        )
    )
    if kind is cnn3d.Cnn3dWeights:
        weights = weights._replace(spread=np.abs(weights.spread) + 1)
    names = {label: f"class {label}" for label in range(1, classes + 1)}
    card = ModelCard(kind="test", classes=names, bands=bands, wavelengths_nm=None, context=4)
    return Model.from_graph(weights.graph(), card)


def assert_equal_to_onnx_runtime(model, rows, columns, random):
    data = random.normal(0, 1, (rows, model.card.bands, columns)).astype(np.float32)
    data += np.where(random.random((rows, 1, columns)) < random.random() ** 2, np.nan, 0)
    assert isinstance(model.engine, Network)
    expected = Runtime(model.content, context=None, width=1).probabilities(data)
    np.testing.assert_allclose(model.engine.probabilities(data), expected, atol=1e-4)


@settings(max_examples=25)
@given(st.integers(1, 30), st.integers(1, 110), st.integers(1, 40), st.integers(2, 40), st.integers(0, 99))
def test_the_cnn_live_kernel_equals_onnx_runtime(rows, columns, bands, classes, seed):
    random = np.random.default_rng(seed)
    assert_equal_to_onnx_runtime(random_model(CnnLiveWeights, bands, classes, random), rows, columns, random)


@pytest.mark.parametrize(("bands", "classes"), [(10, 2), (15, 9)])
def test_the_cnn3d_kernels_equal_onnx_runtime_across_strips(monkeypatch, bands, classes):
    random = np.random.default_rng(bands)
    model = random_model(cnn3d.Cnn3dWeights, bands, classes, random)
    monkeypatch.setattr(cnn3d, "_MAX_COLUMNS", 60)
    for rows, columns in [(1, 1), (8, 9), (9, 53), (21, 7), (3, 125)]:
        assert_equal_to_onnx_runtime(model, rows, columns, random)


def test_a_released_network_runs_on_the_kernel():
    assert_equal_to_onnx_runtime(Model.load(RELEASED), 9, 20, np.random.default_rng(0))


def test_a_graph_that_differs_in_a_node_or_a_constant_stays_on_onnx_runtime():
    model = Model.load(RELEASED)
    other_node, other_padding = model.graph(), model.graph()
    next(node for node in other_node.node if node.op_type == "Relu").op_type = "Tanh"
    pads = other_padding.initializer[0]
    pads.CopyFrom(numpy_helper.from_array(np.array([0, 0, 3, 4, 0, 0, 5, 4]), pads.name))
    for graph in (other_node, other_padding):
        assert isinstance(Model.from_graph(graph, model.card).engine, Runtime)


def test_a_gap_gets_the_mean_of_the_nearest_rings_that_hold_eight_readings():
    data = np.random.default_rng(0).random((5, 2, 20), np.float32)
    data[1, :, 1] = data[2, :, 2] = data[:, :, 10:] = np.nan
    planes = filled_planes(data)
    np.testing.assert_allclose(planes[:, 2, 2], np.nanmean(data[:, :, :5], axis=(0, 2)), rtol=1e-5)
    np.testing.assert_allclose(planes[:, 2, 13], data[:, :, 9].mean(axis=0), rtol=1e-5)
    assert (planes[:, :, 14:] == 1).all()
