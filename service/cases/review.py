"""Looking through stored recordings, and labelling their frames."""

import csv
import io
import json
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from ...camera.cube import Cube
from ...camera.formats.cubes import write_cube
from ...camera.frame import Frame, Origin
from ...camera.recording.format import SUFFIX
from ...camera.recording.reader import Recording
from ...core.errors import InputError
from ...core.files import visible_files, write_json, write_whole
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
        self.labelling: Labelling | None = None

    def recording(self, name: str) -> Recording:
        path = self._data.find("recordings", name, SUFFIX)
        with self._lock:
            if self._open is None or self._open[:2] != (path, path.stat().st_size):
                self.close()
                self._open = path, path.stat().st_size, Recording(path)
            return self._open[2]

    def result(self, name: str, index: int, model: Model | None, fallback: Model) -> FrameResult:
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
        )
        return FrameResult(
            frame,
            CalibratedModel(model, calibration),
            Display(**shown[0].display) if shown else DEFAULT,
            calibration.sensor,
        )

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

    def save(self, labelled_by: str) -> None:
        """The record comes last: only frames that have one are listed in the manifest."""
        labels, folder = label_map(self.cube, self.regions), self.case_folder / "labels"
        if not labels.any():
            raise ConflictError("nothing is labelled yet")
        write_cube(folder / f"{self.name}.cube.tif", self.cube)
        write_whole(folder / f"{self.name}.png", png_bytes(labels))
        record = {
            "format_version": FORMAT_VERSION,
            "labelled_by": labelled_by,
            "saved": datetime.now(UTC).isoformat(),
            "simulated": self.simulated,
            "regions": [region.model_dump() for region in self.regions],
        }
        write_json(folder / f"{self.name}.json", record | self.origin)
        self._write_manifest(folder)

    def _write_manifest(self, folder: Path) -> None:
        rows = [["patient", "capture", "image", "labels", "simulated"]]
        for path in visible_files(folder, "*.json"):
            simulated = "yes" if json.loads(path.read_bytes())["simulated"] else "no"
            rows.append(
                [
                    self.case_folder.name,
                    path.stem,
                    f"labels/{path.stem}.cube.tif",
                    f"labels/{path.stem}.png",
                    simulated,
                ]
            )
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        write_whole(self.case_folder / "manifest.csv", text.getvalue().encode())
