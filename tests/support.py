"""Helpers for tests and benchmarks that drive the product from outside."""

import contextlib
import io
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import onnxruntime
import pytest
from websockets.sync.client import connect

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
CORTIMAP = str(Path(sys.executable).with_name("cortimap"))
TLSIMU = Path(sys.prefix) / "tlsimu" / "genicam" / "TLSimu.cti"
STAND_IN = ROOT / "tests" / "camera" / "sources" / "ximea_stand_in"
SMALL_FRAME = (503, 852)  # Leaves pixels over, and gives a cube of 100×170.


def run(*arguments):
    """Run a command in this process. Returns its exit status, output and errors."""
    from cortimap.cli.main import main

    output, errors = io.StringIO(), io.StringIO()
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(errors),
    ):
        patch.setattr(sys, "argv", ["cortimap", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
    return stop.value.code, output.getvalue(), errors.getvalue()


def succeed(*arguments):
    status, output, errors = run(*arguments)
    assert status == 0, errors
    return output


def refusal(*arguments):
    """The one line that a command must print for bad input."""
    status, _, errors = run(*arguments)
    assert (status, errors.count("\n")) == (2, 1), errors
    return errors


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def without_write_override():
    """A command prefix under which even root cannot write to a read-only folder."""
    return ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def stock_probabilities(content, cube):
    """(rows, columns, classes) from ONNX Runtime alone."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return session.run(["probabilities"], {"cube": np.nan_to_num(cube.data.swapaxes(0, 1))[None]})[0][
        0
    ].transpose(1, 2, 0)


def unpack(message):
    end = 4 + int.from_bytes(message[:4], "little")
    packet = json.loads(message[4:end])
    for name in packet["planes"]:
        layer = packet["layers"][name]
        shape = (packet["rows"], packet["columns"], layer["channels"])[: 2 + (layer["channels"] > 1)]
        packet[name] = np.frombuffer(message, layer["dtype"], np.prod(shape), end).reshape(shape)
        end += packet[name].nbytes
    return packet


def frames_of(stream):
    """The packets of an open stream that carry a frame."""
    while True:
        packet = unpack(stream.recv(20))
        stream.send("")
        if "frame" in packet:
            yield packet


class Server(httpx.Client):
    """`cortimap serve` in a process of its own, and a client for it."""

    def __init__(
        self, folder, *options, port=0, environment=None, command=(CORTIMAP, "serve"), verify=True, **popen
    ):
        self.data = folder / "data"
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, "--port", str(port), "--data", self.data, *map(str, options)],
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            cwd=folder,
            env=os.environ | (environment or {}),
            **popen,
        )
        address = next(
            (word for line in self.process.stdout for word in line.split() if word.startswith("http")), None
        )
        assert address, self.log
        super().__init__(base_url=address, timeout=60, trust_env=False, verify=verify)

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    @property
    def state(self):
        return self.ok("GET", "/v1/state")

    def ok(self, method, path, body=None, **keywords):
        response = self.request(method, path, json=body, **keywords)
        assert response.is_success, response.text
        is_json = response.content and response.headers.get("content-type") == "application/json"
        return response.json() if is_json else response.content

    def ready(self, seconds=60):
        """Wait for a map, or for a case that waits to be resumed."""
        eventually(lambda: (reply := self.get("/readyz")).is_success or "case-waiting" in reply.text, seconds)
        return self

    def withholds(self, code):
        """Wait until there is no map for this reason, and check that REST says the same."""
        eventually(lambda: self.state["reason_code"] == code)
        response = self.get("/v1/live/map")
        assert (response.status_code, response.json()["code"]) == (503, code)
        return self

    def labels(self):
        response = self.get("/v1/live/map", headers={"Accept": "application/x-npy"})
        assert response.is_success, response.text
        return np.load(io.BytesIO(response.content)), response.headers

    def websocket(self, **keywords):
        return connect(
            str(
                self.base_url.copy_with(
                    scheme=self.base_url.scheme.replace("http", "ws"), path="/v1/live/stream"
                )
            ),
            max_size=None,
            proxy=None,
            **keywords,
        )

    def teach(self, *points):
        frame = self.ok("POST", "/v1/live/hold", {})["frame"]
        points = [{"row": row, "column": column, "tissue": tissue} for row, column, tissue in points]
        return self.post("/v1/teaching/points", json={"frame": frame, "points": points})

    def stop(self, how=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(how)
        try:
            return self.process.wait(20)
        finally:
            self.process.kill()
            for resource in (self.process.stdout, self._log, self):
                resource.close()


def deep_inside(labels, label):
    """The (row, column) furthest from anything else."""
    from scipy.ndimage import distance_transform_edt

    return tuple(
        map(
            int,
            np.unravel_index(
                distance_transform_edt(np.pad(labels == label, 1))[1:-1, 1:-1].argmax(), labels.shape
            ),
        )
    )


class StandIn:
    """Steers the XIMEA stand-in, which takes the place of harvesters in the driver's process."""

    def __init__(self, folder):
        self.producer, self._state = folder / "ximea.gentl2.cti", {}
        self.environment = {"PYTHONPATH": str(STAND_IN), "GENICAM_GENTL64_PATH": str(folder)}
        self.set()

    def set(self, **changes):
        self._state |= changes
        self.producer.with_suffix(".new").write_text(json.dumps(self._state))
        self.producer.with_suffix(".new").replace(self.producer)


# A camera 400 mm from the plane z = 30, for cubes of 100×170: focal lengths, then the principal point.
PINHOLE = (800, 800, 84.5, 49.5)


def pose_of(degrees):
    from scipy.spatial.transform import Rotation

    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    pose[:3, 3] = np.array((12, -7, 30)) - 400 * pose[:3, 2]
    return pose


def surface_point(pose, pixel):
    ray = pose[:3, :3] @ ((pixel[1] - PINHOLE[2]) / PINHOLE[0], (pixel[0] - PINHOLE[3]) / PINHOLE[1], 1)
    return pose[:3, 3] + ray * (30 - pose[2, 3]) / ray[2]


def see(pose, points):
    local = (points - pose[:3, 3]) @ pose[:3, :3]
    return (local[:, :2] / local[:, 2:] * PINHOLE[:2] + PINHOLE[2:])[:, ::-1]


def pairs_for(pose):
    pixels = [(5, 5), (5, 160), (95, 160), (95, 5), (40, 90)]
    return {
        "system": "LPS",
        "pairs": [
            {"row": r, "column": c, "patient": surface_point(pose, (r, c)).tolist()} for r, c in pixels
        ],
    }


def launch_chromium(playwright, path):
    return playwright.chromium.launch(
        executable_path=path, args=["--disable-quic", "--disable-background-networking"]
    )


def on_screen(page, row, column):
    """Where a cube pixel lies in the console's first pane, once that shows a picture."""
    picture = page.locator(".picture").first
    box, (rows, columns) = eventually(picture.bounding_box), picture.evaluate("c => [c.height, c.width]")
    return box["x"] + box["width"] * (column + 0.5) / columns, box["y"] + box["height"] * (row + 0.5) / rows


def tap_pixel(page, row, column):
    """By touch, if the screen has it."""
    tap = page.touchscreen.tap if page.evaluate("navigator.maxTouchPoints") else page.mouse.click
    tap(*on_screen(page, row, column))


def simulated_spectra(subjects=18, scans=4, seed=0):
    """Three grades. "low" and "benign" differ only in a small peak at 1000 cm⁻¹."""
    from cortimap.spectra.spectrum import Spectrum

    random, axis, spectra = np.random.default_rng(seed), np.linspace(600, 1800, 151), []
    peaks = np.exp(-0.5 * ((axis - np.array([[750], [1000], [1250], [1450], [1650]])) / 18) ** 2)
    heights = {"benign": (1, 0.1, 1, 2, 3), "low": (1, 0.9, 1, 2, 3), "high": (2.5, 0.5, 0.2, 2, 3)}
    for number in range(subjects):
        label, subject = list(heights)[number % 3], f"S{seed}-{number}"
        own = random.normal(heights[label], 0.06) @ peaks
        for name in (f"{subject}.{scan}" for scan in range(scans)):
            values = random.uniform(0.5, 2) * (own + random.normal(axis / 2000, 0.03))
            spectra.append(Spectrum(axis, values, name, label, subject, name))
    return spectra


def write_spectra(path, spectra):
    from cortimap.spectra.formats.tables import table_bytes

    path.write_bytes(table_bytes(spectra[0].wavenumbers, np.array([s.values for s in spectra]), spectra))
    return path
