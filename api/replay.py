"""Recomputing a recording's maps, and comparing them with what was shown."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..camera.frame import Origin
from ..camera.recording.format import METHOD, CalibrationNames, MapHeader
from ..camera.recording.reader import DamageError, Recording
from ..core.choices import Device
from ..core.errors import InputError, validated
from ..core.files import write_json, write_whole
from ..core.tissue import label_names
from ..models.engines.compute import Compute
from ..models.maps.colours import colour_map, png_bytes, stamped
from ..models.maps.mapping import CalibratedModel, Display, TissueMap, map_on
from ..models.model import Model
from ..models.recorded import recorded_model
from ..models.tracking.follower import HELD, withheld


class Recomputed(NamedTuple):
    header: MapHeader
    recorded: np.ndarray
    recorded_classes: dict[int, str]
    map: TissueMap | None  # None if its frame, model or references are lost.
    after_loss: bool  # Its smoothing over time had to start anew, so only agreement means anything.


class _Stored(NamedTuple):
    header: MapHeader
    labels: np.ndarray
    pixels: np.ndarray | None
    held: np.ndarray | None


def _read_map(recording: Recording, index: int) -> _Stored | None:
    stored = None
    with contextlib.suppress(DamageError):
        stored = _Stored(*recording.map(index), None, None)
        if (frame := recording.index_of(stored.header.frame)) is not None:
            stored = stored._replace(
                pixels=recording.frame(frame)[1], held=recording.layers_of(frame).get(HELD.name)
            )
    return stored


def _stored_maps(recording: Recording) -> Iterator[_Stored]:
    """Those that are intact, read one ahead."""
    with ThreadPoolExecutor(1) as reader:
        coming = None
        for index in range(recording.map_count + 1):
            stored = coming and coming.result()
            coming = reader.submit(_read_map, recording, index) if index < recording.map_count else None
            if stored:
                yield stored


def recompute(recording: Recording, model: Model | None = None) -> Iterator[Recomputed]:
    """Each recorded map, again: under its own model or under `model`, and on its own device if that is here."""
    original = lru_cache(2)(lambda name: recorded_model(recording, name))

    @lru_cache(2)
    def calibrated_model(name: str, calibration: CalibrationNames) -> CalibratedModel:
        for label, tissue in (model or original(name)).card.classes.items():
            if (recorded := original(name).card.classes.get(label, tissue)) != tissue:
                raise InputError(
                    f"the new model's label {label} is {tissue}; in the recording it is {recorded}"
                )
        return CalibratedModel(model or original(name), recording.calibration(calibration))

    last_frame, state, after_loss, gpu_if_any = None, None, False, cache(lambda: Compute(Device.AUTO).device)
    for header, labels, pixels, held in _stored_maps(recording):
        used = None
        with contextlib.suppress(DamageError):
            used = calibrated_model(header.model, header.calibration)
        if used is None or pixels is None:
            yield Recomputed(header, labels, {}, None, after_loss=True)
            continue
        if header.previous is None or header.previous != last_frame:
            state, after_loss = None, header.previous is not None and model is None
        shifts = None if header.shifts is None else np.array(header.shifts).astype(np.int16)
        result = map_on(
            gpu_if_any() if header.device == Device.CUDA else Device.CPU,
            used,
            pixels,
            validated(Display, header.display),
            state and state.shifted(shifts),
        )
        last_frame, state = header.frame, result.temporal_state
        # What tracking held back rests on the whole case, and on the recorded model: it is not made again.
        if held is not None and model is None and held.shape == result.labels.shape:
            result = withheld(result, (held > 0).view(np.uint8), used.model.card.roles)
        yield Recomputed(header, labels, original(header.model).card.classes, result, after_loss)


class Comparison:
    """How the recomputed maps differ from the recorded ones. Its memory hardly grows with their number."""

    def __init__(self) -> None:
        self.frames = self.unverifiable = self.other_device = self.pixels = 0
        self.earlier_method = self.later_method = 0  # Maps that another release made in another way.
        self.differing: list[tuple[int, int]] = []  # Frame number and pixels.
        self.changes: Counter[str] = Counter()
        self.where: np.ndarray | None = None  # Per pixel, in how many frames it differs.
        self.worst: Recomputed | None = None
        self._worst_count = 0

    def add(self, item: Recomputed) -> None:
        """Count one more map in."""
        self.earlier_method += item.header.method < METHOD
        self.later_method += item.header.method > METHOD
        if item.map is None or (item.after_loss and not np.array_equal(item.map.labels, item.recorded)):
            self.unverifiable += 1
            return
        self.frames += 1
        self.other_device += item.map.device != item.header.device
        self.pixels += item.recorded.size
        differs = item.map.labels != item.recorded
        if not (count := int(np.count_nonzero(differs))):
            return
        self.differing.append((item.header.frame, count))
        if count > self._worst_count:
            self.worst, self._worst_count = item, count
        if self.where is None or self.where.shape != differs.shape:
            self.where = np.zeros(differs.shape, np.int64)
        self.where += differs
        before, after = label_names(item.map.classes | item.recorded_classes), label_names(item.map.classes)
        pairs = np.bincount(item.recorded[differs].astype(np.uint16) << 8 | item.map.labels[differs])
        for pair in np.flatnonzero(pairs).tolist():
            self.changes[f"{before.get(pair >> 8, pair >> 8)} to {after[pair & 255]}"] += int(pairs[pair])

    def write(self, folder: Path, facts: dict[str, Any]) -> None:
        """replay.json and, if anything differs, where.png and worst.png (recorded beside recomputed)."""
        pixels = sum(count for _, count in self.differing)
        figures = {
            "frames": self.frames,
            "frames_differing": len(self.differing),
            "frames_unverifiable": self.unverifiable,
            "frames_on_another_device": self.other_device,
            "frames_by_earlier_method": self.earlier_method,
            "frames_by_later_method": self.later_method,
            "pixels_differing": pixels,
            "share_differing": pixels / max(self.pixels, 1),
            "changes": dict(self.changes.most_common()),
            "worst_frame": self.worst and self.worst.header.frame,
            "differing": [{"frame": frame, "pixels": count} for frame, count in self.differing],
        }
        write_json(folder / "replay.json", {"format_version": 1} | facts | figures)
        for name in ("where.png", "worst.png"):
            (folder / name).unlink(missing_ok=True)
        if self.worst and self.worst.map and self.where is not None:
            classes = self.worst.map.classes
            pair = [
                colour_map(self.worst.recorded, classes | self.worst.recorded_classes),
                colour_map(self.worst.map.labels, classes),
            ]
            write_whole(folder / "worst.png", png_bytes(stamped(np.hstack(pair), Origin.REPLAY)))
            write_whole(
                folder / "where.png", png_bytes(np.ceil(255 * self.where / self.frames).astype(np.uint8))
            )
