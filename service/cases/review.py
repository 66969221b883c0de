"""Looking through stored recordings, and labelling their frames."""

import csv
import io
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from ...camera.cube import Cube
from ...camera.formats.cubes import write_cube
from ...camera.frame import Frame, Origin
from ...camera.recording.format import SUFFIX
from ...camera.recording.reader import Recording
from ...core.errors import InputError
from ...core.files import read_versioned, visible_files, write_json, write_whole
from ...core.tables import as_text_cell
from ...models.maps.colours import png_bytes
from ...models.maps.mapping import DEFAULT, CalibratedModel, Display
from ...models.model import Model
from ...models.recorded import recorded_model
from ...models.teaching.labelling import Region, label_map
from ..data_folder import DataFolder, new_name
from ..faults import ConflictError, NotFoundError
from ..live.results import FrameResult
from .record import CASE_FILE

FORMAT_VERSION = 1
MAX_REGIONS = 200


class Review:
    """Keeps the last recording open, because scrubbing asks for many of its frames."""

    def __init__(self, data: DataFolder) -> None:
        self._data, self._lock = data, threading.RLock()
        self._open: tuple[Path, int, Recording] | None = None
        self._model = lru_cache(2)(recorded_model)

    def recording(self, name: str) -> Recording:
        path = self._data.find("recordings", name, SUFFIX)
        with self._lock:
            if self._open is None or self._open[:2] != (path, path.stat().st_size):
                self.close()
                self._open = path, path.stat().st_size, Recording(path)
            return self._open[2]

    def frame_result(self, name: str, index: int, model: Model | None, fallback: Model) -> FrameResult:
        """A frame under `model`, or else under the model that was in force when it was recorded. Not yet mapped."""
        with self._lock:
            recording = self.recording(name)
            if index >= len(recording):
                raise NotFoundError(f"the recording has {len(recording)} frames")
            (header, pixels), shown = recording.frame(index), recording.map_of(index)
            calibration = recording.calibration(shown[0].calibration if shown else header.calibration)
            if calibration is None:
                raise ConflictError("this frame was recorded without references")
            calibration.check_settings(header.settings)
            model = model or (self._model(recording, shown[0].model) if shown else fallback)
        frame = Frame(
            pixels,
            header.number,
            time.monotonic(),
            header.captured_ns,
            Origin.REPLAY,
            header.settings,
            calibration,
            header.case,
        )
        return FrameResult(
            frame,
            CalibratedModel(model, calibration),
            Display(**shown[0].display) if shown else DEFAULT,
            calibration.sensor,
        )

    def is_replay(self, name: str, index: int) -> bool:
        """Whether this frame was itself replayed when it was recorded."""
        with self._lock:
            return self.recording(name).frame(index)[0].origin == Origin.REPLAY

    def close(self) -> None:
        if self._open:
            self._open[2].close()
        self._open = None


@dataclass(eq=False)
class Labelling:
    """One frame being labelled. It is saved into the folder of the case that it came from."""

    cube: Cube
    case_folder: Path
    origin: dict[str, object]
    simulated: bool
    first_case: (
        Path | None
    )  # In which the frame was first taken. None: a replay of files, whose patient is unknown.
    regions: list[Region] = field(default_factory=list)
    name: str = field(default_factory=new_name)

    def __post_init__(self) -> None:
        if not (self.case_folder / CASE_FILE).exists():
            raise ConflictError("labels belong to a case, and this frame was taken outside one")

    def add(self, region: Region) -> None:
        if len(self.regions) >= MAX_REGIONS:
            raise InputError(f"there are {MAX_REGIONS} regions already, which is the limit")
        label_map(self.cube, [region])
        self.regions.append(region)

    def save(self, labelled_by: str, patient: str | None) -> None:
        """The record comes last: only frames that have one are listed in the manifest."""
        labels, folder = label_map(self.cube, self.regions), self.case_folder / "labels"
        if not labels.any():
            raise ConflictError("nothing is labelled yet")
        own = self.first_case == self.case_folder
        if not (patient or self.first_case):
            raise InputError(
                "this frame is a replay of files, so its patient is unknown; give the patient ID"
            )
        if self.first_case and not own:
            patient = patient or _patient_of(self.first_case)
        write_cube(folder / f"{self.name}.cube.tif", self.cube, durable=True)
        write_whole(folder / f"{self.name}.png", png_bytes(labels))
        record = {
            "format_version": FORMAT_VERSION,
            "labelled_by": labelled_by,
            "patient": patient,
            "replayed": not own,
            "saved": datetime.now(UTC).isoformat(),
            "simulated": self.simulated,
            "regions": [region.model_dump() for region in self.regions],
        }
        write_json(folder / f"{self.name}.json", record | self.origin)
        _write_manifest(self.case_folder)


class _LabelRecord(BaseModel):
    patient: str | None = None
    replayed: bool = False  # It shows another patient than the case's.
    simulated: bool


def _label_records(case_folder: Path) -> dict[str, _LabelRecord]:
    paths = visible_files(case_folder / "labels", "*.json")
    return {path.stem: read_versioned(path, _LabelRecord, FORMAT_VERSION, "label record") for path in paths}


def _patient_of(case_folder: Path) -> str:
    """The ID that the case's own labels were last saved under, or else the case's id. One case is one patient."""
    stated = [
        record.patient
        for record in _label_records(case_folder).values()
        if record.patient and not record.replayed
    ]
    return stated[-1] if stated else case_folder.name


def _write_manifest(case_folder: Path) -> None:
    rows, patient = [["patient", "capture", "image", "labels", "simulated"]], _patient_of(case_folder)
    for name, record in _label_records(case_folder).items():
        files = f"labels/{name}.cube.tif", f"labels/{name}.png"
        shown = record.patient if record.replayed and record.patient else patient
        rows.append([as_text_cell(shown), name, *files, "yes" if record.simulated else "no"])
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    write_whole(case_folder / "manifest.csv", text.getvalue().encode())
