"""The conversation with one OpenIGTLink peer: maps out, poses in."""

import asyncio
import time
from collections.abc import Collection, Mapping

import numpy as np
from pydantic_core import to_json

from ...core.errors import InputError
from ...navigation.coordinates import MAX_COORDINATE_MM, checked_pose, convert
from ...navigation.pointer import STALE_S
from ...navigation.registration import Registration
from ...navigation.surface import Plane
from ..faults import RefusalError
from ..live.queries import frame_facts
from ..live.results import FrameResult
from ..live.wakeup import Wakeup
from ..station import Station
from . import igtl_maps
from . import igtl_messages as igtl
from .igtl_tools import AmbiguityError, Role, Tools, loss_of, shows_slicer

DEVICE, TISSUE, SWEEP, SURFACE = "cortimap", "Tissue", "Sweep", "Surface"
STALLED_S = 2.0
_KINDS = (
    *("IMAGE", "POLYDATA", "STATUS", "STRING", "TRANSFORM", "TDATA", "POINT"),
    *("GET_IMAGE", "GET_POLYDATA", "GET_STATUS", "GET_STRING"),
    *("STT_IMAGE", "STP_IMAGE", "STT_POLYDATA", "STP_POLYDATA"),
)
_SOLIDS = {"PatientSurface", "PatientTumour", "PatientVolume"}
_TURN_S = 0.05
_STATUS_S = 1.0
_SOLIDS_S = 0.2  # They are large, and Slicer builds each anew.
_MAX_COMPLAINTS = 16
_NO_POINTER = "no pointer pose"


