import time

import numpy as np
import psutil
import pytest
import tifffile

from cortimap.camera.recording.reader import Recording
from cortimap.camera.simulation.cohort import write_cohort
from support import Server, StandIn, eventually


@pytest.fixture(scope="module")
def full_size(tmp_path_factory):
    """References and a view for the stand-in, which has the real camera's size."""

    folder = tmp_path_factory.mktemp("full-size")
    write_cohort(folder, patients=1)
    np.save(folder / "view.npy", tifffile.imread(folder / "frames" / "simulated-1.tif"))
    for kind in ("white", "dark"):  # Without the mark that they are simulated.
        tifffile.imwrite(folder / f"{kind}.tif", tifffile.imread(folder / f"{kind}.tif"))
    return folder


def start(folder, full_size, models, *options):
    camera = StandIn(folder)
    camera.set(view=str(full_size / "view.npy"))
    files = [word for kind in ("white", "dark") for word in (f"--{kind}", full_size / f"{kind}.tif")]
    files += ["--sensor", full_size / "sensor.csv", "--model", models / "unmarked.onnx"]
    return Server(
        folder, *files, "--source", "genicam", *options, environment=camera.environment
    ).ready(), camera


@pytest.fixture(scope="module")
def theatre(tmp_path_factory, full_size, models):
    server, camera = start(
        tmp_path_factory.mktemp("theatre"), full_size, models, "--fallback", full_size / "frames"
    )
    yield server, camera
    server.stop()


def drivers(server):
    children = psutil.Process(server.process.pid).children()
    return [
        child
        for child in children
        if child.status() != "zombie" and "spawn_main" in " ".join(child.cmdline())
    ]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("killed", "ended unexpectedly"),
        ("unplugged", "camera"),
        ("stalled", "no new frames"),
        ("hung", "no new frames"),
        ("wrong size", "1083"),
        ("frozen", "the same frame"),
    ],
)
def test_the_map_is_withdrawn_with_a_reason_and_comes_back(theatre, fault, cause):
    server, camera = theatre
    before = int(server.ready().labels()[1]["x-cortimap-frame"])
    drivers(server)[0].kill() if fault == "killed" else camera.set(fault=fault)
    struck = time.monotonic()
    while (response := server.get("/v1/live/point?row=100&column=200")).is_success:
        assert response.json()["age_ms"] <= 510
        assert time.monotonic() - struck < 1.5
    assert response.status_code == 503
    eventually(lambda: cause in (server.state["reason"] or ""))
    assert server.state["source"]["origin"] == "LIVE", "the fallback is the operator's choice alone"
    camera.set(fault=None)
    headers = server.ready().labels()[1]
    assert (int(headers["x-cortimap-frame"]) > before, headers["x-cortimap-source"]) == (True, "LIVE")
    assert len(drivers(server)) == 1


def test_sigterm_closes_the_recording_and_frees_the_camera(tmp_path, full_size, models):
    server, _ = start(tmp_path, full_size, models, "--record", tmp_path / "r.mcap")
    eventually(lambda: server.state["recording"]["frames"] > 3)
    (driver,) = drivers(server)
    assert server.stop() == 0
    assert not driver.is_running()
    with Recording(tmp_path / "r.mcap") as recording:
        assert (recording.complete, len(recording) > 3) == (True, True)
