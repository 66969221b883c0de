"""A stored recording, frame by frame, as it was shown."""

import threading
import time
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from ...camera.frame import Frame, Origin
from ...camera.recording.format import SUFFIX
from ...camera.recording.reader import Recording
from ...core.errors import InputError
from ...core.layers import PERFUSION_LAYERS, Layers, among
from ...models.maps.mapping import DEFAULT, Display
from ...models.model import Model
from ...models.recorded import recorded_model
from ..data_folder import DataFolder
from ..faults import NotFoundError
from .labels import labelled_frames


class Mark(BaseModel):
    kind: Literal["teaching", "alarm", "labelled"]
    index: int
    text: str


class RecordedFrame(NamedTuple):
    frame: Frame  # With its calibration only if that fits it.
    origin: Origin  # What it was when it was recorded.
    folder: Path  # Of the case that holds the recording.
    display: Display = DEFAULT
    model: Model | None = None  # With `labels`, if a map was shown.
    labels: np.ndarray | None = None
    reason: str | None = None  # Why none was.
    perfusion: Layers | None = None


class Playback:
    """Keeps the last recording open, because scrubbing asks for many of its frames."""

    def __init__(self, data: DataFolder) -> None:
        self._data, self._lock = data, threading.RLock()
        self._open: Recording | None = None
        self._model = lru_cache(2)(recorded_model)

    def recording(self, name: str) -> Recording:
        with self._lock:
            if self._open is None or self._open.path.stem != name or not self._open.path.exists():
                self.close()
                self._open = Recording(self._data.find("recordings", name, SUFFIX))
            self._open.refresh()
            return self._open

    def frame(self, name: str, index: int) -> RecordedFrame:
        with self._lock:
            recording = self.recording(name)
            if index >= len(recording):
                raise NotFoundError(f"the recording has {len(recording)} frames")
            (header, pixels), (shown, labels) = (
                recording.frame(index),
                recording.map_of(index) or (None, None),
            )
            calibration = recording.calibration(shown.calibration if shown else header.calibration)
            reason = None if calibration else "this frame was recorded without references"
            try:
                if calibration:
                    calibration.check_settings(header.settings)
            except InputError as error:
                calibration, reason = None, str(error)
            frame = Frame(
                pixels,
                header.number,
                time.monotonic(),
                header.captured_ns,
                Origin.REPLAY,
                header.settings,
                calibration,
                header.case,
            )
            recorded = RecordedFrame(frame, header.origin, recording.path.parents[1])
            if shown is None or reason:
                return recorded._replace(reason=reason or "no map was made of this frame")
            recorded = recorded._replace(display=Display(**shown.display))
            if shown.withheld:
                return recorded._replace(reason=f"its map was withheld: {shown.withheld}")
            perfusion = among(PERFUSION_LAYERS, recording.layers_of(index))
            return recorded._replace(
                model=self._model(recording, shown.model), labels=labels, perfusion=perfusion
            )

    def marks(self, name: str) -> list[Mark]:
        """Where the operator taught, an alarm was raised, or a frame has been labelled, in order."""
        with self._lock:
            recording, marks = self.recording(name), []
            seconds = recording.frame_seconds
            for event in recording.events() if len(recording) else ():
                index = min(
                    int(np.searchsorted(seconds, (event["time_ns"] - recording.start_ns) / 1e9)),
                    len(seconds) - 1,
                )
                if event["type"] == "alarm":
                    marks.append(Mark(kind="alarm", index=index, text=event["message"]))
                elif event["type"] in ("points taught", "point undone", "points cleared"):
                    tissues = ", ".join(dict.fromkeys(point["tissue"] for point in event.get("points", ())))
                    marks.append(
                        Mark(
                            kind="teaching",
                            index=index,
                            text=f"taught {tissues}" if tissues else event["type"],
                        )
                    )
            for frame in labelled_frames(recording.path.parents[1], self._data.report_damage):
                if frame.recording == name and (index := recording.index_of(frame.frame)) is not None:
                    marks.append(Mark(kind="labelled", index=index, text=f"labelled by {frame.labelled_by}"))
            return sorted(marks, key=lambda mark: mark.index)

    def close(self) -> None:
        with self._lock:
            if self._open:
                self._open.close()
            self._open = None
