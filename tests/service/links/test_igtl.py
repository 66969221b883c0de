import contextlib
import json
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pyigtl
import pytest
from fastcrc import crc64
from hypothesis import given, settings
from hypothesis import strategies as st

from cortimap.core.errors import InputError
from cortimap.service.links import igtl_messages as igtl
from craniotomy import Scope, brain, by_points
from support import (
    PINHOLE,
    Server,
    deep_inside,
    eventually,
    free_port,
    pairs_for,
    pose_of,
    see,
    surface_point,
)

TO_RAS = np.array((-1, -1, 1))


@pytest.fixture(scope="module")
def navigated(tmp_path_factory, models, simulated, camera_options):
    port, source = free_port(), simulated / "frames" / "simulated-1.tif"
    server = Server(
        tmp_path_factory.mktemp("igtl"),
        "--model",
        models / "svm.onnx",
        *camera_options,
        "--source",
        source,
        "--igtl-port",
        port,
    )
    yield server.ready(), port
    server.stop()


@contextlib.contextmanager
def raw_client(port):
    """Yields a socket, and a function that reads up to the next message of some type."""
    with socket.create_connection(("127.0.0.1", port), 10) as connection, connection.makefile("rb") as file:

        def next_of(kind, device=None):
            deadline = time.monotonic() + 20
            while True:
                assert time.monotonic() < deadline, f"no {kind} came"
                header = igtl.parse_header(file.read(igtl.HEADER.size))
                content, _ = igtl.content_of(header, file.read(header.size))
                assert kind != "no IMAGE" or header.kind != "IMAGE"
                if header.kind == kind.replace("no IMAGE", "STRING") and device in (None, header.device):
                    return content

        yield connection, next_of


def test_the_checksum_is_the_protocols():
    assert igtl.message("STRING", "", b"123456789")[50:58].hex() == "6c40df5f0b497347"


@settings(max_examples=400)
@given(
    st.sampled_from([1, 2]),
    st.sampled_from([b"TRANSFORM", b"TDATA", b"POINT", b"POLYDATA"]),
    st.binary(max_size=16),
    st.sampled_from([0, 48, 70, 140, 136, 51]),
    st.randoms(),
)
def test_any_body_gives_poses_or_an_input_error(version, kind, start, size, random):
    body = start + random.randbytes(size)
    header = igtl.parse_header(
        igtl.HEADER.pack(version, kind, random.randbytes(20), 0, len(body), crc64.ecma_182(body))
    )
    with contextlib.suppress(InputError):
        content, _ = igtl.content_of(header, body)
        if kind in (b"POINT", b"POLYDATA"):
            assert igtl.points_in(header, content).shape[1:] == (3,)
        else:
            assert all(pose.shape == (4, 4) for _, pose in igtl.poses_in(header, content))


@pytest.mark.filterwarnings("ignore")
def test_pyigtl_sees_the_map_in_patient_space_and_the_tissue_under_the_tip(navigated):
    (server, port), pose = navigated, pose_of((15, 25, 70))
    server.ok("PUT", "/v1/registration/points", pairs_for(pose))
    labels, client = server.labels()[0], pyigtl.OpenIGTLinkClient("127.0.0.1", port)
    try:
        assert np.array_equal(client.wait_for_message("Labels", 10).image[0], labels)
        assert client.wait_for_message("Colours", 10).image.shape == (1, 100, 170, 3)
        placed = client.wait_for_message("PatientLabels", 10)
        row, column = deep_inside(placed.image[0], 2)
        tip = placed.ijk_to_world_matrix @ (column, row, 0, 1)
        assert placed.world_coordinate_system == "ras"
        assert np.abs(see(pose, tip[None, :3] * TO_RAS) - deep_inside(labels, 2)).max() < 3
        pointer = pyigtl.TransformMessage(np.c_[np.eye(4, 3), tip], device_name="PointerToRas")
        pointer.header_version, pointer.metadata = 2, {"key": "value"}
        client.send_message(pointer)
        assert json.loads(client.wait_for_message("Tissue", 10).string)["tissue"] == "tumour"
        eventually(lambda: "no pointer pose" in client.wait_for_message("Tissue", 10).string)
        server.ok("DELETE", "/v1/registration")
        eventually(lambda: not client.wait_for_message("PatientLabels", 10).image.any())
    finally:
        client.stop()


