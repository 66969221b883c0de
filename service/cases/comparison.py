"""Before and after: a snapshot beside the live map."""

from pathlib import Path

import numpy as np

from ...camera.formats.images import read_image
from ...core.errors import InputError
from ...core.tissue import Role, with_role
from ...models.tracking.outline import BeforeAndAfter, EarlierTumour
from ...models.tracking.texture import texture_of
from ..data_folder import DataFolder
from ..faults import ConflictError
from ..live.results import FrameResult, MappedFrame
from .snapshots import read_snapshot

_KEPT = 8


def compare(known: dict[str, EarlierTumour], data: DataFolder, name: str, now: MappedFrame) -> BeforeAndAfter:
    """The named snapshot's tumour in this map. `known` keeps the snapshots that were read."""
    tumour = with_role(Role.CRITICAL, now.result.calibrated_model.model.card.roles)
    if (earlier := known.get(name)) is None:
        if len(known) >= _KEPT:
            known.clear()
        names = {now.map.classes[label] for label in tumour}
        earlier = known[name] = _read(data.find("snapshots", name), now.result, names)
    tracking = now.result.tracking
    if (comparison := tracking and earlier.compare(tracking.motion, now.map.labels, tumour)) is None:
        raise ConflictError("the snapshot's view is not recognised in this picture", "other-view")
    return comparison


def _read(folder: Path, result: FrameResult, tumour: set[str]) -> EarlierTumour:
    """Any white gives the same texture, so the present references serve."""
    snapshot, frame = read_snapshot(folder), read_image(folder / "frame.tif")
    brightness = result.calibrated_model.cube_of(frame).brightness if isinstance(frame, np.ndarray) else None
    if brightness is None or brightness.shape != snapshot.labels.shape:
        raise InputError(f"{folder.name}: its frame does not fit its map")
    labels = [label for label, name in snapshot.record.map.classes.items() if name in tumour]
    return EarlierTumour(texture_of(brightness), np.isin(snapshot.labels, labels))
