import io
import json
import re
import resource
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import psutil

from cortimap.camera.calibration.references import read_reference
from cortimap.camera.recording.reader import Recording
from cortimap.core.files import write_whole
from support import CORTIMAP, deep_inside, eventually, frames_of, succeed, without_write_override

BREAKABLE = """
import os
from cortimap.cli.main import main
from cortimap.models.tracking import follower
sound = follower.map_image
follower.map_image = lambda *given: 1 / 0 if os.path.exists("broken") else sound(*given)
main()
"""


JUMPING = """
import pathlib, time
from cortimap.cli.main import main
true_ns, days = time.time_ns, pathlib.Path("days")
time.time_ns = lambda: true_ns() + 86400 * 10**9 * int(days.read_text() if days.exists() else 0)
time.time = lambda: time.time_ns() / 1e9
main()
"""


def alarms(server):
    return " ".join(server.state["alarms"])


def replays_exactly(recording, out):
    return re.search(r": 0 of [1-9]\d* maps differ", succeed("replay", recording, "--out", out))


def teach_tumour(server):
    return server.teach((*deep_inside(server.labels()[0], 2), "tumour"))


def test_an_exception_in_the_worker_withdraws_the_map_and_is_logged(replaying, tmp_path):
    server = replaying(command=(sys.executable, "-c", BREAKABLE, "serve"))
    (tmp_path / "broken").touch()
    eventually(lambda: "ZeroDivisionError" in server.get("/v1/live/map").json().get("detail", ""))
    (tmp_path / "broken").unlink()
    server.ready()
    assert any(
        "ZeroDivisionError" in json.loads(line).get("exc_info", "") for line in server.log.splitlines()
    )


