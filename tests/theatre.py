"""A real service on the stand-in camera, with a patient, a white target and lamps to put before it."""

import json
import signal
import sys

import numpy as np
import tifffile

from cortimap.camera.formats.sensors import write_sensor_table
from cortimap.camera.simulation.operation import Operation, Stage
from cortimap.camera.simulation.scene import Scene, simulated_sensor
from cortimap.core.files import write_whole
from support import SMALL_FRAME, Server, StandIn, deep_inside, eventually

# The service, with a wall clock that a file can put forward, and a witness of any fsync on the event loop.
WATCHED = """
import asyncio, os, pathlib, time, traceback
from cortimap.cli.main import main
true_time, true_fsync, hours = time.time, os.fsync, pathlib.Path("hours")
time.time = lambda: true_time() + 3600 * float(hours.read_text() if hours.exists() else 0)
def fsync(descriptor):
    if asyncio._get_running_loop():
        pathlib.Path("synced-on-the-loop").write_text("".join(traceback.format_stack()))
    true_fsync(descriptor)
os.fsync = fsync
main()
"""

_TURNED = Stage(saturation=15, turn_degrees=15, zoom=1.1)
LATER_VIEWS = [
    ("turned", _TURNED, (0, 0)),
    ("nudged", _TURNED, (2, 1)),
    ("resected", Stage(-10, resected=True), (0, 0)),
]


def write_views(folder):
    """What the camera can be shown, and start-up references from a warmer lamp than that of the operation."""
    scene = Scene(simulated_sensor(), 77, frame_shape=SMALL_FRAME, variation=0.3)
    write_sensor_table(folder / "sensor.csv", scene.sensor)
    np.save(folder / "truth.npy", scene.labels())
    for lamps, ending in ((0.25, "-lamps"), (0, "")):
        scene.theatre_lamps = lamps
        np.save(folder / f"patient{ending}.npy", scene.render())
        np.save(folder / f"white{ending}.npy", scene.reference("white").pixels)
    np.save(folder / "dark.npy", dark := scene.reference("dark").pixels)
    later = Operation(scene.sensor, 77, frame_shape=SMALL_FRAME, variation=0.3)
    for name, stage, shift in LATER_VIEWS:
        later.enter(stage)
        np.save(folder / f"{name}.npy", later.render(0, shift))
        np.save(folder / f"{name}-truth.npy", later.labels(0, shift))
    scene.kelvin = 3150
    tifffile.imwrite(folder / "white.tif", scene.reference("white").pixels)
    tifffile.imwrite(folder / "dark.tif", dark)
    return folder


class RetryingServer(Server):
    """Asks again when a busy machine has let the newest frame go stale, which these tests are not about."""

    def request(self, *arguments, **keywords):
        def answered():
            reply = Server.request(self, *arguments, **keywords)
            late = reply.status_code == 503 and reply.json().get("code") in ("no-frames", "falling-behind")
            return not late and [reply]

        return eventually(answered)[0]


class Theatre:
    def __init__(self, folder, views, models):
        self.folder, self.views, self.models = folder, views, models
        self.camera, self.truth = StandIn(folder), np.load(views / "truth.npy")
        self.server, self.lamps, self._hours = None, False, 0
        self.show("patient")

    def start(self, *options, models=("unmarked",)):
        files = [word for kind in ("white", "dark") for word in (f"--{kind}", self.views / f"{kind}.tif")]
        files += [word for name in models for word in ("--model", self.models / f"{name}.onnx")]
        self.server = RetryingServer(
            self.folder,
            *files,
            *("--sensor", self.views / "sensor.csv", "--source", "genicam", *options),
            environment=self.camera.environment,
            command=(sys.executable, "-c", WATCHED, "serve"),
        )
        eventually(lambda: self.server.state["source"]["settings"])
        return self.server

    def start_taught(self):
        """Returns the server once it shows the tumour, in an open case."""
        self.start().ok("POST", "/v1/case", {})
        self.calibrate()
        self.teach(1, 2, 5)
        eventually(lambda: self.tumour_shown(2) > 0.9)
        return self.server

    def restart(self, *options, **keywords):
        self.server.stop(signal.SIGKILL)
        return self.start(*options, **keywords)

    def stop(self):
        if self.server:
            self.server.stop()
        witness = self.folder / "synced-on-the-loop"
        assert not witness.exists(), witness.read_text()

    def show(self, view):
        """Returns once the service has a frame of it."""
        ending = "-lamps" if self.lamps and view != "dark" else ""
        self.camera.set(view=str(self.views / f"{view}{ending}.npy"))
        if self.server:
            self.wait_frames(3)

    def wait_frames(self, count):
        def frames():
            return float(self.server.get("/metrics").text.split("\ncortimap_frames_total ")[1].split()[0])

        wanted = frames() + count
        eventually(lambda: frames() >= wanted)

    def take(self, kind):
        """Take a reference, confirming it if it is doubted. Returns its conditions."""
        self.show(kind)
        reply = self.server.post(f"/v1/references/{kind}", json={"frames": 2})
        if reply.json().get("code") == "reference-doubted":
            reply = self.server.post(f"/v1/references/{kind}/confirm")
        self.show("patient")
        assert reply.is_success, reply.text
        return reply.json()

    def calibrate(self, exposure_us=56_000):
        self.server.ok("PATCH", "/v1/camera", {"exposure_us": exposure_us})
        return self.take("dark"), self.take("white")

    def teach(self, *labels):
        names = {1: "healthy", 2: "tumour", 5: "dura"}
        reply = self.server.ready().teach(
            *((*deep_inside(self.truth, label), names[label]) for label in labels)
        )
        assert reply.is_success, reply.text

    def sleep(self, hours):
        """As when the computer has slept."""
        self._hours += hours
        write_whole(self.folder / "hours", str(self._hours).encode())

    def tumour_shown(self, label):
        return np.mean(self.server.ready().labels()[0][self.truth == 2] == label)

    def record_of(self, case):
        return json.loads((self.server.data / "cases" / case / "case.json").read_text())