@pytest.fixture(scope="module")
def debians_peer(program, tmp_path_factory):
    """Runs igtl_peer.cpp with a port and a tip, and gives what it last got under each name."""
    if not Path("/usr/include/openigtlink").exists():
        pytest.skip("libopenigtlink-dev is not installed")
    source, peer = Path(__file__).with_name("igtl_peer.cpp"), tmp_path_factory.mktemp("peer") / "peer"
    subprocess.run(
        [program("g++"), source, "-I/usr/include/openigtlink", "-lOpenIGTLink", "-o", peer], check=True
    )

    def run(port, tip):
        output = subprocess.check_output([peer, str(port), *map(str, tip)], text=True, timeout=20)
        return dict(line.split("\t") for line in output.splitlines())

    return run


def test_debians_library_as_a_peer(navigated, debians_peer):
    (server, port), pose = navigated, pose_of((0, 0, 0))
    server.ok("PUT", "/v1/registration/points", pairs_for(pose))
    tip = surface_point(pose, deep_inside(server.labels()[0], 5)) * TO_RAS
    received = debians_peer(port, tip)
    assert list(map(float, received["PatientLabels"].split())) == pytest.approx(
        [170, 100, 1, 0.5, -12, 7, 30], abs=0.01
    )
    assert received["cortimap"] == "REPLAY SIMULATED, registered"
    assert json.loads(received["Tissue"])["tissue"] == "dura"


def test_get_start_and_stop(navigated):
    with raw_client(navigated[1]) as (connection, next_of):
        connection.sendall(igtl.message("STP_IMAGE", ""))
        assert next_of("RTS_IMAGE") == b"\0"
        next_of("STATUS")
        connection.sendall(igtl.message("GET_STRING", ""))
        next_of("no IMAGE")
        connection.sendall(
            igtl.message("GET_IMAGE", "Colours")
            + igtl.message("GET_POINT", "")
            + igtl.message("STT_TDATA", "", bytes(36))
        )
        assert len(next_of("IMAGE")) == 72 + 3 * 17_000
        assert (next_of("POINT"), next_of("RTS_TDATA")) == (b"", b"\1")
        connection.sendall(igtl.message("STT_IMAGE", ""))
        assert next_of("IMAGE", "Labels")


def test_a_wrong_checksum_is_refused_and_a_huge_size_ends_the_connection(navigated):
    with raw_client(navigated[1]) as (connection, next_of):
        connection.sendall(igtl.message("TRANSFORM", "Pointer", bytes(48))[:-1] + b"\1")
        assert b"checksum" in next_of("STATUS", "cortimap-error")
        connection.sendall(igtl.HEADER.pack(1, b"IMAGE", b"", 0, 2**40, 0))
        assert b"the limit" in next_of("STATUS", "cortimap-error")
        with pytest.raises(struct.error):
            next_of("NOTHING")


def test_a_stale_map_and_a_shutdown_leave_an_empty_image(serve, models, simulated, camera_options):
    port = free_port()
    server = serve(
        "--model",
        models / "svm.onnx",
        *camera_options,
        "--source",
        simulated / "frames",
        "--fps",
        0.4,
        "--igtl-port",
        port,
    ).ready()
    with raw_client(port) as (_, next_of):
        assert [any(next_of("IMAGE", "Labels")[72:]) for _ in range(3)] == [True, False, True]
        server.process.send_signal(signal.SIGTERM)
        assert not any(next_of("IMAGE", "Labels")[72:])


