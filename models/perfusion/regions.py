"""The change in small regions that move with the tissue, now and over time."""

from typing import NamedTuple

import numpy as np

from .baseline import Change
from .blocks import BLOCK_SIDE

Place = tuple[float, float]  # Row and column in the baseline's picture.
MAX_REGIONS = 4
REGION_SIDE = 3 * BLOCK_SIDE  # Cube pixels.
_MIN_KNOWN = 3  # Of a region's nine blocks.
_INTERVAL_S, _GAP_S = 0.5, 2.0
_MAX_SAMPLES = 600


def on_baseline(change: Change) -> np.ndarray | None:
    """The change's blocks, moved to where their tissue lay in the baseline. None if nothing is known."""
    if change.blocks is None or change.known is None or change.poses is None:
        return None
    own, later = change.poses
    return own.warp(np.dstack(tuple(np.where(change.known, change.blocks, np.nan))), later)


def region_mean(blocks: list[np.ndarray | None], place: Place) -> np.ndarray:
    """(samples, 2): the change in saturation and in blood around a place. NaN where most of it is unknown."""
    top, left = (int((at + 0.5) // BLOCK_SIDE) - 1 for at in place)
    window = np.full((len(blocks), 9, 2), np.nan, np.float32)
    for values, sample in zip(window, blocks, strict=True):
        if sample is not None and min(top, left) >= -1:
            found = sample[max(top, 0) : top + 3, max(left, 0) : left + 3].reshape(-1, 2)
            values[: len(found)] = found
    counts = np.isfinite(window).sum(axis=1)
    return np.nansum(window, axis=1) / np.where(counts >= _MIN_KNOWN, counts, np.nan)


class Sample(NamedTuple):
    seconds: float  # Since the baseline.
    blocks: np.ndarray | None  # On the baseline's grid. None marks a gap.


class History:
    """The whole field twice a second, so that a region that is chosen late has its curve from the start.

    Older samples are thinned, which bounds the memory. One thread adds, and any may read `samples`.
    """

    def __init__(self) -> None:
        self.samples: list[Sample] = []

    def add(self, seconds: float, change: Change) -> None:
        samples, last = self.samples, self.samples[-1].seconds if self.samples else -np.inf
        if seconds - last < _INTERVAL_S:
            return
        if samples and seconds - last > _GAP_S:
            samples = [*samples, Sample(last + _INTERVAL_S, None)]
        if len(samples) >= _MAX_SAMPLES:
            samples = _thinned(samples)
        blocks = on_baseline(change)
        self.samples = [*samples, Sample(seconds, None if blocks is None else blocks.astype(np.float16))]


def _thinned(samples: list[Sample]) -> list[Sample]:
    """The older half as one sample for each equal stretch of time. A stretch with a gap stays a gap."""
    older, newer = samples[: len(samples) // 2], samples[len(samples) // 2 :]
    stretch, kept = (newer[0].seconds - older[0].seconds) / (len(older) // 2), {}
    for sample in older:
        if (number := (sample.seconds - older[0].seconds) // stretch) not in kept or sample.blocks is None:
            kept[number] = sample
    return [*kept.values(), *newer]
