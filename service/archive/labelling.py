"""Frames that are being labelled: one for each client."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np

from ...camera.cube import Cube
from ...core.errors import InputError
from ...models.teaching.labelling import Region, Stroke, label_map
from ..cases.case import Case, CaseStatus
from ..data_folder import DataFolder, new_name
from ..faults import ConflictError
from . import labels as stored
from .labels import LabelRecord

MAX_REGIONS = 200
_MAX_DRAFTS = 16
_saving = threading.Lock()


@dataclass(eq=False)
class Draft:
    """One frame's regions. They are saved into `folder`, that of the case which holds the frame."""

    data: DataFolder
    folder: Path
    cube: Cube
    record: LabelRecord
    first_case: Path | None  # In which the frame was first taken. None: its patient is unknown.
    revision: datetime | None = None  # When the labels that it started from were saved.
    open_case: Case | None = None  # It ends with this one.

    def __post_init__(self) -> None:
        self.set_regions(self.record.regions)

    @classmethod
    def reopened(cls, data: DataFolder, folder: Path, name: str) -> Self:
        record, cube = stored.read_labels(folder, name), stored.read_labelled_cube(folder, name)
        return cls(data, folder, cube, record, None if record.other_patient else folder, record.saved)

    @classmethod
    def of_frame(
        cls, data: DataFolder, folder: Path, cube: Cube, first_case: Path | None, **origin: object
    ) -> Self:
        """A frame that has labels already opens with them."""
        fields = {
            "labelled_by": "",
            "saved": datetime.now(UTC),
            "regions": [],
            "other_patient": first_case != folder,
        }
        draft = cls(
            data, folder, cube, LabelRecord.model_validate(fields | origin | {"name": new_name()}), first_case
        )
        return cls.reopened(data, folder, earlier.name) if (earlier := draft._on_disk()) else draft

    def set_regions(self, regions: Sequence[Region | Stroke]) -> None:
        if len(regions) > MAX_REGIONS:
            raise InputError(f"a frame takes at most {MAX_REGIONS} regions and strokes")
        classes = stored.known_classes(self.data.root, filter(None, (region.tissue for region in regions)))
        self.labels: np.ndarray = label_map(self.cube, regions, classes)
        self.classes, self.record = classes, self.record.model_copy(update={"regions": list(regions)})

    def save(self, labelled_by: str, patient: str | None, replaces: datetime | None) -> None:
        """Replace the frame's earlier labels, unless they have changed since `replaces` or since it was opened."""
        with _saving:
            self.data.claim()
            if not self.folder.exists():
                raise ConflictError("the case has been deleted")
            self.set_regions(self.record.regions)  # Another screen may have taken a new class's label.
            if not self.labels.any():
                raise ConflictError("nothing is labelled yet")
            earlier = self._on_disk()
            if earlier and earlier.saved != (replaces or self.revision):
                raise ConflictError(
                    f"{earlier.labelled_by} has saved other labels for this frame since", "labels-changed"
                )
            patient = patient or self.record.patient
            if self.record.other_patient and not patient:
                if self.first_case is None:
                    raise InputError("this frame was not taken in a case, so give the patient ID")
                patient = stored.patient_of(self.first_case, self.data.report_damage)
            changes = {"labelled_by": labelled_by, "patient": patient, "saved": datetime.now(UTC)}
            record = self.record.model_copy(
                update=changes
                | {"name": (earlier or self.record).name, "format_version": stored.FORMAT_VERSION}
            )
            stored.write_labels(
                self.folder, record, self.cube, self.labels, self.classes, self.data.report_damage
            )
            self.record, self.revision = record, record.saved

    def _on_disk(self) -> stored.LabelledFrame | None:
        """A live frame's number comes again after a restart, so only a recording's frames are known by it."""
        ours = self.record
        found = (
            frame
            for frame in reversed(stored.labelled_frames(self.folder, self.data.report_damage))
            if frame.name == ours.name
            or (ours.recording and (frame.recording, frame.frame) == (ours.recording, ours.frame))
        )
        return next(found, None)


class Drafts:
    def __init__(self) -> None:
        self._drafts: OrderedDict[Hashable, Draft] = OrderedDict()
        self._lock = threading.Lock()

    def put(self, client: Hashable, draft: Draft) -> None:
        with self._lock:
            self._drafts[client] = draft
            self._drafts.move_to_end(client)
            if len(self._drafts) > _MAX_DRAFTS:
                self._drafts.popitem(last=False)

    def of(self, client: Hashable) -> Draft:
        draft = self._drafts.get(client)
        if (
            draft is None
            or (draft.open_case and draft.open_case.status == CaseStatus.ENDED)
            or not draft.folder.exists()
        ):
            raise ConflictError("no frame is being labelled", "not-labelling")
        return draft
