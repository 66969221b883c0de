"""The change in perfusion between files, arrays, or the frames of a recording."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from ..camera.picture import colour_picture
from ..camera.recording.format import SUFFIX
from ..camera.recording.reader import Recording
from ..core.errors import InputError, naming, size_text
from ..core.files import write_whole
from ..core.layers import BLOOD_CHANGE, SATURATION_CHANGE
from ..models.maps.colours import png_bytes, stamped
from ..models.perfusion.baseline import NO_BLOOD, Baseline, Change
from ..models.perfusion.figure import perfusion_figure
from ..models.perfusion.guards import PerfusionDoubt
from ..models.perfusion.regions import on_baseline, region_mean
from ..models.tracking.motion import Motion
from ..models.tracking.pose import Pose
from .cubes import Camera, Cube, FilePath, Image, naming_file
from .export import recorded_cube, save_layers

_APART_S = 0.5  # What the tracking is told of images that have no time.
_UNTRACKABLE = (
    "the baseline has no pattern to track, so each pixel is compared with itself: nothing may have moved"
)


@dataclass(frozen=True, eq=False, repr=False)
class PerfusionChange:
    """One image beside the baseline, on that image's grid."""

    cube: Cube
    _change: Change
    seconds: float | None = None  # Since its recording's first frame.

    @property
    def saturation(self) -> np.ndarray:
        """float32 (rows, columns): the change in oxygen saturation in percentage points, NaN where unknown."""
        return self._change.layers[SATURATION_CHANGE]

    @property
    def blood(self) -> np.ndarray:
        """float32 (rows, columns): the change in blood content, in percent of the baseline's."""
        return self._change.layers[BLOOD_CHANGE]

    @property
    def reason(self) -> str | None:
        """Why nothing at all is known, if so."""
        return self._change.doubt and self._change.doubt.advice

    def region(self, row: float, column: float) -> tuple[float, float]:
        """Both changes in the 12×12 pixels around this place of the baseline, wherever that tissue lies now."""
        if not (0 <= row < self.cube.shape[0] and 0 <= column < self.cube.shape[1]):
            raise InputError(
                f"the point ({row}, {column}) lies outside the {size_text(self.cube.shape)} picture"
            )
        saturation, blood = region_mean([on_baseline(self._change)], (row, column))[0].tolist()
        return saturation, blood

    def figure(self) -> np.ndarray:
        """uint8 (height, width, 3) RGB: the picture, and both layers with their scales."""
        picture, calibration = colour_picture(self.cube), self.cube.calibration
        simulated = calibration and calibration.white.conditions.simulated
        return perfusion_figure(stamped(picture, "SIMULATED") if simulated else picture, self._change.layers)

    def save(self, folder: FilePath, stem: str, *, figure: bool = True) -> None:
        """Write `<stem>.saturation-change.npy`, `<stem>.blood-change.npy` and `<stem>.perfusion.png`."""
        save_layers(Path(folder), stem, self._change.layers)
        if figure:
            write_whole(Path(folder) / f"{stem}.perfusion.png", self._repr_png_(), durable=False)

    def __repr__(self) -> str:
        if not (known := self.saturation[np.isfinite(self.saturation)]).size:
            return f"nothing is known: {self.reason or 'no tissue of the baseline is in view'}"
        low, middle, high = np.rint(np.percentile(known, [5, 50, 95])).astype(int).tolist()
        return (
            f"{known.size / self.saturation.size:.0%} of the picture is known; saturation {middle:+} points "
            f"(5th to 95th percentile {low:+} to {high:+})"
        )

    def _repr_png_(self) -> bytes:
        return png_bytes(self.figure())


class PerfusionBaseline:
    """A frame, a cube or a recording's frame `at` so many seconds, from which changes are measured.

    Raw frames need a `camera`; a recording brings its own. With `still`, nothing is tracked.
    """

    def __init__(
        self, image: Image, *, camera: Camera | None = None, at: float = 0.0, still: bool = False
    ) -> None:
        self._camera = camera or Camera()
        if is_recording(image):
            found = next((cube for _, cube in _recorded(Path(str(image)), at, 1)), None)
            if found is None:
                raise InputError(f"{image}: holds no frame with references from {at:g} s on")
            self.cube = found
        elif at:
            raise InputError("--at chooses a frame of a recording, and the baseline is none")
        else:
            self.cube = self._camera.cube(image)
        self._motion = Motion() if still else Motion().follow(self.cube.brightness, 0).keeping_view()
        with naming_file(image):
            self._baseline = Baseline(self.cube, self._motion.pose)
        self._still = still
        self.notes = [_UNTRACKABLE] * (self._motion.pose is None and not still)
        self.notes += [NO_BLOOD] * (not self._baseline.shows_blood)

    def compare(self, image: Image) -> PerfusionChange:
        """The change in one frame or cube."""
        cube = self._camera.cube(image)
        with naming_file(image):
            return self._follow(cube, self._motion, _APART_S)[0]

    def follow(self, path: FilePath, *, every: int = 1) -> Iterator[PerfusionChange]:
        """The change in each frame of a recording or each page of a file, or in one in `every`.

        Frames that are damaged, or had no references that fit, are left out.
        """
        motion, path = self._motion, Path(path)
        pages = ((None, page) for page in self._camera.reader.read_all(path))
        frames = _recorded(path, 0, every) if is_recording(path) else itertools.islice(pages, 0, None, every)
        for count, (seconds, image) in enumerate(frames, 1):
            with naming(path):
                change, motion = self._follow(self._camera.cube(image), motion, _APART_S * count, seconds)
            yield change

    def _follow(
        self, cube: Cube, motion: Motion, clock: float, seconds: float | None = None
    ) -> tuple[PerfusionChange, Motion]:
        self._baseline.check_fits(cube)
        if cube.calibration and self.cube.calibration and cube.calibration.id != self.cube.calibration.id:
            change = Change.unknown(cube.shape, PerfusionDoubt.OTHER_REFERENCES)
        elif self._motion.pose:
            # Twice, as a lone image has moved further than a stream's next frame.
            motion = motion.follow(cube.brightness, clock).follow(cube.brightness, clock)
            change = self._baseline.follow(cube, motion)
        elif self._still or Motion().follow(cube.brightness, 0).pose is None:
            change = self._baseline.compare(cube, *[Pose.first(cube.shape)] * 2)
        else:
            change = Change.unknown(cube.shape, PerfusionDoubt.VIEW_LOST)
        return PerfusionChange(cube, change, seconds), motion


def is_recording(image: Image) -> bool:
    return isinstance(image, str | PathLike) and Path(image).suffix.lower() == SUFFIX


def _recorded(path: Path, start_s: float, every: int) -> Iterator[tuple[float, Cube]]:
    with Recording(path) as recording:
        seconds = recording.frame_seconds
        for index in range(int(np.searchsorted(seconds, start_s)), len(seconds), every):
            if cube := recorded_cube(recording, index):
                yield float(seconds[index]), cube