def test_a_peer_that_is_not_listed_is_turned_away(serve, models):
    port = free_port()
    serve("--model", models / "svm.onnx", "--igtl-port", port, "--igtl-peer", "127.0.0.2").ready()
    for address, allowed in (("127.0.0.1", False), ("127.0.0.2", True)):
        with socket.create_connection(("127.0.0.1", port), 10, (address, 0)) as connection:
            assert bool(connection.recv(1)) == allowed


def transform(name, matrix, **metadata):
    """As pyigtl packs it, in RAS."""
    message = pyigtl.TransformMessage(np.diag((-1, -1, 1, 1)) @ matrix, device_name=name)
    message.header_version, message.metadata = 1 + bool(metadata), metadata
    return message.pack()


def tip_at(point):
    return np.c_[np.eye(4, 3), np.r_[point, 1]]


def tissue_after(connection, next_of, messages):
    """The last answer before the server has got through the messages."""
    connection.sendall(messages + igtl.message("GET_CAPABIL", "") + igtl.message("GET_STRING", ""))
    next_of("CAPABILITY")
    return json.loads(next_of("STRING")[4:])


def register_camera(server, pose):
    lens = {"focal_px": PINHOLE[:2], "centre_px": PINHOLE[2:], "distance_mm": 400}
    server.ok("PUT", "/v1/registration/camera", lens | {"system": "LPS", "pose": pose.tolist()})


def test_a_lost_tool_gets_no_answer_and_keeps_no_registration_alive(navigated):
    (server, port), pose = navigated, pose_of((0, 0, 0))
    tip = tip_at(surface_point(pose, deep_inside(server.labels()[0], 2)))
    with raw_client(port) as client:
        register_camera(server, pose)
        for status, tissue in (("OK", "tumour"), ("MISSING", None), ("OK", "tumour"), ("OUT_OF_VIEW", None)):
            messages = transform("Camera", pose) + transform("Pointer", tip, TransformStatus=status)
            assert tissue_after(*client, messages)["tissue"] == tissue
        assert "identity" in tissue_after(*client, transform("Pointer", np.diag((-1, -1, 1, 1))))["status"]
        messages = transform("Camera", pose, TransformStatus="MISSING") + transform("Pointer", tip)
        assert "marker is hidden" in tissue_after(*client, messages)["status"]
        assert not server.state["registered"]


def test_only_one_name_in_the_patients_frame_counts_for_each_tool(navigated):
    (server, port), pose = navigated, pose_of((0, 0, 0))
    tip, elsewhere = tip_at(surface_point(pose, (50, 80))), tip_at((20, 0, 0))
    right = transform("CameraToReference", pose) + transform("PointerTipToReferenc", tip)
    with raw_client(port) as client:
        register_camera(server, pose)
        for wrong in (
            "CameraToTracker",
            "PointerToTracker",
            "PointerTipToPointer",
            "CameraToRas",
            "PointerToReference",
        ):
            ambiguous = wrong.endswith(("Ras", "Reference"))
            answer = tissue_after(
                *client, right + transform(wrong, elsewhere @ (pose if "Camera" in wrong else tip))
            )
            assert answer["pixel"] == pytest.approx((50, 80), abs=0.01)
            assert (wrong in str(server.state["alarms"])) == ambiguous
    with raw_client(port) as client:
        assert tissue_after(*client, transform("PointerToTracker", tip))["tissue"] is None
        eventually(
            lambda: (
                tissue_after(*client, transform("PointerToTracker", tip))
                and "not in the patient's" in str(server.state["alarms"])
            )
        )


@pytest.mark.filterwarnings("ignore")
def test_lps_cannot_flip_the_map_in_slicer(serve_simulator):
    server, pose = (
        serve_simulator("--igtl-port", port := free_port(), "--igtl-coordinates", "LPS"),
        pose_of((0, 0, 0)),
    )
    server.ok("PUT", "/v1/registration/points", pairs_for(pose))
    lps_tip = tip_at(surface_point(pose, (50, 80)) * TO_RAS)
    with raw_client(port) as client:
        image = client[1]("IMAGE", "PatientLabels")
        assert (image[5], struct.unpack_from(">3f", image, 48)) == (1, pytest.approx((-12, 7, 30), abs=0.3))
        assert tissue_after(*client, transform("Pointer", lps_tip))["pixel"] == pytest.approx(
            (50, 80), abs=0.01
        )
        client[0].sendall(transform("Pointer", lps_tip, MRMLNodeName="LinearTransform"))
        assert b"leave out --igtl-coordinates LPS" in client[1]("STATUS", "cortimap-error")


