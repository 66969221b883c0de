"""A case on disk: `case.json`, the files that it names, and the audit trail."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from ...camera.calibration.light import LightState
from ...camera.calibration.references import ReferenceKind
from ...camera.frame import Origin
from ...camera.sensor import Sensor
from ...camera.settings import UNKNOWN_SETTINGS, CameraSettings
from ...core.errors import InputError
from ...core.files import read_versioned, write_whole
from ...models.maps.mapping import Display
from ..data_folder import DataFolder, new_name
from ..live.perfusion import BaselineRecord

FORMAT_VERSION = 2
CASE_FILE, AUDIT_FILE = "case.json", "audit.jsonl"


class CaseRecord(BaseModel):
    """All that a case's map rests on, but the taught points. Paths start at the case's folder.

    The name stands here alone: never in a path, a log or a recording.
    Version 1 ends at `references`, and lists only those that were taken during the case.
    """

    model_config = ConfigDict(frozen=True, protected_namespaces=())

    format_version: int = FORMAT_VERSION
    id: str
    name: str
    started: datetime
    ended: datetime | None = None
    model: str | None = None
    references: dict[ReferenceKind, str] = {}
    previous_references: dict[ReferenceKind, str] = {}  # The last whole pair, while a new one is half taken.
    reference_ids: dict[str, str] = {}  # By path, to notice damage.
    model_id: str | None = None
    adopted: bool = False
    source: Origin | None = None
    sensor: Sensor | None = None
    camera: CameraSettings = UNKNOWN_SETTINGS
    display: Display | None = None
    light: LightState | None = None
    registration: str | None = None
    recording: bool = False
    perfusion: BaselineRecord | None = None


class StoredCase:
    def __init__(self, folder: Path, record: CaseRecord) -> None:
        self.folder, self.record = folder, record

    @classmethod
    def new(cls, data: DataFolder, name: str) -> Self:
        """Nothing is on disk until the first `update`."""
        record = CaseRecord(id=new_name(), name=name, started=datetime.now(UTC))
        return cls(data.claim() / "cases" / record.id, record)

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(folder, read_versioned(folder / CASE_FILE, CaseRecord, FORMAT_VERSION, "case file"))

    @classmethod
    def unfinished(cls, data: DataFolder) -> Self | None:
        """The newest case that was never ended. A damaged one is reported to `data`, and passed over."""
        for path in sorted(data.root.glob(f"cases/*/{CASE_FILE}"), reverse=True):
            try:
                if (case := cls.open(path.parent)).record.ended is None:
                    return case
            except InputError as error:
                data.report_damage(error)
        return None

    def update(self, **changes: Any) -> None:
        record = self.record.model_copy(update=changes)
        if record != self.record:
            write_whole(self.folder / CASE_FILE, record.model_dump_json().encode())
            self.record = record


def audit_line(event: dict[str, Any]) -> bytes:
    """The event with the present time, as one line of JSON."""
    stamped = {"format_version": 1, "time": datetime.now(UTC).isoformat(), **event}
    return json.dumps(stamped).encode() + b"\n"


def append_audit(folder: Path, lines: bytes) -> None:
    with (folder / AUDIT_FILE).open("a+b", buffering=0) as file:
        # A full disk may have left half a line.
        file.seek(max(file.tell() - 1, 0))
        file.write((b"" if file.read(1) in (b"", b"\n") else b"\n") + lines)
        os.fsync(file.fileno())
