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
from ..cases.case import Case
from ..cases.review import Review
from ..data_folder import SAFE_NAME
from ..faults import ConflictError
from ..live.guards import Withheld
from ..live.results import FrameResult, MappedFrame
from ..live.wakeup import Wakeup
from ..state import State, current_state
from ..station import Action, Station
from .uploads import Uploads

T = TypeVar("T")

_QUICK_S = 0.1  # Longer work would hold up the stream.
_STATE_S = 0.05
CASE_HEADER, NO_CASE = "X-Cortimap-Case", "none"
_CASE = "cortimap.case"

Name = Annotated[str, Path(pattern=SAFE_NAME)]


class Context:
    def __init__(self, station: Station) -> None:
        self.station, self.live = station, station.live
        self.review, self.wakeup = Review(station.data), Wakeup()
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
        cube = await asyncio.to_thread(calibrated_model.cube_of, image)
        cube = replace(cube, device_array=cube.data)  # Another process cannot reach the GPU's memory.
        return await asyncio.wrap_future(
            self.station.slow_lane.classify(calibrated_model.model, cube, display)
        )

    async def mapped(self, frame: int | None) -> MappedFrame:
        """The fresh live map, or a kept frame's under the model now in force."""
        if frame is None:
            return self.live.mapped()
        result, config = self.live.seen(frame), self.live.config
        if result.withheld:
            raise ConflictError(
                f"frame {frame} had no map: {result.withheld.message}", result.withheld.reason
            )
        calibrated_model = CalibratedModel(config.calibrated_model.model, result.calibrated_model.calibration)
        return await self.remapped(replace(result, calibrated_model=calibrated_model, display=config.display))

    async def remapped(self, result: FrameResult) -> MappedFrame:
        tissue_map = await self.classify(result.calibrated_model, result.frame.pixels, result.display)
        return MappedFrame(replace(result, cube=tissue_map.cube, map=tissue_map), tissue_map)


def context_of(connection: HTTPConnection) -> Context:
    return connection.app.state.context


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
