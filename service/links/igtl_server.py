"""The OpenIGTLink server: maps out, poses in."""

import asyncio
import contextlib
import ipaddress
import socket
import time
from functools import lru_cache

import numpy as np
from pydantic_core import to_json

from ...core.errors import InputError
from ...navigation.registration import Registration, System, checked_pose, convert
from ..faults import RefusalError
from ..live.navigation import POSE_STALE_S
from ..live.queries import frame_facts, point_answers
from ..live.results import FrameResult, MappedFrame
from ..live.wakeup import Wakeup
from ..station import Station
from . import igtl_messages as igtl

DEVICE, TISSUE = "cortimap", "Tissue"
IMAGES = ("Labels", "Colours", "PatientLabels", "PatientColours")
MAX_CLIENTS = 32
_KINDS = (
    "IMAGE",
    "STATUS",
    "STRING",
    "TRANSFORM",
    "TDATA",
    "GET_IMAGE",
    "GET_STATUS",
    "GET_STRING",
    "STT_IMAGE",
    "STP_IMAGE",
)
_TURN_S = 0.05
_STATUS_S = 1.0
_STALLED_S = 2.0
_SEND_BUFFER = 2**16  # Under one map, so that old ones cannot pile up for a slow client.

Images = dict[str, tuple[np.ndarray, np.ndarray]]  # Pixels and their matrix, by device name.


@lru_cache(1)
def _images(
    result: FrameResult, registration: Registration | None, system: System
) -> tuple[Images, dict[str, bytes]]:
    """The camera's own grid always; the patient's only while registered. Made once for all clients."""
    assert result.map is not None
    pictures = result.map.labels, MappedFrame(result, result.map).picture()
    images: Images = {name: (picture, np.eye(4)) for name, picture in zip(IMAGES[:2], pictures, strict=True)}
    if registration:
        for name, picture in zip(IMAGES[2:], pictures, strict=True):
            flat, matrix = registration.flattened(picture)
            images[name] = flat, np.r_[convert(matrix[:3].T, system).T, matrix[3:]]
    return images, {
        name: igtl.image_message(name, *image, system, result.frame.captured_ns)
        for name, image in images.items()
    }


class IgtlServer:
    def __init__(self, station: Station, wakeup: Wakeup) -> None:
        self._station, self._wakeup = station, wakeup
        self._clients: set[asyncio.Task[None]] = set()

    async def start(self, listener: socket.socket) -> None:
        self._server = await asyncio.start_server(self._serve, sock=listener)

    async def close(self) -> None:
        self._server.close()
        for client in list(self._clients):
            client.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        address, peers = (
            ipaddress.ip_address(writer.get_extra_info("peername")[0]),
            self._station.settings.igtl_peer,
        )
        task = asyncio.current_task()
        if (
            task is None
            or len(self._clients) >= MAX_CLIENTS
            or (peers and not any(address in peer for peer in peers))
        ):
            return writer.transport.abort()
        self._clients.add(task)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
        client = _Client(self._station, writer)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(client.listen(reader))
                tasks.create_task(client.stream(self._wakeup))
        except* (OSError, EOFError, InputError, asyncio.CancelledError):
            client.blank(set())  # Also on shutdown: no viewer is left with a frozen map.
        finally:
            self._clients.discard(task)
            writer.close()
            asyncio.get_running_loop().call_later(_STALLED_S, writer.transport.abort)


