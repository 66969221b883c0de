"""The stored cases, and what each holds."""

import contextlib
import shutil
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, Field

from ...camera.recording.format import SUFFIX
from ...core.errors import InputError
from ...core.files import sync, visible_files
from ..cases.record import CASE_FILE, StoredCase
from ..cases.snapshots import SnapshotRecord, read_record
from ..data_folder import DataFolder
from ..faults import ConflictError, NotFoundError
from .labels import LabelledFrame, labelled_frames

OUTSIDE = "outside"  # Stands for the data folder itself, where things made outside a case go.


class CaseEntry(BaseModel):
    id: str = Field(description=f"`{OUTSIDE}` stands for all that was made outside a case.")
    name: str = ""
    started: datetime | None = None
    ended: datetime | None = None
    damaged: bool = Field(
        default=False, description="Its own record cannot be read, but its files may be sound."
    )


class CasePage(BaseModel):
    total: int
    cases: list[CaseEntry]


class StoredRecording(BaseModel):
    name: str
    case: str | None
    started: datetime | None
    bytes: int

    @classmethod
    def of(cls, path: Path) -> "StoredRecording":
        case = path.parents[1].name if (path.parents[1] / CASE_FILE).exists() else None
        return cls(name=path.stem, case=case, started=_time_in(path.stem), bytes=path.stat().st_size)


class CaseContents(CaseEntry):
    recordings: list[StoredRecording]
    snapshots: list[SnapshotRecord]
    labelled_frames: list[LabelledFrame]


def case_page(data: DataFolder, offset: int, limit: int) -> CasePage:
    """The newest first, after the entry for what lies outside any case."""
    folders = sorted((path.parent for path in data.root.glob(f"cases/[!.]*/{CASE_FILE}")), reverse=True)
    if any((data.root / kind).exists() for kind in ("recordings", "snapshots", "labels")):
        folders.insert(0, data.root)
    return CasePage(
        total=len(folders), cases=[entry_of(data, folder) for folder in folders[offset : offset + limit]]
    )


def folder_of(data: DataFolder, case: str) -> Path:
    """`case` must be a safe name."""
    folder = data.root if case == OUTSIDE else data.root / "cases" / case
    if case != OUTSIDE and not (folder / CASE_FILE).exists():
        raise NotFoundError("there is no such case")
    return folder


def entry_of(data: DataFolder, folder: Path) -> CaseEntry:
    if folder == data.root:
        return CaseEntry(id=OUTSIDE)
    try:
        record = StoredCase.open(folder).record
    except InputError as error:
        data.report_damage(error)
        return CaseEntry(id=folder.name, started=_time_in(folder.name), damaged=True)
    return CaseEntry(id=folder.name, name=record.name, started=record.started, ended=record.ended)


def contents_of(data: DataFolder, folder: Path) -> CaseContents:
    """Each kind in the order that it was made. A damaged item is reported to `data`, and left out."""
    snapshots = []
    for path in (folder / "snapshots").glob("[!.]*"):
        try:
            snapshots.append(read_record(path))
        except InputError as error:
            data.report_damage(error)
    return CaseContents(
        **vars(entry_of(data, folder)),
        recordings=[StoredRecording.of(path) for path in visible_files(folder / "recordings", f"*{SUFFIX}")],
        snapshots=sorted(snapshots, key=lambda record: record.captured),
        labelled_frames=labelled_frames(folder, data.report_damage),
    )


def delete_case(data: DataFolder, folder: Path, in_force: str | None) -> None:
    """It leaves the archive in one step, so a crash cannot leave half a case."""
    if folder == data.root or folder.name == in_force:
        raise ConflictError("only a case that has ended can be deleted")
    data.claim()
    folder.rename(folder.with_name(f".deleted-{folder.name}"))
    sync(folder.parent)
    for leftover in folder.parent.glob(".deleted-*"):
        shutil.rmtree(leftover)
    data.damaged[:] = [message for message in data.damaged if folder.name not in message]


def _time_in(name: str) -> datetime | None:
    """Of a name from `new_name`."""
    with contextlib.suppress(ValueError):
        return datetime.strptime(name[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    return None
