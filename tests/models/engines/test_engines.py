import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.helper import make_node
from sklearn.ensemble import RandomForestClassifier

from cortimap.camera.cube import Cube
from cortimap.camera.formats.images import read_image
from cortimap.core.errors import InputError
from cortimap.models.card import ModelCard
from cortimap.models.engines.forest import layout as forest_layout
from cortimap.models.engines.forest.graph import Forest, forest_graph
from cortimap.models.engines.linear import Linear
from cortimap.models.maps.mapping import PLAIN, CalibratedModel, map_image
from cortimap.models.model import Model
from cortimap.models.onnx_file import image_graph
from cortimap.training import pixel_models
from cortimap.training.svm import export_svm, fit_svm
from support import stock_probabilities

SHAPES = st.tuples(st.integers(1, 18), st.integers(1, 70))


def model_of(graph, bands, classes, **card):
    names = {label: f"class {label}" for label in range(1, classes + 1)}
    return Model.from_graph(
        graph, ModelCard(kind="test", classes=names, bands=bands, wavelengths_nm=None, **card)
    )


def exported(forest):
    return forest_graph(pixel_models.trees_of(forest.estimators_), bands=forest.n_features_in_)


def random_cube(random, shape, bands):
    return Cube.from_spectra(
        random.uniform(0.2, 1, (*shape, bands)) * (random.random((*shape, 1)) > 0.1), None
    )


@given(SHAPES, st.integers(1, 40), st.integers(2, 18), st.integers(0, 99))
def test_the_linear_kernel_equals_stock_onnx_runtime(shape, bands, classes, seed):
    random = np.random.default_rng(seed)
    cube, owners = random_cube(random, shape, bands), random.integers(classes, size=classes + seed % 7)
    linear = Linear(
        random.normal(0, 5, (len(owners), bands)), random.normal(size=len(owners)), np.eye(classes)[:, owners]
    )
    model = model_of(linear.graph(), bands, classes)
    found = model.engine.probabilities(cube.data).swapaxes(1, 2)
    assert isinstance(model.engine, Linear)
    assert np.isnan(found[~cube.readable]).all()
    np.testing.assert_allclose(
        found[cube.readable], stock_probabilities(model.content, cube)[cube.readable], atol=5e-5
    )


@settings(max_examples=25)
@given(
    SHAPES,
    st.sampled_from([2, 16, 200]),
    st.sampled_from([2, 5, 19]),
    st.sampled_from([None, 1, 4]),
    st.integers(0, 99),
)
def test_the_forest_kernel_equals_scikit_learn_and_stock_onnx_runtime(shape, bands, classes, depth, seed):
    random = np.random.default_rng(seed)
    cube = random_cube(random, shape, bands)
    spectra = np.vstack([random_cube(random, (1, 200), bands).spectra[0], cube.spectra[0]])
    spectra = spectra[~np.isnan(spectra[:, 0])]
    estimator = RandomForestClassifier(11, max_depth=depth, random_state=seed).fit(
        spectra, np.arange(len(spectra)) % classes
    )
    # Values on and just beside a threshold, where float32 rounding decides.
    tree = estimator.estimators_[0].tree_
    edge = np.float32(tree.threshold[0])
    cube.data[:, tree.feature[0]] = 0 * cube.data[:, 0] + random.choice(
        [np.nextafter(edge, -9), edge, np.nextafter(edge, 9)], shape
    )
    model = model_of(exported(estimator), bands, classes)
    found = model.engine.probabilities(cube.data).swapaxes(1, 2)
    assert isinstance(model.engine, Forest)
    assert np.isnan(found[~cube.readable]).all()
    np.testing.assert_allclose(
        found[cube.readable], stock_probabilities(model.content, cube)[cube.readable], atol=1e-5
    )
    if cube.readable.any():
        np.testing.assert_allclose(
            found[cube.readable], estimator.predict_proba(cube.spectra[cube.readable]), atol=1e-5
        )


