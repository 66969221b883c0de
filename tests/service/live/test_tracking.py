import json

import numpy as np

from cortimap.camera.recording.reader import Recording
from cortimap.core.tissue import HEALTHY, TUMOUR
from support import deep_inside, eventually, succeed, unpack


def shows(theatre, view):
    """Whether the live map has this view's healthy tissue and tumour right."""
    labels, truth = theatre.server.ready().labels()[0], np.load(theatre.views / f"{view}-truth.npy")
    return all(np.mean(labels[truth == label] == label) > 0.7 for label in (HEALTHY, TUMOUR))


def test_teaching_follows_an_operation_through_a_restart_and_replays_exactly(theatre, tmp_path):
    server = theatre.start_taught()
    before = server.ok("POST", "/v1/snapshots")["name"]
    server.ok("POST", "/v1/recording")

    theatre.show("white")
    eventually(lambda: any("nothing is shown as healthy" in alarm for alarm in server.state["alarms"]))
    assert [point["state"] for point in server.ok("GET", "/v1/tracking")["points"]] == ["lost"] * 3
    assert server.get(f"/v1/tracking/outline/{before}").json()["code"] == "other-view"

    theatre.show("turned")
    eventually(lambda: shows(theatre, "turned"))
    state, truth = server.state, np.load(theatre.views / "turned-truth.npy")
    assert (state["tracking"]["renewed"], state["calibration"]["status"]) == (True, "ready")
    assert not any("healthy" in alarm for alarm in state["alarms"])
    under = [truth[round(point["row"]), round(point["column"])] for point in state["tracking"]["points"][:2]]
    assert under == [HEALTHY, TUMOUR]
    # A frozen frame keeps the renewed teaching under another display, and when it is taught on.
    frozen = server.ok("POST", "/v1/live/hold", {})["frame"]
    server.ok("PUT", "/v1/display", {"merge_blood": True})
    row, column = deep_inside(truth, HEALTHY)
    for count in (3, 4):
        packet = unpack(server.ok("GET", f"/v1/live/frames/{frozen}"))
        assert np.mean(packet["labels"][truth == TUMOUR] == TUMOUR) > 0.7
        assert len(server.ok("GET", f"/v1/tracking?frame={frozen}")["points"]) == count
        point = {"row": row, "column": column, "tissue": "healthy"}
        server.ok("POST", "/v1/teaching/points", {"frame": frozen, "points": [point]})
    for view in ("nudged", "turned") * 2:
        theatre.show(view)

    recording = next(server.data.rglob(server.ok("DELETE", "/v1/recording")["name"]))
    with Recording(recording) as opened:
        headers = [opened.map(index)[0] for index in range(opened.map_count)]
    assert len({header.model for header in headers}) > 1
    assert any(header.shifts for header in headers)
    succeed("replay", recording, "--out", tmp_path / "replay")
    replay = json.loads((tmp_path / "replay" / "replay.json").read_text())
    assert (replay["frames"], replay["pixels_differing"]) == (len(headers), 0)

    theatre.show("resected")
    server = theatre.restart()
    server.ok("POST", "/v1/case/resume")
    eventually(lambda: shows(theatre, "resected"))
    assert server.state["tracking"]["points"][1]["state"] != "tracked"
    compared = server.ok("GET", f"/v1/tracking/outline/{before}")
    assert 0 < compared["tumour_inside"] <= compared["tumour_now"] < compared["tumour_then"] / 3
