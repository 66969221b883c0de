"""One frame's tissue, and how a later frame's differs from it at the same places."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...camera.cube import Cube
from ...camera.wavelengths import describe_bands, same_bands
from ...core.errors import InputError, size_text
from ...core.kernels.parallel import meanwhile
from ...core.layers import PERFUSION_LAYERS, SATURATION_CHANGE, Layers
from ..tracking.motion import Motion
from ..tracking.pose import Pose, nodes
from ..tracking.texture import texture_of
from .blocks import BLOCK_SIDE, PLANES, blocks_of, enlarged, sample_blocks, sliding_blocks, usable_pixels
from .estimator import COORDINATES, estimator_for
from .guards import LightCheck, PerfusionDoubt, is_covered, kinds_of

NO_BLOOD = "the change in blood stays unknown: it needs a band at 930 nm or above"
_SEEK_S = 0.5
_SMOOTHING = np.array([0.25, 0.5, 0.25], np.float32)  # Over blocks, down and across.
_MIN_SIDE = 2 * BLOCK_SIDE


@dataclass(frozen=True, eq=False)
class Change:
    """One frame beside the baseline. With a `doubt`, both layers are NaN everywhere."""

    layers: Layers
    doubt: PerfusionDoubt | None = None
    poses: tuple[Pose, Pose] | None = None  # The baseline's and this frame's, in one view.
    blocks: np.ndarray | None = None  # The (2, rows, columns) that the layers were enlarged from,
    known: np.ndarray | None = None  # and where those are known.
    baseline: str | None = None  # Its identity, where one may replace another.

    @classmethod
    def unknown(
        cls, shape: tuple[int, int], doubt: PerfusionDoubt, poses: tuple[Pose, Pose] | None = None
    ) -> "Change":
        return cls(dict.fromkeys(PERFUSION_LAYERS, np.full(shape, np.nan, np.float32)), doubt, poses)


class Baseline:
    """For one thread. Raises InputError if the cube's bands cannot show perfusion, or it shows no tissue.

    `pose` is the cube's own in the stream that later frames come from. Without it, the cube is looked for there.
    """

    def __init__(self, cube: Cube, pose: Pose | None = None) -> None:
        self._estimator, self.shape, self.wavelengths = (
            estimator_for(cube.wavelengths),
            cube.shape,
            cube.wavelengths,
        )
        if min(cube.shape) < _MIN_SIDE or not cube.spatial:
            least = size_text((_MIN_SIDE, _MIN_SIDE))
            raise InputError(
                f"the baseline is {size_text(cube.shape)} pixels; expected a picture of {least} or more"
            )
        self._table, self._texture = sliding_blocks(cube, self._estimator), texture_of(cube.brightness)
        self._light, self.shows_blood = LightCheck(self._estimator), self._estimator.shows_blood
        self._given = self._found = pose
        self._sought: tuple[object, float] = None, -np.inf  # In which view, and when.
        still = Pose.first(cube.shape)  # This also compiles the kernels, before a live frame waits for them.
        if np.isnan(self.compare(cube, still, still).layers[SATURATION_CHANGE]).all():
            raise InputError("the baseline shows no tissue: it is all glare, drape, or as grey as gauze")

    def follow(self, cube: Cube, motion: Motion) -> Change:
        """The change in the frame whose motion this is."""
        if motion.pose is None or (own := self._pose_in(motion.pose.view, motion)) is None:
            return Change.unknown(cube.shape, PerfusionDoubt.VIEW_LOST)
        if motion.blurred:
            return Change.unknown(cube.shape, PerfusionDoubt.BLURRED, (own, motion.pose))
        return self.compare(cube, own, motion.pose)

    def check_fits(self, cube: Cube) -> None:
        """Raise InputError unless the cube has the baseline's size and bands."""
        if cube.shape != self.shape:
            raise InputError(f"is {size_text(cube.shape)} pixels; the baseline is {size_text(self.shape)}")
        assert self.wavelengths is not None
        if cube.wavelengths is None or not same_bands(cube.wavelengths, self.wavelengths):
            found = "no wavelengths" if cube.wavelengths is None else describe_bands(cube.wavelengths)
            raise InputError(
                f"has {found}; expected those of the baseline, {describe_bands(self.wavelengths)}"
            )

    def compare(self, cube: Cube, own_pose: Pose, pose: Pose) -> Change:
        """The change in a cube that fits, given the baseline's pose and the cube's in one view."""
        usable, estimator = usable_pixels(cube), self._estimator
        before = np.empty((PLANES, *(size // BLOCK_SIDE for size in cube.shape)), np.float32)

        def look_back() -> None:
            sources = own_pose.carry(nodes(cube.shape), pose)
            assert sources is not None
            sample_blocks(self._table, np.ascontiguousarray(sources, np.float64), before)

        with meanwhile(look_back):
            now = blocks_of(cube, usable, estimator)
        kinds = kinds_of(before, now, estimator)
        if (relit := self._light.relit(before, now, kinds)) is None:
            return Change.unknown(cube.shape, PerfusionDoubt.LIGHT_CHANGED, (own_pose, pose))
        known = kinds.tissue & ~(relit | is_covered(before[-1], now[-1], kinds))
        found = estimator.change(*(planes[:-1].reshape(COORDINATES, -1) for planes in (before, now)))
        saturation, blood = blocks = _smoothed(found.reshape(2, *known.shape), known)
        np.clip(saturation, -100, 100, out=saturation)
        blood[:] = np.expm1(np.minimum(blood, 3)) * (100 if self.shows_blood else np.nan)
        layers = dict(zip(PERFUSION_LAYERS, enlarged(blocks, known, usable), strict=True))
        return Change(layers, None, (own_pose, pose), blocks, known)

    def _pose_in(self, view: object, motion: Motion) -> Pose | None:
        if known := next((pose for pose in (self._given, self._found) if pose and pose.view is view), None):
            return known
        if self._sought[0] is view and motion.seconds - self._sought[1] < _SEEK_S:
            return None
        self._found, self._sought = motion.locate(self._texture), (view, motion.seconds)
        return self._found


def _smoothed(planes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Local means of the known blocks. They reach one block beyond those, which enlarging needs."""
    # One filter serves all: a blank row keeps each plane from the next.
    stack = np.zeros((len(planes) + 1, len(known) + 1, known.shape[1]), np.float32)
    np.copyto(stack[:-1, :-1], planes, where=known)
    stack[-1, :-1] = known
    sums = cv2.sepFilter2D(
        stack.reshape(-1, known.shape[1]), -1, _SMOOTHING, _SMOOTHING, borderType=cv2.BORDER_CONSTANT
    )
    sums = sums.reshape(stack.shape)[:, :-1]
    return sums[:-1] / (sums[-1] + 1e-9)
