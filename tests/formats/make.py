"""Write one small file of each stored format, from simulated data.

    PYTHONPATH=tests python tests/formats/make.py FOLDER

Run it when a format gets a new version, into a new folder. The old folders never change.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from cortimap.camera.simulation.cohort import write_cohort
from cortimap.models.engines.forest.graph import forest_graph, read_trees
from cortimap.models.model import Model
from cortimap.navigation.camera import Lens
from cortimap.navigation.formats.lenses import write_lens
from craniotomy import ball_mask
from support import (
    PINHOLE,
    Server,
    deep_inside,
    eventually,
    pose_of,
    simulated_spectra,
    succeed,
    surface_point,
    write_spectra,
)


def make(out, work):
    write_cohort(work, patients=4, variation=0.3, frame_shape=(120, 160))
    out.mkdir()
    shutil.copy(work / "frames" / "simulated-1.tif", out / "frame.tif")
    for name in ("sensor.csv", "white.tif", "dark.tif"):
        shutil.copy(work / name, out)
    camera = ["--sensor", out / "sensor.csv", "--white", out / "white.tif", "--dark", out / "dark.tif"]
    succeed("cube", out / "frame.tif", *camera, "--out", out / "cube.npy")
    for kind in ("svm", "forest", "cnn-live"):
        succeed(
            "train",
            work,
            "--kind",
            kind,
            "--steps",
            32,
            "--checkpoints",
            out / "checkpoints",
            "--folds",
            4 * (kind == "svm"),
            "--out",
            out / f"{kind}.onnx",
        )
    forest = Model.load(out / "forest.onnx")
    (out / "forest.onnx").write_bytes(
        Model.from_graph(forest_graph(read_trees(forest.graph())[:5], bands=25), forest.card).content
    )

    server = Server(work, "--model", out / "svm.onnx", *camera, "--source", "simulator", "--fps", 4).ready()
    server.ok("POST", "/v1/case", {"name": "Simulated"})
    server.ok("PUT", "/v1/references/white", content=(out / "white.tif").read_bytes())
    server.ok("PUT", "/v1/display", {"plain": True})
    likeliest = eventually(lambda: (labels := server.ready().labels()[0]).max() < 255 and [labels])[0]
    server.ok("PUT", "/v1/display", {"plain": False})
    row, column = deep_inside(likeliest, 1)
    server.ready().teach((row, column, "healthy"), (*deep_inside(likeliest, 2), "tumour")).raise_for_status()
    eventually(lambda: 2 in server.labels()[0])
    (out / "taught.onnx").write_bytes(server.get("/v1/model/file").content)
    server.ok("POST", "/v1/recording")
    eventually(lambda: server.state["recording"]["frames"] >= 2)
    server.ok("DELETE", "/v1/recording")
    server.ok("POST", "/v1/snapshots")
    server.ok("POST", "/v1/labelling", {})
    server.ok(
        "POST",
        "/v1/labelling/regions",
        {"row": row, "column": column, "tissue": "healthy", "threshold": 0.06},
    )
    server.ok("POST", "/v1/labelling/save", {"labelled_by": "a script"})
    server.stop()
    shutil.copytree(server.data / "cases", out / "data" / "cases")
    shutil.move(next(out.glob("data/cases/*/recordings/*")), out / "recording.mcap")

    table = write_spectra(out / "spectra.csv", simulated_spectra(6, 2))
    search = ["--search", "--individuals", 2, "--generations", 1, "--checkpoints", out / "checkpoints"]
    succeed("spectra", "train", table, "--kind", "fnn2", *search, "--out", work / "searched.onnx")
    succeed("spectra", "train", table, "--kind", "pca-lda", "--cascade", "--out", out / "grades.onnx")
    for kind in ("svm", "forest", "cnn-live", "taught"):
        for name, options in (("labels", []), ("plain", ["--plain"])):
            succeed(
                "classify",
                out / "frame.tif",
                *camera,
                "--model",
                out / f"{kind}.onnx",
                *options,
                "--out",
                work,
            )
            shutil.copy(work / "frame.labels.npy", out / f"{kind}.{name}.npy")


def on_dome(row, column):
    """The point that a pixel sees on a dome 10 mm high."""
    pose = pose_of((10, 0, 0))
    height = 10 * (1 - ((row - 33) ** 2 + (column - 40) ** 2) / 50**2)
    return pose[:3, 3] + (surface_point(pose, (row, column)) - pose[:3, 3]) * (1 - height / 400)


def make_navigated(out, work, model):
    """A case whose picture is large enough to track: with a lens, a registration, a plan and a perfusion baseline."""
    write_cohort(work, patients=1, frame_shape=(330, 400))
    out.mkdir()
    shutil.copy(work / "frames" / "simulated-1.tif", out / "frame.tif")
    for name in ("sensor.csv", "white.tif", "dark.tif"):
        shutil.copy(work / name, out)
    write_lens(out / "lens.json", Lens(shape=(66, 80), focal_px=PINHOLE[:2], centre_px=PINHOLE[2:]))
    camera = ["--sensor", out / "sensor.csv", "--white", out / "white.tif", "--dark", out / "dark.tif"]
    options = [
        "--model",
        model,
        *camera,
        "--lens",
        out / "lens.json",
        "--source",
        out / "frame.tif",
        "--fps",
        4,
    ]
    server = Server(work, *options).ready()
    server.ok("POST", "/v1/case", {"name": "Navigated"})
    pixels = [(5, 5), (5, 75), (60, 75), (60, 5), (30, 40), (15, 50)]
    pairs = [{"row": r, "column": c, "patient": on_dome(r, c).tolist()} for r, c in pixels]
    server.ok("PUT", "/v1/registration/points", {"system": "LPS", "pairs": pairs})
    swept = [on_dome(r, c).tolist() for r in range(0, 66, 8) for c in range(0, 80, 8)]
    server.ok("PUT", "/v1/registration/surface", {"system": "LPS", "points": swept})
    sitk.WriteImage(ball_mask(on_dome(30, 40) + np.array((0, 0, 9)), 5), work / "plan.nii.gz")
    server.ok("PUT", "/v1/plan", content=(work / "plan.nii.gz").read_bytes())
    server.ok("POST", "/v1/perfusion/baseline")
    eventually(lambda: server.get("/v1/perfusion/saturation-change").is_success)
    server.ok("POST", "/v1/perfusion/regions", {"row": 33, "column": 40})
    server.ok("POST", "/v1/recording")
    eventually(lambda: server.state["recording"]["frames"] >= 2)
    server.ok("DELETE", "/v1/recording")
    server.ok("POST", "/v1/snapshots")
    point = dict(zip("xyz", on_dome(30, 40).tolist(), strict=True), system="LPS")
    answers = {"point": point, "answer": server.ok("GET", "/v1/navigation/point", params=point)}
    (out / "answers.json").write_text(
        json.dumps(answers | {"plan": server.ok("GET", "/v1/plan")["depth_mm"]})
    )
    server.stop()
    shutil.copytree(server.data / "cases", out / "data" / "cases")


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(sys.argv[1]).absolute()
    make(folder, Path(scratch))
    make_navigated(folder / "navigated", Path(scratch) / "navigated", folder / "svm.onnx")
