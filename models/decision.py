"""Probabilities to labels."""

from typing import NamedTuple

import numpy as np
from numba import prange

from ..core import simd
from ..core.parallel import parallel_kernel, shared_range
from ..core.simd import LANES
from ..core.tissue import NO_READING, UNDECIDED

MIN_CONFIDENCE = 0.4
UNFAMILIAR, UNLIKE_HEALTHY = 2, 1  # Values of `doubts`.


class HealthyRule(NamedTuple):
    """Channels are −1 where the model lacks the class."""

    healthy: int = -1
    tumour: int = -1
    shown_from: float = 0.0


def decide(
    probabilities: np.ndarray,
    labels: np.ndarray,
    doubts: np.ndarray | None = None,
    rule: HealthyRule | None = None,
) -> np.ndarray:
    """uint8 (4, rows, columns): the label, the two likeliest tissues, and the first one's probability × 255.

    Without `doubts` nothing is undecided. An unfamiliar pixel has no likeliest tissues. Ties go to the
    lower label.
    """
    rows, _, columns = probabilities.shape
    planes = np.empty((4, rows, columns), np.uint8)
    minimum = 0.0 if doubts is None else MIN_CONFIDENCE
    doubts = np.zeros((rows, columns), np.uint8) if doubts is None else doubts
    _decide(probabilities, labels, doubts, minimum, *(rule or HealthyRule()), planes)
    return planes


@parallel_kernel
def _decide(
    threads: int,
    tickets: np.ndarray,
    probabilities: np.ndarray,
    labels: np.ndarray,
    doubts: np.ndarray,
    min_confidence: float,
    healthy: int,
    tumour: int,
    healthy_from: float,
    planes: np.ndarray,
) -> None:
    rows, classes, columns = probabilities.shape
    for _ in prange(threads):
        for row in shared_range(tickets, rows):
            for column in range(0, columns, LANES):
                best = runner_up = simd.splat(-1.0)
                first = second = simd.splat(NO_READING)  # NaN never beats it.
                for channel in range(classes):
                    value, label = simd.load(probabilities, (row, channel, column)), labels[channel]
                    second = simd.if_less(best, value, first, simd.if_less(runner_up, value, label, second))
                    runner_up = simd.if_less(best, value, best, simd.maximum(value, runner_up))
                    first = simd.if_less(best, value, label, first)
                    best = simd.maximum(value, best)
                shown, doubt = (
                    simd.if_less(best, min_confidence, UNDECIDED, first),
                    simd.load(doubts, (row, column)),
                )
                if healthy >= 0:
                    rival = (
                        simd.load(probabilities, (row, tumour, column)) if tumour >= 0 else simd.splat(0.0)
                    )
                    share = simd.if_less(doubt, UNLIKE_HEALTHY, best / (best + rival), -1.0)
                    # Negative where the pixel is healthy by probability, but not by the rule.
                    offset = first - labels[healthy]
                    margin = simd.if_less(offset * offset, 0.5, share - healthy_from, 0.0)
                    shown = simd.if_less(margin, 0.0, UNDECIDED, shown)
                    if tumour >= 0:
                        second = simd.if_less(margin, 0.0, labels[tumour], second)
                shown = simd.if_less(doubt, UNFAMILIAR, shown, UNDECIDED)
                simd.store(planes, (0, row, column), simd.if_less(best, 0.0, NO_READING, shown))
                simd.store(planes, (1, row, column), simd.if_less(doubt, UNFAMILIAR, first, 0.0))
                simd.store(planes, (2, row, column), simd.if_less(doubt, UNFAMILIAR, second, 0.0))
                confidence = simd.minimum(simd.maximum(best, 0.0), 1.0) * 255.0 + 0.5
                simd.store(planes, (3, row, column), simd.if_less(doubt, UNFAMILIAR, confidence, 0.0))
