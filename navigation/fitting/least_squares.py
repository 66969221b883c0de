"""Many small least-squares problems at once. One by one, SciPy takes seconds for a registration's hundreds."""

from collections.abc import Callable

import numpy as np

_STEP = 1e-6
_ITERATIONS = 40


def minimise(
    residuals: Callable[[np.ndarray], np.ndarray], start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Levenberg–Marquardt from (…, parameters) starts. Returns the solutions and their sums of squares.

    `residuals` takes parameters with any further leading axes, and gives (…, residuals).
    """
    best, identity = start.copy(), np.eye(start.shape[-1])
    nudges = _STEP * identity.reshape(len(identity), *[1] * (start.ndim - 1), -1)
    with np.errstate(all="ignore"):  # A wild step overflows, and is then not taken.
        misses = residuals(best)
        cost, damping = np.square(misses).sum(axis=-1), np.full(start.shape[:-1], 1e-3)
        for _ in range(_ITERATIONS):
            slopes = np.nan_to_num(np.moveaxis(residuals(best + nudges) - misses, 0, -2) / _STEP)
            normal = slopes @ slopes.mT
            normal += identity * (damping[..., None, None] * normal + 1e-6)
            trial = best - np.linalg.solve(normal, slopes @ misses[..., None])[..., 0]
            trial_misses = residuals(trial)
            gain = cost - np.square(trial_misses).sum(axis=-1)
            better = gain > 0
            best[better], misses[better] = trial[better], trial_misses[better]
            cost[better] -= gain[better]
            damping = np.maximum(damping * np.where(better, 0.1, 10), 1e-9)
            if np.all(np.abs(gain) < 1e-3 * cost + 1e-9):
                break
    return best, np.nan_to_num(cost, nan=np.inf)
