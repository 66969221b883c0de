"""One live frame to one view, with everything that can withhold its map."""

import logging
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ..camera.frame import Frame, Origin
from ..camera.recorder import Recorder
from ..camera.recording_format import CalibrationNames, MapHeader
from ..core.choices import Device
from ..core.errors import InputError
from ..models.mapping import Setup, map_image
from ..models.replay import attachment_name
from ..models.smoothing import Memory
from .view import Configuration, View

LIGHT_CHANGED = "the light has changed since the white reference was taken: take a new white"
TOO_SLOW = "the model is too slow for the live stream; it still answers POST /v1/classify"
SIMULATED_MODEL = "the model was trained on simulated data, and is refused on a real camera"

logger = logging.getLogger(__name__)


class _Previous(NamedTuple):
    frame: Frame
    circumstances: tuple[object, ...]
    device: Device
    memory: Memory | None


class Pipeline:
    """Only the worker thread calls it."""

    def __init__(self) -> None:
        self.changed_light: str | None = None  # The white reference that no longer holds.
        self._previous: _Previous | None = None
        self._recorded_setup = lru_cache(1)(Setup)

    def process(
        self, frame: Frame, configuration: Configuration, recorder: Recorder | None, stale_s: float
    ) -> View:
        """Never raises: a frame that fails gives a view without a map."""
        previous, self._previous = self._previous, None
        view = View(frame, configuration.setup, configuration.display, configuration.sensor)
        try:
            if frame.calibration:
                view = replace(
                    view,
                    setup=self._recorded_setup(view.setup.model, frame.calibration),
                    sensor=frame.calibration.sensor,
                )
            return self._classify(view, configuration, previous, recorder, stale_s)
        except InputError as error:
            return replace(view, reason=str(error))
        except Exception as error:
            logger.exception("a frame could not be classified")
            return replace(view, reason=f"classification failed: {error!r:.200}")

    def _classify(
        self,
        view: View,
        configuration: Configuration,
        previous: _Previous | None,
        recorder: Recorder | None,
        stale_s: float,
    ) -> View:
        frame, setup, calibration = view.frame, view.setup, view.setup.calibration
        if calibration is None:
            return replace(view, reason=configuration.needs)
        calibration.check_settings(frame.settings)
        if frame.origin == Origin.LIVE and setup.simulated:
            raise InputError(SIMULATED_MODEL)
        if configuration.too_slow:
            return replace(view, cube=setup.cube_of(frame.pixels), reason=TOO_SLOW)
        # A replay must be able to rebuild the memory, so a new recording or a lost frame is a gap too.
        circumstances = configuration, setup, frame.origin, recorder, recorder and recorder.lost_frames
        if previous and (
            previous.circumstances != circumstances or frame.arrived - previous.frame.arrived > stale_s
        ):
            previous = None
        tissue_map = map_image(setup, frame.pixels, view.display, previous.memory if previous else None)
        if previous and previous.device != tissue_map.device:
            previous = None
        self._previous = (
            _Previous(frame, circumstances, tissue_map.device, tissue_map.memory)
            if tissue_map.memory
            else None
        )
        withheld = LIGHT_CHANGED if self.changed_light == calibration.white.id else None
        if recorder:
            header = MapHeader(
                frame=frame.number,
                previous=previous.frame.number if previous else None,
                model=attachment_name(setup.model),
                calibration=CalibrationNames.of(calibration),
                display=view.display.model_dump(),
                device=tissue_map.device,
                withheld=withheld or ("it was stale" if view.age > stale_s else None),
            )
            recorder.add_map(header, tissue_map.labels, calibration, setup.model.content)
        return replace(view, cube=tissue_map.cube, map=None if withheld else tissue_map, reason=withheld)
