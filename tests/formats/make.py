"""Write one small file of each stored format, from simulated data.

    PYTHONPATH=tests python tests/formats/make.py FOLDER

Run it when a format gets a new version, into a new folder. The old folders never change.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from cortimap.camera.simulation.cohort import write_cohort
from cortimap.models.engines.forest.graph import forest_graph, read_trees
from cortimap.models.model import Model
from support import Server, deep_inside, eventually, simulated_spectra, succeed, write_spectra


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
    row, column = deep_inside(server.labels()[0], 1)
    server.teach((row, column, "healthy")).raise_for_status()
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
        succeed("classify", out / "frame.tif", *camera, "--model", out / f"{kind}.onnx", "--out", work)
        shutil.copy(work / "frame.labels.npy", out / f"{kind}.labels.npy")


with tempfile.TemporaryDirectory() as scratch:
    make(Path(sys.argv[1]).absolute(), Path(scratch))
