"""A case is one operation: a folder with its recordings, snapshots, teaching, labels and audit trail."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from ...core.files import read_versioned, write_whole
from ..data_folder import DataFolder, new_name

FORMAT_VERSION = 1
CASE_FILE, AUDIT_FILE = "case.json", "audit.jsonl"


class CaseRecord(BaseModel):
    """The name stands here alone: never in a path, a log or a recording."""

    format_version: int = FORMAT_VERSION
    id: str
    name: str
    started: datetime
    ended: datetime | None = None
    model: str | None = None
    references: dict[str, str] = {}  # White and dark, relative to the case's folder.


class Case:
    def __init__(self, folder: Path, record: CaseRecord) -> None:
        self.folder, self.record = folder, record

    @classmethod
    def create(cls, data: DataFolder, name: str) -> Self:
        record = CaseRecord(id=new_name(), name=name, started=datetime.now(UTC))
        case = cls(data.claim() / "cases" / record.id, record)
        case.update()
        return case

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(folder, read_versioned(folder / CASE_FILE, CaseRecord, FORMAT_VERSION, "case file"))

    @classmethod
    def unfinished(cls, data: DataFolder) -> Self | None:
        """The newest case that was never ended."""
        cases = (
            cls.open(path.parent) for path in sorted(data.root.glob(f"cases/*/{CASE_FILE}"), reverse=True)
        )
        return next((case for case in cases if case.record.ended is None), None)

    def update(self, **changes: Any) -> None:
        record = self.record.model_copy(update=changes)
        write_whole(self.folder / CASE_FILE, record.model_dump_json(indent=2).encode())
        self.record = record


def append_audit(folder: Path, event: dict[str, Any]) -> None:
    """One JSON object a line."""
    line = json.dumps({"format_version": FORMAT_VERSION, "time": datetime.now(UTC).isoformat(), **event})
    with (folder / AUDIT_FILE).open("a+b", buffering=0) as file:
        # A full disk may have left half a line.
        file.seek(max(file.tell() - 1, 0))
        file.write((b"" if file.read(1) in (b"", b"\n") else b"\n") + line.encode() + b"\n")
        os.fsync(file.fileno())
