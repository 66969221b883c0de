"""One live frame to one result."""

import logging
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ...camera.frame import Frame
from ...camera.recording.format import METHOD, CalibrationNames, MapHeader
from ...core.choices import Device
from ...core.errors import InputError
from ...models.engines.compute import Compute
from ...models.maps.mapping import CalibratedModel, map_image
from ...models.maps.smoothing import TemporalState
from ...models.recorded import attachment_name
from . import guards
from .config import PipelineConfig
from .guards import Reason, Withheld
from .results import FrameResult

logger = logging.getLogger(__name__)


class _Previous(NamedTuple):
    frame: Frame
    circumstances: tuple[object, ...]
    device: Device
    temporal_state: TemporalState


class Pipeline:
    """Only the worker thread calls it."""

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self._previous: _Previous | None = None
        self._recorded_model = lru_cache(1)(CalibratedModel)

    def process(self, frame: Frame, config: PipelineConfig, stale_s: float) -> FrameResult:
        """Never raises: a frame that fails gives a result without a map."""
        previous, self._previous = self._previous, None
        result = FrameResult(frame, config.calibrated_model, config.display, config.sensor)
        try:
            if frame.calibration:
                own = self._recorded_model(config.calibrated_model.model, frame.calibration)
                result = replace(result, calibrated_model=own, sensor=frame.calibration.sensor)
            if withheld := guards.before_calibrating(config, frame, result.calibrated_model):
                return replace(result, withheld=withheld)
            if withheld := guards.before_mapping(config, frame):
                return replace(result, cube=result.calibrated_model.cube_of(frame.pixels), withheld=withheld)
            return self._classify(result, config, previous, stale_s)
        except InputError as error:
            return replace(result, withheld=Withheld(Reason.UNFIT_FRAME, str(error)))
        except Exception as error:
            logger.exception("a frame could not be classified")
            return replace(result, withheld=Withheld(Reason.FAILED, f"classification failed: {error!r:.200}"))

    def _classify(
        self, result: FrameResult, config: PipelineConfig, previous: _Previous | None, stale_s: float
    ) -> FrameResult:
        frame, calibrated_model, recorder = result.frame, result.calibrated_model, config.recorder
        # A replay must be able to rebuild the temporal state, so a lost frame is a gap too.
        circumstances = config, calibrated_model, frame.origin, recorder and recorder.lost_frames
        if previous and (
            previous.circumstances != circumstances or frame.arrived - previous.frame.arrived > stale_s
        ):
            previous = None
        tissue_map = map_image(
            calibrated_model,
            frame.pixels,
            result.display,
            previous and previous.temporal_state,
            self._compute,
        )
        if previous and previous.device != tissue_map.device:
            previous = None
        if tissue_map.temporal_state:
            self._previous = _Previous(frame, circumstances, tissue_map.device, tissue_map.temporal_state)
        withheld = guards.after_mapping(config, frame)
        if recorder and (calibration := calibrated_model.calibration):
            header = MapHeader(
                frame=frame.number,
                previous=previous and previous.frame.number,
                model=attachment_name(calibrated_model.model),
                calibration=CalibrationNames.of(calibration),
                display=result.display.model_dump(),
                method=METHOD,
                device=tissue_map.device,
                withheld=withheld.message if withheld else "it was stale" if result.age > stale_s else None,
            )
            recorder.add_map(header, tissue_map.layers, calibration, calibrated_model.model.content)
        return replace(result, cube=tissue_map.cube, map=None if withheld else tissue_map, withheld=withheld)
