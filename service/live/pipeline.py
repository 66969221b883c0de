"""One live frame to one view, with everything that can withhold its map."""

import logging
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ...camera.frame import Frame, Origin
from ...camera.recording.format import CalibrationNames, MapHeader
from ...camera.recording.writer import Recorder
from ...core.choices import Device
from ...core.errors import InputError
from ...models.engines.compute import Compute
from ...models.maps.mapping import CalibratedModel, map_image
from ...models.maps.smoothing import TemporalState
from ...models.recorded import attachment_name
from .results import FrameResult, PipelineConfig

LIGHT_CHANGED = "the light has changed since the white reference was taken: take a new white"
TOO_SLOW = "the model is too slow for the live stream; it still answers POST /v1/classify"
SIMULATED_MODEL = "the model was trained on simulated data, and is refused on a real camera"

logger = logging.getLogger(__name__)


class _Previous(NamedTuple):
    frame: Frame
    circumstances: tuple[object, ...]
    device: Device
    temporal_state: TemporalState | None


class Pipeline:
    """Only the worker thread calls it."""

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self.changed_light: str | None = None  # The white reference that no longer holds.
        self._previous: _Previous | None = None
        self._recorded_model = lru_cache(1)(CalibratedModel)

    def process(
        self, frame: Frame, config: PipelineConfig, recorder: Recorder | None, stale_s: float
    ) -> FrameResult:
        """Never raises: a frame that fails gives a view without a map."""
        previous, self._previous = self._previous, None
        result = FrameResult(frame, config.calibrated_model, config.display, config.sensor)
        try:
            if frame.calibration:
                result = replace(
                    result,
                    calibrated_model=self._recorded_model(result.calibrated_model.model, frame.calibration),
                    sensor=frame.calibration.sensor,
                )
            return self._classify(result, config, previous, recorder, stale_s)
        except InputError as error:
            return replace(result, reason=str(error))
        except Exception as error:
            logger.exception("a frame could not be classified")
            return replace(result, reason=f"classification failed: {error!r:.200}")

    def _classify(
        self,
        result: FrameResult,
        config: PipelineConfig,
        previous: _Previous | None,
        recorder: Recorder | None,
        stale_s: float,
    ) -> FrameResult:
        frame, calibrated_model, calibration = (
            result.frame,
            result.calibrated_model,
            result.calibrated_model.calibration,
        )
        if calibration is None:
            return replace(result, reason=config.needs)
        calibration.check_settings(frame.settings)
        if frame.origin == Origin.LIVE and calibrated_model.simulated:
            raise InputError(SIMULATED_MODEL)
        if config.too_slow:
            return replace(result, cube=calibrated_model.cube_of(frame.pixels), reason=TOO_SLOW)
        # A replay must be able to rebuild the memory, so a new recording or a lost frame is a gap too.
        circumstances = config, calibrated_model, frame.origin, recorder, recorder and recorder.lost_frames
        if previous and (
            previous.circumstances != circumstances or frame.arrived - previous.frame.arrived > stale_s
        ):
            previous = None
        tissue_map = map_image(
            calibrated_model,
            frame.pixels,
            result.display,
            previous.temporal_state if previous else None,
            self._compute,
        )
        if previous and previous.device != tissue_map.device:
            previous = None
        self._previous = (
            _Previous(frame, circumstances, tissue_map.device, tissue_map.temporal_state)
            if tissue_map.temporal_state
            else None
        )
        withheld = LIGHT_CHANGED if self.changed_light == calibration.white.id else None
        if recorder:
            header = MapHeader(
                frame=frame.number,
                previous=previous.frame.number if previous else None,
                model=attachment_name(calibrated_model.model),
                calibration=CalibrationNames.of(calibration),
                display=result.display.model_dump(),
                device=tissue_map.device,
                withheld=withheld or ("it was stale" if result.age > stale_s else None),
            )
            recorder.add_map(header, tissue_map.layers, calibration, calibrated_model.model.content)
        return replace(result, cube=tissue_map.cube, map=None if withheld else tissue_map, reason=withheld)
