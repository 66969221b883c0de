"""A second estimate for large changes, which are not linear and cannot take saturation beyond 0–100%.

A small network gives each spectrum a saturation of its own. That is too noisy and too dependent on the camera to be
shown, but the difference of two errs in other ways than the linear estimate does, so their mean is better than either.
"""

from typing import NamedTuple, Self

import numpy as np

from ...core.kernels import simd
from ...core.kernels.parallel import kernel

_UNITS, _ROUNDS = 12, 25
_LARGE = (
    0.05  # Of the first coordinate's change, some 25 points. There the network has half of its full share.
)


class SecondOpinion(NamedTuple):
    hidden: np.ndarray  # (coordinates + 1, units), the biases last.
    output: np.ndarray  # (units,)

    @classmethod
    def fitted(cls, coordinates: np.ndarray, saturation: np.ndarray) -> Self:
        """To (coordinates, samples) and their saturation from 0 to 1, by damped Gauss–Newton steps."""
        mean, scale = coordinates.mean(axis=1), 1 / (coordinates.std(axis=1) + 1e-6)
        inputs = np.c_[(coordinates.T - mean) * scale, np.ones(len(saturation))].astype(np.float32)
        hidden = np.random.default_rng(0).normal(0, 0.3, (inputs.shape[1], _UNITS)).astype(np.float32)
        output = np.zeros(_UNITS, np.float32)
        for done in range(_ROUNDS):
            sums = inputs @ hidden
            squash = 1 / np.sqrt(1 + sums * sums)
            slopes = np.c_[
                sums * squash, (inputs[..., None] * (squash**3 * output)[:, None]).reshape(len(sums), -1)
            ]
            damping = (1 + 30 * 0.8**done) * np.eye(slopes.shape[1])
            step = np.linalg.solve(
                slopes.T @ slopes + damping, slopes.T @ (saturation - 0.5 - sums * squash @ output)
            )
            output += step[:_UNITS]
            hidden += step[_UNITS:].reshape(hidden.shape)
        weights = hidden[:-1] * scale[:, None]
        return cls(np.vstack([weights, hidden[-1] - mean @ weights]).astype(np.float32), output)

    def temper(self, before: np.ndarray, after: np.ndarray, points: np.ndarray) -> None:
        """Move the changes in `points` up to half way to its own. The others are (coordinates, places)."""
        _temper(before, after, self.hidden, self.output, points)


@kernel
def _temper(
    before: np.ndarray, after: np.ndarray, hidden: np.ndarray, output: np.ndarray, points: np.ndarray
) -> None:
    for place in range(0, len(points), simd.LANES):
        own = simd.splat(0.0)
        for coordinates, sign in ((before, -100.0), (after, 100.0)):
            saturation = simd.splat(0.5)
            for unit in range(_UNITS):
                total = simd.splat(hidden[-1, unit])
                for axis in range(len(coordinates)):
                    total = simd.multiply_add(
                        simd.load(coordinates, (axis, place)), hidden[axis, unit], total
                    )
                saturation += total * output[unit] / simd.sqrt(total * total + 1.0)
            own += simd.minimum(simd.maximum(saturation, 0.0), 1.0) * sign
        step, linear = (
            simd.load(after, (0, place)) - simd.load(before, (0, place)),
            simd.load(points, (place,)),
        )
        simd.store(points, (place,), linear + (own - linear) * 0.5 * step * step / (step * step + _LARGE**2))
