"""What earlier releases stored still opens, and means the same."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from cortimap.camera.calibration.references import read_reference
from cortimap.camera.recording.format import METHOD
from cortimap.camera.recording.reader import Recording
from cortimap.models.model import Model
from cortimap.navigation.formats.stored import PLACEMENT_FILE, parse_placement
from cortimap.service.cases.snapshots import read_snapshot
from cortimap.spectra.formats.files import read_spectra
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.networks.checkpoints import load_checkpoint
from cortimap.training.networks.cnn_live import CnnLive
from cortimap.training.spectra.selu.search import read_fitness
from support import eventually, run, succeed


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name)
def stored(request):
    return request.param


def camera(stored):
    return ["--sensor", stored / "sensor.csv", "--white", stored / "white.tif", "--dark", stored / "dark.tif"]


@pytest.mark.parametrize("kind", ["svm", "forest", "cnn-live", "taught"])
def test_models_references_and_cubes_give_their_labels(stored, kind, tmp_path):
    inputs = stored / "frame.tif", stored / "cube.npy"
    succeed("classify", *inputs, *camera(stored), "--model", stored / f"{kind}.onnx", "--out", tmp_path)
    expected = np.load(stored / f"{kind}.labels.npy")
    if stored.name == "v1":  # Its rule for healthy is no longer trusted, and its frame has flat blocks.
        expected[expected == 1] = 255
    for name in ("cube",) if stored.name == "v1" else ("cube", "frame"):  # Another CPU may round differently.
        assert np.mean(np.load(tmp_path / f"{name}.labels.npy") == expected) > 0.99
    assert np.load(tmp_path / "frame.labels.npy").shape == expected.shape
    if stored.name != "v1":  # So small a training set leaves most of a default map undecided.
        succeed(
            "classify",
            inputs[0],
            *camera(stored),
            "--model",
            stored / f"{kind}.onnx",
            "--plain",
            "--out",
            tmp_path,
        )
        plain = np.load(stored / f"{kind}.plain.npy")
        assert len(np.unique(plain)) > 2
        assert np.mean(np.load(tmp_path / "frame.labels.npy") == plain) > 0.99
    assert read_reference(stored / "white.tif").conditions.camera.exposure_us == 70_000


def test_a_recording_replays(stored, tmp_path):
    _, output, _ = run("replay", stored / "recording.mcap", "--out", tmp_path)
    figures = json.loads((tmp_path / "replay.json").read_text())
    with Recording(stored / "recording.mcap") as recording:
        header, labels = recording.map(0)
    shown = 1 if stored.name == "v1" else 2  # Now a picture too small to track shows no healthy tissue.
    assert (figures["frames"] >= 2, labels.shape, shown in labels) == (True, (24, 32), True)
    assert "earlier method" in output if header.method < METHOD else figures["share_differing"] < 0.01


def test_a_case_resumes_with_its_teaching_snapshots_and_labels(stored, serve, tmp_path):
    shutil.copytree(stored / "data", tmp_path / "data")
    server = serve("--model", stored / "svm.onnx", *camera(stored), "--source", "simulator")
    state = server.ok("POST", "/v1/case/resume")
    assert (state["case"]["name"], state["model"]["taught"]) == ("Simulated", True)
    assert state["points"] == [
        point.model_dump() for point in Model.load(stored / "taught.onnx").card.provenance.points
    ]
    (case,) = server.data.glob("cases/*")
    assert read_snapshot(next(case.glob("snapshots/*"))).labels.shape == (24, 32)
    assert read_cohort([case]).classes == {1: "healthy"}


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("v*/navigated")), ids=lambda path: path.parent.name
)
def test_a_case_resumes_with_its_lens_registration_plan_and_perfusion(stored, serve, tmp_path):
    shutil.copytree(stored / "data", tmp_path / "data")
    answers = json.loads((stored / "answers.json").read_text())
    options = ["--lens", stored / "lens.json", "--source", stored / "frame.tif"]
    server = serve("--model", stored.parent / "svm.onnx", *camera(stored), *options)
    server.ok("POST", "/v1/case/resume")
    eventually(lambda: server.get("/v1/navigation/point", params=answers["point"]).is_success)
    answer = server.ok("GET", "/v1/navigation/point", params=answers["point"])
    assert answer["pixel"] == pytest.approx(answers["answer"]["pixel"], abs=0.1)
    assert server.ok("GET", "/v1/plan")["depth_mm"] == pytest.approx(answers["plan"], abs=0.1)
    (region,) = server.ok("GET", "/v1/perfusion")["regions"]
    assert (region["row"], region["column"]) == pytest.approx((33, 40), abs=1)

    (folder,) = server.data.glob("cases/*/snapshots/*")
    snapshot = read_snapshot(folder)
    placed = parse_placement((folder / PLACEMENT_FILE).read_bytes(), snapshot.labels.shape)
    distance = np.linalg.norm(placed[30, 40] - [answers["point"][axis] for axis in "xyz"])
    assert distance == pytest.approx(answers["answer"]["surface_distance_mm"], abs=0.02)
    assert [np.nanmax(np.abs(values)) < 3 for values in snapshot.perfusion.values()] == [True, True]
    (recording,) = server.data.glob("cases/*/recordings/*")
    succeed("export", recording, "--format", "perfusion", "--out", tmp_path / "changes")
    assert np.nanmax(np.abs(np.load(next((tmp_path / "changes").glob("*saturation-change.npy"))))) < 3


def test_a_spectra_model_grades_a_stored_table(stored):
    output = succeed(
        "spectra", "predict", stored / "spectra.csv", "--model", stored / "grades.onnx", "--json"
    )
    assert [json.loads(line)["grade"] for line in output.splitlines()] == [
        s.label for s in read_spectra(stored / "spectra.csv")
    ]


def test_checkpoints_load(stored):
    network = CnnLive(np.zeros(25), np.ones(25), len(Model.load(stored / "cnn-live.onnx").card.classes))
    load_checkpoint(next(stored.glob("checkpoints/*.npz")), network, torch.optim.AdamW(network.parameters()))
    assert network.mean.min() > 0.3
    assert len(read_fitness(next(stored.glob("checkpoints/*.json")))) == 2
