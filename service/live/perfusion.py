"""A case's perfusion baseline, as the live pipeline follows it."""

import contextlib
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

import numpy as np
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, FiniteFloat

from ...camera.cube import Cube
from ...camera.frame import Frame, Origin
from ...core.errors import InputError
from ...models.maps.mapping import CalibratedModel
from ...models.perfusion.baseline import Baseline, Change
from ...models.perfusion.guards import PerfusionDoubt
from ...models.perfusion.regions import MAX_REGIONS, History, Place
from ...models.tracking.motion import Motion
from ...models.tracking.pose import Pose

Regions = Annotated[dict[int, tuple[FiniteFloat, FiniteFloat]], Field(max_length=MAX_REGIONS)]


class BaselineRecord(BaseModel):
    """All that a case stores of its baseline, beside the raw frame."""

    model_config = ConfigDict(frozen=True)

    frame: int
    frame_id: str = Field(pattern=r"^[0-9a-f]+$")  # It names the file, and shows damage.
    taken: AwareDatetime
    source: Origin
    calibration: str
    regions: Regions = {}  # By their number from 1, in the baseline's picture.


class PerfusionWatch:
    """Only the worker thread calls `follow`, and only control actions change the regions."""

    def __init__(self, record: BaselineRecord, pixels: np.ndarray) -> None:
        self.record, self.pixels, self.history = record, pixels, History()
        self._start = time.monotonic() - (datetime.now(UTC) - record.taken).total_seconds()
        self._prepared: tuple[bytes, Baseline | None] = b"", None

    def prepare(self, calibrated_model: CalibratedModel, pose: Pose | None = None) -> None:
        """For this model's bands. Raises InputError if they cannot show perfusion."""
        cube = calibrated_model.cube_of(self.pixels)
        self._prepared = _bands(cube), None
        self._prepared = _bands(cube), Baseline(cube, pose)

    def follow(self, frame: Frame, calibrated_model: CalibratedModel, cube: Cube, motion: Motion) -> Change:
        """The change in a frame, from its aligned cube."""
        calibration = calibrated_model.calibration
        if frame.origin != self.record.source:
            change = Change.unknown(cube.shape, PerfusionDoubt.OTHER_SOURCE)
        elif calibration is None or calibration.id != self.record.calibration:
            change = Change.unknown(cube.shape, PerfusionDoubt.OTHER_REFERENCES)
        else:
            if self._prepared[0] != _bands(cube):
                with contextlib.suppress(InputError):
                    self.prepare(calibrated_model)
            baseline = self._prepared[1]
            change = (
                baseline.follow(cube, motion)
                if baseline
                else Change.unknown(cube.shape, PerfusionDoubt.UNFIT_BANDS)
            )
        self.history.add(self.seconds_at(frame.arrived), change)
        return replace(change, baseline=self.record.frame_id)

    @property
    def shows_blood(self) -> bool:
        """False if the model's bands leave that layer unknown."""
        return (baseline := self._prepared[1]) is None or baseline.shows_blood

    def seconds_at(self, moment: float) -> float:
        """Since the baseline, at this time.monotonic()."""
        return moment - self._start

    def set_regions(self, regions: dict[int, Place]) -> None:
        self.record = self.record.model_copy(update={"regions": regions})

    def regions_in(self, change: Change | None) -> dict[int, Place]:
        """Where the regions lie in that change's frame. Empty if that is not known."""
        regions = self.record.regions
        if not (regions and change and change.poses and change.baseline == self.record.frame_id):
            return {}
        own, later = change.poses
        places = later.to_frame(own.to_tissue(np.array([*regions.values()])))
        return {number: (row, column) for number, (row, column) in zip(regions, places.tolist(), strict=True)}


def _bands(cube: Cube) -> bytes:
    assert cube.wavelengths is not None
    return cube.wavelengths.tobytes()
