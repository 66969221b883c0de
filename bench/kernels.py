"""One frame's work, beside its peers, on real spectra. With a GPU, that is timed too."""

import logging
import warnings
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from sklearn.ensemble import RandomForestClassifier

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.formats.images import read_image
from cortimap.camera.formats.sensors import read_sensor
from cortimap.core.choices import Device, Kind
from cortimap.models.engines.compute import Compute
from cortimap.models.engines.forest.graph import Forest
from cortimap.models.engines.runtime import Runtime, open_session
from cortimap.models.maps.mapping import DEFAULT, PLAIN, CalibratedModel, map_image, map_on
from cortimap.models.model import Model
from cortimap.models.onnx_file import serialise
from cortimap.models.rules import TeachingPoint
from cortimap.models.teaching.learning import lessons_from, teach
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.pixel_models import export_forest, pixel_table
from cortimap.training.recipe import Recipe
from cortimap.training.train import train

from .common import CAPTURES, DATA, FRAMES, clicks_on, print_race, print_table, race, run_parts, seconds
from .peers import NumpyChain, NumpySvm

CALIBRATION = Calibration.from_files(
    read_sensor(CAPTURES / "sensor.csv"), CAPTURES / "white.tif", CAPTURES / "dark.tif"
)
RAW: list[Any] = [read_image(path) for path in FRAMES]
CUBE = CALIBRATION.to_cube(RAW[0], stacked=True)  # These frames were rebuilt from stacked cubes.
PIXELS = CUBE.brightness.size


def on_frames(work: Callable[[np.ndarray], object]) -> Callable[[], object]:
    """Frames take turns, so that none stays in a cache that a camera's would not be in."""
    frames = cycle([frame.copy() for frame in RAW * 4])
    return lambda: work(next(frames))


def streaming(model: Model) -> Callable[[], object]:
    """Default settings on a still scene, which is the most work."""
    calibrated_model, frames = CalibratedModel(model, CALIBRATION), cycle([RAW[0].copy() for _ in range(12)])
    temporal_state = map_image(calibrated_model, RAW[0]).temporal_state
    return lambda: map_image(calibrated_model, next(frames), DEFAULT, temporal_state)


def linear(folder: Path) -> None:
    model, points = (
        Model.load(folder / "svm.onnx"),
        [TeachingPoint(row=r, column=c, tissue=t) for r, c, t in clicks_on(FRAMES[0])],
    )

    def taught(chosen: list[TeachingPoint]) -> Model:
        return teach(model, CUBE, lessons_from(model, CUBE, chosen))

    chain, calibrated_model = {"NumPy chain": on_frames(NumpyChain())}, CalibratedModel(model, CALIBRATION)
    plain = {
        "ours": on_frames(lambda frame: map_image(calibrated_model, frame, PLAIN)),
        "NumPy": on_frames(NumpySvm(folder / "svm.onnx")),
    }
    rows = [
        (
            "Frame to stacked cube",
            race({"ours": on_frames(partial(CALIBRATION.to_cube, stacked=True)), **chain}),
        ),
        ("Frame to labels, SVM, `--plain`", race(plain)),
        ("Frame to default map, SVM", race({"ours": streaming(model), **chain})),
        ("The same, taught 15 points", race({"ours": streaming(taught(points)), **chain})),
        ("The same, taught healthy alone", race({"ours": streaming(taught(points[:3])), **chain})),
        ("Teaching 15 points", race({"ours": lambda: taught(points)})),
    ]
    print_race("The chain and linear models", rows)


def forest_race(estimator: Any, training: Any, data: np.ndarray, card: Any, rounds: int) -> dict[str, float]:
    """oneDAL grows its own forest, with the same settings."""
    estimator.fit(*training)
    graph, table = (
        export_forest(estimator),
        np.nan_to_num(data.swapaxes(1, 2).reshape(-1, data.shape[1]), nan=1),
    )
    session, planes = (
        open_session(serialise(graph, card)),
        np.nan_to_num(data.swapaxes(0, 1), nan=1)[None].copy(),
    )
    engine: Any = Forest.from_graph(graph)
    contenders = {
        "ours": partial(engine.probabilities, data),
        "scikit-learn": partial(estimator.predict_proba, table),
        "ONNX Runtime": partial(session.run, None, {"cube": planes}),
    }
    try:
        from sklearnex.ensemble import RandomForestClassifier as OneDalForest
    except ImportError:
        print("oneDAL is not installed, and is left out")
    else:
        contenders["oneDAL"] = partial(
            OneDalForest(**estimator.get_params()).fit(*training).predict_proba, table
        )
    known = ~np.isnan(data[:, 0]).ravel()
    found = engine.probabilities(data).swapaxes(1, 2).reshape(len(table), -1)
    np.testing.assert_allclose(found[known], estimator.predict_proba(table[known]), atol=1e-4)
    return race(contenders, rounds=rounds)


