import json
import signal

import cv2
import numpy as np
import pytest

from cortimap.camera.recording.reader import Recording
from cortimap.models.model import Model
from cortimap.training.datasets.discovery import read_cohort
from support import deep_inside, eventually, frames_of, refusal, run, succeed, unpack


def teach_both(server):
    labels = server.labels()[0]
    response = server.teach((*deep_inside(labels, 1), "healthy"), (*deep_inside(labels, 5), "dura"))
    assert response.is_success, response.text


def live_model(server):
    return server.labels()[1]["x-cortimap-model"]


def wait_frames(server, count):
    with server.websocket() as stream:
        frames = frames_of(stream)
        return [next(frames) for _ in range(count)]


def test_teaching_belongs_to_one_case(serve_simulator, svm):
    server = serve_simulator()
    assert server.teach((50, 80, "tumour")).status_code == 409
    case = server.ok("POST", "/v1/case", {"name": "Zoë Example"})["case"]
    teach_both(server)
    two_points = server.state["model"]["id"]
    eventually(lambda: live_model(server) == two_points)
    assert Model(server.ok("GET", "/v1/model/file"), "m").card.provenance.base_model == svm.id
    graph = Model(server.ok("GET", "/v1/model/file"), "m").graph()
    server.teach((*deep_inside(server.labels()[0], 2), "tumour"))
    assert len(server.ok("DELETE", "/v1/teaching/points/last")) == 2
    assert Model(server.ok("GET", "/v1/model/file"), "m").graph() == graph
    assert server.ok("PUT", "/v1/model", {"name": "forest"})["taught"]
    server.ok("POST", "/v1/snapshots")
    frame = server.ok("POST", "/v1/live/hold", {})["frame"]
    assert not server.ok("DELETE", "/v1/case")["model"]["taught"]
    server.ok("POST", "/v1/case")
    assert not server.state["model"]["taught"]
    assert (
        server.post(
            "/v1/teaching/points",
            json={"frame": frame, "points": [{"row": 1, "column": 1, "tissue": "dura"}]},
        ).status_code
        == 409
    )

    folder = server.data / "cases" / case["id"]
    actions = [json.loads(line)["type"] for line in (folder / "audit.jsonl").read_text().splitlines()]
    wanted = [
        "case started",
        "points taught",
        "points taught",
        "point undone",
        "model chosen",
        "snapshot taken",
        "case ended",
    ]
    assert [action for action in actions if "alarm" not in action] == wanted
    assert len(list(folder.glob("snapshots/*/map.png"))) == 1
    assert "Example" not in server.log + server.get("/metrics").text + (folder / "audit.jsonl").read_text()


def test_points_refer_to_the_frame_that_was_seen(serve_simulator):
    server = serve_simulator()
    server.ok("POST", "/v1/case")
    seen = wait_frames(server, 1)[0]
    server.ok("POST", "/v1/live/hold", {"frame": seen["frame"]})
    server.ok("PUT", "/v1/simulator", {"view": "dark"})
    wait_frames(server, 25)

    def teach(frame, row, column):
        return server.post(
            "/v1/teaching/points",
            json={"frame": frame, "points": [{"row": row, "column": column, "tissue": "dura"}]},
        )

    place = deep_inside(seen["labels"], 5)
    assert "no reading" in server.teach((*place, "dura")).json()["detail"]
    assert not list(server.data.glob("cases/*/teaching/*.npy")), "a refused point leaves no cube behind"
    assert "no longer kept" in teach(seen["frame"] + 1, *place).json()["detail"]
    assert teach(seen["frame"], *place).is_success
    assert unpack(server.ok("GET", f"/v1/live/frames/{seen['frame']}"))["labels"][place] == 5


def test_after_a_restart_teaching_stays_off_until_confirmed(serve_simulator):
    server = serve_simulator()
    server.ok("POST", "/v1/case")
    white = server.ok("POST", "/v1/references/white", {"frames": 2})
    teach_both(server)
    server.stop(signal.SIGKILL)
    server = serve_simulator()
    assert (server.state["case"]["waiting"], server.state["model"]["taught"]) == (True, False)
    assert {
        server.teach((50, 80, "dura")).status_code,
        server.post("/v1/case").status_code,
        server.post("/v1/recording").status_code,
    } == {409}
    state = server.ok("POST", "/v1/case/resume")
    assert (state["model"]["taught"], len(state["points"]), state["calibration"]["white"]) == (True, 2, white)


