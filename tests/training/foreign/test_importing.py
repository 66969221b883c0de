"""Models from skl2onnx and torch, judged by what those libraries themselves predict."""

import io
import warnings

import numpy as np
import onnx
import pytest
import torch
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from cortimap.api.data import LabelledData
from cortimap.api.maps import load_model
from cortimap.api.training import import_model
from cortimap.core.errors import InputError
from support import deep_inside, refusal, stock_probabilities, succeed


@pytest.fixture(scope="module")
def data(cohort):
    return LabelledData(cohort.only(cohort.captures[:1]))


@pytest.fixture(scope="module")
def cube(data):
    """A corner with a reading everywhere, and with odd sides."""
    _, whole, _ = next(iter(data))
    return type(whole).of(
        whole.from_spectra(np.nan_to_num(whole.spectra[30:51, 60:95], nan=1), whole.wavelengths)
    )


def from_sklearn(estimator, data, labels=None, step=10):
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(data.spectra[::step], (data.labels if labels is None else labels)[::step])
        return to_onnx(estimator, data.spectra[:1])


def from_torch(network, shape, dynamic, opset=17):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (torch.ones(shape),),
            file := io.BytesIO(),
            dynamo=False,
            input_names=["x"],
            dynamic_axes={"x": dynamic},
            opset_version=opset,
        )
    return onnx.load_model_from_string(file.getvalue())


def assert_gives(model, cube, expected):
    assert expected.std(axis=(0, 1)).max() > 0.01
    reopened = type(model)(type(model.file)(model.file.content, "reopened"))
    for found in (
        reopened.classify(cube, plain=True).probabilities,
        stock_probabilities(model.file.content, cube),
    ):
        assert np.mean(np.abs(found - expected).max(axis=2) < 2e-3) > 0.995


@pytest.mark.parametrize(
    ("estimator", "engine"),
    [
        (make_pipeline(StandardScaler(), PCA(8), LogisticRegression()), "linear"),
        (LinearDiscriminantAnalysis(), "linear"),
        (RandomForestClassifier(5, min_samples_leaf=3, random_state=0), "forest"),
        (make_pipeline(StandardScaler(), ExtraTreesClassifier(5, random_state=0)), "forest"),
        (GaussianNB(), "ONNX Runtime"),
    ],
)
def test_scikit_learn_models_keep_their_probabilities(data, cube, estimator, engine):
    model = import_model(from_sklearn(estimator, data), data)
    assert engine in model.file.engine.name
    assert_gives(
        model, cube, estimator.predict_proba(cube.spectra.reshape(-1, cube.bands)).reshape(*cube.shape, -1)
    )


@pytest.mark.parametrize(
    "estimator",
    [make_pipeline(StandardScaler(), LogisticRegression()), RandomForestClassifier(5, random_state=0)],
)
def test_two_named_classes_go_to_their_labels(data, cube, estimator):
    model = import_model(from_sklearn(estimator, data, np.where(data.labels == 2, "Tumor", "healthy")), data)
    assert "kernel" in model.file.engine.name
    expected = np.zeros((*cube.shape, len(data.classes)))
    expected[..., [1, 0]] = estimator.predict_proba(cube.spectra.reshape(-1, cube.bands)).reshape(
        *cube.shape, 2
    )
    assert_gives(model, cube, expected)


class Sharpened(nn.Module):
    def __init__(self, *layers, permute=None):
        super().__init__()
        self.layers, self.permute = nn.Sequential(*layers), permute

    def forward(self, x):
        return 10 * self.layers(10 * ((x.permute(self.permute) if self.permute else x) - 1))


