"""What each place was shown as. The same surface cannot turn from tumour into healthy tissue, nor back.

If the map says that it has, one of the two maps is wrong, so the place is undecided.
"""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from ...core.layers import FIRST
from ...core.tissue import NO_READING, UNDECIDED, Role, Roles, with_role
from ..maps.mapping import TissueMap
from .motion import Sample
from .pose import Pose, blank_chart
from .texture import STEP, closed, enlarged, grown, has_returned, is_replaced, wide

# What a place may be shown as. One that was never seen has neither flag.
_SEEN, MAY_BE_HARMLESS, MAY_BE_CRITICAL = 1, 2, 4
_OPEN = _SEEN | MAY_BE_HARMLESS | MAY_BE_CRITICAL
_NEAR = np.ones((5, 5), np.uint8)


@dataclass(frozen=True, eq=False)
class _Surface:
    """Two charts."""

    texture: np.ndarray
    flags: np.ndarray


@dataclass(frozen=True, eq=False)
class PlaceMemory:
    """The first surface of each place, and the one that lies there now. Never changed."""

    first: _Surface
    latest: _Surface
    sample: Sample

    @classmethod
    def of(cls, tissue_map: TissueMap, roles: Roles, sample: Sample, held: np.ndarray | None = None) -> Self:
        """From the map of the frame `sample`. Places in the mask `held` may not be harmless, whatever it shows."""
        pose, flags = sample.pose, _flags(tissue_map, roles)
        if held is not None:
            flags[held] = _SEEN | MAY_BE_CRITICAL
        surface = _Surface(
            pose.write(blank_chart(pose.shape, STEP, np.float32), sample.texture, ~np.isnan(sample.texture)),
            pose.write(blank_chart(pose.shape, 1, np.uint8), flags, flags > 0),
        )
        return cls(surface, surface, sample)

    def allowed(self, pose: Pose) -> np.ndarray:
        """uint8 (rows, columns) of MAY_BE_HARMLESS and MAY_BE_CRITICAL, as bits."""
        flags = pose.read(self.latest.flags)
        return flags | (~flags & _SEEN) * np.uint8(MAY_BE_CRITICAL)

    def updated(self, tissue_map: TissueMap, roles: Roles, sample: Sample, *, trusted: bool) -> Self:
        """With the surfaces that have returned and, if the map is `trusted`, with new ones and new places."""
        (texture, pose, _), first, latest = sample, self.first, self.latest
        if latest.texture is not first.texture:
            back = has_returned(pose.read(first.texture), pose.read(latest.texture), texture)
            latest = _Surface(
                pose.copy(latest.texture, first.texture, back),
                pose.copy(latest.flags, first.flags, enlarged(back, pose.shape)),
            )
        if trusted:
            known = pose.read(latest.texture)
            new = closed(wide(is_replaced(known, texture)))
            unseen = (pose.read(latest.flags) == 0) & (tissue_map.labels != NO_READING)
            if new.any():
                # Gauze must not wipe out what lies under it.
                cortex = needs(tissue_map.layers[FIRST], roles)[STEP - 1 :: STEP, STEP - 1 :: STEP] > 0
                new &= self.sample.is_steady(texture, pose) & wide(grown(cortex))
                new &= closed(is_replaced(pose.read(first.texture), texture))
            if new.any() or unseen.any():
                flags = _flags(tissue_map, roles)
                both = _Surface(
                    pose.write(latest.texture, texture, new | _newly_in_view(known)),
                    pose.write(latest.flags, flags, (enlarged(new, pose.shape) | unseen) & (flags > 0)),
                )
                first, latest = (both if latest is first and not new.any() else _filled(first, both)), both
        return replace(self, first=first, latest=latest, sample=sample)


def needs(labels: np.ndarray, roles: Roles) -> np.ndarray:
    """uint8 (rows, columns): the flag that each pixel's label needs, or 0."""
    table = np.zeros(256, np.uint8)
    table[with_role(Role.HARMLESS, roles)], table[with_role(Role.CRITICAL, roles)] = (
        MAY_BE_HARMLESS,
        MAY_BE_CRITICAL,
    )
    return cv2.LUT(labels, table)


def _newly_in_view(known: np.ndarray) -> np.ndarray:
    return wide(np.isnan(known))


def _filled(first: _Surface, latest: _Surface) -> _Surface:
    """The first surface, with the places that only the latest has seen."""
    return _Surface(
        np.where(np.isnan(first.texture), latest.texture, first.texture),
        cv2.copyTo(first.flags, first.flags, latest.flags.copy()),
    )


def _flags(tissue_map: TissueMap, roles: Roles) -> np.ndarray:
    labels, needed = tissue_map.labels, needs(tissue_map.labels, roles)
    harmless, critical = needed == MAY_BE_HARMLESS, needed == MAY_BE_CRITICAL
    unread, undecided = labels == NO_READING, labels == UNDECIDED
    # The pose is not exact, so a vessel's rim is free, and so is a lone unfamiliar pixel: one frame's noise.
    lone = (cv2.boxFilter(undecided.view(np.uint8), -1, (3, 3), normalize=False) <= 2) & (
        tissue_map.layers[FIRST] == 0
    )
    # Under a glint lies what lies around it. Far from any reading, that is left for a later frame to show.
    undecided &= ~lone
    free = _near(harmless) & ~_near(critical) & ~undecided & ~(unread & _near(undecided))
    flags = np.where(_near(~unread), np.uint8(_SEEN | MAY_BE_CRITICAL), np.uint8(0))
    candidates = np.bitwise_or(*(needs(candidate, roles) for candidate in tissue_map.candidates))
    flags[undecided & (candidates & MAY_BE_HARMLESS > 0)] = (
        _SEEN  # Drift must not settle the question either way.
    )
    flags[free], flags[harmless] = _OPEN, _SEEN | MAY_BE_HARMLESS
    return flags


def _near(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _NEAR).view(bool)
