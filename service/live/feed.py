"""The live stream: a source, the newest frame, the newest result, and whether that is fresh."""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ...camera.frame import Frame, Origin
from ...camera.sources.base import Source, SourceFault
from ...models.engines.compute import Compute
from ..faults import ConflictError
from ..telemetry import Telemetry
from . import guards
from .config import PipelineConfig
from .guards import Withheld
from .kept import Holder, KeptFrame, KeptFrames
from .pipeline import Pipeline
from .results import FrameResult, MappedFrame
from .worker import Worker

MIN_STALE_S, MAX_STALE_S, STALE_PERIODS = 0.5, 2.0, 3
_READ_S = 0.05
logger = logging.getLogger(__name__)


class LiveFeed:
    """Any thread may call it."""

    def __init__(self, config: PipelineConfig, compute: Compute, telemetry: Telemetry) -> None:
        self.config = config
        self.source: Source | None = None
        self.newest: FrameResult | None = None
        self.last_frame: Frame | None = None
        self.listeners: list[Callable[[], None]] = []
        self.attended = 0.0  # When someone last asked for a frame or a map, by time.monotonic().
        self.pipeline = Pipeline(compute)
        self._telemetry = telemetry
        self._fault: str | None = None
        self._valid_from = 0.0
        self._kept = KeptFrames()
        self._published: deque[float] = deque(maxlen=30)
        self._taps: list[Callable[[Frame], None]] = []
        self._capture: tuple[threading.Thread, threading.Event] | None = None
        self.worker = Worker(self._process)

    def switch(self, source: Source | None) -> None:
        """Close the present source, and start reading this one."""
        if self._capture:
            self._capture[1].set()
            self._capture[0].join()
        self.source, self._capture, self._fault = source, None, None
        self.forget()
        if source:
            stop = threading.Event()
            self._capture = (
                threading.Thread(target=self._read_all, args=(source, stop), name="capture", daemon=True),
                stop,
            )
            self._capture[0].start()

    def put_into_force(self, config: PipelineConfig) -> None:
        """The next frame uses it. If it bars maps, those made so far go at once."""
        if config is not self.config:
            self.config = config
            if guards.standing(config, self.source and self.source.origin):
                self.forget()

    def forget(self) -> None:
        """Nothing taken before now is shown or used again."""
        self._valid_from, self.newest = time.monotonic(), None
        self._kept.clear()
        self.notify()

    def release_held(self) -> None:
        self._kept.release_held()

    def close(self) -> None:
        self.switch(None)
        self.worker.close()

    def notify(self) -> None:
        for listener in self.listeners:
            listener()

    @property
    def stale_s(self) -> float:
        period = self.source.frame_period if self.source else None
        return min(max(MIN_STALE_S, STALE_PERIODS * (period or 0)), MAX_STALE_S)

    @property
    def rate(self) -> float:
        times = list(self._published)
        return (
            (len(times) - 1) / (times[-1] - times[0])
            if len(times) > 1 and times[-1] > times[0] and self.fresh()
            else 0.0
        )

    def fresh(self) -> FrameResult | None:
        result = self.newest
        return (
            result
            if result
            and result.frame.arrived >= self._valid_from
            and result.age <= self.stale_s
            and not self._fault
            else None
        )

    def watched(self) -> FrameResult | None:
        """As `fresh`, for a client whose asking shows that the operation is attended."""
        self.attended = time.monotonic()
        return self.fresh()

    def withheld(self, result: FrameResult | None) -> Withheld | None:
        """Why there is no map, given what `fresh` returned."""
        if result and result.map:
            return None
        standing = guards.standing(self.config, self.source.origin) if self.source else None
        return standing or (result and result.withheld) or self.silence()

    def silence(self) -> Withheld:
        """Why there is no fresh result."""
        frame = self.newest and self.last_frame
        arriving = frame and time.monotonic() - frame.arrived <= self.stale_s
        return guards.without_result(self.source, self._fault, arriving=arriving)

    def mapped(self) -> MappedFrame:
        """The fresh map. Raises UnavailableError with the reason if there is none."""
        result = self.watched()
        if result is None or result.map is None:
            raise (self.withheld(result) or self.silence()).refusal()
        return MappedFrame(result, result.map)

    def seen(self, number: int | None) -> FrameResult:
        """A recent or held frame, without its cube and map; or else the newest, which may lack its map."""
        if number is not None:
            return self.kept(number).result
        if (newest := self.watched()) is None:
            raise self.silence().refusal()
        return newest

    def kept(self, number: int) -> KeptFrame:
        self.attended, kept = time.monotonic(), self._kept.find(number)
        if kept is None or kept.result.frame.arrived < self._valid_from:
            raise ConflictError(
                f"frame {number} is no longer kept; hold a frame first to take your time over it",
                "frame-gone",
            )
        return kept

    def hold(self, number: int | None, holder: Holder) -> FrameResult:
        kept = self.kept(self.seen(None).frame.number if number is None else number)
        if not self._kept.hold(kept, holder):
            raise ConflictError("too many screens hold frames already")
        return kept.result

    def keep(self, result: FrameResult) -> None:
        """Hold a frame for the service's own use."""
        self._kept.hold(KeptFrame.of(result), Holder("the service"))

    @contextlib.contextmanager
    def tapped(self, tap: Callable[[Frame], None]) -> Iterator[None]:
        """`tap` sees every frame, on the capture thread."""
        self._taps = [*self._taps, tap]
        try:
            yield
        finally:
            self._taps = [other for other in self._taps if other is not tap]

    def _read_all(self, source: Source, stop: threading.Event) -> None:
        first_number = self.last_frame.number + 1 if self.last_frame else 1
        with contextlib.closing(source):
            while not stop.is_set():
                try:
                    if frame := source.read(_READ_S):
                        self._accept(replace(frame, number=first_number + frame.number))
                except Exception as error:
                    if not isinstance(error, SourceFault):
                        logger.exception("the source failed")
                        stop.wait(0.5)
                    self._fault, self._valid_from = str(error), time.monotonic()
                    self.notify()

    def _accept(self, frame: Frame) -> None:
        before, self.last_frame = self.last_frame, frame
        self._telemetry.frames.inc()
        if recorder := (config := self.config).recorder:
            recorder.add_frame(frame, frame.calibration or config.calibrated_model.calibration)
        if frame.origin == Origin.LIVE and before and _repeats(before.pixels, frame.pixels):
            raise SourceFault("the camera sends the same frame again and again")
        self._fault = None
        for tap in self._taps:
            tap(frame)
        self.worker.offer(frame)

    def _process(self, frame: Frame) -> None:
        result = self.pipeline.process(frame, self.config, self.stale_s)
        self._kept.add(result)
        self.newest = result
        self._published.append(time.monotonic())
        self.notify()
        if result.map:
            self._telemetry.maps.inc()
            self._telemetry.latency.observe(result.age)


def _repeats(before: np.ndarray, after: np.ndarray) -> bool:
    """A working sensor's noise never repeats, unless every pixel is clipped."""
    return (
        np.array_equal(before[len(before) // 2], after[len(after) // 2])
        and np.array_equal(before, after)
        and after.min() < after.max()
    )
