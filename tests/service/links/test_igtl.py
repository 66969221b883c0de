import contextlib
import json
import signal
import socket
import struct
import subprocess
from pathlib import Path

import numpy as np
import pyigtl
import pytest
from fastcrc import crc64
from hypothesis import given, settings
from hypothesis import strategies as st

from cortimap.core.errors import InputError
from cortimap.service.links import igtl_messages as igtl
from support import Server, deep_inside, eventually, free_port, pairs_for, pose_of, see, surface_point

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
            while True:
                header = igtl.parse_header(file.read(igtl.HEADER.size))
                content = igtl.content_of(header, file.read(header.size))
                assert kind != "no IMAGE" or header.kind != "IMAGE"
                if header.kind == kind.replace("no IMAGE", "STRING") and device in (None, header.device):
                    return content

        yield connection, next_of


def test_the_checksum_is_the_protocols():
    assert igtl.message("STRING", "", b"123456789")[50:58].hex() == "6c40df5f0b497347"


@settings(max_examples=400)
@given(
    st.sampled_from([1, 2]),
    st.sampled_from([b"TRANSFORM", b"TDATA"]),
    st.binary(max_size=16),
    st.sampled_from([0, 48, 70, 140, 51]),
    st.randoms(),
)
def test_any_body_gives_poses_or_an_input_error(version, kind, start, size, random):
    body = start + random.randbytes(size)
    header = igtl.parse_header(
        igtl.HEADER.pack(version, kind, random.randbytes(20), 0, len(body), crc64.ecma_182(body))
    )
    with contextlib.suppress(InputError):
        assert all(pose.shape == (4, 4) for _, pose in igtl.poses_in(header, igtl.content_of(header, body)))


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


def test_debians_library_as_a_peer(navigated, program, tmp_path):
    (server, port), pose = navigated, pose_of((0, 0, 0))
    if not Path("/usr/include/openigtlink").exists():
        pytest.skip("libopenigtlink-dev is not installed")
    source = Path(__file__).with_name("igtl_peer.cpp")
    subprocess.run(
        [program("g++"), source, "-I/usr/include/openigtlink", "-lOpenIGTLink", "-o", tmp_path / "peer"],
        check=True,
    )
    server.ok("PUT", "/v1/registration/points", pairs_for(pose))
    tip = surface_point(pose, deep_inside(server.labels()[0], 5)) * TO_RAS
    output = subprocess.check_output([tmp_path / "peer", str(port), *map(str, tip)], text=True, timeout=20)
    received = dict(line.split("\t") for line in output.splitlines())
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
