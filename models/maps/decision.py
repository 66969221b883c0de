"""Probabilities to labels."""

from typing import NamedTuple, Self

import numpy as np

from ...core.kernels import simd
from ...core.kernels.gpu import Array, empty_on_same_device, to_host
from ...core.kernels.parallel import inlined
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
from ...core.layers import CONFIDENCE, FIRST, LABELS, SECOND, Layers
from ...core.tissue import NO_READING, UNDECIDED, Role, Roles

MIN_CONFIDENCE = 0.4
_UNUSED = np.zeros((1, 1), np.float32)


class Thresholds(NamedTuple):
    """float32 (classes,), by channel."""

    rival_share: np.ndarray  # The rival's highest probability, as a share of its own. Negative: never shown.
    harmless: np.ndarray  # 1 or 0.
    critical: np.ndarray

    @classmethod
    def of(cls, labels: list[int], roles: Roles, minimum_odds: dict[int, float]) -> Self:
        return cls(
            np.array([1 / minimum_odds.get(label, -1) for label in labels], np.float32),
            *(
                np.array([roles.get(label) == role for label in labels], np.float32)
                for role in (Role.HARMLESS, Role.CRITICAL)
            ),
        )


class DecisionRule(NamedTuple):
    """The planes are (rows, columns) of 1 or 0. With the labels alone, nothing is undecided."""

    labels: np.ndarray  # uint8, by channel.
    abstaining: bool = False
    familiar: Array = _UNUSED
    may_be_harmless: Array = _UNUSED
    thresholds: Thresholds = Thresholds(_UNUSED[0], _UNUSED[0], _UNUSED[0])


def odds_of_likeliest(probabilities: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """(pixels,) odds of each pixel's likeliest class against its rival, from (pixels, classes) probabilities."""
    ranked = np.sort(probabilities, axis=1)
    harmless = thresholds.harmless[probabilities.argmax(axis=1)] > 0
    rival = np.where(harmless, (probabilities * thresholds.critical).max(axis=1), ranked[:, -2])
    return ranked[:, -1] / np.maximum(rival, 1e-30)


def decide(probabilities: Array, rule: DecisionRule) -> Layers:
    """The label, the two likeliest tissues and the confidence, from (rows, classes, columns) probabilities.

    An unfamiliar pixel has no likeliest tissues. Ties go to the lower label.
    """
    planes = empty_planes(probabilities)
    _decide(probabilities.shape, probabilities, rule, planes, tile=len(rule.labels))
    return layers_of(planes)


def empty_planes(probabilities: Array) -> Array:
    """Room for what `store_decision` writes."""
    rows, _, columns = probabilities.shape
    return empty_on_same_device(probabilities, (4, rows, columns), np.uint8)


def layers_of(planes: Array) -> Layers:
    return dict(zip((LABELS, FIRST, SECOND, CONFIDENCE), to_host(planes), strict=True))


@inlined
def store_decision(
    row: int, column: int, probabilities: np.ndarray, rule: DecisionRule, planes: Array
) -> None:
    """From a tile of probabilities."""
    labels, (rival_shares, harmless, critical) = rule.labels, rule.thresholds
    best = runner_up = simd.splat(-1.0)
    first = second = simd.splat(NO_READING)  # NaN never beats it.
    for channel in range(len(labels)):
        value, label = simd.load(probabilities, (channel,)), labels[channel]
        second = simd.if_less(best, value, first, simd.if_less(runner_up, value, label, second))
        runner_up = simd.if_less(best, value, best, simd.maximum(value, runner_up))
        first = simd.if_less(best, value, label, first)
        best = simd.maximum(value, best)
    shown, known = first, simd.splat(1.0)
    if rule.abstaining:
        share = is_harmless = threat_label = simd.splat(0.0)
        threat = simd.splat(-1.0)  # The likeliest critical class's probability.
        for channel in range(len(labels)):
            offset = first - labels[channel]
            share = simd.if_less(offset * offset, 0.5, rival_shares[channel], share)
            is_harmless = simd.if_less(offset * offset, 0.5, harmless[channel], is_harmless)
            if critical[channel]:
                value = simd.load(probabilities, (channel,))
                threat_label = simd.if_less(threat, value, labels[channel], threat_label)
                threat = simd.maximum(value, threat)
        vetoed = is_harmless * (1.0 - simd.load(rule.may_be_harmless, (row, column)))
        rival = simd.if_less(0.0, is_harmless, simd.maximum(threat, 0.0), runner_up)
        margin = simd.if_less(0.0, vetoed, -1.0, best * share - rival)
        known = simd.load(rule.familiar, (row, column))
        shown = simd.if_less(margin, 0.0, UNDECIDED, first)
        shown = simd.if_less(best * known, MIN_CONFIDENCE, UNDECIDED, shown)
        # What looks harmless but is not shown so is undecided against the critical class.
        second = simd.if_less(margin * is_harmless * threat_label, 0.0, threat_label, second)
    simd.store(planes, (0, row, column), simd.if_less(best, 0.0, NO_READING, shown))
    simd.store(planes, (1, row, column), first * known)
    simd.store(planes, (2, row, column), second * known)
    simd.store(planes, (3, row, column), (simd.minimum(simd.maximum(best, 0.0), 1.0) * 255.0 + 0.5) * known)


@PixelKernel
def _decide(
    row: int, column: int, tiles: Tiles, probabilities: Array, rule: DecisionRule, planes: Array
) -> None:
    simd.load_tile(probabilities, row, column, tiles[0])
    store_decision(row, column, tiles[0], rule, planes)