def test_corrupt_models_and_references_change_nothing(replaying, models, simulated):
    server = replaying()
    labels, before = server.labels()
    model, white = (models / "forest.onnx").read_bytes(), (simulated / "white.tif").read_bytes()
    offers = [
        ("models/new", model[: len(model) // 2]),
        ("models/new", white),
        ("references/white", white[:9000]),
        ("references/dark", white),
    ]
    assert [server.put(f"/v1/{path}", content=content).status_code for path, content in offers] == [422] * 4
    time.sleep(0.2)
    now, after = server.labels()
    assert np.array_equal(now, labels)
    assert [
        before[f"x-cortimap-{name}"] == after[f"x-cortimap-{name}"]
        for name in ("model", "calibration", "frame")
    ] == [True, True, False]
    assert not list(server.data.rglob("*.*[xf]"))


def test_a_hundred_model_swaps_under_load_mix_no_map(replaying, simulated):
    server, frame, expected = (
        replaying("--fps", 100),
        (simulated / "frames" / "simulated-1.tif").read_bytes(),
        {},
    )

    def upload(query=""):
        response = server.post(f"/v1/classify{query}", content=frame, headers={"Accept": "application/x-npy"})
        return response.headers["x-cortimap-model"], np.load(io.BytesIO(response.content))

    def swap():
        for number in range(100):
            server.ok("PUT", "/v1/model", {"name": ("forest", "svm")[number % 2]})
            yield upload()

    expected = dict(upload(f"?model={name}") for name in ("svm", "forest"))
    assert not np.array_equal(*expected.values())
    with ThreadPoolExecutor(1) as pool, server.websocket() as stream:
        swapping, seen = pool.submit(list, swap()), []
        for packet in frames_of(stream):
            seen.append((packet["model"], packet["labels"]))
            if swapping.done():
                break
    assert {model for model, _ in seen} == set(expected)
    assert all(np.array_equal(labels, expected[model]) for model, labels in seen + swapping.result())


def test_kill_9_loses_nothing_that_was_confirmed(replaying, simulated, tmp_path, long):
    random, white = np.random.default_rng(0), (simulated / "white.tif").read_bytes()
    confirmed = {"points": 0, "references": 0, "frames": {}}

    def work(server, name):
        places = np.argwhere(server.labels()[0] == 2).tolist()
        with suppress(httpx.TransportError):
            while True:
                if confirmed["points"] >= 50:
                    confirmed["points"] = 0
                    server.ok("DELETE", "/v1/teaching/points")
                confirmed["points"] = len(
                    server.teach((*places[random.integers(len(places))], "tumour")).json()
                )
                server.ok("PUT", "/v1/references/white", content=white)
                confirmed["references"] += 1
                confirmed["frames"][name] = server.state["recording"]["frames"]

    for round_ in range(50 if long else 3):
        server = replaying()
        if round_:
            assert (server.state["case"]["waiting"], server.state["model"]["taught"]) == (True, False)
            assert len(server.ok("POST", "/v1/case/resume")["points"]) >= confirmed["points"]
        else:
            server.ok("POST", "/v1/case")
            server.ok("POST", "/v1/recording")
        name = server.ready().state["recording"]["name"]
        assert name not in confirmed["frames"]
        killer = threading.Timer(random.uniform(0.3, 1.5), server.process.send_signal, [signal.SIGKILL])
        killer.start()
        work(server, name)
        killer.join()

    (case,) = (server.data / "cases").iterdir()
    assert confirmed["references"] > 0
    assert [read_reference(path) for path in case.glob("references/white*.tif")]
    events = [json.loads(line)["type"] for line in (case / "audit.jsonl").read_text().splitlines()]
    assert events.count("reference saved") >= confirmed["references"]
    for name, frames in confirmed["frames"].items():
        with Recording(case / "recordings" / name) as recording:
            assert (recording.complete, len(recording) >= frames) == (False, True)
            maps = recording.map_count
        if maps > 1:  # The first may be of a frame from before the recording.
            assert replays_exactly(case / "recordings" / name, tmp_path / "replay")


def test_a_disk_that_takes_no_more_raises_an_alarm_and_the_map_goes_on(replaying, tmp_path):
    server = replaying()
    server.ok("POST", "/v1/case")
    name = server.ok("POST", "/v1/recording")["recording"]["name"]
    eventually(lambda: server.state["recording"]["frames"] > 3)
    process, unlimited = psutil.Process(server.process.pid), resource.RLIM_INFINITY
    process.rlimit(resource.RLIMIT_FSIZE, (100, unlimited))  # Writes fail, as they do on a full disk.
    eventually(lambda: "the recording is losing frames" in alarms(server))
    assert (teach_tumour(server).status_code, server.post("/v1/snapshots").status_code) == (507, 507)
    assert (server.state["live"], server.state["model"]["taught"]) == (True, False)
    process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
    frames = server.state["recording"]["frames"]
    eventually(lambda: server.state["recording"]["frames"] > frames + 3)
    assert teach_tumour(server).is_success
    assert server.ok("DELETE", "/v1/recording")["lost_frames"] > 0
    assert replays_exactly(next(server.data.rglob(name)), tmp_path / "replay")
    assert not [path for path in server.data.rglob(".*") if path.name != ".lock"], (
        "no half-written file is left"
    )


def test_a_read_only_data_folder_is_named_and_the_map_goes_on(replaying, tmp_path):
    (tmp_path / "data").mkdir(0o500)
    server = replaying(command=(*without_write_override(), CORTIMAP, "serve"))
    for path in ("case", "recording", "snapshots"):
        assert "data folder cannot be written" in server.post(f"/v1/{path}").json()["detail"]
    assert server.state["live"]
    (tmp_path / "data").chmod(0o700)
    server.ok("POST", "/v1/case")


def test_a_second_service_cannot_write_to_the_same_folder(replaying):
    first = replaying()
    first.ok("POST", "/v1/case")
    second = replaying()
    assert "another cortimap service" in alarms(second)
    assert {
        second.post(f"/v1/{path}").status_code for path in ("case", "case/resume", "recording", "snapshots")
    } == {409}
    assert teach_tumour(first).is_success


def test_a_jump_of_the_wall_clock_neither_ages_maps_nor_disorders_a_recording(replaying, tmp_path):
    server = replaying("--record", tmp_path / "r.mcap", command=(sys.executable, "-c", JUMPING, "serve"))
    for days in (-2, 3):
        write_whole(tmp_path / "days", b"%d" % days)
        while (
            abs(
                (answer := server.ok("GET", "/v1/live/point?row=9&column=9"))["captured_ns"] / 1e9
                - time.time()
                - days * 86400
            )
            > 60
        ):
            assert 0 <= answer["age_ms"] <= 510
    server.stop()
    with Recording(tmp_path / "r.mcap") as recording:
        assert 0 < np.diff(recording.frame_seconds).min() <= np.diff(recording.frame_seconds).max() < 2
