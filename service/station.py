"""Everything that the operator controls. Each change is checked, saved, put into force whole, and noted."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..camera.calibration.references import Reference, ReferenceKind, read_reference
from ..camera.frame import Origin
from ..camera.recording.format import SUFFIX
from ..camera.recording.writer import Recorder
from ..camera.sources.base import Source
from ..camera.wavelengths import resampling_matrix
from ..core.errors import InputError, naming
from ..core.files import write_whole
from ..models.engines.compute import Compute
from ..models.maps.mapping import CalibratedModel, Display
from ..models.model import Model
from ..models.rules import TeachingPoint
from .cases.lessons import Lessons
from .cases.record import Case, append_audit
from .data_folder import DataFolder, new_name
from .faults import ConflictError
from .live.feed import MAX_STALE_S, LiveFeed
from .live.library import ModelLibrary
from .live.navigation import Navigation
from .live.pipeline import SIMULATED_MODEL
from .live.results import PipelineConfig
from .live.rig import CameraRig, open_source
from .live.slow_lane import SlowLane
from .settings import CAMERA, Settings
from .telemetry import Telemetry

logger = logging.getLogger(__name__)


class Station:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.data, self.telemetry = settings, DataFolder(settings.data), Telemetry()
        self.compute = Compute(settings.device)
        self.library = ModelLibrary(settings.model, self.data, self.compute)
        logger.info("maps are made on %s", self.compute)
        self._planned_device = self.compute.device
        self.model = self.library.models[0]
        self.display = Display(plain=settings.plain, merge_blood=settings.merge_blood)
        self.rig = CameraRig.from_settings(settings)
        self.case: Case | None = None
        self.lessons: Lessons | None = None  # None without a case, and while the case awaits confirmation.
        self.last_snapshot: str | None = None
        self.storage_problem: str | None = None
        self.last_action = time.monotonic(), time.time()
        self.slow_lane = SlowLane()
        self._lock = threading.RLock()
        self._check_model(self.model, live=settings.source == CAMERA)
        source = None
        if settings.source:
            source, self.rig = open_source(settings.source, settings, self.rig)
        try:
            self.live = LiveFeed(self._pipeline_config(source), self.compute, self.telemetry)
            self.navigation = Navigation(self.live, self.audit)
            self._find_unfinished_case()
            if settings.record:
                if source is None:
                    raise InputError("--record needs a --source")
                self.live.recorder = Recorder(settings.record)
        except BaseException:
            if source:
                source.close()
            raise
        self.live.switch(source)

    def close(self) -> None:
        self.live.close()
        self.stop_recording()
        self.slow_lane.close()
        self.data.release()

    @contextmanager
    def audited(self, action: str, **details: Any) -> Iterator[dict[str, Any]]:
        """One control action at a time. If the block succeeds, the action is noted with the yielded details."""
        with self._lock:
            yield details
            self.last_action = time.monotonic(), time.time()
            self._put_into_force()
            self.audit(action, **details)

    def audit(self, event_type: str, **details: Any) -> None:
        """To the log, the recording and the case's audit trail."""
        event = {"type": event_type, **details}
        logger.info(event_type)
        if recorder := self.live.recorder:
            recorder.add_event(event)
        try:
            if case := self.case:
                append_audit(case.folder, event)
                self.storage_problem = None
        except OSError as error:
            self.storage_problem = f"the audit trail cannot be written ({error.strerror})"

    def writable_folder(self) -> Path:
        """Where new files go: the case's folder, if there is a case."""
        if self.case and self.lessons is None:
            raise ConflictError("a case is waiting; resume it or end it first")
        return self.case.folder if self.case else self.data.claim()

    def choose_model(self, name: str) -> None:
        model = self.library.get(name)
        with self.audited("model chosen", name=name, model=model.id):
            self._check_model(
                model, live=self.live.source is not None and self.live.source.origin == Origin.LIVE
            )
            if self.case and self.lessons:
                lessons = Lessons.open(self.case.folder, model)
                self.case.update(model=name)
                self.lessons = lessons
            self.model = model

    def choose_display(self, display: Display) -> None:
        with self.audited("display chosen", **display.model_dump()):
            self.display = display

    def choose_source(self, name: str) -> None:
        with self.audited("source chosen") as details:
            self._check_model(self.model, live=name == CAMERA)
            source, self.rig = open_source(name, self.settings, self.rig)
            self.live.switch(None)
            self.navigation.drop("the source changed")
            self.live.config = self._pipeline_config(source)
            self.live.switch(source)
            details["origin"] = source.origin

    def use_reference(self, kind: ReferenceKind, reference: Reference) -> None:
        with self.audited("reference saved", kind=kind, reference=reference.id):
            rig = self.rig.with_reference(kind, reference)
            CalibratedModel(self.model, rig.calibration)
            relative = f"references/{kind}-{new_name()}.tif"
            write_whole(self.writable_folder() / relative, reference.to_tiff())
            if self.case:
                self.case.update(references=self.case.record.references | {kind: relative})
            self.rig = rig

    def pin_references(self) -> None:
        """Bind references of unknown exposure to the camera's present settings."""
        frame = self.live.last_frame
        unpinned = any(r and r.conditions.camera.exposure_us is None for r in (self.rig.white, self.rig.dark))
        if unpinned and frame and frame.origin == Origin.LIVE and frame.settings.exposure_us is not None:
            with self._lock:
                self.rig = self.rig.pinned_to(frame.settings)
                self._put_into_force()

    def follow_device(self) -> None:
        """After a hand-over, the model may be too slow for the stream."""
        if self._planned_device != self.compute.device:
            with self._lock:
                self._planned_device = self.compute.device
                self._put_into_force()

    def start_recording(self) -> None:
        with self.audited("recording requested") as details:
            if self.live.recorder or self.live.source is None:
                raise ConflictError(
                    "a recording is running already" if self.live.recorder else "there is no source to record"
                )
            self.live.recorder = recorder = Recorder(
                self.writable_folder() / "recordings" / f"{new_name()}{SUFFIX}"
            )
            details["name"] = recorder.path.stem

    def stop_recording(self) -> Recorder | None:
        with self._lock:
            recorder, self.live.recorder = self.live.recorder, None
            if recorder:
                recorder.close()
                self.audit(
                    "recording stopped",
                    name=recorder.path.stem,
                    frames=recorder.frames,
                    lost_frames=recorder.lost_frames,
                )
            return recorder

    def start_case(self, name: str) -> None:
        with self.audited("case started") as details:
            self.data.claim()
            if self.case is None:
                self.case = Case.unfinished(self.data)
            if self.case:
                raise ConflictError("a case is open; end it first")
            case = Case.create(self.data, name)
            case.update(model=self.model.name)
            self.case, self.lessons = case, Lessons.open(case.folder, self.model)
            details |= {"case": case.record.id, "model": self.model.id}

    def resume_case(self) -> None:
        with self.audited("case resumed"):
            if self.case is None or self.lessons is not None:
                raise ConflictError("no case is waiting to be resumed")
            record, rig = self.case.record, self.rig
            model = next((known for known in self.library.models if known.name == record.model), self.model)
            self._check_model(model, live=self.settings.source == CAMERA)
            for kind in ("dark", "white"):
                if kind in record.references:
                    rig = rig.with_reference(kind, read_reference(self.case.folder / record.references[kind]))
            CalibratedModel(model, rig.calibration)
            self.lessons = Lessons.open(self.case.folder, model)
            self.model, self.rig = model, rig

    def suspend_case(self) -> None:
        """Nobody may assume that the patient is still the same."""
        with self._lock:
            if self.lessons is not None:
                self.lessons = None
                self._put_into_force()
                self.live.forget()
                self.navigation.drop("the case was idle")
                self.audit("case suspended")

    def end_case(self) -> None:
        with self._lock:
            if self.case is None:
                raise ConflictError("no case is open")
            self.lessons = None  # First, so that a disk fault cannot keep the teaching in force.
            self._put_into_force()
            self.live.forget()
            self.navigation.drop("the case ended")
            self.stop_recording()
            self.case.update(ended=datetime.now(UTC))
            self.audit("case ended")
            self.case = None
            self.live.notify()

    def add_points(self, points: Sequence[TeachingPoint], frame: int) -> None:
        with self.audited("points taught", points=[point.model_dump() for point in points]):
            lessons, result = self._open_lessons(), self.live.seen(frame)
            if result.calibrated_model.calibration is None:
                raise ConflictError(f"frame {frame} could not be calibrated: {result.reason}")
            result.calibrated_model.calibration.check_settings(result.frame.settings)
            if self.live.pipeline.changed_light == result.calibrated_model.calibration.white.id:
                raise ConflictError("the light has changed; take a new white before teaching")
            cube = CalibratedModel(self.model, result.calibrated_model.calibration).cube_of(
                result.frame.pixels
            )
            self.lessons = lessons.adding(points, cube, result.frame.origin)

    def undo_point(self) -> None:
        with self.audited("point undone"):
            self.lessons = self._open_lessons().undone()

    def clear_points(self) -> None:
        with self.audited("points cleared"):
            self.lessons = self._open_lessons().cleared()

    def _open_lessons(self) -> Lessons:
        if self.lessons is None:
            raise ConflictError(
                "teaching belongs to a case; "
                + ("resume the waiting one" if self.case else "start one first")
            )
        return self.lessons

    def _find_unfinished_case(self) -> None:
        if (self.data.root / "cases").exists():
            try:
                self.data.claim()
                self.case = Case.unfinished(self.data)
            except (ConflictError, InputError, OSError) as error:
                self.storage_problem = str(error)

    def _check_model(self, model: Model, *, live: bool) -> None:
        if live and model.card.provenance.simulated:
            raise InputError(f"{model.name}: {SIMULATED_MODEL}")
        if (sensor := self.rig.sensor) and model.card.wavelengths is not None:
            with naming(sensor.name):
                resampling_matrix(sensor.wavelengths, model.card.wavelengths)
        CalibratedModel(model, self.rig.calibration)

    def _put_into_force(self) -> None:
        self.live.config = self._pipeline_config(self.live.source)

    def _pipeline_config(self, source: Source | None) -> PipelineConfig:
        model, lessons, rig = self.model, self.lessons, self.rig
        # What was taught on a replay says nothing about the patient, nor the reverse.
        if lessons and lessons.model and source and source.origin == lessons.saved.origin:
            model = lessons.model
        calibration = rig.calibration
        shape = rig.cube_shape
        needs = f"the service needs a {' and a '.join(rig.missing)}" + " reference" * bool(rig.sensor)
        too_slow = self.library.seconds_for(model, shape) > MAX_STALE_S / 2
        return PipelineConfig(
            CalibratedModel(model, calibration),
            self.display,
            rig.sensor,
            None if calibration else needs,
            too_slow,
        )
