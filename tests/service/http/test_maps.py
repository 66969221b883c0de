import io
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import psutil
import pytest
import tifffile
from PIL import Image

from cortimap import Camera
from cortimap.camera.formats.arrays import npy_bytes
from cortimap.core.choices import Kind
from cortimap.models.card import ModelCard
from cortimap.models.maps.mapping import DEFAULT, PLAIN, CalibratedModel, map_image
from cortimap.models.model import Model
from support import eventually, frames_of, unpack

NPY = {"Accept": "application/x-npy"}


@pytest.fixture(scope="module")
def frame(simulated):
    return tifffile.imread(simulated / "frames" / "simulated-1.tif")


@pytest.fixture(scope="module")
def cube(cohort):
    return cohort.captures[0].load().cube


@pytest.mark.parametrize("plain", [False, True])
def test_every_interface_gives_the_same_labels(still, svm, frame, simulated, plain):
    camera = Camera(*(simulated / name for name in ("sensor.csv", "white.tif", "dark.tif")))
    cube = camera.reader.calibration.to_cube(frame, stacked=plain)
    expected, query = (
        map_image(CalibratedModel(svm), cube, PLAIN if plain else DEFAULT).labels,
        {"plain": plain},
    )
    for body in (npy_bytes(frame), frame.tobytes()):
        assert np.array_equal(
            np.load(io.BytesIO(still.ok("POST", "/v1/classify", params=query, content=body, headers=NPY))),
            expected,
        )
    assert np.array_equal(
        still.ok("GET", "/v1/live/map", params=query | {"labels": True})["labels"], expected
    )
    from_cube = still.ok(
        "POST", "/v1/classify", params=query | {"labels": True}, content=npy_bytes(cube.spectra)
    )
    assert np.mean(from_cube["labels"] != expected) < 1e-3
    assert "no wavelengths" in from_cube["notes"][0]


def test_accept_picks_the_form_and_headers_say_what_it_is(still, svm):
    picture = still.get("/v1/live/map", headers={"Accept": "application/json;q=0.5, image/*"})
    assert Image.open(io.BytesIO(picture.content)).size == (170, 100)
    assert (picture.headers["x-cortimap-source"], picture.headers["x-cortimap-model"]) == ("REPLAY", svm.id)
    assert int(picture.headers["x-cortimap-frame"]) > 0
    assert float(picture.headers["x-cortimap-age-ms"]) < 500
    assert picture.headers["cache-control"] == "no-store"
    assert still.get("/v1/live/map", headers={"Accept": "text/csv"}).status_code == 406


def test_a_point_has_its_tissue_probabilities_and_spectrum(still, cube):
    point = still.ok("GET", "/v1/live/point?row=50&column=60")
    assert point["label"] == still.labels()[0][50, 60]
    assert sum(point["probabilities"].values()) == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(point["spectrum"], cube.spectra[50, 60])
    row, column = np.argwhere(~cube.readable)[0]
    glare = still.ok("GET", f"/v1/live/point?row={row}&column={column}")
    assert (glare["tissue"], glare["probabilities"], glare["spectrum"]) == ("no reading", None, None)
    assert still.get("/v1/live/point?row=-1&column=0").status_code == 422


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda frame: npy_bytes(frame[:-5]), "498×852"),
        (lambda frame: npy_bytes(frame)[:5000], "cut off"),
        (lambda frame: npy_bytes(frame << 3), "at most 1023"),
        (lambda frame: npy_bytes(np.ones((4, 4, 9))), "9 bands"),
        (lambda frame: b"", "0 bytes"),
    ],
)
def test_bad_uploads_get_problem_details(still, frame, spoil, cause):
    response = still.post("/v1/classify", content=spoil(frame))
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")
    assert cause in response.json()["detail"]


def test_a_stream_client_that_pauses_gets_the_newest_frame_next(still):
    with still.websocket() as stream:
        first = unpack(stream.recv())
        time.sleep(1)
        with pytest.raises(TimeoutError):
            stream.recv(0)
        newest = int(still.labels()[1]["x-cortimap-frame"])
        stream.send('{"band": 3}')
        second = unpack(stream.recv())
    assert second["frame"] >= newest > first["frame"] + 5
    assert np.array_equal(first["labels"], still.labels()[0])
    assert np.array_equal(second["picture"][..., 0], second["picture"][..., 2])
    assert not np.array_equal(first["picture"][..., 0], first["picture"][..., 2])


def test_rest_calls_do_not_stall_the_stream(still, frame):
    with still.websocket() as stream, ThreadPoolExecutor(4) as pool:
        calls = [
            pool.submit(still.post, "/v1/classify?model=forest", content=npy_bytes(frame)) for _ in range(60)
        ]
        packets = list(islice(frames_of(stream), 20))
    assert {call.result().status_code for call in calls} == {200}
    assert all(packet["reason"] is None for packet in packets)


def test_metrics_and_offline_docs(still):
    assert "cortimap_map_fresh 1.0" in still.get("/metrics").text
    page = still.get("/docs").text
    assert "http" not in page.replace("http-equiv", "")
    assert still.get("/static-offline-docs/swagger-ui-bundle.js").is_success


def test_a_map_is_not_served_once_it_is_stale(serve, models, simulated, camera_options):
    server = serve(
        "--model", models / "svm.onnx", *camera_options, "--source", simulated / "frames", "--fps", 0.3
    ).ready()
    assert server.state["stale_ms"] == 2000
    ages = []
    while (response := server.get("/v1/live/map")).is_success:
        ages.append(response.json()["age_ms"])
        assert ages[-1] <= 2000
    assert max(ages) > 1500
    assert {response.status_code, server.get("/v1/live/point?row=1&column=1").status_code} == {503}


def test_without_a_source_or_a_sensor_it_classifies_cubes(serve, models, cube, frame):
    server = serve("--model", models / "svm.onnx").ready()
    assert server.ok("POST", "/v1/classify", content=npy_bytes(cube.spectra))["source"] == "SIMULATED"
    assert "needs a sensor" in server.post("/v1/classify", content=npy_bytes(frame)).json()["detail"]
    assert server.get("/v1/live/map").status_code == 503
    assert not server.data.exists()


def test_a_slow_model_answers_from_a_low_priority_process(serve_simulator, tmp_path, svm, frame):
    from cortimap.training.networks.cnn3d import Cnn3d

    network = Cnn3d(np.ones(25), np.ones(25), 5).eval()
    card = ModelCard(
        kind=Kind.CNN3D,
        context=4,
        width=network.width,
        **svm.card.model_dump(include={"classes", "bands", "wavelengths_nm"}),
    )
    (tmp_path / "slow.onnx").write_bytes(Model.from_graph(network.graph(), card).content)
    server = serve_simulator("--model", tmp_path / "slow.onnx")
    with server.websocket() as stream, ThreadPoolExecutor(1) as pool:
        call, frames = (
            pool.submit(server.ok, "POST", "/v1/classify?model=slow", content=npy_bytes(frame)),
            frames_of(stream),
        )
        while not call.done():
            assert next(frames)["reason"] is None
    assert call.result()["rows"] == 100
    assert 19 in [child.nice() for child in psutil.Process(server.process.pid).children()]
    server.ok("PUT", "/v1/model", {"name": "slow"})
    eventually(lambda: "slow" in (server.state["reason"] or "") or "behind" in (server.state["reason"] or ""))
