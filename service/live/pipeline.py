"""One live frame to one result."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache

from ...camera.cube import Cube
from ...camera.frame import Frame
from ...camera.recording.format import METHOD, CalibrationNames, MapHeader
from ...core.errors import InputError
from ...core.kernels.parallel import work_alone
from ...models.engines.compute import Compute
from ...models.maps.mapping import CalibratedModel, cube_for
from ...models.recorded import attachment_name
from ...models.tracking.follower import HELD, Follower
from . import guards
from .config import PipelineConfig
from .guards import Reason, Withheld
from .results import FrameResult

logger = logging.getLogger(__name__)


class Pipeline:
    """Only the worker thread calls it."""

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self._renewals = ThreadPoolExecutor(1, "teaching", initializer=work_alone)
        self._follower, self._following = Follower(self._renewals.submit, compute), ()
        self._previous: tuple[Frame, PipelineConfig] | None = None
        self._recorded_model = lru_cache(1)(CalibratedModel)

    def process(self, frame: Frame, config: PipelineConfig, stale_s: float) -> FrameResult:
        """Never raises: a frame that fails gives a result without a map."""
        previous, self._previous = self._previous, None
        result = FrameResult(frame, config.calibrated_model, config.display, config.sensor)
        if self._following != (stream := (config.patient, frame.origin)):
            self._follower, self._following = Follower(self._renewals.submit, self._compute), stream
        try:
            if frame.calibration:
                own = self._recorded_model(config.calibrated_model.model, frame.calibration)
                result = replace(result, calibrated_model=own, sensor=frame.calibration.sensor)
            if withheld := guards.before_calibrating(config, frame, result.calibrated_model):
                return replace(result, withheld=withheld)
            cube = cube_for(result.calibrated_model, frame.pixels, config.display, self._compute)
            if withheld := guards.before_mapping(config, frame):
                tracking = self._follower.follow(cube, frame.arrived)
                return replace(result, cube=cube, withheld=withheld, tracking=tracking)
            return self._classify(result, cube, config, previous, stale_s)
        except InputError as error:
            return replace(result, withheld=Withheld(Reason.UNFIT_FRAME, str(error)))
        except Exception as error:
            logger.exception("a frame could not be classified")
            return replace(result, withheld=Withheld(Reason.FAILED, f"classification failed: {error!r:.200}"))

    def _classify(
        self,
        result: FrameResult,
        cube: Cube,
        config: PipelineConfig,
        previous: tuple[Frame, PipelineConfig] | None,
        stale_s: float,
    ) -> FrameResult:
        frame, recorder = result.frame, config.recorder
        before = previous[0] if previous and previous[1] is config else None
        followed = self._follower.map(
            result.calibrated_model,
            config.teaching,
            cube,
            frame.arrived,
            result.display,
            continues=before is not None and frame.arrived - before.arrived <= stale_s,
        )
        tissue_map, calibrated_model = followed.map, followed.calibrated_model
        withheld, self._previous = guards.after_mapping(config, frame), (frame, config)
        change = None
        if config.perfusion and not withheld:
            # A plain map's cube is stacked, so its spectra at edges change with the least motion.
            aligned = calibrated_model.cube_of(frame.pixels) if result.display.plain else cube
            change = config.perfusion.follow(frame, calibrated_model, aligned, followed.tracking.motion)
        if recorder and (calibration := calibrated_model.calibration):
            header = MapHeader(
                frame=frame.number,
                previous=before.number if before and followed.continues else None,
                shifts=None if followed.shifts is None else followed.shifts.tolist(),
                model=attachment_name(calibrated_model.model),
                calibration=CalibrationNames.of(calibration),
                display=result.display.model_dump(),
                method=METHOD,
                device=tissue_map.device,
                withheld=withheld.message if withheld else "it was stale" if result.age > stale_s else None,
            )
            # Before the labels, so that a recording that breaks off has it for every map.
            beside = {} if followed.held is None else {HELD: followed.held}
            beside |= change.layers if change else {}
            if not recorder.add_map(
                header, beside | tissue_map.layers, calibration, calibrated_model.model.content
            ):
                self._previous = None  # A replay could not rebuild the temporal state.
        return replace(
            result,
            calibrated_model=calibrated_model,
            cube=tissue_map.cube,
            map=None if withheld else tissue_map,
            withheld=withheld,
            tracking=followed.tracking,
            perfusion=change,
        )