def test_what_was_taught_on_a_replay_does_not_reach_the_other_source(serve_simulator, simulated):
    server = serve_simulator("--fallback", simulated / "frames" / "simulated-2.tif")
    server.ok("POST", "/v1/case")
    server.ok("PUT", "/v1/source", {"use": "fallback"})
    assert server.ready().labels()[1]["x-cortimap-source"] == "REPLAY"
    teach_both(server)
    assert not server.ok("PUT", "/v1/source", {"use": "source"})["model"]["taught"]
    assert "clear them first" in server.ready().teach((50, 80, "dura")).json()["detail"]


@pytest.fixture
def recorded(serve_simulator):
    """A case recorded from mid-stream, through a change of display, model, white and teaching."""
    server = serve_simulator("--fps", 30)
    server.ok("POST", "/v1/case")
    wait_frames(server, 5)
    server.ok("POST", "/v1/recording")
    shown = wait_frames(server, 8)[2:]
    for change in (
        lambda: teach_both(server),
        lambda: server.ok("PUT", "/v1/display", {"merge_blood": True}),
        lambda: server.ok("PUT", "/v1/model", {"name": "forest"}),
        lambda: server.ok("POST", "/v1/references/white", {"frames": 2}),
    ):
        change()
        shown += wait_frames(server, 6)
    wait_frames(server, 2)
    assert server.ok("DELETE", "/v1/recording")["problem"] is None
    return server, next(server.data.glob("cases/*/recordings/*.mcap")), shown


