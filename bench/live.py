"""The running service, as its clients see it. They share its cores."""

import asyncio
import http.client
import itertools
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import websockets
from playwright.sync_api import sync_playwright

from cortimap.camera.formats.arrays import npy_bytes
from cortimap.camera.formats.images import read_image
from tests.support import TLSIMU, Server, frames_of, launch_chromium

from .common import CAMERA_OPTIONS, FRAMES, clicks_on, print_race, print_table, race, run_parts, seconds

# Notes when each frame has been painted: after the animation frame that follows its message.
PAINT_PROBE = """() => import('/console/store.js').then(({store, watch}) => {
  window.delays = [];
  watch(() => [store.live], () => {
    const captured = store.live?.captured_ns / 1e6, channel = new MessageChannel();
    channel.port1.onmessage = () => delays.push(performance.timeOrigin + performance.now() - captured);
    if (captured) requestAnimationFrame(() => channel.port2.postMessage(0));
  });
})"""


@contextmanager
def serving(folder: Path, kind: str, fps: int | None, *more: object) -> Iterator[Server]:
    source = ["--source", FRAMES[0], "--fps", fps] if fps else []
    server = Server(folder, "--model", folder / f"{kind}.onnx", *CAMERA_OPTIONS, *source, *more)
    try:
        yield server.ready()
    finally:
        server.stop()


def watch(server: Server, duration: float) -> tuple[float, np.ndarray]:
    """Frames a second at one client, and their ages in milliseconds on arrival."""
    with server.websocket() as stream:
        frames, ages = frames_of(stream), []
        next(frames)
        end = time.perf_counter() + duration
        for packet in itertools.takewhile(lambda _: time.perf_counter() < end, frames):
            ages.append((time.time_ns() - packet["captured_ns"]) / 1e6)
    return len(ages) / duration, np.array(ages)


def stream(folder: Path) -> None:
    rows = []
    for kind, fps, taught in [
        ("svm", 14, False),
        ("svm", 170, False),
        ("svm", 170, True),
        ("forest", 14, False),
        ("forest", 30, False),
    ]:
        start = time.perf_counter()
        with serving(folder, kind, fps) as server:
            started, teaching = time.perf_counter() - start, None
            if taught:
                server.ok("POST", "/v1/case")
                teaching = round(
                    1000 * seconds(lambda: server.teach(*clicks_on(FRAMES[0])).raise_for_status())
                )
            rate, ages = watch(server, 10)
            memory = psutil.Process(server.process.pid).memory_info().rss // 10**6
            if taught:
                server.ok("DELETE", "/v1/case")
        latencies = (f"{value:.1f}" for value in np.percentile(ages, (50, 99)))
        name = f"{kind}, taught in {teaching} ms" if taught else kind
        rows.append([name, fps, f"{rate:.1f}", *latencies, f"{started:.1f}", memory])
    header = [
        "Model",
        "Source (frames/s)",
        "Received",
        "p50 (ms)",
        "p99 (ms)",
        "Start to first map (s)",
        "Memory (MB)",
    ]
    print_table("One WebSocket client, default settings", header, rows)


def caller(server: Server, method: str, path: str, body: bytes | None = None) -> Callable[[], None]:
    """The leanest client at hand, so that it hides little of the server's time."""
    connection = http.client.HTTPConnection(server.base_url.host, server.base_url.port)

    def call() -> None:
        connection.request(method, path, body, {"Accept": "application/x-npy" if body else "*/*"})
        response = connection.getresponse()
        response.read()
        assert response.status == 200

    return call


def requests(folder: Path) -> None:
    peer = Server(
        folder, command=(sys.executable, Path(__file__).with_name("peers.py"), "serve", folder / "svm.onnx")
    )
    frame: Any = read_image(FRAMES[0])
    try:
        with serving(folder, "svm", None) as idle:
            plain = {"plain FastAPI": caller(peer.ready(), "POST", "/v1/classify", npy_bytes(frame))}
            rows = [
                (
                    f"`POST /v1/classify{query}`",
                    race({"ours": caller(idle, "POST", f"/v1/classify{query}", npy_bytes(frame)), **plain}),
                )
                for query in ("?plain=true", "")
            ]
        with serving(folder, "svm", 14) as live:
            point = caller(live, "GET", "/v1/live/point?row=100&column=200")
            rows.append(
                (
                    "Point query during a stream",
                    race({"ours": point, "empty endpoint": caller(peer, "GET", "/readyz")}),
                )
            )
    finally:
        peer.stop()
    print_race("REST", rows)


