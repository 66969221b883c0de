"""What the routes work with."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Annotated, Any, TypeVar

import numpy as np
from fastapi import Path, Request
from starlette.requests import HTTPConnection

from ...camera.cube import Cube
from ...models.maps.mapping import CalibratedModel, Display, TissueMap, map_image
from ...models.model import Model
from ...models.tracking.follower import Tracking, follow_once
from ..archive.labelling import Drafts
from ..archive.playback import Playback
from ..cases.case import Case
from ..data_folder import SAFE_NAME
from ..faults import ConflictError
from ..live.config import PipelineConfig
from ..live.guards import Withheld
from ..live.kept import Holder
from ..live.results import FrameResult, MappedFrame
from ..live.wakeup import Wakeup
from ..state import State, current_state
from ..station import Action, Station
from .access import Permission, permission_of
from .uploads import Uploads

T = TypeVar("T")

_QUICK_S = 0.1  # Longer work would hold up the stream.
_STATE_S = 0.05
CASE_HEADER, NO_CASE = "X-Cortimap-Case", "none"
CLIENT_HEADER = "X-Cortimap-Client"
_CASE = "cortimap.case"

Name = Annotated[str, Path(pattern=SAFE_NAME)]


class Context:
    def __init__(self, station: Station) -> None:
        self.station, self.live = station, station.live
        self.playback, self.drafts, self.wakeup = Playback(station.data), Drafts(), Wakeup()
        self.uploads = Uploads()
        self.stream_clients = 0
        self._state: tuple[float, tuple[object, ...], State] | None = None
        station.live.listeners.append(self.wakeup.fire)

    def recent_state(self, withheld: Withheld | None) -> State:
        """Shared among the stream's messages for a moment, unless something was changed."""
        now, marks = time.monotonic(), (self.live.config, self.live.source, self.station.case, withheld)
        if self._state is None or now - self._state[0] > _STATE_S or self._state[1] != marks:
            self._state = now, marks, current_state(self.station)
        return self._state[2]

    async def on_worker(self, job: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.live.worker.submit(job))

    async def classify(
        self, calibrated_model: CalibratedModel, image: np.ndarray | Cube, display: Display
    ) -> TissueMap:
        """Between live frames if it is quick, else in the slow lane."""
        shape = (
            image.shape
            if isinstance(image, Cube)
            else calibrated_model.calibration.cube_shape
            if calibrated_model.calibration
            else (0, 0)
        )
        if (
            self.live.source is None
            or self.station.library.seconds_for(calibrated_model.model, shape) + 2e-8 * shape[0] * shape[1]
            < _QUICK_S
        ):
            return await self.on_worker(
                lambda: map_image(calibrated_model, image, display, compute=self.station.compute)
            )
        cube = await asyncio.to_thread(calibrated_model.cube_of, image, stacked=display.plain)
        cube = replace(cube, device_array=cube.data)  # Another process cannot reach the GPU's memory.
        return await asyncio.wrap_future(
            self.station.slow_lane.classify(calibrated_model.model, cube, display)
        )

    async def mapped(self, frame: int | None) -> MappedFrame:
        """The fresh live map, or a kept frame's. That stays as it was shown, until it is taught on."""
        if frame is None:
            return self.live.mapped()
        kept, config = self.live.kept(frame), self.live.config
        result, shown = kept.result, kept.map
        if shown is None:
            reason, message = result.withheld or self.live.silence()
            raise ConflictError(f"frame {frame} had no map: {message}", reason)
        used, now = result.calibrated_model, config.calibrated_model.model
        retaught = _taught_on(frame, now) != _taught_on(frame, used.model)
        if retaught or config.display != result.display:
            mapped = await self._remapped(result, config, retaught=retaught)
            kept.show(mapped.result)
            return mapped
        cube = await asyncio.to_thread(used.cube_of, result.frame.pixels, stacked=result.display.plain)
        shown = replace(shown, cube=cube)
        return MappedFrame(replace(result, cube=cube, map=shown), shown)

    async def _remapped(self, result: FrameResult, config: PipelineConfig, *, retaught: bool) -> MappedFrame:
        """Under the present display. Tracking's word on the frame stands, unless it is new to this teaching."""
        used, tracking, pixels, display = (
            result.calibrated_model,
            result.tracking,
            result.frame.pixels,
            config.display,
        )
        assert tracking is not None
        if retaught or tracking.allowed is None:
            used, tracking = (
                CalibratedModel(config.calibrated_model.model, used.calibration),
                Tracking(tracking.motion),
            )
        if tracking.given is None and config.teaching:
            cube = await asyncio.to_thread(used.cube_of, pixels, stacked=display.plain)
            followed = await asyncio.to_thread(
                follow_once, used, config.teaching, cube, display, tracking.motion
            )
            shown, used, tracking = followed.map, followed.calibrated_model, followed.tracking
        else:
            shown = tracking.applied_to(await self.classify(used, pixels, display))
        result = replace(
            result, calibrated_model=used, display=display, cube=shown.cube, map=shown, tracking=tracking
        )
        return MappedFrame(result, shown)


def _taught_on(frame: int, model: Model) -> list[str]:
    return [point.tissue for point in model.card.provenance.points if point.frame == frame]


def context_of(connection: HTTPConnection) -> Context:
    return connection.app.state.context


def client_of(request: Request) -> Holder:
    """Whose held frames and labelling these are: by address and permission, and by a name if it gives one."""
    address = request.client.host if request.client else ""
    name = f"{address} {request.headers.get(CLIENT_HEADER, ''):.64}"
    return Holder(name, permission_of(request) == Permission.CONTROL)


def case_of(request: Request) -> Case:
    """The case that was in force when the request first asked. Refuses a request that names another."""
    if _CASE not in request.scope:
        case = context_of(request).station.case
        if request.headers.get(CASE_HEADER, case.id or NO_CASE) != (case.id or NO_CASE):
            raise ConflictError("this was meant for another case than the present one", "other-case")
        request.scope[_CASE] = case
    return request.scope[_CASE]


def audited(request: Request, action: str, **details: Any) -> AbstractContextManager[Action]:
    """A control action on the request's case. It blocks, so never on the event loop."""
    return context_of(request).station.audited(action, case_of(request), **details)
