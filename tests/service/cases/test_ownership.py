"""Nothing leaks into a case, and nothing is lost from it."""

import io
import time

import numpy as np
import pytest

from cortimap.camera.recording.reader import Recording
from support import eventually, frames_of, pairs_for, pose_of


def refused(reply, code):
    assert (reply.status_code, reply.json().get("code")) == (409, code), reply.text
    return reply.json()["detail"]


def test_all_that_a_map_rests_on_comes_back_after_a_crash(theatre):
    server = theatre.start("--record", "own.mcap", models=("unmarked", "other"))
    theatre.calibrate()  # Before the case, and at another exposure than the camera's own.
    case = server.ok("POST", "/v1/case")["case"]["id"]
    server.ok("PUT", "/v1/model", {"name": "other"})
    server.ok("PUT", "/v1/display", {"merge_blood": True})
    theatre.teach(1, 2)
    server.ok("PUT", "/v1/registration/points", pairs_for(pose_of((0, 0, 0))))
    eventually(lambda: server.get("/v1/navigation/point?x=12&y=-7&z=30&system=LPS").is_success)
    before, calibration = server.state, server.labels()[1]["x-cortimap-calibration"]

    server = theatre.restart("--origin", "1,0", "--record", "own.mcap").withholds("case-waiting")
    assert "other" in refused(server.put("/v1/model", json={"name": "unmarked"}), "case-waiting")
    assert "other is gone" in refused(server.post("/v1/case/resume"), "model-gone")
    reply = server.post("/v1/case/resume", json={"model": "unmarked"})
    assert "origin 0,0, not 1,0" in refused(reply, "other-sensor")

    server = theatre.restart("--record", "own.mcap", models=("unmarked", "other"))
    server.ok("POST", "/v1/case/resume")
    assert theatre.tumour_shown(2) > 0.8
    # The registration holds again once the picture has confirmed it.
    eventually(lambda: server.get("/v1/navigation/point?x=12&y=-7&z=30&system=LPS").is_success)
    after = server.state
    for key in ("calibration", "display", "points", "registered"):
        assert after[key] == before[key]
    # A busy machine costs the recording frames, before or after.
    assert all("losing frames" in alarm for alarm in set(after["alarms"]) ^ set(before["alarms"]))
    assert (after["model"]["name"], after["model"]["taught"]) == ("other", True)
    assert server.labels()[1]["x-cortimap-calibration"] == calibration
    assert after["recording"]["name"] == "own-3.mcap"
    assert [one["case"] for one in server.ok("GET", "/v1/recordings")] == [case, case]


def test_a_light_alarm_outlasts_a_restart_and_the_case(theatre):
    server = theatre.start()
    case = server.ok("POST", "/v1/case")["case"]["id"]
    eventually(lambda: theatre.record_of(case)["light"]["light"] == "same")
    theatre.lamps = True
    theatre.show("patient")
    server.withholds("light-changed")
    eventually(lambda: theatre.record_of(case)["light"]["light"] == "changed")
    server = theatre.restart()
    server.ok("POST", "/v1/case/resume")
    server.withholds("light-changed")
    assert (
        "light had changed" in server.ok("DELETE", "/v1/case")["calibration"]["unconfirmed"]["white"]["doubt"]
    )
    server.withholds("references-unconfirmed")