def forests(folder: Path) -> None:
    spectra, labels = pixel_table(read_cohort([DATA / "brain"]), 10**6, 0)
    card, rows = Model.load(folder / "svm.onnx").card, []
    variants = {
        "100 full-depth trees": (25, {}),
        "Depth 6": (25, {"max_depth": 6}),
        "Impure leaves (20 pixels or more)": (25, {"min_samples_leaf": 20}),
        "1,000 trees": (25, {"n_estimators": 1000}),
        "16 bands": (16, {}),
        "200 bands": (200, {}),
    }
    for name, (bands, settings) in variants.items():
        spread = np.array(
            [np.interp(np.linspace(0, 24, bands), range(25), unit) for unit in np.eye(25)], np.float32
        )
        estimator = RandomForestClassifier(n_jobs=-1, random_state=0, **settings)
        data = CUBE.data if bands == 25 else np.ascontiguousarray(spread.T @ CUBE.data)
        rows.append((name, forest_race(estimator, (spectra @ spread, labels), data, card, 1 if rows else 5)))
    rows.append(("Frame to default map", race({"ours": streaming(Model.load(folder / "forest.onnx"))})))
    print_race("Forests, cube to probabilities", rows)


def networks(_folder: Path) -> None:
    import torch

    from cortimap.training.networks.fit import train_network

    cohort = read_cohort([DATA / "brain"])
    live, network = (
        train(cohort, Recipe(Kind.CNN_LIVE, folds=0)),
        train_network(cohort, Recipe(Kind.CNN3D, steps=2)),
    )
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        program: Any = torch.onnx.export(network, (torch.zeros(64, 25, 9, 9),), verbose=False)
    session = onnxruntime.InferenceSession(
        program.model_proto.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    data = np.nan_to_num(CUBE.data, nan=1)
    windows = np.lib.stride_tricks.sliding_window_view(data, (9, 9), (0, 2))[100:140, :, 100:164].swapaxes(
        1, 2
    )
    scores: list[np.ndarray] = []
    by_patch = seconds(
        lambda: scores.extend(session.run(None, {"patches": row.copy()})[0] for row in windows)
    )
    engine = Runtime(serialise(network.graph(), live.card), context=4, width=network.width)
    whole = race({"ours": partial(engine.probabilities, data)}, rounds=2)
    same = np.mean(
        engine.probabilities(data)[104:144, :, 104:168].argmax(axis=1) == np.argmax(scores, axis=2)
    )
    chain = {"NumPy chain": on_frames(NumpyChain())}
    rows = [
        (
            "`cnn-live`, cube to probabilities",
            race({"ours": partial(live.engine.probabilities, CUBE.data), **chain}),
        ),
        ("`cnn3d`, cube to probabilities", whole | {"patch by patch": 1000 * by_patch * PIXELS / (40 * 64)}),
    ]
    print_race(
        f"Networks; patch by patch is scaled up from 2,560 patches, {same:.1%} of whose labels agree", rows
    )


def limits(folder: Path) -> None:
    """How far the kernels are from what this machine can multiply and move."""
    square, block = np.ones((1500, 1500), np.float32), np.ones(2**26, np.uint8)
    svm = Model.load(folder / "svm.onnx")
    times = race(
        {
            "multiply": lambda: square @ square,
            "move": partial(np.copyto, np.empty_like(block), block),
            "Chain": on_frames(partial(CALIBRATION.to_cube, stacked=True)),
            "Linear model": partial(svm.engine.probabilities, CUBE.data),
        }
    )
    per_ms, bytes_per_ms = 1500**3 / times["multiply"], 2 * block.size / times["move"]
    work = {"Chain": (25 * 27, 25 * (2 + 4 + 4)), "Linear model": (25 * 5 + 25, 4 * (25 + 5))}
    rows = [
        [name, times[name], PIXELS * sums / per_ms, PIXELS * moved / bytes_per_ms]
        for name, (sums, moved) in work.items()
    ]
    title = f"Limits: {per_ms / 1e6:.0f} billion multiply-adds and {bytes_per_ms / 1e6:.0f} GB (one thread) a second"
    print_table(title, ["Kernel", "Takes (ms)", "Its arithmetic alone", "Its bytes alone"], rows)


def gpu(folder: Path) -> None:
    compute = Compute(Device.AUTO)
    if compute.device == Device.CUDA:
        models = [Model.load(folder / f"{kind}.onnx") for kind in ("svm", "forest")]
        models.append(train(read_cohort([DATA / "brain"]), Recipe(Kind.CNN3D, steps=2)))
        races = [
            {
                device: on_frames(partial(map_on, device, CalibratedModel(model, CALIBRATION), display=PLAIN))
                for device in (Device.CUDA, Device.CPU)
            }
            for model in models
        ]
        print_race(
            f"Frame to labels on {compute}",
            [(m.card.kind, race(r, rounds=2)) for m, r in zip(models, races, strict=True)],
        )
    else:
        print(f"\nNo GPU is timed: {compute.reason}")


if __name__ == "__main__":
    run_parts(__doc__, [linear, forests, networks, limits, gpu])