@pytest.mark.parametrize("bands_last", [False, True])
def test_a_patch_network_sees_the_patch_around_each_pixel(data, cube, bands_last):
    torch.manual_seed(0)
    bands, classes = cube.bands, len(data.classes)
    network = Sharpened(
        nn.Conv2d(bands, 4, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(36, classes),
        permute=(0, 3, 1, 2) if bands_last else None,
    )
    exported = from_torch(network, (2, 5, 5, bands) if bands_last else (2, bands, 5, 5), [0], opset=20)
    with pytest.raises(InputError, match="--logits"):
        import_model(exported, data)
    padded = torch.tensor(np.pad(cube.spectra, ((2, 2), (2, 2), (0, 0)), "edge"))
    patches = torch.stack([padded[y : y + 5, x : x + 5] for y, x in np.ndindex(cube.shape)])
    expected = network(patches if bands_last else patches.permute(0, 3, 1, 2)).softmax(1).detach().numpy()
    assert_gives(import_model(exported, data, logits=True), cube, expected.reshape(*cube.shape, -1))


@pytest.mark.parametrize("halving", [False, True])
def test_a_fully_convolutional_network_takes_any_size(data, cube, halving):
    torch.manual_seed(0)
    bands, classes = cube.bands, len(data.classes)
    middle = [nn.Conv2d(bands, 4, 2, 2), nn.Upsample(scale_factor=2)] if halving else [nn.Conv2d(bands, 4, 3)]
    network = nn.Sequential(Sharpened(*middle, nn.Conv2d(4, classes, 1)), nn.Softmax(1))
    margins = (0, 1) if halving else (1, 1)
    padded = torch.tensor(np.pad(cube.spectra, (margins, margins, (0, 0)), "edge")).permute(2, 0, 1)
    expected = network(padded[None])[0].permute(1, 2, 0).detach().numpy()[: cube.shape[0], : cube.shape[1]]
    assert_gives(import_model(from_torch(network, (1, bands, 16, 16), [2, 3]), data), cube, expected)


def test_outputs_in_another_order_are_noticed(data):
    swapped = np.array([0, 1, 0, *range(2, 9)])[data.labels]  # Counted from 0, with tumour first.
    exported = from_sklearn(LinearDiscriminantAnalysis(), data, swapped)
    with pytest.raises(InputError, match="better as tumour,healthy"):
        import_model(exported, data)
    healthy, tumour, *others = data.classes.values()
    _, cube, truth = next(iter(data))
    labels = (
        import_model(exported, data, outputs=[tumour, healthy, *others]).classify(cube, plain=True).labels
    )
    assert np.mean(labels[truth == 2] == 2) > 0.8


def test_only_patients_known_to_be_unseen_give_evidence(data, cohort, simulated, tmp_path):
    onnx.save(from_sklearn(LinearDiscriminantAnalysis(), data, step=1), own := tmp_path / "own.onnx")
    assert "cortimap import" in refusal("classify", simulated / "frames", "--model", own, "--out", tmp_path)
    assert "--trained-on" in succeed("import", own, "--data", simulated, "--out", tmp_path / "unknown.onnx")
    model, (_, cube, truth) = load_model(tmp_path / "unknown.onnx"), next(iter(data))
    assert model.card.accuracy is None
    assert set(np.unique(model.classify(cube).labels)) <= {0, 255}
    taught = model.teach(cube, [(*deep_inside(truth, label), data.classes[label]) for label in (1, 2)])
    assert np.mean(taught.classify(cube).labels[truth == 2] == 2) > 0.8

    known = import_model(own, LabelledData(cohort), trained_on=cohort.patients[:1])
    assert known.card.accuracy.patients == 3
    assert not known.card.shows_healthy
    assert import_model(own, data, trained_on=cohort.patients[:1]).card.accuracy is None
    with pytest.raises(InputError, match="are they one patient"):
        import_model(own, LabelledData(cohort), trained_on=[cohort.patients[0].replace("-", " ") + "x"])


def test_an_unfit_input_is_refused_by_its_shape(data):
    with pytest.raises(InputError, match=r"takes \(any, 7\); expected .* 25 bands"):
        import_model(from_torch(nn.Linear(7, 3), (2, 7), [0]), data)
    either = from_torch(nn.Sequential(nn.Flatten(), nn.Linear(25**3, 3)), (2, 25, 25, 25), [0])
    with pytest.raises(InputError, match="--band-axis"):
        import_model(either, data)


def test_a_network_that_was_exported_for_one_pixel_takes_many(data, cube):
    class OnePixel(nn.Linear):
        def forward(self, x):
            return (10 * super().forward(10 * (x.view(1, -1) - 1))).softmax(1)

    network = OnePixel(cube.bands, len(data.classes))
    exported = from_torch(network, (1, 1, cube.bands), [])
    expected = torch.cat([network(pixel) for pixel in torch.tensor(cube.spectra.reshape(-1, cube.bands))])
    assert_gives(
        import_model(exported, data, outputs=[*data.classes.values()]),
        cube,
        expected.detach().numpy().reshape(*cube.shape, -1),
    )
