"""What the simulated producers lack: 10 bits, exposure, and faults. The "producer" is a JSON file that steers it."""

import json
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from harvesters.util.pfnc import Dictionary

FORMATS = ("Mono8", "Mono10", "Mono10p", "Mono16")
DEFAULTS = {
    "ExposureTime": 70_000.0,
    "Gain": 0.0,
    "ExposureAuto": "Continuous",
    "BinningHorizontal": 1,
    "ReverseX": False,
}


class Node:
    def __init__(self, name, value):
        self.name, self._value, self.symbolics = name, value, FORMATS

    @property
    def value(self):
        return self._value

    @value.setter
    def value(self, value):
        if self.name == "ExposureTime":
            if not 100 <= value <= 1e6:
                raise ValueError("out of range")
            value = round(value / 7) * 7.0
        self._value = value


class Harvester:
    def add_file(self, path, **_):
        self._path = Path(path)

    def state(self):
        return json.loads(self._path.read_text())

    def update(self):
        serials = [] if self.state().get("fault") == "unplugged" else self.state().get("serials", ["X1"])
        self.device_info_list = [
            SimpleNamespace(vendor="XIMEA", model="stand-in", serial_number=s) for s in serials
        ]

    def create(self, _place):
        return Acquirer(self.state)

    def reset(self):
        raise SystemError("as XIMEA's producer is reported to")


class Acquirer:
    def __init__(self, state):
        values = DEFAULTS | {"Width": 2048, "Height": 1088, "PixelFormat": "Mono8"} | state().get("nodes", {})
        self._nodes = SimpleNamespace(**{name: Node(name, value) for name, value in values.items()})
        self.remote_device, self.data_streams = SimpleNamespace(node_map=self._nodes), []
        self._state, self._random = state, np.random.default_rng(0)

    def start(self):
        pass

    stop = start

    def try_fetch(self, timeout):
        state, nodes = self._state(), self._nodes
        fault = state.get("fault")
        time.sleep({"hung": 3600, "stalled": timeout}.get(fault, 0.03))
        if fault == "unplugged":
            raise OSError("device lost")
        if fault == "stalled":
            return None
        shape = (nodes.Height.value - 5 * (fault == "wrong size"), nodes.Width.value)
        light = (
            np.load(state["view"])[: shape[0]] - 14.0
            if state.get("view")
            else np.full(shape, state.get("level", 500))
        )
        noise = np.arange(shape[1]) % 2 if fault == "frozen" else self._random.integers(2, size=shape)
        pixels = (
            np.clip(14 + light * nodes.ExposureTime.value / 70_000 + noise, 0, 1023).astype(np.uint16).ravel()
        )
        name = nodes.PixelFormat.value
        if name == "Mono10p":
            bits = np.unpackbits(pixels.view(np.uint8), bitorder="little").reshape(-1, 16)[:, :10]
            pixels = Dictionary.get_proxy(name).expand(np.packbits(bits, bitorder="little"))
        data = (pixels >> 2).astype(np.uint8) if name == "Mono8" else pixels << state.get("shift", 0)
        image = SimpleNamespace(data_format=name, height=shape[0], width=shape[1], data=data)
        # A queued buffer is overwritten.
        return SimpleNamespace(payload=SimpleNamespace(components=[image]), queue=lambda: data.fill(0))
