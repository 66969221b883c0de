"""The running service, as its clients see it. They share its cores."""

import asyncio
import http.client
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil
import websockets
from websockets.sync.client import connect

from cortimap.camera.formats.arrays import npy_bytes
from tests.support import TLSIMU, Server, StandIn, eventually, frames_of

from . import patient
from .common import CAMERA_OPTIONS, FRAMES, clicks_on, print_race, print_table, race, run_parts, seconds
from .film import film_in
from .peers import NumpyChain

# Notes when each frame has been painted: after the animation frame in which it was the newest.
PAINT_PROBE = """import('/console/store.js').then(({store}) => {
  [window.delays, window.sharp] = [[], 0];
  const channel = new MessageChannel();
  channel.port1.onmessage = ({data}) => delays.push(performance.timeOrigin + performance.now() - data);
  let last = null;
  const look = () => {
    const packet = store.live;
    if (packet?.labels && packet !== last) {
      channel.port2.postMessage(packet.captured_ns / 1e6);
      sharp += Boolean(packet.sharp);
    }
    last = packet;
    requestAnimationFrame(look);
  };
  look();
})"""
TISSUE, PATTERN = "pulsing tissue", "TLSimu's test pattern"


@contextmanager
def serving(folder: Path, kind: str, fps: int | None, *more: object, view: str = TISSUE) -> Iterator[Server]:
    """Both views come through the camera's driver process. Without `fps` there is no source."""
    source, environment = [], None
    if fps and view == PATTERN:
        source = ["--source", "genicam", "--cti", TLSIMU, "--serial", "SN_InterfaceA_0", "--fps", fps]
        for name, level in (("white", 240), ("dark", 1)):  # It sends 8 bits.
            np.save(path := folder / f"{name}.npy", np.full((1088, 2048), level, np.uint8))
            source += [f"--{name}", path]
    elif fps:
        (stand_in := StandIn(folder)).set(film=str(film_in(folder)))
        source, environment = ["--source", "genicam", "--fps", fps], stand_in.environment
    shutil.rmtree(folder / "data", ignore_errors=True)  # With the last service's case.
    options = "--model", folder / f"{kind}.onnx", *CAMERA_OPTIONS, *source, *more
    server = Server(folder, *options, environment=environment)
    try:
        yield server.ready()
    finally:
        server.stop()


def teach(server: Server) -> None:
    server.ok("POST", "/v1/case")
    # A point on the moving test pattern has no reading in some frames.
    eventually(lambda: server.teach(*clicks_on(FRAMES[0])).is_success)


class Watched(NamedTuple):
    delivered: float  # Frames a second, by their numbers.
    received: float  # Maps a second.
    ages: np.ndarray  # In milliseconds, on arrival.


def watch(server: Server, duration: float) -> Watched:
    """What one client gets, after half a second."""
    with server.websocket() as stream:
        start, numbers, ages = time.perf_counter() + 0.5, [], []
        for packet in frames_of(stream):
            if (now := time.perf_counter()) > start + duration:
                break
            if now > start and "labels" in packet:
                numbers.append(packet["frame"])
                ages.append((time.time_ns() - packet["captured_ns"]) / 1e6)
    return Watched((numbers[-1] - numbers[0] + 1) / duration, len(ages) / duration, np.array(ages))


def processor_seconds(process: psutil.Process) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))


def stream(folder: Path) -> None:
    rows, duration = [], 5
    for kind, view, fps, taught in [
        ("svm", TISSUE, 14, True),
        ("svm", TISSUE, 170, False),
        ("svm", TISSUE, 170, True),
        ("svm", PATTERN, 170, True),
        ("forest", TISSUE, 60, False),
    ]:
        with serving(folder, kind, fps, view=view) as server:
            if taught:
                teach(server)
            process = psutil.Process(server.process.pid)
            early = watch(server, 3)  # While its memory fills, and the teaching is first renewed.
            before, watched = processor_seconds(process), watch(server, duration)
            cores = (processor_seconds(process) - before) / (duration + 0.5)
            memory = process.memory_info().rss // 10**6
        figures = *watched[:2], early.received, *np.percentile(watched.ages, (50, 99)), cores
        rows.append([f"`{kind}`{', taught' * taught}", view, *(f"{x:.1f}" for x in figures), memory])
    header = [
        "Model",
        "Frames",
        "Delivered/s",
        "Received/s",
        "At first",
        "p50 (ms)",
        "p99 (ms)",
        "Cores",
        "Memory (MB)",
    ]
    print_table("One WebSocket client, default settings", header, rows)