def crowd(folder: Path) -> None:
    async def client(address: str, numbers: list[int]) -> None:
        async with websockets.connect(address, max_size=None, proxy=None) as socket:
            while True:
                numbers += [
                    int(n)
                    for n in (await socket.recv())[:4000].split(b'"frame":')[1:2]
                    for n in [n.split(b",")[0]]
                ]
                await socket.send("")

    async def clients(address: str, seen: list[list[int]]) -> None:
        await asyncio.wait([asyncio.create_task(client(address, numbers)) for numbers in seen], timeout=10)

    def ask(point: Callable[[], None]) -> None:
        start = time.perf_counter()
        for number in range(2000):
            time.sleep(max(start + number / 200 - time.perf_counter(), 0))
            point()

    with serving(folder, "svm", 14) as server:
        seen: list[list[int]] = [[] for _ in range(8)]
        asker = threading.Thread(
            target=ask, args=[caller(server, "GET", "/v1/live/point?row=100&column=200")]
        )
        asker.start()
        asyncio.run(clients(f"ws://127.0.0.1:{server.base_url.port}/v1/live/stream", seen))
        asker.join()
    lost = sum(numbers[-1] - numbers[0] + 1 - len(numbers) for numbers in seen)
    print(f"\nEight clients and 200 point queries/s: {lost} of {sum(map(len, seen))} frames missed")


def recording(folder: Path) -> None:
    ages: dict[bool, list[float]] = {False: [], True: []}
    with serving(folder, "svm", 14) as server:
        lost = 0
        for _ in range(4):
            ages[False].extend(watch(server, 3)[1])
            server.ok("POST", "/v1/recording")
            ages[True].extend(watch(server, 3)[1])
            lost += server.ok("DELETE", "/v1/recording")["lost_frames"]
    without, during = np.median(ages[False]), np.median(ages[True])
    print(f"\nRecording: median latency {during:.2f} ms against {without:.2f} ms without; {lost} frames lost")


def camera(_folder: Path) -> None:
    from harvesters.core import Harvester

    from cortimap.camera.sources.camera import CameraSource
    from cortimap.camera.sources.device import CameraRequest

    def ours() -> None:
        while source.read(1) is None:
            pass

    def bare() -> None:
        with acquirer.fetch() as buffer:
            buffer.payload.components[0].data.copy()

    source = CameraSource(
        CameraRequest(producer=TLSIMU, frame_shape=(1088, 2048), serial_number="SN_InterfaceA_0")
    )
    times = race({"ours": ours}, seconds=2, rounds=2)
    source.close()
    with Harvester() as harvester:
        harvester.add_file(str(TLSIMU))
        harvester.update()
        with harvester.create(0) as acquirer:
            nodes = acquirer.remote_device.node_map
            nodes.Width.value, nodes.Height.value = 2048, 1088
            acquirer.start()
            times |= race({"bare harvesters": bare}, seconds=2, rounds=2)
    print_race("TLSimu at 2048×1088", [("One frame", times)])


def console(folder: Path) -> None:
    rows = []
    for fps, duration in ((14, 30), (60, 10), (170, 10)):
        with serving(folder, "svm", fps) as server, sync_playwright() as playwright:
            page = launch_chromium(playwright, shutil.which("chromium")).new_page(
                viewport={"width": 1920, "height": 1080}
            )
            page.goto(str(server.base_url))
            page.wait_for_timeout(2000)
            page.evaluate(PAINT_PROBE)
            page.wait_for_timeout(1000 * duration)
            delays = page.evaluate("delays")
        rows.append(
            [fps, *(f"{value:.1f}" for value in (len(delays) / duration, *np.percentile(delays, (50, 99))))]
        )
    print_table(
        "Frame arrival to painted pixels in Chromium",
        ["Source (frames/s)", "Painted", "p50 (ms)", "p99 (ms)"],
        rows,
    )


if __name__ == "__main__":
    run_parts(__doc__, [stream, requests, crowd, recording, camera, console])
