"""The one owner of all that belongs to a patient."""

import contextlib
import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...camera.calibration.light import Light, LightWatch
from ...camera.calibration.references import Reference, ReferenceKind
from ...camera.frame import Origin
from ...camera.recording.format import SUFFIX
from ...camera.recording.writer import Recorder
from ...camera.settings import CameraSettings
from ...camera.wavelengths import resampling_matrix
from ...core.errors import InputError, naming, reading
from ...core.files import make_folder, sync, write_whole
from ...core.tissue import find_label
from ...models.card import BLANK
from ...models.maps.mapping import CalibratedModel, Display
from ...models.model import Model
from ...models.rules import TeachingPoint
from ...models.tracking.outline import EarlierTumour
from ..data_folder import DataFolder, new_name
from ..faults import ConflictError
from ..library import ModelLibrary
from ..live import guards
from ..live.feed import LiveFeed
from ..live.guards import Reason
from ..live.navigation import Navigation
from ..live.perfusion import PerfusionWatch
from .basis import Basis, Offer, record_fields, restored_basis, restored_rig, write_reference
from .lessons import Lessons
from .perfusion import new_baseline
from .presence import Presence
from .record import FORMAT_VERSION, StoredCase, append_audit, audit_line

logger = logging.getLogger(__name__)


class CaseStatus(StrEnum):
    NONE = "none"  # Between cases. What the operator prepares now goes into the next one.
    OPEN = "open"
    WAITING = "waiting"  # For someone to confirm that it is the same patient. Nothing of it is in force.
    ENDED = "ended"


class Surroundings(NamedTuple):
    """What outlasts every case."""

    data: DataFolder
    library: ModelLibrary
    live: LiveFeed
    idle_s: float


