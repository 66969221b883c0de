import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cortimap.core.choices import Device, Kind
from cortimap.models.engines.compute import Compute
from cortimap.models.engines.forest.graph import forest_graph, read_trees
from cortimap.models.model import Model
from cortimap.models.rules import TeachingPoint
from cortimap.models.teaching.learning import lessons_from, teach
from cortimap.training.recipe import Recipe
from cortimap.training.train import train
from support import ROOT, deep_inside, refusal, succeed

HERE = Path(__file__).parent
found = Compute(Device.AUTO)
HAS_GPU = found.device == Device.CUDA


@pytest.fixture(scope="module")
def kinds(tmp_path_factory, cohort, svm, forest):
    cube, labels = cohort.captures[0].load()
    row, column = deep_inside(labels, 1)
    trees = read_trees(forest.graph())[: None if HAS_GPU else 6]
    trees[0] = trees[0]._replace(
        shares=0.8 * trees[0].shares + 0.2 / len(forest.card.classes)
    )  # Impure leaves.
    models = {
        "svm": svm,
        "forest": Model.from_graph(forest_graph(trees, bands=25), forest.card),
        "taught": teach(
            svm, cube, lessons_from(svm, cube, [TeachingPoint(row=row, column=column, tissue="healthy")])
        ),
        "cnn-live": train(cohort, Recipe(Kind.CNN_LIVE, steps=40, folds=0)),
        "cnn3d": train(cohort.only(cohort.captures[:1]), Recipe(Kind.CNN3D, steps=1, folds=0)),
    }
    folder = tmp_path_factory.mktemp("kinds")
    for name, model in models.items():
        (folder / f"{name}.onnx").write_bytes(model.content)
    return folder


def python(*arguments, **environment):
    result = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-6000:]
    return result.stdout


def test_the_gpu_gives_what_the_cpu_gives(kinds):
    output = python(
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        HERE / "parity.py",
        PARITY_MODELS=str(kinds),
        NUMBA_ENABLE_CUDASIM=str(int(not HAS_GPU)),
    )
    assert "10 passed" in output


def test_every_kernel_links_to_a_cubin_and_takes_its_arguments(kinds):
    pytest.importorskip("numba_cuda")
    sources = (path.read_text() for folder in ("camera", "models") for path in (ROOT / folder).rglob("*.py"))
    kernels = {part.split("(")[0] for text in sources for part in text.split("@PixelKernel\ndef ")[1:]}
    assert set(python(HERE / "compile_cubin.py", kinds).splitlines()) == {f"{name} True" for name in kernels}


def test_cuda_needs_a_gpu_and_auto_says_what_it_chose(
    models, simulated, camera_options, tmp_path, serve_simulator
):
    frame = next(simulated.glob("frames/*"))
    command = ["classify", frame, "--model", models / "svm.onnx", *camera_options, "--out", tmp_path]
    assert f"made on {found.device}" in succeed(*command)
    assert np.load(next(tmp_path.glob("*.npy"))).any()
    if not HAS_GPU:
        assert f"--device is cuda, but {found.reason}" in refusal(*command, "--device", "cuda")
    server = serve_simulator()
    assert (server.state["device"], server.state["device_reason"]) == (found.device, found.reason)
    assert f"maps are made on {found.device}" in server.log
    assert f"--device auto: {found}" in succeed("doctor", "--data", tmp_path)
