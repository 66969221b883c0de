"""Everything that the operator controls. Each change is checked, saved, put into force whole, and noted."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..camera.frame import Origin
from ..camera.recorder import Recorder
from ..camera.recording_format import SUFFIX
from ..camera.references import Reference, ReferenceKind, read_reference
from ..camera.sources.base import Source
from ..camera.wavelengths import resampling_matrix
from ..core.errors import InputError, naming
from ..core.files import write_whole
from ..models.compute import compute
from ..models.mapping import Display, Setup
from ..models.model import Model
from ..models.rules import TeachingPoint
from .cases import Case, append_audit
from .data_folder import DataFolder, new_name
from .equipment import Equipment, open_source
from .faults import ConflictError
from .lessons import Lessons
from .library import Library
from .live import MAX_STALE_S, Live
from .metrics import Metrics
from .navigation import Navigation
from .pipeline import SIMULATED_MODEL
from .settings import CAMERA, Settings
from .slow_lane import SlowLane
from .view import Configuration

logger = logging.getLogger(__name__)


class Station:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.data, self.metrics = settings, DataFolder(settings.data), Metrics()
        compute.choose(settings.device)
        self.library = Library(settings.model, self.data)
        logger.info("maps are made on %s", compute)
        self._planned_device = compute.device
        self.model = self.library.models[0]
        self.display = Display(plain=settings.plain, merge_blood=settings.merge_blood)
        self.equipment = Equipment.from_settings(settings)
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
            source, self.equipment = open_source(settings.source, settings, self.equipment)
        try:
            self.live = Live(self._configuration(source), self.metrics)
            self.navigation = Navigation(self.live, self.note)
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
    def acting(self, action: str, **details: Any) -> Iterator[dict[str, Any]]:
        """One control action at a time. If the block succeeds, the action is noted with the yielded details."""
        with self._lock:
            yield details
            self.last_action = time.monotonic(), time.time()
            self._put_into_force()
            self.note(action, **details)

    def note(self, event_type: str, **details: Any) -> None:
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
        with self.acting("model chosen", name=name, model=model.id):
            self._check_model(
                model, live=self.live.source is not None and self.live.source.origin == Origin.LIVE
            )
            if self.case and self.lessons:
                lessons = Lessons.open(self.case.folder, model)
                self.case.update(model=name)
                self.lessons = lessons
            self.model = model

    def choose_display(self, display: Display) -> None:
        with self.acting("display chosen", **display.model_dump()):
            self.display = display

    def choose_source(self, name: str) -> None:
        with self.acting("source chosen") as details:
            self._check_model(self.model, live=name == CAMERA)
            source, self.equipment = open_source(name, self.settings, self.equipment)
            self.live.switch(None)
            self.navigation.drop("the source changed")
            self.live.configuration = self._configuration(source)
            self.live.switch(source)
            details["origin"] = source.origin

    def use_reference(self, kind: ReferenceKind, reference: Reference) -> None:
        with self.acting("reference saved", kind=kind, reference=reference.id):
            equipment = self.equipment.with_reference(kind, reference)
            Setup(self.model, equipment.calibration)
            relative = f"references/{kind}-{new_name()}.tif"
            write_whole(self.writable_folder() / relative, reference.to_tiff())
            if self.case:
                self.case.update(references=self.case.record.references | {kind: relative})
            self.equipment = equipment

    def pin_references(self) -> None:
        """Bind references of unknown exposure to the camera's present settings."""
        frame = self.live.last_frame
        unpinned = any(
            r and r.conditions.camera.exposure_us is None for r in (self.equipment.white, self.equipment.dark)
        )
        if unpinned and frame and frame.origin == Origin.LIVE and frame.settings.exposure_us is not None:
            with self._lock:
                self.equipment = self.equipment.pinned_to(frame.settings)
                self._put_into_force()

    def follow_device(self) -> None:
        """After a hand-over, the model may be too slow for the stream."""
        if self._planned_device != compute.device:
            with self._lock:
                self._planned_device = compute.device
                self._put_into_force()

    def start_recording(self) -> None:
        with self.acting("recording requested") as details:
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
                self.note(
                    "recording stopped",
                    name=recorder.path.stem,
                    frames=recorder.frames,
                    lost_frames=recorder.lost_frames,
                )
            return recorder

    def start_case(self, name: str) -> None:
        with self.acting("case started") as details:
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
        with self.acting("case resumed"):
            if self.case is None or self.lessons is not None:
                raise ConflictError("no case is waiting to be resumed")
            record, equipment = self.case.record, self.equipment
            model = next((known for known in self.library.models if known.name == record.model), self.model)
            self._check_model(model, live=self.settings.source == CAMERA)
            for kind in ("dark", "white"):
                if kind in record.references:
                    equipment = equipment.with_reference(
                        kind, read_reference(self.case.folder / record.references[kind])
                    )
            Setup(model, equipment.calibration)
            self.lessons = Lessons.open(self.case.folder, model)
            self.model, self.equipment = model, equipment

    def suspend_case(self) -> None:
        """Nobody may assume that the patient is still the same."""
        with self._lock:
            if self.lessons is not None:
                self.lessons = None
                self._put_into_force()
                self.live.forget()
                self.navigation.drop("the case was idle")
                self.note("case suspended")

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
            self.note("case ended")
            self.case = None
            self.live.notify()

    def add_points(self, points: Sequence[TeachingPoint], frame: int) -> None:
        with self.acting("points taught", points=[point.model_dump() for point in points]):
            lessons, view = self._open_lessons(), self.live.seen(frame)
            if view.setup.calibration is None:
                raise ConflictError(f"frame {frame} could not be calibrated: {view.reason}")
            view.setup.calibration.check_settings(view.frame.settings)
            if self.live.pipeline.changed_light == view.setup.calibration.white.id:
                raise ConflictError("the light has changed; take a new white before teaching")
            cube = Setup(self.model, view.setup.calibration).cube_of(view.frame.pixels)
            self.lessons = lessons.adding(points, cube, view.frame.origin)

    def undo_point(self) -> None:
        with self.acting("point undone"):
            self.lessons = self._open_lessons().undone()

    def clear_points(self) -> None:
        with self.acting("points cleared"):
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
        if (sensor := self.equipment.sensor) and model.card.wavelengths is not None:
            with naming(sensor.name):
                resampling_matrix(sensor.wavelengths, model.card.wavelengths)
        Setup(model, self.equipment.calibration)

    def _put_into_force(self) -> None:
        self.live.configuration = self._configuration(self.live.source)

    def _configuration(self, source: Source | None) -> Configuration:
        model, lessons, equipment = self.model, self.lessons, self.equipment
        # What was taught on a replay says nothing about the patient, nor the reverse.
        if lessons and lessons.model and source and source.origin == lessons.saved.origin:
            model = lessons.model
        calibration = equipment.calibration
        shape = calibration.cube_shape if calibration else (217, 409)
        needs = f"the service needs a {' and a '.join(equipment.missing)}" + " reference" * bool(
            equipment.sensor
        )
        too_slow = self.library.seconds_for(model, shape) > MAX_STALE_S / 2
        return Configuration(
            Setup(model, calibration),
            self.display,
            equipment.sensor,
            None if calibration else needs,
            too_slow,
        )