class _Client:
    def __init__(self, station: Station, writer: asyncio.StreamWriter) -> None:
        self._station, self._writer = station, writer
        self._system: System = station.settings.igtl_coordinates
        self._streaming = {"IMAGE": True, "STATUS": True}
        self._shown: Images = {}
        self._tip: tuple[float, np.ndarray] | None = None
        self._ignored: set[str] = set()

    async def stream(self, wakeup: Wakeup) -> None:
        live, sent, status, status_due = self._station.live, None, None, 0.0
        while True:
            result = live.watched()
            now = result, self._station.case.navigation.registered
            if now != sent or (self._tip and time.monotonic() - self._tip[0] > POSE_STALE_S):
                sent = now
                if self._streaming["IMAGE"]:
                    self._send_images(result)
                elif not (result and result.map):
                    self.blank(set())
                if self._tip:
                    self._send_tissue()
            if self._streaming["STATUS"] and (
                status != (status := self._status()) or time.monotonic() > status_due
            ):
                self._write(igtl.status_message(DEVICE, *status))
                status_due = time.monotonic() + _STATUS_S
            await self._drain()
            await wakeup.wait(_TURN_S)

    async def listen(self, reader: asyncio.StreamReader) -> None:
        while True:
            try:
                header = igtl.parse_header(await reader.readexactly(igtl.HEADER.size))
            except InputError as error:  # There is no finding the next message after this.
                self._complain(error)
                raise
            body = await reader.readexactly(header.size)
            try:
                self._handle(header, igtl.content_of(header, body))
            except (InputError, RefusalError) as error:
                self._complain(error)
            await self._drain()
            await asyncio.sleep(0)  # A flood must not keep the loop to itself.

    def blank(self, keep: set[str]) -> None:
        """Replace each image that the client holds with an empty one."""
        for name in [name for name in self._shown if name not in keep]:
            pixels, matrix = self._shown.pop(name)
            self._write(igtl.image_message(name, np.zeros_like(pixels), matrix, self._system))

    def _write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def _drain(self) -> None:
        await asyncio.wait_for(self._writer.drain(), _STALLED_S)

    def _complain(self, error: Exception) -> None:
        self._write(igtl.status_message("cortimap-error", igtl.STATUS_ERROR, "Refused", str(error)))

    def _status(self) -> tuple[int, str, str]:
        live = self._station.live
        result = live.fresh()
        if result is None or result.map is None:
            reason, message = live.withheld(result) or live.silence()
            return igtl.STATUS_NOT_READY, "No map", f"{message} ({reason})"
        place = "registered" if self._station.case.navigation.registered else "not registered"
        mark = f"{result.stamp or result.frame.origin}{' PLAIN' * result.display.plain}"
        return igtl.STATUS_OK, mark, f"{mark}, {place}"

    def _send_images(self, result: FrameResult | None, only: str = "") -> bool:
        images, messages, registration = {}, {}, None
        if result and result.map:
            with contextlib.suppress(RefusalError):
                registration = self._station.case.navigation.registration_for(result)
            images, messages = _images(result, registration, self._system)
        self.blank(set(images))
        wanted = [name for name in images if only in ("", name)]
        for name in wanted:
            self._write(messages[name])
            self._shown[name] = images[name]
        return bool(wanted)

    def _send_tissue(self) -> None:
        if self._tip and time.monotonic() - self._tip[0] > POSE_STALE_S:
            self._tip = None
        answer = {"status": "no pointer pose", "tissue": None}
        try:
            if self._tip:
                mapped = self._station.live.mapped()
                registration = self._station.case.navigation.registration_for(mapped.result)
                answer = vars(
                    point_answers(mapped.map, registration, self._tip[1][None], self._system)[0]
                ) | vars(frame_facts(mapped.result))
        except RefusalError as error:
            answer["status"] = str(error)
        self._write(igtl.string_message(TISSUE, to_json(answer)))

    def _handle(self, header: igtl.Header, content: bytes) -> None:
        verb, _, kind = header.kind.partition("_")
        if header.kind in ("TRANSFORM", "TDATA"):
            for name, pose in igtl.poses_in(header, content):
                self._take_pose(name, pose)
        elif verb == "GET":
            self._answer(kind, header.device)
        elif verb in ("STT", "STP"):
            if known := kind in self._streaming:
                self._streaming[kind] = verb == "STT"
            self._write(igtl.message(f"RTS_{kind}", header.device, bytes([not known])))

    def _answer(self, kind: str, device: str) -> None:
        if kind == "STATUS":
            self._write(igtl.status_message(DEVICE, *self._status()))
        elif kind == "STRING":
            self._send_tissue()
        elif kind == "CAPABIL":
            self._write(
                igtl.message(
                    "CAPABILITY", device, b"".join(name.encode().ljust(12, b"\0") for name in _KINDS)
                )
            )
        elif not (
            kind == "IMAGE"
            and self._send_images(self._station.live.fresh(), device if device in IMAGES else "")
        ):
            self._write(igtl.message({"TRANS": "TRANSFORM"}.get(kind, kind), device))

    def _take_pose(self, name: str, pose: np.ndarray) -> None:
        settings = self._station.settings
        if name.lower().startswith(settings.igtl_camera.lower()):
            self._station.case.navigation.update_pose(checked_pose(pose, self._system))
        elif name.lower().startswith(settings.igtl_pointer.lower()):
            checked_pose(pose, self._system)
            self._tip = time.monotonic(), pose[:3, 3]
            self._send_tissue()
        elif name not in self._ignored and len(self._ignored) < 16:
            self._ignored.add(name)
            raise InputError(
                f"the tool {name} is ignored; "
                f"expected a name that starts with {settings.igtl_pointer} or {settings.igtl_camera}"
            )
