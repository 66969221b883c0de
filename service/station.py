"""The service's parts, and the case that is in force. Each change is made alone, put into force whole, and audited."""

import contextlib
import itertools
import logging
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..camera.frame import Origin
from ..camera.recording.reader import Recording
from ..camera.recording.writer import Recorder
from ..camera.settings import CameraSettings
from ..camera.sources.base import Source, SourceFault
from ..core.errors import InputError
from ..models.engines.compute import Compute
from ..models.maps.mapping import CalibratedModel, Display
from ..models.model import Model
from .cases.basis import Basis
from .cases.case import Case, CaseStatus, Surroundings, check_model
from .data_folder import DataFolder
from .faults import ConflictError
from .library import ModelLibrary
from .live.config import PipelineConfig
from .live.feed import MAX_STALE_S, LiveFeed
from .live.slow_lane import SlowLane
from .rig.capture import exposure_control
from .rig.rig import CameraRig
from .rig.sources import open_source
from .settings import CAMERAS, Settings
from .telemetry import Telemetry

logger = logging.getLogger(__name__)


@dataclass
class Action:
    case: Case
    details: dict[str, Any]  # For the audit trail.


class Station:
    def __init__(self, settings: Settings, blank: Model | None = None) -> None:
        self.settings, self.data, self.telemetry = settings, DataFolder(settings.data), Telemetry()
        self.compute = Compute(settings.device)
        self.library = ModelLibrary(settings.model, self.data, self.compute, blank)
        logger.info("maps are made on %s", self.compute)
        self.slow_lane = SlowLane()
        self.camera_lock = (
            threading.RLock()
        )  # Held while the exposure is changed or tried. Taken before `_lock`.
        self._lock = threading.RLock()
        self._configured_for: tuple[Any, ...] = ()
        self._steered_for: Basis | None = None
        self._camera_set_to: CameraSettings | None = None
        display = Display(plain=settings.plain, merge_blood=settings.merge_blood)
        self.defaults = Basis(CameraRig.from_settings(settings), self.library.models[0], display)
        check_model(self.defaults, Origin.LIVE if settings.source in CAMERAS else None)
        if settings.record and not settings.source:
            raise InputError("--record needs a --source")
        source = None
        if settings.source:
            source, rig = open_source(settings.source, settings, self.defaults.rig)
            self.defaults = replace(self.defaults, rig=rig)
        self.main_origin = source and source.origin
        try:
            model = CalibratedModel(self.defaults.model, self.defaults.rig.calibration)
            self.live = LiveFeed(PipelineConfig(model, display), self.compute, self.telemetry)
            self._surroundings = Surroundings(self.data, self.library, self.live, 60 * settings.idle_minutes)
            self.case = Case(self._surroundings, self.defaults)
            try:
                self.case.find_unfinished(self.defaults)
            except (ConflictError, OSError) as error:
                self.case.storage_problem = str(error)
            if settings.record:
                self.case.recorder = Recorder(self._file_to_record(settings.record))
            self._put_into_force(source)
        except BaseException:
            if source:
                source.close()
            raise
        self.live.switch(source)

    def close(self) -> None:
        """An open case stays as it is saved, so that resuming it goes on recording."""
        self.live.close()
        with self._lock:
            self.case.keep_up()
            if self.case.recorder:
                _close_recorder(self.case.recorder, self.case)
                self.case.keep_up()
        self.slow_lane.close()
        self.data.release()

    @contextlib.contextmanager
    def audited(self, action: str, meant_for: Case, **details: Any) -> Iterator[Action]:
        """One control action at a time, refused if its case has ended. If the block succeeds, it is audited."""
        with self._lock:
            if meant_for is not self.case:
                raise ConflictError("the case that this was meant for has ended", "other-case")
            try:
                yield Action(meant_for, details)
                meant_for.presence.confirm()
                meant_for.audit(action, **details)
            finally:
                self._put_into_force(self.live.source)
                meant_for.keep_up()

    def start_case(self, case: Case, name: str) -> None:
        with self.audited("case started", case) as action:
            self.data.claim()
            case.find_unfinished(self.defaults)
            case.start(name, self.main_origin)
            action.details |= {"case": case.id, "model": case.basis.model.id}

    def resume_case(self, case: Case, model: str | None) -> None:
        """Also answers the warning that an open case is about to wait."""
        with self.audited("case resumed", case):
            if case.status != CaseStatus.OPEN or case.presence.absence() is None:
                case.resume(self.defaults, self.main_origin, model)
                self._put_into_force(self.live.source)
                self.live.forget()

    def end_case(self, case: Case) -> None:
        with self.audited("case ended", case):
            successor = Case(self._surroundings, case.end(self.defaults))
            successor.navigation.explain_absence("the case ended")
            successor.recorder, case.recorder = (
                case.recorder,
                None,
            )  # One from --record that it never took in.
            self.case = successor
            self._put_into_force(self.live.source)
            self.live.forget()

    def choose_source(self, case: Case, name: str) -> None:
        with self.audited("source chosen", case) as action:
            check_model(case.basis, Origin.LIVE if name in CAMERAS else None)
            source, _ = open_source(name, self.settings, case.basis.rig)
            self.live.switch(None)
            case.navigation.drop("the source changed")
            self._camera_set_to = self._steered_for = None
            self._put_into_force(source)
            self.live.switch(source)
            action.details["origin"] = source.origin

    def suspend_if_absent(self) -> None:
        def overdue() -> str | None:
            absence = self.case.presence.absence() if self.case.status == CaseStatus.OPEN else None
            return absence.cause if absence and absence.overdue else None

        if overdue():
            with self._lock:
                if cause := overdue():  # An action may have come in between.
                    self.case.audit("case suspended", reason=cause)
                    self.case.suspend(self.defaults, cause)
                    self._put_into_force(self.live.source)

    def keep_up(self) -> None:
        """Follow and save what has changed by itself. It yields to a control action, which does the same."""
        if self._lock.acquire(blocking=False):
            try:
                self._put_into_force(self.live.source)
                self.case.keep_up()
            finally:
                self._lock.release()

    def steer_camera(self) -> None:
        """Bring the camera to the exposure and gain that the case wants, once it gives frames."""
        with self.camera_lock:
            result, source = self.live.fresh(), self.live.source
            if not (result and source and source.exposure_control and result.frame.settings.exposure_us):
                return
            if self._steered_for is self.case.basis:
                return
            with self._lock:
                if self.defaults.camera.exposure_us is None:  # The camera's first frame shows them.
                    self._camera_set_to = found = result.frame.settings
                    self.defaults = replace(
                        self.defaults, camera=found, rig=self.defaults.rig.pinned_to(found)
                    )
                wanted = (
                    self.case.basis.camera if self.case.basis.camera.exposure_us else self.defaults.camera
                )
                self.case.keep_camera_at(wanted)
                basis = self.case.basis
            # A refusal is final, and the references' guard shows it. Silence is worth another try.
            with contextlib.suppress(SourceFault):
                with contextlib.suppress(InputError):
                    if wanted != self._camera_set_to:
                        source.exposure_control.configure(wanted.exposure_us, wanted.gain_db)
                self._camera_set_to, self._steered_for = wanted, basis

    def set_camera(self, case: Case, exposure_us: float | None, gain_db: float | None) -> CameraSettings:
        """Returns what the camera reads back, which the case keeps."""
        with self.camera_lock:
            self.steer_camera()
            with self.audited("camera set", case) as action:
                case.refuse_while_waiting()
                self._camera_set_to = settings = exposure_control(self.live).configure(exposure_us, gain_db)
                case.keep_camera_at(settings)
                action.details |= settings.model_dump()
            return settings

    def _file_to_record(self, path: Path) -> Path:
        """`path` or, if a run that was interrupted left it behind, the first free name after it."""
        if not path.is_file():
            return path
        if self.case.status != CaseStatus.WAITING:
            with Recording(path) as earlier:
                if earlier.complete:
                    return path  # Which the recorder refuses.
        names = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
        return next(name for name in names if not name.exists())

    def _put_into_force(self, source: Source | None) -> None:
        """An unchanged configuration is kept, so that smoothing over time goes on."""
        case, origin, replaced = self.case, source and source.origin, self.live.config.recorder
        before, parts = (
            self._configured_for,
            (case, case.basis, case.status, case.light, case.recorder, origin, self.compute.device),
        )
        if parts != before:
            self.live.put_into_force(self._pipeline_config(origin))
            self._configured_for = parts
        if replaced and replaced is not case.recorder:
            _close_recorder(replaced, before[0])

    def _pipeline_config(self, origin: Origin | None) -> PipelineConfig:
        case, basis = self.case, self.case.basis
        model, lessons, rig, teaching = basis.model, basis.lessons, basis.rig, None
        # What was taught on a replay says nothing about the patient, nor the reverse.
        if lessons and lessons.model and origin == lessons.saved.origin:
            model, teaching = lessons.model, lessons.teaching if lessons.trackable else None
        return PipelineConfig(
            CalibratedModel(model, rig.calibration),
            basis.display,
            rig.sensor,
            case.light,
            case.recorder,
            teaching=teaching,
            perfusion=basis.perfusion,
            patient=case,
            in_case=case.status != CaseStatus.NONE,
            waiting=case.status == CaseStatus.WAITING,
            unadopted=basis.model.taught and not basis.adopted,
            too_slow=self.library.seconds_for(model, rig.cube_shape) > MAX_STALE_S / 2,
            missing=rig.missing,
            unconfirmed={kind: offer.doubt for kind, offer in basis.offers.items()},
        )


def _close_recorder(recorder: Recorder, case: Case) -> None:
    recorder.close()
    case.audit(
        "recording stopped", name=recorder.path.stem, frames=recorder.frames, lost_frames=recorder.lost_frames
    )