class Case:
    """Saved whole before a change counts, and dropped whole when it ends.

    The station lets one thread at a time change it. Any thread may read it, and call `audit`.
    """

    def __init__(self, surroundings: Surroundings, basis: Basis) -> None:
        self.status, self.basis = CaseStatus.NONE, basis
        self.stored: StoredCase | None = None
        self.light = LightWatch()  # Of the white in force.
        self.navigation = Navigation(surroundings.live, self.audit)
        self.presence = Presence(surroundings.idle_s)
        self.recorder: Recorder | None = None
        self.last_snapshot: str | None = None
        self.compared: dict[str, EarlierTumour] = {}  # By snapshot. Only to spare reading it for every frame.
        self.waiting_because: str | None = None
        self.losses: list[str] = []  # What it could not get back from its folder.
        self.storage_problem: str | None = None
        self._data, self._library, self._live, _ = surroundings
        self._unwritten: deque[bytes] = deque()
        self._saved_registration: object = None

    @property
    def id(self) -> str | None:
        return self.stored and self.stored.record.id

    @property
    def points(self) -> list[TeachingPoint]:
        return self.basis.lessons.points if self.basis.lessons else []

    def writable_folder(self) -> Path:
        """Where new files go: the case's folder, or else the data folder."""
        self.refuse_while_waiting()
        return self.stored.folder if self.stored else self._data.claim()

    def refuse_while_waiting(self) -> None:
        if self.status == CaseStatus.WAITING:
            raise ConflictError("a case is waiting; resume it or end it first", Reason.CASE_WAITING)

    # From one status to another.

    def find_unfinished(self, defaults: Basis) -> None:
        """Wait for the case that an earlier run left open, if there is one."""
        if self.status == CaseStatus.NONE and (self._data.root / "cases").exists():
            self._data.claim()
            if stored := StoredCase.unfinished(self._data):
                self.stored, self.status, self.basis = stored, CaseStatus.WAITING, defaults
                self.waiting_because = "the service was restarted"

    def start(self, name: str, source: Origin | None) -> None:
        """Open a case with what has been prepared. A running recording goes on inside it."""
        if self.status != CaseStatus.NONE:
            raise ConflictError("a case is open; end it first")
        stored = StoredCase.new(self._data, name)
        stored.record = stored.record.model_copy(update={"source": source})
        if self.light.state.light == Light.UNVERIFIED:  # Its baseline is of some other scene.
            self.light = LightWatch()
        basis = replace(self.basis, lessons=Lessons.open(stored.folder, self.basis.model, self._lose))
        self._save(stored, basis, self.light, recording=self.recorder is not None)
        self.stored, self.status, self.basis, self.storage_problem = stored, CaseStatus.OPEN, basis, None
        self._live.release_held()
        if self.recorder:
            self._record_inside()

    def resume(self, defaults: Basis, source: Origin | None, model_name: str | None) -> None:
        """Put back all that the case had. `model_name` names a model to take the place of its own."""
        if self.stored is None or self.status != CaseStatus.WAITING:
            raise ConflictError("no case is waiting to be resumed")
        record, self.losses = self.stored.record, []
        if record.source not in (None, source):
            raise ConflictError(
                f"the case was made on {record.source} frames, and the source is {source or 'missing'} now: "
                "start the service as it was, or end the case",
                "other-source",
            )
        model = self._library.get(model_name) if model_name else self._own_model(defaults.model)
        basis = restored_basis(self.stored, defaults, model, self._lose)
        basis = replace(basis, adopted=basis.adopted or model_name is not None)
        check_model(basis, source)
        light = LightWatch(record.light if basis.watched_white else None)
        if record.registration:
            try:
                with reading(path := self.stored.folder / record.registration, "registration"):
                    self.navigation.restore(path.read_bytes())
            except InputError as error:
                self._lose(error)
        self._saved_registration = self.navigation.revision
        self.stored.update(source=source)
        self.presence.confirm()
        self.status, self.basis, self.light, self.waiting_because = CaseStatus.OPEN, basis, light, None
        if record.recording or self.recorder:
            self._record_inside()

    def suspend(self, defaults: Basis, cause: str) -> None:
        """Put nothing of it in force until someone confirms the patient. Its record stays as it is."""
        self.keep_up()
        self.status, self.waiting_because = CaseStatus.WAITING, cause
        self.basis, self.light = replace(defaults, camera=self.basis.camera), LightWatch()
        self._let_go(cause)

    def end(self, defaults: Basis) -> Basis:
        """End it for good, and return what the next one starts from. If the disk fails, it waits instead."""
        if self.stored is None:
            raise ConflictError("no case is open")
        self.keep_up()
        try:
            self.stored.update(ended=datetime.now(UTC))
        except OSError:
            self.suspend(defaults, "the case could not be ended")
            raise
        self.status, record = CaseStatus.ENDED, self.stored.record
        self._let_go("the case ended")
        with contextlib.suppress(ConflictError):  # References of another sensor are of no use.
            rig = restored_rig(self.stored, defaults.rig, self._lose)
            return defaults.after(record, rig, light_changed=LightWatch(record.light).changed)
        return defaults

    # The operator's choices.

    def choose_model(self, name: str) -> None:
        """Choosing a taught file in an open case adopts it for that case."""
        if self.stored and self.status == CaseStatus.WAITING:
            raise ConflictError(
                f"a case that uses {self.stored.record.model} is waiting; resume it with the model that you want, "
                "or end it",
                Reason.CASE_WAITING,
            )
        source = self._live.source
        basis = replace(self.basis, model=self._library.get(name), adopted=self.status == CaseStatus.OPEN)
        check_model(basis, source and source.origin)
        unknown = [p.tissue for p in self.points if not find_label(p.tissue, basis.model.card.classes)]
        if unknown and basis.model.card.kind != BLANK:
            raise ConflictError(
                f"{name} does not know {unknown[0]}; undo those points or choose another model"
            )
        lessons = self.stored and Lessons.open(self.stored.folder, basis.model, self._lose)
        self._change(replace(basis, lessons=lessons))

    def choose_display(self, display: Display) -> None:
        self._change(replace(self.basis, display=display))

    def keep_camera_at(self, settings: CameraSettings) -> None:
        """References that do not state their settings hold for the first that they meet, and not for later ones."""
        rig = self.basis.rig.pinned_to(settings)
        if self.status != CaseStatus.WAITING and (settings, rig) != (self.basis.camera, self.basis.rig):
            self._change(replace(self.basis, camera=settings, rig=rig))

    def use_reference(self, kind: ReferenceKind, reference: Reference) -> None:
        self.refuse_while_waiting()
        basis = self.basis.with_reference(kind, reference)
        CalibratedModel(basis.model, basis.rig.calibration)
        if self.stored is None:
            write_reference(self._data.claim(), kind, reference)
        self._change(basis)

    def offer_reference(self, kind: ReferenceKind, reference: Reference, doubt: str) -> None:
        self._change(replace(self.basis, offers=self.basis.offers | {kind: Offer(reference, doubt)}))

    def confirm_reference(self, kind: ReferenceKind) -> Reference:
        """Use the reference on offer, and return it. The camera goes to the settings that it was taken with."""
        if (offer := self.basis.offers.get(kind)) is None:
            raise ConflictError(f"no {kind} reference is waiting to be confirmed")
        self.use_reference(kind, offer.reference)
        if (camera := offer.reference.conditions.camera).exposure_us is not None:
            self.keep_camera_at(camera)
        return offer.reference

    def go_back(self) -> None:
        """Return to the last whole pair of references, and to the exposure and gain that they were taken with."""
        rig = self.basis.previous_rig or self.basis.rig
        if rig.calibration is None or (camera := rig.calibration.white.conditions.camera).exposure_us is None:
            raise ConflictError("there is no earlier calibration to go back to")
        self._change(replace(self.basis, rig=rig, previous_rig=None, camera=camera))

    def add_points(self, points: Sequence[TeachingPoint], frame: int) -> None:
        lessons, result = self._lessons(), self._live.seen(frame)
        calibration = result.calibrated_model.calibration
        withheld = guards.after_mapping(self._live.config, result.frame) or result.withheld
        if withheld and withheld.reason != Reason.MODEL_TOO_SLOW:
            raise ConflictError(f"frame {frame} cannot be taught on: {withheld.message}", withheld.reason)
        cube = CalibratedModel(self.basis.model, calibration).cube_of(result.frame.pixels)
        sensor = None if result.frame.calibration else self.basis.rig.sensor  # A recording brings its own.
        self.basis = replace(self.basis, lessons=lessons.adding(points, cube, result.frame.origin, sensor))

    def undo_point(self) -> None:
        self.basis = replace(self.basis, lessons=self._lessons().undone())

    def clear_points(self) -> None:
        self.basis = replace(self.basis, lessons=self._lessons().cleared())

    def perfusion(self) -> PerfusionWatch:
        self.refuse_while_waiting()
        if (watch := self.basis.perfusion) is None:
            raise ConflictError("there is no perfusion baseline; set one first", "no-baseline")
        return watch

    def set_baseline(self, frame: int | None) -> PerfusionWatch:
        self.refuse_while_waiting()
        if self.stored is None:
            raise ConflictError("a perfusion baseline belongs to a case; start one first")
        watch = new_baseline(self.stored.folder, self._live.seen(frame), self.basis.perfusion)
        self._change(replace(self.basis, perfusion=watch))
        return watch

    def drop_baseline(self) -> None:
        self._change(replace(self.basis, perfusion=None))

    def start_recording(self) -> Recorder:
        if self.recorder or self._live.source is None:
            raise ConflictError(
                "a recording is running already" if self.recorder else "there is no source to record"
            )
        path = self.writable_folder() / "recordings" / f"{new_name()}{SUFFIX}"
        if self.stored:
            self.stored.update(recording=True)
        self.recorder = Recorder(path)
        self.recorder.case = self.id
        return self.recorder

    def stop_recording(self) -> Recorder:
        """Returns the recorder, which the station closes once it gets no more frames."""
        if (recorder := self.recorder) is None:
            raise ConflictError("no recording is running")
        self.recorder = None
        return recorder

    # The disk.

    def audit(self, event_type: str, **details: Any) -> None:
        """To the log and the recording at once, and to the audit trail at the next `keep_up`. It never blocks."""
        event = {"type": event_type, **details}
        logger.info(event_type)
        if recorder := self.recorder:
            recorder.add_event(event)
        if self.stored:
            self._unwritten.append(audit_line(event))

    def keep_up(self) -> None:
        """Save what changes without an operator's action, and the audit trail. A failure becomes an alarm."""
        if self.stored is None:
            return
        lines = [self._unwritten.popleft() for _ in range(len(self._unwritten))]
        try:
            if lines:
                append_audit(self.stored.folder, b"".join(lines))
                lines = []
            if self.status == CaseStatus.OPEN:
                self._save(self.stored, self.basis, self.light, recording=self.recorder is not None)
            self.storage_problem = None
        except OSError as error:
            self._unwritten.extendleft(reversed(lines))
            self.storage_problem = f"the case cannot be saved ({error.strerror})"

    def _change(self, basis: Basis) -> None:
        self.refuse_while_waiting()
        old, new = self.basis.watched_white, basis.watched_white
        light = self.light if old and new and np.array_equal(old.pixels, new.pixels) else LightWatch()
        if self.stored:
            self._save(self.stored, basis, light, recording=self.recorder is not None)
        self.basis, self.light = basis, light

    def _save(self, stored: StoredCase, basis: Basis, light: LightWatch, *, recording: bool) -> None:
        registration, revision = stored.record.registration, self.navigation.revision
        if revision is not self._saved_registration:
            content = self.navigation.to_bytes()
            registration = content and f"registrations/{new_name()}.npz"
            if content:
                write_whole(stored.folder / str(registration), content)
        stored.update(
            format_version=FORMAT_VERSION,
            light=light.state,
            registration=registration,
            recording=recording,
            **record_fields(basis, stored),
        )
        self._saved_registration = revision

    def _record_inside(self) -> None:
        """Go on in a new file in the case's folder. One that --record named goes on, and is linked there."""
        assert self.stored is not None
        running, inside = self.recorder, self.stored.folder / "recordings" / f"{new_name()}{SUFFIX}"
        try:
            if running is None or running.path.parent == self._data.root / "recordings":
                self.recorder = Recorder(inside)
            else:
                make_folder(inside.parent)
                inside.symlink_to(running.path.absolute())
                sync(inside.parent)
        except OSError as error:
            self.losses.append(f"the recording could not go on in the case's folder ({error.strerror})")
        if self.recorder:
            self.recorder.case = self.id

    def _let_go(self, cause: str) -> None:
        self.navigation.drop(cause)
        if self.recorder and self.recorder.case:  # Not one from --record that it has yet to take in.
            self.recorder = None

    def _own_model(self, default: Model) -> Model:
        assert self.stored is not None
        record = self.stored.record
        if record.model is None:
            return default
        for model in sorted(self._library.models, key=lambda model: model.name != record.model):
            if model.id == record.model_id or (record.model_id is None and model.name == record.model):
                return model
        raise ConflictError(
            f"the case's model {record.model} is gone or has changed; name the one to resume with",
            "model-gone",
        )

    def _lessons(self) -> Lessons:
        self.refuse_while_waiting()
        if self.basis.lessons is None:
            raise ConflictError("teaching belongs to a case; start one first")
        return self.basis.lessons

    def _lose(self, error: InputError) -> None:
        if (message := self._data.report_damage(error)) not in self.losses:
            self.losses.append(message)


def check_model(basis: Basis, source: Origin | None) -> None:
    """Refuse a model that cannot run on this rig, or on frames of this origin."""
    model, rig = basis.model, basis.rig
    if source == Origin.LIVE and model.card.provenance.simulated:
        raise InputError(f"{model.name}: {guards.SIMULATED_MODEL.message}")
    if rig.sensor and model.card.wavelengths is not None:
        with naming(rig.sensor.name):
            resampling_matrix(rig.sensor.wavelengths, model.card.wavelengths)
    CalibratedModel(model, rig.calibration)
