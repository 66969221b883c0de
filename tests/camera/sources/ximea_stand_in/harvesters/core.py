"""What the simulated producers lack: XIMEA's formats, exposure, frame rate, and faults."""

import time
from types import SimpleNamespace

import numpy as np
from stand_in_sensor import expose, read_state, rounded_exposure, serial_numbers

from harvesters.util.pfnc import Dictionary

CHOICES = {
    "PixelFormat": ["Mono8", "Mono16", "RAW8", "RAW16"],
    "ImageDataBitDepth": ["Bpp8", "Bpp10", "Bpp12", "Bpp14"],
    "AcquisitionTimingMode": ["FreeRun", "FrameRateLimit", "FrameRate"],
}
DEFAULTS = {
    "Width": 2048,
    "Height": 1088,
    "PixelFormat": "Mono8",
    "ImageDataBitDepth": "Bpp12",
    "AcquisitionTimingMode": "FreeRun",
    "AcquisitionFrameRate": 170.0,
    "ExposureTime": 70_000.0,
    "Gain": 0.0,
    "ExposureAuto": "Continuous",
    "BinningHorizontal": 1,
    "ReverseX": False,
    "DeviceSensSn": "1.2.3.4",
}


class Node:
    def __init__(self, name, value, symbolics):
        self.name, self._value, self.symbolics = name, value, symbolics

    @property
    def value(self):
        return self._value

    @value.setter
    def value(self, value):
        if self.symbolics and value not in self.symbolics:
            raise ValueError("no such entry")
        self._value = rounded_exposure(value) if self.name == "ExposureTime" else value


class Harvester:
    def add_file(self, path, **_):
        self.state = lambda: read_state(path)

    def update(self):
        self.device_info_list = [
            SimpleNamespace(vendor="XIMEA", model="stand-in", serial_number=serial)
            for serial in serial_numbers(self.state())
        ]

    def create(self, _place):
        return (FilmAcquirer if self.state().get("film") else Acquirer)(self.state)

    def reset(self):
        raise SystemError("as XIMEA's producer is reported to")


class Acquirer:
    def __init__(self, state):
        values, choices = DEFAULTS | state().get("nodes", {}), CHOICES | state().get("choices", {})
        self._nodes = SimpleNamespace(
            **{name: Node(name, value, choices.get(name)) for name, value in values.items()}
        )
        self.remote_device, self.data_streams = SimpleNamespace(node_map=self._nodes), []
        self._state, self._waiting = state, []

    def start(self):
        pass

    def stop(self):
        if self._state().get("legacy"):
            self._waiting = [self._nodes.ExposureTime.value] * 3  # Frames that stay in the buffers.
            raise SystemError("as the legacy producer is reported to")

    def try_fetch(self, timeout):
        nodes = self._nodes
        exposure = self._waiting.pop() if self._waiting else nodes.ExposureTime.value
        fps = nodes.AcquisitionTimingMode.value == "FrameRate" and nodes.AcquisitionFrameRate.value
        pixels = expose(self._state(), (nodes.Height.value, nodes.Width.value), exposure, timeout, fps)
        if pixels is None:
            return None
        name, data = nodes.PixelFormat.value, pixels.ravel()
        if name == "Mono10p":
            bits = np.unpackbits(data.view(np.uint8), bitorder="little").reshape(-1, 16)[:, :10]
            data = Dictionary.get_proxy(name).expand(np.packbits(bits, bitorder="little"))
        elif name.endswith("8"):
            data = (data >> 2).astype(np.uint8)
        elif name.endswith("16"):
            data = data << int(nodes.ImageDataBitDepth.value[3:]) - 10
        image = SimpleNamespace(data_format=name, height=len(pixels), width=pixels.shape[1], data=data)
        # A queued buffer is overwritten.
        return SimpleNamespace(payload=SimpleNamespace(components=[image]), queue=lambda: data.fill(0))


class FilmAcquirer(Acquirer):
    """Plays the frames of a .npy file in a loop, on a steady clock. As a real camera's, they cost it no work."""

    def start(self):
        self._film, self._due = np.load(self._state()["film"], mmap_mode="r"), time.monotonic()
        self._number = 0

    def try_fetch(self, timeout):
        period = 1 / self._nodes.AcquisitionFrameRate.value
        if self._due + period > time.monotonic() + timeout:
            time.sleep(timeout)
            return None
        steps = max(int((time.monotonic() - self._due) / period), 1)  # It keeps only the newest.
        self._due, self._number = self._due + steps * period, self._number + steps
        time.sleep(max(self._due - time.monotonic(), 0))
        pixels = np.asarray(self._film[self._number % len(self._film)])
        image = SimpleNamespace(data_format="Mono10", height=len(pixels), width=pixels.shape[1], data=pixels)
        return SimpleNamespace(payload=SimpleNamespace(components=[image]), queue=lambda: None)