def teaching(folder: Path) -> None:
    rows, points = [], clicks_on(FRAMES[0])
    for fps in (14, 170):
        with serving(folder, "svm", fps) as server, ThreadPoolExecutor(1) as client:
            server.ok("POST", "/v1/case")
            watching, times = client.submit(watch, server, 4), []
            while not watching.done():
                time.sleep(0.3)
                times.append(1000 * seconds(lambda: server.teach(*points).raise_for_status()))
                time.sleep(0.1)
                server.ok("DELETE", "/v1/teaching/points")
        rows.append([fps, *(f"{value:.0f}" for value in (times[0], np.median(times), max(times)))])
    header = ["Source (frames/s)", "First (ms)", "Median (ms)", "Slowest (ms)"]
    print_table(f"Holding a frame and teaching {len(points)} points over REST, beside a client", header, rows)


def caller(
    server: Server, method: str, path: str, body: Any = None, accept: str = "*/*"
) -> Callable[[], None]:
    """The leanest client at hand, so that it hides little of the server's time. A dict goes as JSON."""
    connection = http.client.HTTPConnection(server.base_url.host, server.base_url.port)
    headers = {"Accept": accept} | ({"Content-Type": "application/json"} if isinstance(body, dict) else {})
    content = json.dumps(body).encode() if isinstance(body, dict) else body

    def call() -> None:
        connection.request(method, path, content, headers)
        reply = (response := connection.getresponse()).read()
        assert response.status < 300, reply

    return call


def requests(folder: Path) -> None:
    peer = Server(
        folder, command=(sys.executable, Path(__file__).with_name("peers.py"), "serve", folder / "svm.onnx")
    )
    frame = np.array(np.load(film_in(folder), "r")[0])
    upload, npy, rows = npy_bytes(frame), "application/x-npy", []
    try:
        with serving(folder, "svm", None) as idle:
            plain = {"plain FastAPI": caller(peer.ready(), "POST", "/v1/classify", upload)}
            alone = {"NumPy's cube alone": partial(NumpyChain(), frame)}
            for work, query, accept, rival in [
                ("`POST /v1/classify?plain=true`", "?plain=true", npy, plain),
                ("`POST /v1/classify`, default map", "", npy, alone),
                ("The same, as JSON with regions", "", "application/json", alone),
            ]:
                rows.append(
                    (
                        work,
                        race({"ours": caller(idle, "POST", f"/v1/classify{query}", upload, accept)} | rival),
                    )
                )
        with serving(folder, "svm", 14) as live:
            point = caller(live, "GET", "/v1/live/point?row=100&column=200")
            empty = caller(peer, "GET", "/readyz")
            rows.append(("Point query during a stream", race({"ours": point, "empty endpoint": empty})))
    finally:
        peer.stop()
    print_race("REST", rows)


