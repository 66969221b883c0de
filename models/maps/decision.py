"""Probabilities to labels."""

from typing import NamedTuple

import numpy as np

from ...core.kernels import simd
from ...core.kernels.gpu import Array, empty_on_same_device, to_host
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
from ...core.layers import CONFIDENCE, FIRST, LABELS, SECOND, Layers
from ...core.tissue import NO_READING, UNDECIDED

MIN_CONFIDENCE = 0.4
_UNUSED = np.zeros((1, 1), np.float32)


class HealthyRule(NamedTuple):
    """Channels are −1 where the model lacks the class."""

    healthy: int = -1
    tumour: int = -1
    shown_from: float = 0.0


class AbstentionMasks(NamedTuple):
    """The planes are (rows, columns) of 1 or 0."""

    familiar: Array
    rule: HealthyRule
    may_be_healthy: Array


def decide(probabilities: Array, labels: np.ndarray, masks: AbstentionMasks | None = None) -> Layers:
    """The label, the two likeliest tissues and the confidence, from (rows, classes, columns) probabilities.

    Without `masks` nothing is undecided. An unfamiliar pixel has no likeliest tissues. Ties go to the
    lower label.
    """
    rows, _, columns = probabilities.shape
    planes = empty_on_same_device(probabilities, (4, rows, columns), np.uint8)
    familiar, rule, may_be_healthy = masks or AbstentionMasks(_UNUSED, HealthyRule(), _UNUSED)
    _decide(
        (rows, columns), probabilities, labels, masks is not None, familiar, *rule, may_be_healthy, planes
    )
    return dict(zip((LABELS, FIRST, SECOND, CONFIDENCE), to_host(planes), strict=True))


@PixelKernel
def _decide(
    row: int,
    column: int,
    _: Tiles,
    probabilities: Array,
    labels: Array,
    abstaining: bool,
    familiar: Array,
    healthy: int,
    tumour: int,
    healthy_from: float,
    may_be_healthy: Array,
    planes: Array,
) -> None:
    best = runner_up = simd.splat(-1.0)
    first = second = simd.splat(NO_READING)  # NaN never beats it.
    for channel in range(len(labels)):
        value, label = simd.load(probabilities, (row, channel, column)), labels[channel]
        second = simd.if_less(best, value, first, simd.if_less(runner_up, value, label, second))
        runner_up = simd.if_less(best, value, best, simd.maximum(value, runner_up))
        first = simd.if_less(best, value, label, first)
        best = simd.maximum(value, best)
    shown, known = first, simd.splat(1.0)
    if abstaining:
        known = simd.load(familiar, (row, column))
        shown = simd.if_less(best * known, MIN_CONFIDENCE, UNDECIDED, first)
    if healthy >= 0:
        rival = simd.load(probabilities, (row, tumour, column)) if tumour >= 0 else 1.0 - best
        share = simd.if_less(0.0, simd.load(may_be_healthy, (row, column)), best / (best + rival), -1.0)
        # Negative where the pixel is healthy by probability, but not by the rule.
        offset = first - labels[healthy]
        margin = simd.if_less(offset * offset, 0.5, share - healthy_from, 0.0)
        shown = simd.if_less(margin, 0.0, UNDECIDED, shown)
        if tumour >= 0:
            second = simd.if_less(margin, 0.0, labels[tumour], second)
    simd.store(planes, (0, row, column), simd.if_less(best, 0.0, NO_READING, shown))
    simd.store(planes, (1, row, column), first * known)
    simd.store(planes, (2, row, column), second * known)
    simd.store(planes, (3, row, column), (simd.minimum(simd.maximum(best, 0.0), 1.0) * 255.0 + 0.5) * known)
