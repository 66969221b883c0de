"""Both networks from cube to probabilities, beside OpenVINO and ONNX Runtime on the same file and threads.

The peers get the whole cube in their own layout, with its gaps already filled, and reuse their buffers. Name ONNX
files to time those. Otherwise `cnn-live` is trained as usual, and `cnn3d` for two steps: its speed does not depend
on its weights, and a whole run takes minutes.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from cortimap.core.choices import Kind
from cortimap.core.kernels.parallel import thread_count
from cortimap.models.engines.gaps import filled_planes
from cortimap.models.engines.runtime import open_session
from cortimap.models.model import Model
from cortimap.models.onnx_file import INPUT, OUTPUT
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.recipe import Recipe
from cortimap.training.train import train

from .common import DATA, print_race, print_table, race
from .kernels import CALIBRATION, RAW

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

Peer = Callable[[np.ndarray], np.ndarray]  # From (1, bands, rows, columns) to (1, classes, rows, columns).


def openvino_peer(model: Model, shape: tuple[int, ...], precision: str) -> Peer:
    """Compiled for this very shape, and tuned for latency."""
    import openvino

    core = openvino.Core()
    graph = core.read_model(model.content)
    graph.reshape(list(shape))
    settings: dict[str, Any] = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": thread_count(),
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda planes: request.infer([planes], share_inputs=True, share_outputs=True)[0]


def runtime_peer(model: Model, shape: tuple[int, ...]) -> Peer:
    session, output = (
        open_session(model.content),
        np.empty((1, model.engine.shape[1], *shape[2:]), np.float32),
    )
    binding = session.io_binding()
    binding.bind_output(OUTPUT, "cpu", 0, np.float32, output.shape, output.ctypes.data)

    def run(planes: np.ndarray) -> np.ndarray:
        binding.bind_cpu_input(INPUT, planes)
        session.run_with_iobinding(binding)
        return output

    return run


def in_turn(work: Peer, inputs: list[np.ndarray]) -> Callable[[], object]:
    return partial(lambda turns: work(next(turns)), cycle(inputs))


def compare(model: Model, cubes: list[np.ndarray]) -> tuple[dict[str, float], list[list[str]]]:
    """Milliseconds of each contender, and how near each comes to ONNX Runtime's probabilities."""
    planes = [filled_planes(cube)[None] for cube in cubes]
    peers = {
        "ONNX Runtime": runtime_peer(model, planes[0].shape),
        "OpenVINO, float32": openvino_peer(model, planes[0].shape, "f32"),
        "OpenVINO, bfloat16": openvino_peer(model, planes[0].shape, "bf16"),
    }
    found = {"cortimap": np.array([model.engine.probabilities(cube).swapaxes(0, 1) for cube in cubes])}
    found |= {name: np.array([peer(one)[0].copy() for one in planes]) for name, peer in peers.items()}
    readable, stock, agreement = ~np.isnan(np.array(cubes)[:, :, 0]), found.pop("ONNX Runtime"), []
    for name, shares in found.items():
        same = (shares.argmax(axis=1) == stock.argmax(axis=1))[readable].mean()
        error = np.abs(shares - stock).max(axis=1)[readable].max()
        agreement.append([f"`{model.card.kind}`", name, f"{same:.4%}", f"{error:.1e}"])
    contenders = {"ours": in_turn(model.engine.probabilities, cubes)}
    contenders |= {name: in_turn(peer, planes) for name, peer in peers.items()}
    return race(contenders, rounds=2 if model.card.kind == Kind.CNN3D else 5), agreement


def main(paths: list[str]) -> None:
    recipes = Recipe(Kind.CNN_LIVE, folds=0), Recipe(Kind.CNN3D, steps=2, folds=0)
    models = [Model.load(Path(path)) for path in paths] or [
        train(read_cohort([DATA / "brain"]), recipe) for recipe in recipes
    ]
    cubes, rows, agreements = [CALIBRATION.to_cube(frame, stacked=True).data for frame in RAW], [], []
    for model in models:
        times, agreement = compare(model, cubes[-1:] if model.card.kind == Kind.CNN3D else cubes)
        halved = {name: times.pop(name) for name in list(times) if "bfloat16" in name}
        rows += [
            (f"`{model.card.kind}`", times),
            ("The same, beside lower precision", {"ours": times["ours"]} | halved),
        ]
        agreements += agreement
    print_race("Networks, cube to probabilities", rows)
    print_table(
        "Beside stock ONNX Runtime", ["Network", "Engine", "Same labels", "Largest difference"], agreements
    )


if __name__ == "__main__":
    main(sys.argv[1:])