class Peer:
    def __init__(
        self, station: Station, tools: Tools, writer: asyncio.StreamWriter, *, wants_maps: bool
    ) -> None:
        self._station, self._tools, self._writer = station, tools, writer
        # None: POLYDATA goes with the images, if the surface is curved.
        self._streaming: dict[str, bool | None] = {"IMAGE": wants_maps, "POLYDATA": None, "STATUS": True}
        self._shown: igtl_maps.Outputs = {}
        self._solids_due = 0.0
        self._tip: tuple[float, np.ndarray] | None = None
        self._no_tip = _NO_POINTER
        self._answers, self._is_slicer, self._camera_has_moved = wants_maps, False, False
        self._pointer_name: str | None = None
        self._complaints: set[str] = set()
        if not wants_maps:  # PLUS sends a tool's status only to those who have spoken version 2.
            self._write(igtl.as_version_2(igtl.status_message(DEVICE, *self._status())))

    async def stream(self, wakeup: Wakeup) -> None:
        live, sent, status, status_due = self._station.live, None, None, 0.0
        while True:
            result = live.watched() if self._answers else live.fresh()
            navigation = self._station.case.navigation
            now = result, navigation.revision, navigation.registered
            if now != sent or (self._tip and time.monotonic() - self._tip[0] > STALE_S):
                sent = now
                await self._stream_maps(result)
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
                header = igtl.parse_header(
                    await reader.readexactly(igtl.HEADER.size), skip_images=not self._answers
                )
            except InputError as error:  # There is no finding the next message after this.
                self._complain(error)
                raise
            body = await reader.readexactly(header.size)
            try:
                if header.size <= igtl.MAX_BODY_BYTES:
                    await self._handle(header, *igtl.content_of(header, body))
            except (InputError, RefusalError) as error:
                self._complain(error)
            await self._drain()
            await asyncio.sleep(0)  # A flood must not keep the loop to itself.

    def blank(self, keep: Collection[str] = ()) -> None:
        """Replace each map that the peer holds with an empty one."""
        for name in [name for name in self._shown if name not in keep]:
            self._write(self._shown.pop(name).blank())

    def _write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def _drain(self) -> None:
        async with asyncio.timeout(STALLED_S):  # Python 3.11's `wait_for` can swallow a cancellation.
            await self._writer.drain()

    def _complain(self, error: Exception) -> None:
        self._write(igtl.status_message("cortimap-error", igtl.STATUS_ERROR, "Refused", str(error)))

    def _complain_once(self, error: Exception) -> None:
        """About what a tracker repeats many times a second."""
        if str(error) not in self._complaints and len(self._complaints) < _MAX_COMPLAINTS:
            self._complaints.add(str(error))
            self._complain(error)

    # What goes out.

    def _status(self) -> tuple[int, str, str]:
        live = self._station.live
        result = live.fresh()
        if result is None or result.map is None:
            reason, message = live.withheld(result) or live.silence()
            return igtl.STATUS_NOT_READY, "No map", f"{message} ({reason})"
        place = "registered" if self._station.case.navigation.registered else "not registered"
        mark = f"{result.stamp or result.frame.origin}{' PLAIN' * result.display.plain}"
        return igtl.STATUS_OK, mark, f"{mark}, {place}"

    async def _stream_maps(self, result: FrameResult | None) -> None:
        if not (result and result.map):
            return self.blank()
        registration = self._station.case.navigation.registration_if_any(result)
        if registration is None:
            self.blank(("Labels", "Colours"))
        images, polydata = self._streaming["IMAGE"], self._streaming["POLYDATA"]
        if images:
            self._send(await self._maps(result, registration, solid=False))
        curved = registration and not isinstance(registration.surface, Plane)
        kinds = {"IMAGE": images and curved, "POLYDATA": images and curved if polydata is None else polydata}
        if registration and any(kinds.values()):
            if time.monotonic() >= self._solids_due:
                self._solids_due = time.monotonic() + _SOLIDS_S
                solids = await self._maps(result, registration, solid=True)
                self._send({name: output for name, output in solids.items() if kinds[output.kind]})
        elif images and polydata is None:
            self.blank(self._shown.keys() - _SOLIDS)

    async def _maps(
        self, result: FrameResult, registration: Registration | None, *, solid: bool
    ) -> igtl_maps.Outputs:
        """Placing a map takes long enough to hold up the console, so that is done on another thread."""
        if registration is None:
            return {} if solid else igtl_maps.images(result, None)
        outputs = await asyncio.to_thread(
            igtl_maps.solids if solid else igtl_maps.images, result, registration
        )
        return outputs if result.age <= self._station.live.stale_s else {}

    def _send(self, outputs: igtl_maps.Outputs) -> None:
        for output in outputs.values():
            self._write(output.message)
        self._shown |= outputs

    def _send_tissue(self) -> None:
        if self._tip and time.monotonic() - self._tip[0] > STALE_S:
            self._tip, self._no_tip = None, _NO_POINTER
        if not self._answers:
            return
        answer = {"status": self._no_tip, "tissue": None}
        try:
            if self._tip:
                mapped, navigation = self._station.live.mapped(), self._station.case.navigation
                registration = navigation.registration_for(mapped.result)
                answer = navigation.tip_answer(mapped.map, registration, self._tip[1])
                answer |= vars(frame_facts(mapped.result))
        except RefusalError as error:
            answer["status"] = str(error)
        self._write(igtl.string_message(TISSUE, to_json(answer)))

    # What comes in.

    async def _handle(self, header: igtl.Header, content: bytes, metadata: Mapping[str, str]) -> None:
        verb, _, kind = header.kind.partition("_")
        self._is_slicer |= shows_slicer(metadata)
        if header.kind in ("TRANSFORM", "TDATA"):
            for name, pose in igtl.poses_in(header, content):
                self._take_pose(name, pose, metadata)
        elif (header.kind, header.device) == ("STRING", SWEEP):
            await asyncio.to_thread(self._sweep, igtl.string_in(content).strip().lower())
        elif header.kind in ("POINT", "POLYDATA") and header.device == SURFACE:
            await asyncio.to_thread(self._take_surface, igtl.points_in(header, content))
        elif verb == "GET":
            await self._answer(kind, header.device)
        elif verb in ("STT", "STP"):
            if known := kind in self._streaming:
                self._streaming[kind] = verb == "STT"
                self._answers |= verb == "STT"
            self._write(igtl.message(f"RTS_{kind}", header.device, bytes([not known])))

    async def _answer(self, kind: str, device: str) -> None:
        self._answers = True
        if kind == "STATUS":
            return self._write(igtl.status_message(DEVICE, *self._status()))
        if kind == "STRING":
            return self._send_tissue()
        if kind == "CAPABIL":
            return self._write(
                igtl.message(
                    "CAPABILITY", device, b"".join(name.encode().ljust(12, b"\0") for name in _KINDS)
                )
            )
        outputs, result = {}, self._station.live.fresh()
        if kind in ("IMAGE", "POLYDATA") and result and result.map:
            registration = self._station.case.navigation.registration_if_any(result)
            made = await self._maps(result, registration, solid=kind == "POLYDATA" or device in _SOLIDS)
            named = device in _SOLIDS or device.removeprefix("Patient") in ("Labels", "Colours")
            outputs = {
                name: out for name, out in made.items() if out.kind == kind and (name == device or not named)
            }
        self._send(outputs)
        if not outputs:
            self._write(igtl.message({"TRANS": "TRANSFORM"}.get(kind, kind), device))

    def _take_pose(self, name: str, pose: np.ndarray, metadata: Mapping[str, str]) -> None:
        settings, navigation = self._station.settings, self._station.case.navigation
        if (role := self._tools.role_of(name)) is None:
            expected = f"expected a name that starts with {settings.igtl_pointer} or {settings.igtl_camera}"
            return self._complain_once(InputError(f"the tool {name} is ignored; {expected}"))
        if (shared := self._admit(role, name)) is None:
            return
        loss = loss_of(pose, metadata, may_be_identity=role == "camera" and not self._camera_has_moved)
        try:
            placed = None if loss else checked_pose(pose, settings.igtl_coordinates)
        except InputError as error:
            placed, loss = None, str(error)
            self._complain(error)
        if role == "camera":
            self._camera_has_moved |= not np.array_equal(pose, np.eye(4))
            return navigation.poses.lose() if placed is None else navigation.poses.add(placed)
        now = time.monotonic()
        self._tip, self._no_tip = None if placed is None else (now, placed[:3, 3]), f"{_NO_POINTER}: {loss}"
        if shared:
            navigation.pointer.observe(*self._tip) if self._tip else navigation.pointer.lose()
        self._send_tissue()

    def _admit(self, role: Role, name: str) -> bool | None:
        """True if the pose is the service's, False if it only gets this peer an answer, None if it is refused."""
        navigation = self._station.case.navigation
        try:
            self._tools.check_frame(role, name, from_slicer=self._is_slicer)
            self._tools.claim(role, self, name)
        except InputError as error:
            self._complain_once(error)
            ambiguous = isinstance(error, AmbiguityError)
            if ambiguous or not self._tools.is_held(role):  # Else it is one of PLUS's many by-products.
                navigation.raise_alarm(str(error))
            if not (ambiguous and role == "pointer" and self._pointer_name in (None, name)):
                return None
            self._pointer_name = name
            return False
        if role == "pointer":
            self._pointer_name = name
        if mismatch := self._tools.mismatch:
            navigation.raise_alarm(mismatch)
        return True

    def _sweep(self, command: str) -> None:
        if command not in ("start", "stop"):
            raise InputError(f"{SWEEP} is {command!r:.40}; expected start or stop")
        with self._station.audited(f"sweep {command} over OpenIGTLink", self._station.case) as action:
            action.case.refuse_while_waiting()
            action.case.navigation.start_sweep() if command == "start" else action.case.navigation.finish_sweep()

    def _take_surface(self, points: np.ndarray) -> None:
        if not (len(points) and np.abs(points).max() <= MAX_COORDINATE_MM):
            raise InputError(f"{SURFACE} holds no points, or some that are not millimetres in a patient")
        system = "RAS" if self._is_slicer else self._station.settings.igtl_coordinates
        with self._station.audited(
            "surface given over OpenIGTLink", self._station.case, points=len(points)
        ) as action:
            action.case.refuse_while_waiting()
            action.case.navigation.use_surface(convert(points, system))
