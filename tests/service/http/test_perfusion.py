import io
import signal

import numpy as np
import pytest

import cortimap
from cortimap.camera.simulation.occlusion import territory
from cortimap.camera.simulation.scene import MARGIN, Scene, simulated_sensor
from support import SMALL_FRAME, deep_inside, eventually, frames_of, succeed, unpack

LAYER = "/v1/perfusion/saturation-change"


@pytest.fixture(scope="module")
def starved(views):
    """Adds the view "clipped". Returns the pixel deepest in its territory, and one of cortex far from it."""
    scene = Scene(simulated_sensor(), 77, frame_shape=SMALL_FRAME, variation=0.3)
    scene.occlude(1)
    np.save(views / "clipped.npy", scene.render())
    share = territory(scene.anatomy)[MARGIN : MARGIN + 100, MARGIN : MARGIN + 170]
    cortex = scene.anatomy.cortex[MARGIN : MARGIN + 100, MARGIN : MARGIN + 170]
    return deep_inside(share > 0.95, True), deep_inside((share < 0.01) & (cortex > 0.9), True)


def around(values, place):
    window = values[place[0] - 4 : place[0] + 5, place[1] - 4 : place[1] + 5]
    return np.nanmedian(window) if np.isfinite(window).any() else np.nan


def saturation(server):
    reply = server.get(LAYER, headers={"Accept": "application/x-npy"})
    return np.load(io.BytesIO(reply.content)) if reply.is_success else np.full((100, 170), np.nan)


def doubt(server):
    return server.state["perfusion"]["doubt"]


def test_a_clip_shows_in_every_interface(theatre, starved, tmp_path):
    server, (inside, outside) = theatre.start(), starved
    assert "start one first" in server.ready().post("/v1/perfusion/baseline").text
    server.ok("POST", "/v1/case", {})
    theatre.calibrate()
    assert server.get(LAYER).json()["code"] == "no-baseline"
    server.ready().ok("POST", "/v1/recording")
    theatre.wait_frames(3)
    eventually(lambda: server.post("/v1/perfusion/baseline").is_success)
    assert abs(around(saturation(server), inside)) < 2  # At once.
    theatre.show("clipped")
    eventually(lambda: around(saturation(server), inside) < -24)
    assert abs(around(saturation(server), outside)) < 3

    with server.websocket() as stream:
        packet = next(packet for packet in frames_of(stream) if "labels" in packet)
    assert around(packet["saturation-change"], inside) < -24
    assert np.isnan(packet["blood-change"][0, 0])  # The drape.
    assert server.ok("GET", LAYER)["values"][0][0] is None
    assert server.ok("GET", LAYER, headers={"Accept": "image/png"}).startswith(b"\x89PNG")

    for row, column in (inside, outside, inside, inside):
        server.ok("POST", "/v1/perfusion/regions", {"row": row, "column": column})
    assert server.post("/v1/perfusion/regions", json={"row": 9, "column": 9}).status_code == 409
    server.ok("DELETE", "/v1/perfusion/regions/3")
    assert server.post("/v1/perfusion/regions", json={"row": 900, "column": 9}).status_code == 422
    eventually(
        lambda: (server.ok("GET", "/v1/perfusion/curves")["curves"][0]["saturation_change"][-1] or 0) < -24
    )
    curves = server.ok("GET", "/v1/perfusion/curves")["curves"]
    assert [curve["region"] for curve in curves] == [1, 2, 4]
    assert abs(curves[0]["saturation_change"][0]) < 2  # From before the region was tapped.

    name = server.ok("POST", "/v1/snapshots")["name"]
    assert around(unpack(server.ok("GET", f"/v1/snapshots/{name}/packet"))["saturation-change"], inside) < -24
    assert server.ok("GET", f"/v1/snapshots/{name}/perfusion.png").startswith(b"\x89PNG")

    server.ok("DELETE", "/v1/recording")
    (path,) = server.data.glob("cases/*/recordings/*.mcap")
    frames = list(cortimap.read_recording(path))
    index = max(index for index, frame in enumerate(frames) if "saturation-change" in frame.layers)
    shown = frames[index].layers["saturation-change"]
    assert "saturation-change" not in frames[0].layers
    assert around(shown, inside) < -24
    played = unpack(server.ok("GET", f"/v1/recordings/{path.stem}/frames/{index}"))
    np.testing.assert_array_equal(played["saturation-change"], shown)
    server.stop()

    succeed(
        "export", path, "--format", "perfusion", "--first", index, "--count", 1, "--out", tmp_path / "shown"
    )
    (exported,) = (tmp_path / "shown").glob("*.saturation-change.npy")
    np.testing.assert_array_equal(np.load(exported), shown)
    assert "saturation-change" in succeed("info", path)
    succeed("perfusion", path, path, "--every", index, "--no-figure", "--out", tmp_path / "again")
    again = np.load(tmp_path / "again" / f"{path.stem}-0002.saturation-change.npy")
    assert np.nanpercentile(np.abs(again - shown), 90) < 2


def test_a_baseline_holds_for_its_own_case_light_and_references_only(theatre, starved):
    server, inside = theatre.start(), starved[0]
    case = server.ok("POST", "/v1/case", {})["case"]["id"]
    theatre.calibrate()
    eventually(lambda: server.post("/v1/perfusion/baseline").is_success)
    eventually(
        lambda: server.post("/v1/perfusion/regions", json={"row": inside[0], "column": inside[1]}).is_success
    )

    theatre.show("white")
    eventually(lambda: doubt(server) == "view-lost")
    assert np.isnan(saturation(server)).all()
    assert server.post("/v1/perfusion/baseline").json()["code"] == "view-lost"

    theatre.show("clipped")
    server.stop(signal.SIGKILL)
    server = theatre.start()
    assert server.state["perfusion"] is None
    server.ok("POST", "/v1/case/resume")
    eventually(lambda: around(saturation(server), inside) < -24)
    region = eventually(lambda: (found := server.state["perfusion"]["regions"][0])["row"] and found)
    assert (region["row"], region["column"]) == pytest.approx(inside, abs=1)

    theatre.calibrate(50_000)
    eventually(lambda: doubt(server) == "other-references")
    assert np.isnan(saturation(server)).all()
    eventually(lambda: server.post("/v1/perfusion/baseline").is_success)
    eventually(lambda: abs(around(saturation(server), inside)) < 2)

    assert server.ok("DELETE", "/v1/case")["perfusion"] is None
    assert server.ok("POST", "/v1/case", {})["perfusion"] is None
    assert "perfusion baseline set" in (server.data / "cases" / case / "audit.jsonl").read_text()
    assert theatre.record_of(case)["perfusion"]
