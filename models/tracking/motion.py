"""The one motion estimate of each frame.

A frame is fitted to a chart of the view, never to the frame before it, so errors do not add up. Where the
surface changes, the chart learns the new one; when the first one shows again, that takes its place back.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .alignment import Features, Fit, align, features_of, search
from .pose import Matches, Pose, blank_chart
from .texture import (
    OTHER_SURFACE,
    SAME_SURFACE,
    STEP,
    difference,
    has_returned,
    is_patterned,
    is_sharp,
    texture_of,
    wide,
)

_BLURRED, _SHARPER = 0.87, 1.35
_SUDDEN_LOSS = 0.7  # Of the last frame's recognised share. A turn leaves its centre in place.
_PLAINLY_FOUND = 0.8
_SEARCH_S = 0.25
_REFRESH_S = 1.0
_SETTLE_S = 3.0
_GIVE_UP_S = 1.0
_FORGET_S = 30.0


@dataclass(frozen=True, eq=False)
class Atlas:
    """Two charts of one view's texture."""

    first: np.ndarray
    latest: np.ndarray

    @cached_property
    def features(self) -> Features:
        return features_of(self.latest)


class Sample(NamedTuple):
    texture: np.ndarray
    pose: Pose
    seconds: float

    def is_steady(self, texture: np.ndarray, pose: Pose) -> np.ndarray:
        """Where a later frame shows the same surface."""
        return difference(pose.warp(self.texture, self.pose), texture) < SAME_SURFACE


class _View(NamedTuple):
    atlas: Atlas
    fit: Fit  # The last that held.
    found: float  # When that was, in seconds.
    refreshed: float
    sample: Sample  # A surface enters the chart if it was there then, too.
    kept: bool = False


@dataclass(frozen=True, eq=False)
class Motion:
    """All that the estimate hands from one frame to the next. Never changed: `follow` gives the next."""

    pose: Pose | None = None  # None: lost.
    texture: np.ndarray | None = None
    seconds: float = -np.inf
    _view: _View | None = None
    _earlier: _View | None = None  # A view that was lost, and is still looked for.
    _searched: float = -np.inf

    @property
    def blurred(self) -> bool:
        """By defocus or by motion, compared with how this view has been seen."""
        return bool(self.pose and self._view and self._view.fit.sharpness < _BLURRED)

    def follow(self, brightness: np.ndarray, seconds: float) -> "Motion":
        """The estimate for the next frame, from its (rows, columns) brightness and its time on a steady clock."""
        shape, texture = brightness.shape, texture_of(brightness)
        view, earlier, searched = self._view, self._earlier, self._searched
        if view is None or view.fit.pose.shape != shape:
            return _opened(texture, shape, seconds, None) or Motion(None, texture, seconds)
        fit = align(view.atlas.latest, texture, view.fit.pose)
        jolted = self.pose is not None and (not fit.holds or fit.share < _SUDDEN_LOSS * view.fit.share)
        due = seconds - searched >= _SEARCH_S
        if jolted or (due and not fit.holds):
            searched, other = seconds, _search(view, texture)
            fit = other if other and other.share > fit.share else fit
        if earlier and not earlier.kept and seconds - earlier.found > _FORGET_S:
            earlier = None
        if earlier and due:
            searched = seconds
            if other := _search(earlier, texture):
                view, fit, earlier = earlier, other, None
        if fit.holds:
            view = view._replace(fit=fit, found=seconds)
            if seconds - view.refreshed >= _REFRESH_S and fit.sharpness >= _BLURRED:
                view = _refreshed(view, texture)
            return Motion(fit.pose, texture, seconds, view, earlier, searched)
        lost = Motion(None, texture, seconds, view, earlier, searched)
        if seconds - view.found < _GIVE_UP_S:
            return lost
        return _opened(texture, shape, seconds, earlier or view) or lost

    def locate(self, texture: np.ndarray) -> Pose | None:
        """The pose of any other frame in the present view, from its texture. None if it shows another view."""
        if self.pose is None or self._view is None or texture.shape != self._view.sample.texture.shape:
            return None
        fit = align(self._view.atlas.latest, texture, self.pose)
        if fit.share < _PLAINLY_FOUND and (other := _search(self._view, texture)) and other.share > fit.share:
            fit = other
        # A lone frame gets the rounds that a stream spreads over its frames.
        return align(self._view.atlas.latest, texture, fit.pose).pose if fit.holds else None

    def keeping_view(self) -> Self:
        """From now on this view is looked for however long it is lost, and its present surface is the first."""
        if self.pose is None or self._view is None:
            return self
        latest = self._view.atlas.latest
        return replace(self, _view=self._view._replace(atlas=Atlas(latest, latest), kept=True), _earlier=None)


def locate(earlier_brightness: np.ndarray, brightness: np.ndarray) -> Matches | None:
    """The places that two (rows, columns) pictures share. None if they show different views."""
    motion = Motion().follow(earlier_brightness, 0)
    pose = motion.locate(texture_of(brightness))
    return pose.matches(motion.pose) if pose and motion.pose else None


def _search(view: _View, texture: np.ndarray) -> Fit | None:
    if not is_patterned(texture).any():
        return None
    return search(view.atlas.latest, view.atlas.features, texture, view.fit.pose)


def _opened(
    texture: np.ndarray, shape: tuple[int, int], seconds: float, earlier: _View | None
) -> Motion | None:
    """A new view, if the frame is sharp and has enough pattern to be recognised again."""
    if not is_sharp(texture):
        return None
    pose = Pose.first(shape)
    chart = pose.write(blank_chart(shape, STEP, np.float32), texture, np.ones(texture.shape, bool))
    fit = align(chart, texture, pose)
    if not fit.holds:
        return None
    view = _View(Atlas(chart, chart), fit, seconds, seconds, Sample(texture, fit.pose, seconds))
    return Motion(fit.pose, texture, seconds, view, earlier, seconds)


def _refreshed(view: _View, texture: np.ndarray) -> _View:
    (first, latest), pose = (view.atlas.first, view.atlas.latest), view.fit.pose
    if view.fit.sharpness > _SHARPER:  # The lens was focused after the view opened.
        first = latest = pose.write(latest, texture, np.ones(texture.shape, bool))
        return view._replace(atlas=Atlas(first, latest), refreshed=view.found)
    known, sample = pose.read(latest), view.sample
    if latest is not first:
        latest = pose.copy(latest, first, has_returned(pose.read(first), known, texture))
        known = pose.read(latest)
    if view.found - sample.seconds >= _SETTLE_S:
        new = wide(~(difference(known, texture) < OTHER_SURFACE))
        if new.any():
            latest = pose.write(latest, texture, new & sample.is_steady(texture, pose))
        sample = Sample(texture, pose, view.found)
    atlas = view.atlas if latest is view.atlas.latest else Atlas(first, latest)
    return view._replace(atlas=atlas, refreshed=view.found, sample=sample)
