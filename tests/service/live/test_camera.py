import numpy as np
import pytest

from cortimap.camera.calibration.references import read_reference
from support import StandIn, eventually, refusal


def reason(server):
    return server.state["reason"] or ""


def test_from_no_references_to_maps_on_a_camera(serve, models, simulated, scene, tmp_path):
    from cortimap.camera.simulation.scene import Scene

    camera, full = StandIn(tmp_path), Scene(scene.sensor, 1)
    np.save(tmp_path / "scene.npy", full.render())
    camera.set(level=1500)
    server = serve(
        "--model",
        models / "unmarked.onnx",
        "--sensor",
        simulated / "sensor.csv",
        "--source",
        "genicam",
        environment=camera.environment,
    )
    eventually(lambda: "needs a dark and a white" in reason(server))
    assert "saturated" in server.post("/v1/references/white", json={"frames": 2}).json()["detail"]
    for _ in range(2):
        advice = server.ok("GET", "/v1/camera/exposure")
        settings = server.ok("PATCH", "/v1/camera", {"exposure_us": advice["suggested_exposure_us"]})
        eventually(
            lambda wanted=settings: (
                server.ok("GET", "/v1/camera/exposure")["settings"]["exposure_us"] == wanted["exposure_us"]
            )
        )
    assert advice["suggestion_is_final"]
    assert "covered lens" in server.post("/v1/references/dark", json={"frames": 2}).json()["detail"]
    white = server.ok("POST", "/v1/references/white", {"frames": 4, "distance_cm": 45, "angle_deg": 30})
    camera.set(view=str(tmp_path / "scene.npy"))
    assert (
        "target to fill the view" in server.post("/v1/references/white", json={"frames": 2}).json()["detail"]
    )
    camera.set(view=None, level=0)
    server.ok("POST", "/v1/references/dark", {"frames": 4})
    camera.set(view=str(tmp_path / "scene.npy"))
    assert server.ready().labels()[1]["x-cortimap-source"] == "LIVE"

    saved = read_reference(next(server.data.glob("references/white-*.tif")))
    assert saved.conditions.model_dump(mode="json") == white
    assert (white["distance_cm"], white["camera"]["serial_number"], white["camera"]["exposure_us"]) == (
        45,
        "X1",
        settings["exposure_us"],
    )
    assert np.median(saved.pixels) == pytest.approx(0.85 * 1023, rel=0.02)
    server.ok("PATCH", "/v1/camera", {"gain_db": 3})
    eventually(lambda: "gain_db 0.0, not 3.0" in reason(server))
    assert (server.get("/v1/live/map").status_code, server.state["calibration"]["status"]) == (
        503,
        "mismatched",
    )


def test_a_simulated_model_is_refused_on_a_real_camera(models, simulated):
    assert "simulated data" in refusal(
        "serve",
        "--port",
        0,
        "--model",
        models / "svm.onnx",
        "--sensor",
        simulated / "sensor.csv",
        "--source",
        "genicam",
    )


def test_the_theatre_lamps_withdraw_the_map_until_a_new_white(serve_simulator):
    server = serve_simulator()
    eventually(lambda: server.state["source"]["rate_hz"] and int(server.labels()[1]["x-cortimap-frame"]) > 30)
    server.ok("PUT", "/v1/simulator", {"theatre_lamps": 0.25})
    eventually(lambda: "take a new white" in reason(server))
    assert server.get("/v1/live/map").status_code == 503
    server.ok("POST", "/v1/references/white", {"frames": 4})
    assert server.ready().state["calibration"]["status"] == "ready"


def test_references_are_not_taken_from_a_replay(still):
    assert still.post("/v1/references/dark").status_code == 409
