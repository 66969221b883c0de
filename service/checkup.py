"""What `cortimap doctor` looks at."""

import importlib.util
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import onnxruntime
from pydantic import BaseModel

from ..camera.recording.writer import LOW_MINUTES, free_bytes
from ..camera.sources import ximea_device
from ..camera.sources.base import SourceFault
from ..camera.sources.camera import cameras_of
from ..camera.sources.genicam_device import installed_producers
from ..core.choices import Device
from ..core.kernels.parallel import thread_count
from ..models.engines.compute import Compute
from ..models.engines.linear import Linear
from ..models.engines.runtime import CPU, CUDA, open_session
from ..models.onnx_file import serialise

USB_LIMIT = Path("/sys/module/usbcore/parameters/usbfs_memory_mb")
_MIN_USB_MB = 256
_RECORDING_MB_S = 22  # 14 frames/s at 5.6 bits a value.
_TRIAL_BLOCKS, _BLOCK_BYTES = 16, 4 * 2**20


class Finding(NamedTuple):
    subject: str
    found: str
    fix: str | None = None  # None: all is well.


def check_cameras(cti: Path | None) -> Iterator[Finding]:
    """What XIMEA's library and each GenTL producer find. One of the two ways is enough."""
    producers, has_xiapi = [cti] if cti else installed_producers(), not cti and ximea_device.is_installed()
    if has_xiapi:
        yield from _check_driver(None, "xiAPI", "ximea.xiapi", ximea_device.INSTALL_HINT)
    elif not producers:
        fix = f"{ximea_device.INSTALL_HINT}; or set GENICAM_GENTL64_PATH, or pass --cti"
        yield Finding("producers", "none found, and no ximea.xiapi", fix)
    if importlib.util.find_spec("harvesters"):
        for producer in producers:
            fix = "check the path, and that it is built for 64 bits"
            yield from _check_driver(producer, "producer", str(producer), fix)
    elif not has_xiapi:
        fix = "in the cortimap folder, run: pip install '.[camera]'"
        yield Finding("cameras", "harvesters is not installed", fix)


def _check_driver(producer: Path | None, subject: str, name: str, fix: str) -> Iterator[Finding]:
    try:
        cameras = cameras_of(producer)
    except SourceFault as fault:
        yield Finding(subject, f"{name} does not load: {fault}", fix)
        return
    yield Finding(subject, name)
    yield from (Finding("camera", camera) for camera in cameras)
    if not cameras:
        fix = "use a USB 3 port, close other camera programs, and install deploy/99-ximea.rules"
        yield Finding("cameras", "none", fix)


def check_usb(limit_file: Path = USB_LIMIT) -> Finding:
    """Whether Linux allows enough USB buffers for the camera not to drop frames."""
    if not limit_file.exists():
        return Finding("USB buffer limit", "does not apply here")
    limit = int(limit_file.read_text())
    fix = (
        f"as root, run: echo 0 > {limit_file}; deploy/usbfs-memory.conf keeps it"
        if 0 < limit < _MIN_USB_MB
        else None
    )
    return Finding("USB buffer limit", f"{limit} MB" if limit else "none", fix)


def check_compute() -> Iterator[Finding]:
    """The threads, the device that `auto` would choose, and where networks would run."""
    yield Finding("kernels", f"Numba {numba.__version__} on {thread_count()} threads")
    compute = Compute(Device.AUTO)
    missing_extra = compute.reason.partition("; ")[2] if "pip install" in compute.reason else None
    yield Finding("--device auto", str(compute), missing_extra)
    content, fix = serialise(Linear(np.eye(2), np.zeros(2), np.eye(2)).graph(), _NoCard()), None
    try:
        session = open_session(content, provider=CUDA if compute.device == Device.CUDA else CPU)
    except Exception as error:
        session, fix = (
            open_session(content),
            f"networks need CUDA 13 and cuDNN 9 for the GPU ({error!r:.200})",
        )
    yield Finding(
        "execution provider", f"{session.get_providers()[0]} (ONNX Runtime {onnxruntime.__version__})", fix
    )


class _NoCard(BaseModel):
    pass


def check_disk(folder: Path) -> Iterator[Finding]:
    """The speed and the room for recordings, from a trial write of 64 MiB."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    block = np.random.default_rng(0).bytes(_BLOCK_BYTES)
    try:
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            start = time.perf_counter()
            for _ in range(_TRIAL_BLOCKS):
                file.write(block)
            os.fsync(file.fileno())
            speed = _TRIAL_BLOCKS * _BLOCK_BYTES / 1e6 / (time.perf_counter() - start)
    except OSError as error:
        yield Finding("disk", f"{existing} cannot be written: {error.strerror}", "choose another --data")
        return
    slow = (
        f"recording needs {_RECORDING_MB_S} MB/s with room to spare; put --data on an SSD"
        if speed < 2 * _RECORDING_MB_S
        else None
    )
    yield Finding("disk speed", f"{speed:.0f} MB/s in {existing}", slow)
    minutes = free_bytes(existing) / 1e6 / _RECORDING_MB_S / 60
    yield Finding(
        "disk space",
        f"{minutes:.0f} minutes at 14 frames/s",
        "free some space" if minutes < LOW_MINUTES else None,
    )