def test_a_forest_too_large_for_16_bit_ranks_is_split(monkeypatch):
    random = np.random.default_rng(0)
    cube = Cube.from_spectra(random.uniform(0.2, 1, (30, 40, 3)), None)
    spectra = cube.spectra.reshape(-1, 3)
    estimator = RandomForestClassifier(9, random_state=0).fit(spectra, random.integers(3, size=1200))
    monkeypatch.setattr(forest_layout, "MAX_THRESHOLDS", 300)
    engine = Forest.from_graph(exported(estimator))
    assert len(engine.parts) > 2
    np.testing.assert_allclose(
        engine.probabilities(cube.data).swapaxes(1, 2).reshape(-1, 3),
        estimator.predict_proba(spectra),
        atol=1e-6,
    )


def test_trees_without_a_split_vote_too():
    cube = Cube.from_spectra(np.ones((1, 4, 3)), None)
    estimator = RandomForestClassifier(5, random_state=0).fit(np.ones((4, 3)), [1, 1, 1, 2])
    found = Forest.from_graph(exported(estimator)).probabilities(cube.data)[0].T
    np.testing.assert_allclose(found, estimator.predict_proba(cube.spectra[0]), atol=1e-6)


@pytest.mark.parametrize("kind", ["svm", "forest"])
def test_plain_labels_of_a_real_frame_are_scikit_learns(shared, brain, real_calibration, kind):
    spectra, labels = pixel_models.pixel_table(brain, 6000, 0)
    if kind == "svm":
        graph = export_svm(estimator := fit_svm(spectra, labels))
    else:
        graph = exported(estimator := RandomForestClassifier(30, random_state=0).fit(spectra, labels))
    cube = real_calibration.to_cube(read_image(shared / "captures" / "frames" / "ID0067C01.tif"))
    found, expected = (
        map_image(CalibratedModel(model_of(graph, 25, 5)), cube, PLAIN).labels,
        estimator.predict_proba(cube.spectra[cube.readable]),
    )
    assert not found[~cube.readable].any()
    assert (expected.max(axis=1) - expected[np.arange(len(expected)), found[cube.readable] - 1]).max() < 1e-4


def test_the_export_check_catches_another_model(cohort):
    spectra, labels = pixel_models.pixel_table(cohort, 1000, 0)
    other = export_svm(fit_svm(spectra, labels, c=100))
    with pytest.raises(RuntimeError, match="differs from the fitted one"):
        pixel_models.check_export(other, fit_svm(spectra, labels), spectra)


def test_any_other_graph_runs_through_onnx_runtime_with_gaps_filled_and_masked():
    nodes = [
        make_node("AveragePool", ["cube"], ["mean"], kernel_shape=[3, 3], pads=[1] * 4),
        make_node("Softmax", ["mean"], ["probabilities"], axis=1),
    ]
    values = np.ones((7, 7, 2)) * (1, 2)
    values[3, 3] = np.nan
    labels = map_image(
        CalibratedModel(model_of(image_graph(nodes, {}, bands=2, classes=2), 2, 2)),
        Cube.from_spectra(values, None),
        PLAIN,
    ).labels
    assert np.array_equal(labels, 2 * ~np.isnan(values[..., 0]))


def test_a_forest_whose_nodes_form_a_loop_never_reaches_the_kernel(forest):
    graph = forest.graph()
    next(a for a in graph.node[2].attribute if a.name == "nodes_truenodeids").ints[0] = 0
    assert Forest.from_graph(graph) is None


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.9, 0.999])
def test_a_cut_model_is_refused(tmp_path, svm, share):
    (tmp_path / "m.onnx").write_bytes(svm.content[: int(share * len(svm.content))])
    with pytest.raises(InputError, match=r"m\.onnx.*cut off"):
        Model.load(tmp_path / "m.onnx")


def test_a_model_cut_between_two_metadata_entries_is_refused(svm):
    model = onnx.load_model_from_string(svm.content)
    del model.metadata_props[-2:]
    with pytest.raises(InputError, match="cut off"):
        Model(model.SerializeToString(), "m")


def test_a_newer_format_and_external_data_are_refused(svm):
    with pytest.raises(InputError, match="format version 3"):
        svm.with_card(format_version=3)
    graph = svm.graph()
    graph.initializer[0].external_data.add(key="location", value="another-file")
    with pytest.raises(InputError, match="another file"):
        Model.from_graph(graph, svm.card)