def test_the_next_case_starts_from_the_defaults(theatre):
    server = theatre.start(models=("unmarked", "other"))
    server.ok("POST", "/v1/recording")
    first = server.ok("POST", "/v1/case", {"name": "First"})["case"]["id"]
    _, white = theatre.calibrate()
    server.ok("PUT", "/v1/model", {"name": "other"})
    server.ok("PUT", "/v1/display", {"plain": True})
    server.ready().ok("POST", "/v1/labelling", {})
    assert server.get("/v1/labelling/frame").is_success
    server.ok("DELETE", "/v1/case", headers={"X-Cortimap-Case": first})
    assert server.get("/v1/labelling/frame").status_code == 409
    with Recording(next(server.data.glob("cases/*/recordings/*"))) as inside:
        assert (inside.complete, inside.frame(0)[0].case) == (True, first)

    state = server.ok("POST", "/v1/case", headers={"X-Cortimap-Case": "none"})
    assert (state["display"]["plain"], state["model"]["name"], state["recording"]) == (
        False,
        "unmarked",
        None,
    )
    offer = state["calibration"]["unconfirmed"]["white"]
    assert (state["calibration"]["status"], offer["case"], offer["conditions"]) == (
        "unconfirmed",
        "First",
        white,
    )
    server.withholds("references-unconfirmed")
    refused(server.delete("/v1/case", headers={"X-Cortimap-Case": first}), "other-case")
    for kind in ("dark", "white"):
        server.ok("POST", f"/v1/references/{kind}/confirm")
    assert theatre.tumour_shown(2) > 0.8
    assert server.state["case"]["id"] == state["case"]["id"]


def test_a_taught_file_is_live_only_in_the_case_that_adopts_it(theatre, tmp_path):
    server = theatre.start()
    server.ok("POST", "/v1/case")
    theatre.teach(1, 2)
    (theatre.models / "taught.onnx").write_bytes(server.ok("GET", "/v1/model/file"))
    server.ok("DELETE", "/v1/case")
    server = theatre.restart(models=("taught",))
    server.ok("PUT", "/v1/model", {"name": "taught"})
    server.withholds("model-not-adopted")
    for _ in range(2):
        assert "taught on one patient" in " ".join(server.ok("POST", "/v1/case")["alarms"])
        server.withholds("model-not-adopted").ok("PUT", "/v1/model", {"name": "taught"})
        assert theatre.tumour_shown(2) > 0.8
        server.ok("DELETE", "/v1/case")