def features(folder: Path) -> None:
    """The best of three calls each, beside a taught stream at the paper's rate."""
    rows = []

    def timed(work: str, method: str, path: str, *bodies: Any, accept: str = "*/*") -> None:
        """The larger body goes first, so that the usual one stays in force."""
        calls = [caller(server, method, f"/v1/{path}", body, accept) for body in bodies[::-1] or [None]]
        times = [f"{1000 * min(seconds(call) for _ in range(3)):,.1f}" for call in calls][::-1]
        rows.append([work, *times, None][:3])

    with serving(folder, "svm", 14) as server:
        teach(server)
        recording = server.ready().ok("POST", "/v1/recording")["recording"]["name"].removesuffix(".mcap")
        frame = npy_bytes(np.load(film_in(folder), "r")[0])
        timed("Classifying a frame, with every label as JSON", "POST", "classify?labels=true", frame)
        timed("The same, with every probability as JSON", "POST", "classify?probabilities=true", frame)
        timed("The same, as .npy", "POST", "classify?probabilities=true", frame, accept="application/x-npy")
        server.ok("DELETE", "/v1/recording")
        timed(
            "Registering 6 pairs on a curved brain",
            "PUT",
            "registration/points",
            *map(patient.pairs, (6, 60)),
        )
        timed(
            "A surface of 1,000 points", "PUT", "registration/surface", *map(patient.points, (1000, 10_000))
        )
        plans = (patient.plan_in(folder, scale).read_bytes() for scale in (1, 10))
        timed("A plan of 256×256×176 voxels", "PUT", "plan", *plans)
        timed("Locating 200 points", "POST", "navigation/points", *map(patient.points, (200, 2000)))
        timed("The navigation overview", "GET", "navigation")
        timed("Outlines in millimetres", "GET", "navigation/outlines?system=LPS")
        timed("The tumour's size", "GET", "live/regions")
        timed("Where the taught points lie", "GET", "tracking")
        timed("Setting a baseline for perfusion", "POST", "perfusion/baseline")
        eventually(lambda: server.get("/v1/perfusion/saturation-change").is_success)
        timed(
            "The change in saturation, as .npy",
            "GET",
            "perfusion/saturation-change",
            accept="application/x-npy",
        )
        held = server.ok("POST", "/v1/live/hold", {})["frame"]
        timed("A held frame with its sharp picture", "GET", f"live/frames/{held}?width=2048")
        timed("A snapshot", "POST", "snapshots")
        snapshot = server.state["last_snapshot"]
        timed("Its tumour in the live frame", "GET", f"tracking/outline/{snapshot}")
        timed("Reviewing it", "GET", f"snapshots/{snapshot}/packet?width=1024")
        timed("Reviewing a recorded frame", "GET", f"recordings/{recording}/frames/1?width=1024")
        timed("The case's report", "GET", f"cases/{server.state['case']['id']}/report")
        timed("Opening a frame for labelling", "POST", "labelling", {"recording": recording, "frame": 1})
        timed("Its spectral angles", "GET", "labelling/angles?row=100&column=200")
        regions = [
            {"regions": [{"tissue": "tumour", "row": r, "column": c, "threshold": 0.02} for r, c in places]}
            for places in (patient.pixels(count).astype(int).tolist() for count in (5, 50))
        ]
        timed("Labelling 5 regions", "PUT", "labelling/regions", *regions)
    print_table("Features over REST", ["Work", "As named (ms)", "Ten times the input (ms)"], rows)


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
        await asyncio.wait([asyncio.create_task(client(address, numbers)) for numbers in seen], timeout=5)

    def ask(point: Callable[[], None]) -> None:
        start = time.perf_counter()
        for number in range(1000):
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
        for _ in range(3):
            ages[False].extend(watch(server, 1.5).ages)
            server.ok("POST", "/v1/recording")
            ages[True].extend(watch(server, 1.5).ages)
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


@contextmanager
def browser(folder: Path, address: str) -> Iterator[Callable[[str], Any]]:
    """Runs JavaScript in the console. Playwright would copy every message of the stream out of the page."""
    profile = Path(tempfile.mkdtemp(dir=folder))
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--remote-debugging-port=0"]
    options += ["--kiosk", "--screen-info={1920x1080}"]
    quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(
        ["chromium", *options, f"--user-data-dir={profile}", "about:blank"], **quiet
    ) as chromium:
        try:
            note = profile / "DevToolsActivePort"
            port = eventually(lambda: note.exists() and note.read_text().split())[0]
            pages = eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/json", trust_env=False).json())
            page = next(page for page in pages if page["type"] == "page")
            with connect(page["webSocketDebuggerUrl"], proxy=None) as tools:

                def call(method: str, **params: object) -> Any:
                    tools.send(json.dumps({"id": 0, "method": method, "params": params}))
                    return json.loads(tools.recv())["result"]

                def evaluate(code: str) -> Any:
                    return call("Runtime.evaluate", expression=code, returnByValue=True)["result"].get(
                        "value"
                    )

                call("Page.navigate", url=address)
                yield evaluate
        finally:
            chromium.terminate()


def console(folder: Path) -> None:
    rows, duration = [], 5
    for fps, taught in ((14, True), (60, True), (170, False), (170, True)):
        with serving(folder, "svm", fps) as server:
            if taught:
                teach(server)
            with browser(folder, str(server.base_url)) as evaluate:
                time.sleep(8)  # While Chromium starts, frames are late, and the page economises for 5 s.
                evaluate(PAINT_PROBE)
                time.sleep(duration)
                delays, sharp = evaluate("[delays, sharp]")
        figures = len(delays) / duration, sharp / duration, *np.percentile(delays, (50, 99))
        rows.append([f"`svm`{', taught' * taught}", fps, *(f"{value:.1f}" for value in figures)])
    header = ["Model", "Source (frames/s)", "Painted/s", "With the sharp picture", "p50 (ms)", "p99 (ms)"]
    print_table("Frame arrival to painted pixels in Chromium, at 1920×1080", header, rows)


if __name__ == "__main__":
    run_parts(__doc__, [stream, teaching, requests, features, crowd, recording, camera, console])
