"""The camera that explains point pairs, and the other cameras that could.

The others come from fitting again to pairs and priors that are shaken by their own uncertainty (randomised
maximum likelihood; Oliver, He and Reynolds 1996). Unlike a covariance matrix, they include a mirrored twin.
"""

import contextlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.errors import InputError
from ..camera import Camera, Lens
from ..coordinates import lengths
from ..surface import Plane
from .least_squares import minimise
from .views import FlatView, PerspectiveView, View, rotations

DRAWS = 200
MAX_RESIDUAL_MM = 2.0
POINTER_NOISE_MM = 0.3  # Along each axis, as optical trackers have it.
_NOISE_WEIGHT = 2  # That figure counts for as much as one pair's misses do.
_FLAT_MM = 0.5
_MIN_SPREAD = 0.05  # Of the picture's shorter side.
_FALSE_ACCUSATIONS = 0.002
_CLEAR_ODDS = 200
_TWIN_DEGREES, _TWIN_SHARE = 20, 0.02

_TWIN_REFUSAL = (
    "the pairs lie too near one plane to tell which way the camera is tilted, so a mirrored view fits too; "
    "add a pair well above or below the others, such as the top of the cortex or the cavity's floor"
)


class Pairs(NamedTuple):
    pixels: np.ndarray  # (n, 2)
    points: np.ndarray  # (n, 3)


class BadPairError(InputError):
    """One pair is wrong, and the others agree."""