def test_a_damaged_file_costs_only_itself_and_is_named(theatre):
    server = theatre.start()
    first = server.ok("POST", "/v1/case")["case"]["id"]
    snapshots = [server.ready().ok("POST", "/v1/snapshots")["name"] for _ in range(2)]
    server.ok("DELETE", "/v1/case")
    (server.data / "cases" / first / "case.json").write_text('{"format_version": 2, "id')
    (server.data / "cases" / first / "snapshots" / snapshots[0] / "snapshot.json").write_text("")
    assert [one["name"] for one in server.ok("GET", "/v1/snapshots")] == snapshots[1:]
    second = server.ok("POST", "/v1/case")["case"]["id"]
    assert [item.split(":")[0] for item in server.state["damaged"]] == [
        f"cases/{first}/snapshots/{snapshots[0]}/snapshot.json",
        f"cases/{first}/case.json",
    ]

    theatre.teach(5)
    (cube,) = server.data.glob(f"cases/{second}/teaching/*-????.npy")
    theatre.teach(1, 2)
    content = bytearray(cube.read_bytes())
    content[len(content) // 2] ^= 1
    cube.write_bytes(content)
    state = theatre.restart().ok("POST", "/v1/case/resume")
    assert [bool(point["warning"]) for point in state["points"]] == [True, False, False]
    assert [alarm for alarm in state["alarms"] if cube.name in alarm]
    assert theatre.tumour_shown(2) > 0.8


@pytest.mark.parametrize("use", ["recording", "watching", "inspecting"])
def test_a_case_in_use_is_not_suspended(theatre, use):
    server = theatre.start("--idle-minutes", 0.03)
    server.ok("POST", "/v1/case")
    if use == "recording":
        server.ok("POST", "/v1/recording")
    frame, until = server.ready().ok("POST", "/v1/live/hold", {})["frame"], time.monotonic() + 3
    with server.websocket() as stream:
        packets = frames_of(stream)
        while time.monotonic() < until:
            if use == "watching":
                next(packets)
            elif use == "inspecting":
                server.ok("GET", f"/v1/live/point?row=9&column=9&frame={frame}")
            assert not server.state["case"]["waiting"]
            time.sleep(0.1)


def test_a_case_warns_and_then_waits_once_the_tissue_has_left_the_view(theatre):
    server = theatre.start()
    server.ok("POST", "/v1/case")
    server.ok("POST", "/v1/recording")
    theatre.teach(1, 2)
    time.sleep(1)
    for _ in range(3):  # A resume must hold the first time, every time.
        theatre.show("dark")
        time.sleep(0.7)
        theatre.sleep(0.3)
        eventually(lambda: server.state["case"]["will_wait"])
        assert "same patient" in " ".join(server.state["alarms"])
        assert not server.ok("POST", "/v1/case/resume")["case"]["will_wait"]
        theatre.sleep(0.4)
        server.withholds("case-waiting")
        theatre.show("patient")
        eventually(lambda: server.state["recording"] is None)
        with server.websocket() as stream:
            packet = next(frames_of(stream))
        assert (packet["reason_code"], packet["planes"]) == ("case-waiting", ["picture"])
        assert server.ok("POST", "/v1/case/resume")["recording"]
        time.sleep(0.7)
        assert (server.ready().state["case"]["waiting"], server.state["model"]["taught"]) == (False, True)


def test_nonsense_is_refused_as_a_reference_or_asked_about(theatre, scene, tmp_path):
    server = theatre.start()
    server.ok("POST", "/v1/case")
    theatre.take("white")
    calibration = server.ready().labels()[1]["x-cortimap-calibration"]
    white = np.load(theatre.views / "white.npy") - 14.0

    def offered(kind, light):
        np.save(tmp_path / "view.npy", 14 + light)
        theatre.camera.set(view=str(tmp_path / "view.npy"))
        theatre.wait_frames(3)
        reply = server.post(f"/v1/references/{kind}", json={"frames": 2})
        theatre.show("patient")
        return reply

    def tinted(spectrum):
        cells = np.linalg.solve(scene.sensor.matrix, spectrum)
        return white * np.tile(cells.reshape(5, 5), (101, 171))[: len(white), : white.shape[1]]

    drape = tinted(np.interp(scene.sensor.wavelengths, (700, 780), (0.07, 0.37)))
    for light, cause in ((drape, "its filters read"), (np.full(white.shape, 46.0), "grow with the exposure")):
        reply = offered("dark", light)
        assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text
    for light in (drape, tinted(np.linspace(0.9, 1, 25))):
        assert "earlier whites" in refused(offered("white", light), "reference-doubted")
    np.save(upload := io.BytesIO(), np.full(white.shape, 60, np.uint16))
    assert "reads 60" in refused(
        server.put("/v1/references/dark", content=upload.getvalue()), "reference-doubted"
    )
    assert server.ready().labels()[1]["x-cortimap-calibration"] == calibration
    assert offered("white", 0.9 * white).is_success


def test_setting_the_exposure_checks_the_view_and_can_be_undone(theatre):
    server = theatre.start()
    server.ok("POST", "/v1/case")
    theatre.teach(1, 2)
    for view, cause in (("dark", "uncover the lens"), ("patient", "more than the white target")):
        theatre.show(view)
        assert cause in server.post("/v1/camera/exposure").json()["detail"]
        assert server.ok("GET", "/v1/camera/exposure")["suggested_exposure_us"] is None
    assert theatre.tumour_shown(2) > 0.8

    theatre.show("white")
    assert server.ok("POST", "/v1/camera/exposure")["exposure_us"] > 72_000
    server.withholds("references-mismatched")
    theatre.take("dark")
    server = theatre.restart()
    assert server.ok("POST", "/v1/case/resume")["calibration"]["can_go_back"]
    server.withholds("references-missing").ok("POST", "/v1/camera/restore")
    assert theatre.tumour_shown(2) > 0.8
    assert (server.state["source"]["settings"]["exposure_us"], server.state["model"]["taught"]) == (
        70_000,
        True,
    )
