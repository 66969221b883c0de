"""Clients that stall, vanish or flood, and many that come and go."""

import socket
import struct
import sys
import threading
import time
from contextlib import ExitStack, suppress

import numpy as np
import psutil

from cortimap.service.links import igtl_messages as igtl
from support import eventually, frames_of, free_port

HOST = b"Host: localhost\r\n"
OPENINGS = {
    "half a request": b"GET /v1/state HT",
    "half an upload": b"POST /v1/classify HTTP/1.1\r\n" + HOST + b"Content-Length: 999999\r\n\r\nabc",
    "unread replies": (b"GET /v1/live/map?labels=true HTTP/1.1\r\n" + HOST + b"\r\n") * 20,
    "an unread stream": b"GET /v1/live/stream HTTP/1.1\r\n"
    + HOST
    + b"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    + b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
}
MAIN = "from cortimap.cli.main import main; main()"
MASKED_EMPTY_TEXT = b"\x81\x80\0\0\0\0"


def connection(port, opening):
    client = socket.create_connection(("127.0.0.1", port), 10)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # Closing resets it.
    client.sendall(opening)
    return client


def openings(server, igtl_port):
    return [
        *((server.base_url.port, opening) for opening in OPENINGS.values()),
        (igtl_port, b""),
        (igtl_port, b"\0\1IMA"),
    ]


def assert_streaming(server, count=28):
    with server.websocket() as stream:
        packets = [packet for packet, _ in zip(frames_of(stream), range(count), strict=False)]
    assert max(packet["age_ms"] for packet in packets) <= 510
    assert packets[-1]["frame"] - packets[0]["frame"] < 2 * count


def test_clients_that_stall_and_then_vanish_hold_nobody_up(replaying, simulated):
    server = replaying("--igtl-port", port := free_port())
    process = psutil.Process(server.process.pid)
    before = process.num_fds()
    with ExitStack() as stack:
        for target in openings(server, port) * 4:
            stack.enter_context(connection(*target))
        assert_streaming(server)
        start = time.monotonic()
        server.ok("POST", "/v1/classify", content=(simulated / "frames" / "simulated-1.tif").read_bytes())
        assert time.monotonic() - start < 5, "it must not wait for the stalled uploads to time out"
    eventually(lambda: process.num_fds() <= before + 1)
    assert "Traceback" not in server.log


def test_floods_on_every_protocol_leave_the_stream_fresh(replaying):
    server, stop = replaying("--igtl-port", port := free_port()), threading.Event()
    memory = psutil.Process(server.process.pid).memory_info().rss

    def flood(port, opening, message):
        with suppress(OSError), connection(port, opening) as client:
            client.settimeout(0.2)
            time.sleep(0.1)
            while not stop.is_set():
                with suppress(TimeoutError):
                    client.sendall(message * 50)
                    client.recv(2**20)

    floods = [
        (server.base_url.port, b"", b"GET /v1/live/point?row=1&column=1 HTTP/1.1\r\n" + HOST + b"\r\n"),
        (server.base_url.port, OPENINGS["an unread stream"], MASKED_EMPTY_TEXT),
        (port, b"", igtl.message("GET_IMAGE", "")),
        (port, b"", igtl.message("GET_STATUS", "")),
    ]
    threads = [threading.Thread(target=flood, args=each) for each in floods]
    for thread in threads:
        thread.start()
    try:
        assert_streaming(server, 40)
        assert psutil.Process(server.process.pid).memory_info().rss < memory + 150e6
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert server.ready().state["live"]

    # Requests that run far ahead of their replies cost the connection, before they cost memory.
    with connection(server.base_url.port, floods[0][2] * 500) as client, suppress(ConnectionResetError):
        assert not client.recv(1)


def test_a_soak_keeps_memory_threads_and_files_flat(replaying, simulated, long):
    # Without the collector, a cycle that keeps a frame shows in the short run too.
    command = (sys.executable, "-c", f"import gc; {long} or gc.disable(); {MAIN}", "serve")
    server = replaying("--fps", 1000, "--igtl-port", port := free_port(), command=command)
    frames = 200_000 if long else 4000
    process, frame, samples = (
        psutil.Process(server.process.pid),
        (simulated / "frames" / "simulated-1.tif").read_bytes(),
        [],
    )
    while True:
        with server.websocket() as stream, ExitStack() as stack:
            for target in openings(server, port)[2:]:
                stack.enter_context(connection(*target))
            for _ in zip(frames_of(stream), range(20), strict=False):
                server.ok("GET", "/v1/live/point?row=50&column=50")
            server.ok("POST", "/v1/classify", content=frame)
        time.sleep(0.05)
        made = next(
            float(line.split()[1])
            for line in server.get("/metrics").text.splitlines()
            if line.startswith("cortimap_maps_total")
        )
        samples.append((process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()))
        if made >= frames and len(samples) >= 12:
            break
    _, early, _, late = (np.median(quarter, axis=0) for quarter in np.array_split(samples, 4))
    print(
        f"{made:.0f} maps, {len(samples)} rounds of clients; MB, threads and files went from {early} to {late}"
    )
    assert np.all(late - early <= (15, 2, 3))