def test_it_connects_to_a_peer_that_listens_and_does_so_again(serve_simulator):
    server = serve_simulator("--igtl-connect", f"127.0.0.1:{(port := free_port())}")
    eventually(lambda: "no connection to the navigation system" in str(server.state["alarms"]))
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.settimeout(10)
        for _ in range(2):
            with listener.accept()[0] as connection, connection.makefile("rb") as file:
                greeting = igtl.parse_header(file.read(igtl.HEADER.size))
                assert (greeting.version, greeting.kind) == (2, "STATUS")
                connection.sendall(igtl.message("IMAGE", "Video", bytes(2**21)))
                connection.sendall(transform("PointerToReference", tip_at((1, 2, 3)), TransformStatus="OK"))
                eventually(lambda: server.ok("GET", "/v1/navigation")["pointer"])
            eventually(lambda: not server.ok("GET", "/v1/navigation")["pointer"])


@pytest.mark.filterwarnings("ignore")
def test_a_sweep_comes_in_and_the_map_goes_out_on_its_surface(navigated, debians_peer):
    (server, port), scope = navigated, Scope(brain("sphere"), np.random.default_rng(2), 20, (100, 170))
    visible, centre = scope.visible(samples=80_000)[0], scope.brain.centre - (0, 0, 70)
    eventually(
        lambda: not server.ok("PUT", "/v1/registration/points", by_points(scope.pairs(visible)))["tracked"]
    )
    with raw_client(port) as (connection, next_of):
        strokes = b"".join(transform("Pointer", tip_at(point)) for point in scope.sweep(visible, 6))
        start, stop = (pyigtl.StringMessage(word, device_name="Sweep").pack() for word in ("start", "stop"))
        tissue_after(connection, next_of, start + strokes + stop)
        swept = server.ok("GET", "/v1/registration")["accuracy"]["error_mm"]
        cloud = pyigtl.PointMessage(visible[:3000] * TO_RAS, device_name="Surface").pack()
        tissue_after(connection, next_of, cloud)
        assert server.ok("GET", "/v1/registration")["accuracy"]["error_mm"] < swept < 1.5

    received = debians_peer(port, visible[0] * TO_RAS)
    faces, *point, label = map(float, received["PatientTumour"].split())
    assert faces > 100
    assert np.linalg.norm(point * TO_RAS - centre) == pytest.approx(70, abs=1)
    assert (
        server.labels()[0][*np.rint(scope.project(np.array([point * TO_RAS]))[0]).astype(int)] == label == 2
    )
    assert float(received["PatientSurface"].split()[0]) > faces

    client = pyigtl.OpenIGTLinkClient("127.0.0.1", port)
    try:
        volume = client.wait_for_message("PatientVolume", 10)
    finally:
        client.stop()
    voxels = np.argwhere((volume.image == (255, 194, 10)).all(axis=-1))[:, ::-1]
    points = (np.c_[voxels, np.ones(len(voxels))] @ volume.ijk_to_world_matrix.T)[:, :3] * TO_RAS
    assert np.median(scope.project(points), axis=0) == pytest.approx(
        np.median(np.argwhere(server.labels()[0] == 2), axis=0), abs=2
    )
    with raw_client(port) as (_, next_of):
        assert any(next_of("POLYDATA", "PatientTumour"))
        server.ok("DELETE", "/v1/registration")
        eventually(lambda: not any(next_of("POLYDATA", "PatientTumour")))
    server.ok("DELETE", "/v1/registration/surface")
