"""A service without a model, driven by a client that is generated from its own description."""

import importlib
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from support import deep_inside, eventually


@pytest.fixture
def start(serve, simulated, camera_options):
    frame = simulated / "frames" / "simulated-1.tif"
    return lambda: serve(*camera_options, "--source", frame, "--fps", 1).ready()


def test_a_case_is_taught_from_points_alone_and_resumed(start, cohort, simulated):
    server, truth = start(), cohort.captures[0].load().labels
    assert server.state["model"]["kind"] == "blank"
    assert server.ok("GET", "/v1/live/picture").startswith(b"\x89PNG")
    plain = server.ok("GET", "/v1/live/map", params={"plain": True})["shares"]
    assert plain["undecided"] + plain["no reading"] == pytest.approx(1)
    server.ok("POST", "/v1/case", {})
    server.ok("POST", "/v1/recording")
    for label, name in {1: "кора", 2: "tumour", 3: "vein", 4: "artery", 5: "dura"}.items():
        assert server.teach((*deep_inside(truth, label), name)).is_success

    def shows_what_was_taught(server):
        eventually(lambda: server.get("/v1/live/map").json().get("shares", {}).get("dura"))
        labels = server.labels()[0]
        return min(np.mean(labels[truth == true] == label) for true, label in ((1, 9), (2, 2))) > 0.7

    assert shows_what_was_taught(server)
    largest = server.ok("GET", "/v1/live/regions", params={"pixel_mm": 0.5})["regions"][0]
    assert largest["area_mm2"] == largest["area_pixels"] / 4
    assert server.ok("GET", "/v1/live/regions")["regions"][0]["area_mm2"] is None

    np.save(frame := io.BytesIO(), tifffile.imread(simulated / "frames" / "simulated-1.tif"))
    asked = {"content": frame.getvalue(), "params": {"probabilities": True, "plain": True, "labels": True}}
    reply = server.post("/v1/classify", headers={"Accept": "application/x-npy"}, **asked)
    shares, listed = np.load(io.BytesIO(reply.content)), server.post("/v1/classify", **asked).json()
    assert np.allclose(np.array(listed["probabilities"], float), shares, atol=1e-6, equal_nan=True)
    channels, labels = (
        np.array(reply.headers["X-Cortimap-Channels"].split(","), int),
        np.array(listed["labels"]),
    )
    assert np.array_equal(channels[shares.argmax(axis=2)][labels > 0], labels[labels > 0])

    server.stop(signal.SIGKILL)
    (server := start()).ok("POST", "/v1/case/resume")
    assert shows_what_was_taught(server)


def test_a_generated_client_works_errors_included(start, tmp_path, monkeypatch):
    server = start()
    (tmp_path / "openapi.json").write_bytes(server.get("/openapi.json").content)
    (tmp_path / "config.yaml").write_text("post_hooks: []")  # They only format the code.
    generator = [sys.executable, "-m", "openapi_python_client", "generate"]
    apart = os.environ | {"PYTHONPATH": str(Path(sys.prefix) / "client-generator")}
    options = "--path openapi.json --config config.yaml --meta none --output-path generated --fail-on-warning"
    subprocess.run([*generator, *options.split()], cwd=tmp_path, env=apart, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    models = importlib.import_module("generated.models")

    def call(name, **arguments):
        (path,) = tmp_path.glob(f"generated/api/*/{name}_v1_*.py")
        return importlib.import_module(f"generated.api.{path.parent.name}.{path.stem}").sync(
            client=client, **arguments
        )

    with importlib.import_module("generated").Client(
        str(server.base_url), httpx_args={"trust_env": False}
    ) as client:
        assert call("live_map").rows == 100
        assert call("live_picture").payload.read(4) == b"\x89PNG"
        assert call("end_case").status == 409
        assert call("start_case", body=models.NewCase(name="first")).case.name == "first"
        server.stop(signal.SIGKILL)
    server = start()
    with importlib.import_module("generated").Client(
        str(server.base_url), httpx_args={"trust_env": False}
    ) as client:
        assert ((problem := call("live_map")).status, problem.code) == (503, "case-waiting")

    operations = [
        (method, path, one)
        for path, own in server.get("/openapi.json").json()["paths"].items()
        for method, one in own.items()
    ]
    assert [(method, path) for method, path, one in operations if not one.get("description")] == []
    for method, path, operation in operations:
        if "application/json" in operation.get("requestBody", {}).get("content", {}):
            reply = server.request(
                method, path.format_map({"name": "a", "kind": "white"}), json={"plian": True}
            )
            assert (reply.status_code, "plian" in reply.text) == (422, True), path
    nested = server.post(
        "/v1/teaching/points", json={"frame": 1, "points": [{"row": 1, "column": 1, "tissue": "a", "x": 1}]}
    )
    assert "points.0.x: there is no such field" in nested.text
