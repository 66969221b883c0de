import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.formats.sensors import read_sensor
from cortimap.camera.simulation.scene import Scene
from cortimap.models.maps.mapping import CalibratedModel, map_image
from cortimap.models.model import Model
from support import TLSIMU, deep_inside, refusal, run, succeed


def test_help_imports_no_heavy_library():
    heavy = {"numpy", "numba", "onnx", "fastapi", "sklearn", "torch", "cv2"}
    script = f"import sys, cortimap.cli.main; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_train_and_classify_on_real_data(shared, tmp_path):
    captures = shared / "captures"
    assert "stays undecided until taught" in succeed(
        "train", shared / "brain", "--kind", "svm", "--out", tmp_path / "m.onnx"
    )
    references = [
        "--sensor",
        captures / "sensor.csv",
        "--white",
        captures / "white.tif",
        "--dark",
        captures / "dark.tif",
    ]
    succeed(
        "classify",
        captures / "frames",
        "--model",
        tmp_path / "m.onnx",
        *references,
        "--plain",
        "--out",
        tmp_path,
    )
    labels, truth = (
        np.load(tmp_path / "ID0065C01.labels.npy"),
        np.array(Image.open(captures / "labels" / "ID0065C01.png")),
    )
    assert np.mean((labels == truth)[truth > 0]) > 0.7
    assert np.array(Image.open(tmp_path / "ID0065C01.map.png")).shape == (217, 409, 3)
    assert json.loads((tmp_path / "ID0065C01.json").read_text())["shares"]["undecided"] == 0


@pytest.mark.parametrize(
    ("name", "bands"),
    [("CMV2K-SSM5x5-665_975-13.7.8.4.xml", 24), ("CMV2K-SSM5x5-665_975-13.8.15.1_HS02-NIR.xml", 25)],
)
def test_a_model_moves_to_another_sensor_through_the_shared_range(
    shared, models, camera_options, simulated, tmp_path, name, bands
):
    path = shared / "sensors" / name
    scene = Scene(read_sensor(path), 0)
    calibration = Calibration(scene.sensor, scene.reference("white", 1), scene.reference("dark", 1))
    for kind in ("white", "dark"):
        (tmp_path / f"{kind}.tif").write_bytes(getattr(calibration, kind).to_tiff())
    np.save(tmp_path / "f.npy", scene.render())
    classify = [
        "classify",
        tmp_path / "f.npy",
        "--sensor",
        path,
        "--white",
        tmp_path / "white.tif",
        "--dark",
        tmp_path / "dark.tif",
        "--out",
        tmp_path,
    ]
    assert "train --sensor" in refusal(*classify, "--model", models / "svm.onnx")
    succeed("train", shared / "brain", "--kind", "svm", "--sensor", path, "--out", tmp_path / "m.onnx")
    succeed(*classify, "--model", tmp_path / "m.onnx")
    card = Model.load(tmp_path / "m.onnx").card
    assert card.bands == bands
    assert card.accuracy.plain["dura_sensitivity"] > 0.8


def test_a_cube_gives_the_labels_of_its_frame(simulated, models, camera_options, tmp_path):
    frame = simulated / "frames" / "simulated-1.tif"
    succeed("cube", frame, *camera_options, "--out", tmp_path / "c.npy")
    cube = np.load(tmp_path / "c.npy")
    assert (cube.dtype, cube.shape) == (np.float32, (100, 170, 25))
    assert "overwrite c.json" in refusal(
        "classify", tmp_path / "c.npy", "--model", models / "svm.onnx", "--out", tmp_path
    )
    (tmp_path / "c.json").unlink()
    output = succeed(
        "classify",
        tmp_path / "c.npy",
        frame,
        "--model",
        models / "svm.onnx",
        *camera_options,
        "--out",
        tmp_path / "maps",
    )
    assert "no wavelengths" in output
    assert (
        np.mean(
            np.load(tmp_path / "maps" / "c.labels.npy")
            != np.load(tmp_path / "maps" / "simulated-1.labels.npy")
        )
        < 1e-3
    )


