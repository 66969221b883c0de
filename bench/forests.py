"""Forests beside oneDAL, ONNX Runtime and scikit-learn: growing them, and cube to probabilities on tissue all over.

Name variants to run only those.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearnex.ensemble import RandomForestClassifier as OneDalForest

from cortimap.core.choices import Kind
from cortimap.models.card import ModelCard
from cortimap.models.engines.forest.graph import Forest, forest_graph
from cortimap.models.engines.gaps import filled_planes
from cortimap.models.engines.runtime import open_session
from cortimap.models.onnx_file import INPUT, serialise
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.pixel_models import pixel_table, trees_of
from cortimap.training.random_forest import fit_forest
from cortimap.training.recipe import Recipe
from cortimap.training.train import train

from .common import DATA, print_race, print_table, race, seconds
from .film import film_in
from .kernels import CALIBRATION, following

VARIANTS = {
    "default": ("100 full-depth trees", 25, {}),
    "shallow": ("Depth 6", 25, {"max_depth": 6}),
    "impure": ("Impure leaves (20 pixels or more)", 25, {"min_samples_leaf": 20}),
    "many": ("400 trees", 25, {"n_estimators": 400}),
    "narrow": ("16 bands", 16, {}),
    "wide": ("200 bands", 200, {}),
}


def prediction_race(
    settings: dict[str, Any], training: Any, data: np.ndarray, rounds: int
) -> dict[str, float]:
    """All run scikit-learn's trees, except oneDAL, which grows its own with the same settings."""
    estimator, one_dal = (
        kind(n_jobs=-1, random_state=0, **settings).fit(*training)
        for kind in (RandomForestClassifier, OneDalForest)
    )
    bands, planes = data.shape[1], filled_planes(data)
    graph, table = (
        forest_graph(trees_of(estimator.estimators_), bands=bands),
        planes.reshape(bands, -1).T.copy(),
    )
    card = ModelCard(kind="forest", classes={1: "one", 2: "other"}, bands=bands, wavelengths_nm=None)
    engine: Any = Forest.from_graph(graph)
    readable, found = ~np.isnan(data[:, 0]), engine.probabilities(data).swapaxes(1, 2)
    np.testing.assert_allclose(found[readable], estimator.predict_proba(table[readable.ravel()]), atol=1e-4)
    contenders = {
        "ours": partial(engine.probabilities, data),
        "oneDAL": partial(one_dal.predict_proba, table),
        "ONNX Runtime": partial(open_session(serialise(graph, card)).run, None, {INPUT: planes[None]}),
        "scikit-learn": partial(estimator.predict_proba, table),
    }
    return race(contenders, rounds=rounds)


def growing(spectra: np.ndarray, labels: np.ndarray) -> None:
    """oneDAL's default is not exact: it tries 256 thresholds on each band."""
    tested = np.random.default_rng(0).random(len(labels)) < 0.2
    fits = {
        "ours": partial(fit_forest, seed=0),
        "oneDAL": OneDalForest(n_jobs=-1, random_state=0).fit,
        "scikit-learn": RandomForestClassifier(n_jobs=-1, random_state=0).fit,
    }
    training = spectra[~tested], labels[~tested]
    right = [
        [name, np.mean(fit(*training).predict(spectra[tested]) == labels[tested])]
        for name, fit in fits.items()
    ]
    times = {
        name: 1000 * min(seconds(partial(fit, *training)) for _ in range(2)) for name, fit in fits.items()
    }
    print_race("Growing a forest", [(f"100 trees on {len(training[1]):,} pixels", times)])
    print_table(
        "Accuracy on the other pixels, which have neighbours in training", ["Forest", "Accuracy"], right
    )


def main(names: list[str]) -> None:
    cohort = read_cohort([DATA / "brain"])
    spectra, labels = pixel_table(cohort, 10**6, 0)
    with tempfile.TemporaryDirectory() as folder:
        film = np.load(film_in(Path(folder)))
    cube, rows = CALIBRATION.to_cube(film[0], stacked=True).data, []  # Stacking keeps all the noise.
    for name in names or VARIANTS:
        title, bands, settings = VARIANTS[name]
        spread = np.array(
            [np.interp(np.linspace(0, 24, bands), range(25), unit) for unit in np.eye(25)], np.float32
        )
        data = np.ascontiguousarray(spread.T @ cube)
        rows.append((title, prediction_race(settings, (spectra @ spread, labels), data, 1 if rows else 3)))
    live = following(train(cohort, Recipe(Kind.FOREST)), film, [])
    rows.append(("Raw frame to default map, aligned and tracked", race({"ours": live})))
    print_race("Forests, cube to probabilities", rows)
    growing(spectra, labels)


if __name__ == "__main__":
    main(sys.argv[1:])