@dataclass(frozen=True, eq=False)
class CameraFit:
    view: View
    plane: Plane
    pairs: Pairs

    @property
    def flat(self) -> bool:
        return isinstance(self.view, FlatView)

    @cached_property
    def camera(self) -> Camera:
        return self.view.camera(self._best[0], self.plane)

    @cached_property
    def misses(self) -> np.ndarray:
        """Each pair's distance from its pixel's ray, or from its pixel's place on the plane, in mm."""
        sideways = lengths(self._offsets(self._best[0]))
        return np.hypot(sideways, self._points[:, 2]) if self.flat else sideways

    @property
    def residual(self) -> float:
        return float(np.sqrt(np.mean(self.misses**2)))

    @cached_property
    def has_twin(self) -> bool:
        """Whether the camera may as well be tilted quite another way."""
        forward = rotations(np.r_[self._best[0][None], self._draws][:, :3])[:, 2]
        return bool(np.mean(forward[1:] @ forward[0] < np.cos(np.radians(_TWIN_DEGREES))) > _TWIN_SHARE)

    def pixel_errors(self, points: np.ndarray) -> np.ndarray:
        """(DRAWS, n, 2): how far down and across from `camera`'s pixel the others see (n, 3) points."""
        local = self.plane.local(points)
        shifts = self.view.see(self._draws, local) - self.view.see(self._best[0], local)
        return (shifts * self.view.lens.focal_px)[..., ::-1]

    def check(self) -> None:
        """Refuse pairs that disagree. One is named only if leaving out no other would do."""
        count, (best, cost) = len(self._points), self._best
        # Each fit leaves one pair out, and starts afresh: a gross error may have led the whole fit astray.
        starts = np.r_[self.view.rivals(best), self._starts][:, None].repeat(count, axis=1)
        without, costs = self._solve(starts, weights=1 - np.eye(count)[..., None])
        spare = 2 * (count - 1) - self.view.freedom
        scatter, freedom = costs + _NOISE_WEIGHT * POINTER_NOISE_MM**2, _NOISE_WEIGHT + spare
        worst, next_worst = np.argsort(costs)[:2]
        miss = float(lengths(self._offsets(without[worst]))[worst])
        # An F-test with two degrees of freedom, for the worst of `count`.
        chance = count * (1 + max(cost - costs[worst], 0) / scatter[worst]) ** (-freedom / 2)
        stands_out = spare >= 0 and chance < _FALSE_ACCUSATIONS and miss > MAX_RESIDUAL_MM
        clear = freedom / 2 * np.log(scatter[next_worst] / scatter[worst]) > np.log(_CLEAR_ODDS)
        if stands_out and clear and spare > 0:
            raise BadPairError(
                f"pair {worst + 1} misses by {miss:.1f} mm, while the others agree; touch it again or leave it out"
            )
        if (stands_out and miss > 2 * MAX_RESIDUAL_MM) or not self._fits_roughly():
            raise InputError(
                f"the pairs disagree, with a residual of {self.residual:.1f} mm, and do not show which one is "
                "wrong; are two swapped? Touch them again, or add more"
            )
        _ = self.camera  # Refuses a view that no camera has.

    def _fits_roughly(self) -> bool:
        return self.residual <= MAX_RESIDUAL_MM and self.misses.max() <= 2 * MAX_RESIDUAL_MM

    @cached_property
    def _points(self) -> np.ndarray:
        return self.plane.local(self.pairs.points)

    @cached_property
    def _slopes(self) -> np.ndarray:
        return self.view.lens.slopes(self.pairs.pixels)

    @cached_property
    def _mm_per_slope(self) -> float:
        affine = np.linalg.lstsq(self._points[:, :2], self._slopes - self._slopes.mean(axis=0))[0]
        return float(1 / np.linalg.norm(affine, 2))

    @cached_property
    def _starts(self) -> np.ndarray:
        return self.view.starts(self._points, self._slopes)

    @cached_property
    def _best(self) -> tuple[np.ndarray, float]:
        (parameters,), (cost,) = self._solve(self._starts[:, None])
        return parameters, cost

    @cached_property
    def _draws(self) -> np.ndarray:
        random, (best, cost), count = np.random.default_rng(0), self._best, len(self._points)
        freedom = _NOISE_WEIGHT + max(2 * count - self.view.freedom, 0)
        noise = np.sqrt((cost + _NOISE_WEIGHT * POINTER_NOISE_MM**2) / random.chisquare(freedom, DRAWS))
        return self._solve(
            self.view.rivals(best)[:, None].repeat(DRAWS, axis=1),
            shakes=noise[:, None, None] * random.standard_normal((DRAWS, count, 2)),
            prior_shakes=random.standard_normal((DRAWS, self.view.priors)),
        )[0]

    def _offsets(self, parameters: np.ndarray) -> np.ndarray:
        return (self.view.see(parameters, self._points) - self._slopes) * self._mm_per_slope

    def _solve(
        self,
        starts: np.ndarray,
        weights: np.ndarray | float = 1,
        shakes: np.ndarray | float = 0,
        prior_shakes: np.ndarray | float = 0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """From (starts, problems, parameters): each problem's best solution, and its cost in mm²."""

        def residuals(parameters: np.ndarray) -> np.ndarray:
            offsets = (self._offsets(parameters) + shakes) * weights
            surprise = (self.view.surprise(parameters) + prior_shakes) * POINTER_NOISE_MM
            return np.concatenate([offsets.reshape(*parameters.shape[:-1], -1), surprise], axis=-1)

        solutions, costs = minimise(residuals, starts)
        chosen = costs.argmin(axis=0), np.arange(costs.shape[1])
        return solutions[chosen], costs[chosen]


def fit_camera(pairs: Pairs, shape: tuple[int, int], lens: Lens | None, *, allow_flat: bool) -> CameraFit:
    """`allow_flat` accepts a view of the pairs' plane alone, if they do not tell where the camera is."""
    if np.any((pairs.pixels < -0.5) | (pairs.pixels > np.array(shape) - 0.5)):
        raise InputError(f"a pixel lies outside the picture of {shape[0]} rows and {shape[1]} columns")
    plane = _facing_away(Plane.through(pairs.points), pairs)
    local, known = plane.local(pairs.points), lens or Lens.nominal(shape)
    if _weakest_spread(pairs.pixels) < _MIN_SPREAD * min(shape) / 2 or _weakest_spread(local[:, :2]) < 0.5:
        raise InputError(
            "the points lie too near one line; expected four spread over the picture, no three in a row"
        )
    flat = CameraFit(FlatView(known, lens is not None), plane, pairs)
    if allow_flat and np.sum(local[:, 2] ** 2) <= (len(local) - 3) * _FLAT_MM**2:
        flat.check()
        return flat
    fit = CameraFit(PerspectiveView(known, lens is not None), plane, pairs)
    try:
        fit.check()
        if fit.has_twin:
            raise InputError(_TWIN_REFUSAL)
    except InputError as refusal:
        if allow_flat and not isinstance(refusal, BadPairError):
            with contextlib.suppress(InputError):
                flat.check()
                return flat
        raise
    return fit


def _facing_away(plane: Plane, pairs: Pairs) -> Plane:
    """With its normal pointing away from the camera, so that a view's twin is a change of two signs."""
    affine = np.linalg.lstsq(plane.local(pairs.points)[:, :2], pairs.pixels - pairs.pixels.mean(axis=0))[0]
    return plane if np.linalg.det(affine) < 0 else Plane(plane.origin, plane.axes * [[1], [-1], [-1]])


def _weakest_spread(points: np.ndarray) -> float:
    """The least spread across any line, with any one point left out."""
    others = (np.delete(points, number, axis=0) for number in range(len(points)))
    return min(
        float(np.linalg.svd(rest - rest.mean(axis=0), compute_uv=False)[-1] / np.sqrt(len(rest)))
        for rest in others
    )