def test_a_recording_replays_exactly_and_exports(recorded, models, tmp_path, serve):
    _, path, shown = recorded
    with Recording(path) as recording:
        for packet in shown:
            assert np.array_equal(recording.map_of(recording.index_of(packet["frame"]))[1], packet["labels"])
        assert {"points taught", "model chosen", "reference saved"} <= {
            event["type"] for event in recording.events()
        }
        maps, (first, pixels) = recording.map_count, recording.frame(0)
    succeed("replay", path, "--out", tmp_path / "same")
    same = json.loads((tmp_path / "same" / "replay.json").read_text())
    assert (same["frames_differing"], same["frames"] + same["frames_unverifiable"]) == (0, maps)
    assert same["frames_unverifiable"] == 0
    succeed("replay", path, "--model", models / "forest.onnx", "--out", tmp_path / "other")
    other = json.loads((tmp_path / "other" / "replay.json").read_text())
    assert other["frames_differing"] > 0
    assert sum(other["changes"].values()) == other["pixels_differing"]
    assert cv2.imread(str(tmp_path / "other" / "where.png")).any()

    succeed("export", path, "--out", tmp_path / "frames", "--count", 1)
    assert np.array_equal(cv2.imread(str(tmp_path / "frames" / f"frame-{first.number:06d}.tif"), -1), pixels)
    succeed("export", path, "--format", "cubes", "--every", 20, "--out", tmp_path / "cubes")
    assert np.load(next((tmp_path / "cubes").glob("*.npy"))).shape == (100, 170, 25)
    succeed("export", path, "--out", tmp_path / "case.mp4")
    assert cv2.VideoCapture(str(tmp_path / "case.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) >= 0.8 * maps
    assert "maps: " in succeed("info", path)

    player = serve("--model", models / "svm.onnx", "--source", path).ready()
    assert player.labels()[1]["x-cortimap-source"] == "REPLAY"
    assert "never overwritten" in refusal(
        "serve",
        "--port",
        0,
        "--model",
        models / "svm.onnx",
        "--source",
        path,
        "--record",
        path,
        "--data",
        tmp_path / "x",
    )


def test_replay_exits_with_1_if_the_product_has_changed(serve_simulator, tmp_path, monkeypatch):
    server = serve_simulator("--record", tmp_path / "r.mcap")
    wait_frames(server, 5)
    assert server.stop() == 0
    with Recording(tmp_path / "r.mcap") as recording:
        assert recording.complete
    monkeypatch.setattr("cortimap.models.maps.smoothing.SIGMA", 1.0)
    assert run("replay", tmp_path / "r.mcap", "--out", tmp_path)[0] == 1


def test_after_damage_each_command_names_the_loss_and_does_the_rest(recorded, tmp_path):
    with Recording(recorded[1]) as recording:
        frames, maps = len(recording), recording.map_count
        number = recording.map(3)[0].frame
    content = bytearray(recorded[1].read_bytes())
    content[content.index(b'"number":%d,' % number) + 1000] ^= 1
    (path := tmp_path / "damaged.mcap").write_bytes(content)
    for command in (["info"], ["replay", "--out", tmp_path], ["export", "--out", tmp_path / "frames"]):
        status, *said = run(command[0], path, *command[1:])
        assert (status, f"({number}" in "".join(said)) == (1, True)
    assert frames - 10 <= len(list(tmp_path.glob("frames/*.tif"))) < frames
    figures = json.loads((tmp_path / "replay.json").read_text())
    assert (figures["frames_differing"], 0 < figures["frames_unverifiable"] < maps / 2) == (0, True)


def test_labels_saved_from_a_recording_train_a_model(recorded, tmp_path):
    server, path, shown = recorded
    server.ok("DELETE", "/v1/case")
    assert unpack(server.ok("GET", f"/v1/recordings/{path.stem}/frames/3?model=forest"))["source"] == "REPLAY"
    server.ok("POST", "/v1/labelling", {"recording": path.stem, "frame": 3})
    for label, tissue in ((1, "healthy"), (2, "tumour"), (5, "dura")):
        row, column = deep_inside(shown[0]["labels"], label)
        server.ok(
            "POST",
            "/v1/labelling/regions",
            {"row": row, "column": column, "tissue": tissue, "threshold": 0.02},
        )
    pixels = server.ok("DELETE", "/v1/labelling/regions/last")["pixels"]
    server.ok("POST", "/v1/labelling/save", {"labelled_by": "a test"})
    folder = path.parents[1]
    assert json.loads(next(folder.glob("labels/*.json")).read_text())["labelled_by"] == "a test"
    succeed("train", folder, "--kind", "svm", "--out", tmp_path / "m.onnx")
    card = Model.load(tmp_path / "m.onnx").card
    assert (list(card.classes.values()), card.provenance.samples, card.provenance.simulated) == (
        list(pixels),
        sum(pixels.values()),
        True,
    )


def test_labels_made_on_a_replay_keep_the_patient_that_it_shows(serve_simulator, simulated):
    server = serve_simulator("--fallback", simulated / "frames" / "simulated-2.tif")

    def record_and_label(**signature):
        name = server.ready().ok("POST", "/v1/recording")["recording"]["name"].removesuffix(".mcap")
        wait_frames(server, 4)
        server.ok("DELETE", "/v1/recording")
        server.ok("POST", "/v1/labelling", {"recording": name, "frame": 1})
        region = {"row": 50, "column": 80, "tissue": "healthy", "threshold": 0.1}
        server.ok("POST", "/v1/labelling/regions", region)
        return name, server.post("/v1/labelling/save", json={"labelled_by": "a test"} | signature)

    server.ok("POST", "/v1/case")
    original, _ = record_and_label(patient="P-17")
    server.ok("DELETE", "/v1/case")
    second = server.ok("POST", "/v1/case")["case"]["id"]
    server.ok("PUT", "/v1/source", {"use": "recording", "recording": original})
    assert record_and_label()[1].is_success
    server.ok("PUT", "/v1/source", {"use": "fallback"})
    assert "give the patient ID" in record_and_label()[1].json()["detail"]
    server.ok("POST", "/v1/labelling/save", {"labelled_by": "a test", "patient": "simulated-2"})
    assert sorted(read_cohort([server.data / "cases" / second]).patients) == ["P-17", "simulated-2"]
