"""How a case sets, stores and restores its perfusion baseline, and chooses regions in it."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from ...camera.formats.arrays import tiff_bytes
from ...camera.formats.images import read_image
from ...core.errors import InputError, size_text
from ...core.files import content_id, write_whole
from ...models.perfusion.guards import PerfusionDoubt
from ...models.perfusion.regions import MAX_REGIONS
from ..faults import ConflictError
from ..live.perfusion import BaselineRecord, PerfusionWatch
from ..live.results import FrameResult


def new_baseline(folder: Path, result: FrameResult, earlier: PerfusionWatch | None) -> PerfusionWatch:
    """From a frame that had a map, which it saves in the case's folder. Regions stay on their tissue."""
    frame, calibration = result.frame, result.calibrated_model.calibration
    if result.withheld:
        raise ConflictError(
            f"there can be no baseline now: {result.withheld.message}", result.withheld.reason
        )
    assert calibration
    assert result.tracking
    if result.pose is None:
        raise ConflictError(
            "a baseline needs tissue that can be tracked: uncover it, and focus", PerfusionDoubt.VIEW_LOST
        )
    if result.tracking.motion.blurred:
        raise ConflictError(PerfusionDoubt.BLURRED.advice, PerfusionDoubt.BLURRED)
    record = BaselineRecord(
        frame=frame.number,
        frame_id=content_id(frame.pixels.tobytes()),
        taken=datetime.now(UTC) - timedelta(seconds=result.age),
        source=frame.origin,
        calibration=calibration.id,
        regions=earlier.regions_in(result.perfusion) if earlier else {},
    )
    watch = PerfusionWatch(record, frame.pixels)
    watch.prepare(result.calibrated_model, result.pose)
    write_whole(_frame_file(folder, record), tiff_bytes(frame.pixels))
    return watch


def restored_baseline(
    folder: Path, record: BaselineRecord | None, lose: Callable[[InputError], None]
) -> PerfusionWatch | None:
    """`lose` is told if its frame is damaged."""
    if record is None:
        return None
    try:
        pixels = read_image(path := _frame_file(folder, record))
        if not isinstance(pixels, np.ndarray) or content_id(pixels.tobytes()) != record.frame_id:
            raise InputError(f"{path}: the perfusion baseline is damaged")
    except InputError as error:
        return lose(error)
    return PerfusionWatch(record, pixels)


def add_region(watch: PerfusionWatch, result: FrameResult, row: int, column: int) -> None:
    """Around this pixel of that frame. It takes the lowest free number."""
    change, regions = result.perfusion, watch.record.regions
    if len(regions) >= MAX_REGIONS:
        raise ConflictError(f"there are {MAX_REGIONS} regions already; remove one first")
    if change is None or change.baseline != watch.record.frame_id:
        raise ConflictError(f"frame {result.frame.number} was not compared with the present baseline")
    if change.poses is None:
        assert change.doubt
        raise ConflictError(change.doubt.advice, change.doubt)
    (own, later), point = change.poses, np.array([[row, column]], float)
    if not later.contains(point).all():
        raise InputError(f"the point ({row}, {column}) lies outside the {size_text(later.shape)} picture")
    if not own.contains(place := own.to_frame(later.to_tissue(point))).all():
        raise ConflictError("that place was not in view at the baseline")
    number = min(set(range(1, MAX_REGIONS + 1)) - set(regions))
    watch.set_regions(regions | {number: (float(place[0, 0]), float(place[0, 1]))})


def _frame_file(folder: Path, record: BaselineRecord) -> Path:
    return folder / "perfusion" / f"baseline-{record.frame_id}.tif"