def test_one_bad_file_does_not_lose_the_others(simulated, models, camera_options, tmp_path):
    folder = shutil.copytree(simulated / "frames", tmp_path / "frames")
    frame = tifffile.imread(folder / "simulated-1.tif")
    (folder / "simulated-2.tif").write_bytes((folder / "simulated-2.tif").read_bytes()[:9000])
    tifffile.imwrite(folder / "stack.tif", np.stack([frame, frame]))
    assert "simulated-2.tif: is cut off" in refusal(
        "classify", folder, "--model", models / "svm.onnx", *camera_options, "--out", tmp_path / "maps"
    )
    written = {path.name.split(".")[0] for path in (tmp_path / "maps").iterdir()}
    assert written == {"simulated-1", "simulated-3", "simulated-4", "stack-0001", "stack-0002"}


def test_bad_input_exits_with_one_line(simulated, models, camera_options, tmp_path):
    classify = [
        "classify",
        simulated / "frames" / "simulated-1.tif",
        "--model",
        models / "svm.onnx",
        "--out",
        tmp_path,
    ]
    swapped = [
        "--sensor",
        simulated / "sensor.csv",
        "--white",
        simulated / "dark.tif",
        "--dark",
        simulated / "white.tif",
    ]
    assert "swapped" in refusal(*classify, *swapped)
    assert "needs a sensor" in refusal(*classify)
    assert "--dark missing" in refusal(*classify, *camera_options[:4])
    assert "at most 255" in refusal(*classify, *camera_options, "--bit-depth", 8)
    assert "nowhere.onnx: no such file" in refusal(*classify, "--model", "nowhere.onnx")
    assert not list(tmp_path.iterdir())


def test_teach_writes_a_new_model(simulated, cohort, models, camera_options, tmp_path):
    cube, truth = cohort.captures[0].load()
    lines = [
        f"{name};{row};{column}"
        for name, label in (("Healthy", 1), ("TUMOR", 2))
        for row, column in [deep_inside(truth, label)]
    ]
    (tmp_path / "clicks.csv").write_text("\n".join(["Tissue;Row;Column", *lines]))
    teach = [
        "teach",
        simulated / "frames" / "simulated-1.tif",
        "--model",
        models / "forest.onnx",
        "--clicks",
        tmp_path / "clicks.csv",
        *camera_options,
    ]
    assert "one of the inputs" in refusal(*teach, "--out", models / "forest.onnx")
    succeed(*teach, "--out", tmp_path / "taught.onnx")
    taught = Model.load(tmp_path / "taught.onnx")
    assert [point.tissue for point in taught.card.provenance.points] == ["healthy", "tumour"]
    assert np.mean(map_image(CalibratedModel(taught), cube).labels[truth == 2] == 2) > 0.9


def test_info_describes_our_own_files(simulated, models):
    paths = [
        models / "svm.onnx",
        *(simulated / name for name in ("white.tif", "frames/simulated-1.tif", "sensor.csv", "manifest.csv")),
    ]
    described = [json.loads(line)["holds"] for line in succeed("info", "--json", *paths).splitlines()]
    assert described == ["a model", "a reference", "raw frames", "a sensor", "labelled data"]


def test_info_describes_every_real_imaging_file(shared):
    paths = [
        path
        for name in ("brain", "captures", "cubes", "mosaics", "sensors")
        for path in (shared / name).rglob("*")
        if path.is_file()
    ]
    assert succeed("info", *paths).count("  holds: ") == len(paths) > 30


def test_doctor_lists_cameras_and_gives_fixes(tmp_path):
    from cortimap.service.checkup import check_usb

    (tmp_path / "limit").write_text("16\n")
    assert "echo 0" in check_usb(tmp_path / "limit").fix
    assert "FIX producer" in run("doctor", "--cti", tmp_path / "limit", "--data", tmp_path)[1]
    if not TLSIMU.exists():
        pytest.skip("TLSimu is not installed")
    output = succeed("doctor", "--cti", TLSIMU, "--data", tmp_path)
    assert all(text in output for text in ("SN_InterfaceA_0", "ExecutionProvider", "MB/s"))
