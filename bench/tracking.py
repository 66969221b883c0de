"""Drift, recovery and cost of the motion estimate, on a photograph of a craniotomy under known warps."""

import sys
import time

import cv2
import numpy as np

from cortimap.models.tracking.motion import Motion

from .common import DATA, print_table

SHAPE = (217, 409)
FRAME_S = 1 / 14
_FINE = 2  # Each cube pixel averages this many samples a side.


class Film:
    """Brightness frames of a picture that breathes, sags, and is seen by a camera that can be moved.

    Glare and noise belong to the camera. Nothing here shares code with the estimate.
    """

    def __init__(self, picture: np.ndarray, seed: int = 0) -> None:
        self.turn_degrees, self.zoom, self.shift, self.sag, self.blur = 0.0, 1.0, np.zeros(2), 0.0, (0.0, 0.0)
        self.hidden: np.ndarray | None = None  # Brightness, or NaN where the tissue shows.
        self._random, self._shape = np.random.default_rng(seed), np.array(SHAPE)
        width = round(1.25 * _FINE * SHAPE[1])
        size = width, round(width * picture.shape[0] / picture.shape[1])
        self._picture = cv2.resize(picture.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        self._pixels = np.moveaxis(np.indices(SHAPE, np.float32), 0, -1)
        self._glare = np.zeros(SHAPE, np.float32)
        for row, column, radius in self._random.integers([0, 0, 1], [*SHAPE, 6], (30, 3)).tolist():
            cv2.circle(self._glare, (column, row), radius, 1.5, -1)
        self._noise = self._random.normal(0, 0.01, 2 * self._glare.size).astype(np.float32)

    def tissue_at(self, points: np.ndarray, seconds: float) -> np.ndarray:
        """The truth: the place, in cube pixels from the picture's centre, that each (row, column) shows."""
        angle = np.radians(self.turn_degrees)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) / self.zoom
        places = (points - (self._shape / 2).astype("f4")) @ turn.astype("f4") + self.shift.astype("f4")
        dome = np.exp(-(places[..., 0] ** 2 + places[..., 1] ** 2) / (0.55 * int(self._shape[0])) ** 2)
        breath, beat = np.sin(2 * np.pi * 0.25 * seconds), np.sin(2 * np.pi * 1.2 * seconds)
        swing = np.array([1.5 * breath + 0.4 * beat + self.sag, 0.8 * breath - 0.5 * self.sag], "f4")
        return places + dome[..., None] * swing

    def frame(self, seconds: float) -> np.ndarray:
        places = self.tissue_at(self._pixels, seconds) * _FINE + np.array(self._picture.shape, "f4") / 2
        fine = [cv2.resize(places[..., axis], None, fx=_FINE, fy=_FINE) for axis in (1, 0)]
        seen = cv2.remap(self._picture, *fine, cv2.INTER_LINEAR, None, cv2.BORDER_CONSTANT)
        seen = cv2.resize(seen, None, fx=1 / _FINE, fy=1 / _FINE, interpolation=cv2.INTER_AREA) + self._glare
        if self.hidden is not None:
            seen = np.where(np.isnan(self.hidden), seen, self.hidden)
        if any(self.blur):
            seen = cv2.GaussianBlur(seen, (0, 0), max(self.blur[1], 0.01), sigmaY=max(self.blur[0], 0.01))
        noise = self._noise[self._random.integers(seen.size) :][: seen.size].reshape(seen.shape)
        return np.maximum(seen + noise * np.sqrt(seen + 0.02), 0)

    def gauze(self, share: float) -> np.ndarray:
        """A woven patch over this share of the view, at a random place."""
        size = np.rint(self._shape * np.sqrt(share)).astype(int)
        top, left = self._random.integers(self._shape - size + 1)
        patch = np.full(self._shape, np.nan, np.float32)
        weave = cv2.GaussianBlur(self._random.normal(0.8, 0.4, size), (0, 0), 1.5)
        patch[top : top + size[0], left : left + size[1]] = weave.clip(0.1)
        return patch

    def instrument(self, seconds: float) -> np.ndarray:
        """A dark shaft that sweeps over the view."""
        tip = self._shape * (0.5 + 0.3 * np.sin(np.array([1.1, 0.7]) * seconds))
        shaft = np.full(self._shape, np.nan, np.float32)
        return cv2.line(shaft, (0, 0), (int(tip[1]), int(tip[0])), 0.05, int(self._shape[0]) // 9)


class Tracked:
    """A grid of points on the first frame's tissue."""

    def __init__(self, film: Film) -> None:
        self.film, self.motion, self.cpu_s = film, Motion().follow(film.frame(0), 0), []
        assert self.motion.pose
        self._first = self.motion.pose
        self._points = (np.indices((7, 9)).reshape(2, -1).T / [6, 8] * 0.6 + 0.2) * self._first.shape
        self._truth = film.tissue_at(self._points, 0)

    def errors(self, seconds: float) -> np.ndarray | None:
        """In cube pixels, of the points that can be seen after the next frame. None if lost."""
        frame, start = self.film.frame(seconds), time.process_time()
        self.motion = self.motion.follow(frame, seconds)
        self.cpu_s.append(time.process_time() - start)
        if (pose := self.motion.pose) is None or (now := pose.carry(self._points, self._first)) is None:
            return None
        errors = np.linalg.norm(self.film.tissue_at(now, seconds) - self._truth, axis=1) * self.film.zoom
        inside = pose.contains(now)
        if self.film.hidden is None:
            return errors[inside]
        return errors[inside][np.isnan(self.film.hidden[*np.rint(now[inside]).astype(int).T])]


def craniotomy(channel: int) -> np.ndarray:
    """One of blue, green and red, from 0 to 1. Red, like infrared, shows the vessels least."""
    return cv2.imread(str(DATA / "surgery" / "craniotomy.png"))[..., channel] / 255


def operate(film: Film, seconds: float, length_s: float) -> None:
    """Ten pixels of brain shift; and each 30 s gauze, an instrument, a cover, and a camera move under it."""
    random, phase = np.random.default_rng(int(seconds // 30)), seconds % 30
    film.sag = 10 * seconds / length_s
    if 4 <= phase < 14:
        film.hidden = film.gauze(0.25) if film.hidden is None else film.hidden
    elif 18 <= phase < 22:
        film.hidden = film.instrument(seconds)
    elif 25 <= phase < 27:
        film.hidden = film.gauze(1) if film.hidden is None else film.hidden
        film.turn_degrees, film.zoom = random.uniform(-30, 30), 1.25 ** random.uniform(-1, 1)
        film.shift = random.uniform(-20, 20, 2)
    else:
        film.hidden = None


def drift(picture: np.ndarray, length_s: float) -> list[object]:
    tracked, errors, lost, longest = Tracked(Film(picture)), [], 0.0, 0.0
    for seconds in np.arange(FRAME_S, length_s, FRAME_S):
        operate(tracked.film, seconds, length_s)
        found = tracked.errors(seconds)
        covered = 25 <= seconds % 30 < 27
        lost = lost + FRAME_S if found is None and not covered else 0
        longest = max(longest, lost)
        errors += [] if found is None else [found]
    last = np.concatenate(errors[-len(errors) // 10 :])
    quantiles = np.quantile(np.concatenate(errors), [0.5, 0.95])
    cost = 1000 * np.mean(tracked.cpu_s), 1000 * np.median(tracked.cpu_s)
    return [*quantiles, np.quantile(last, 0.95), longest, *cost]


def main() -> None:
    length_s = float(sys.argv[1]) if sys.argv[1:] else 600
    cv2.setNumThreads(1)
    Tracked(Film(craniotomy(2)))  # Compiles.
    print_table(
        f"Tracked points over {length_s:.0f} s, in cube pixels",
        [
            "Channel",
            "Median",
            "95th percentile",
            "In the last tenth",
            "Longest loss, s",
            "Mean ms",
            "Median ms",
        ],
        [[name, *drift(craniotomy(channel), length_s)] for name, channel in (("red", 2), ("green", 1))],
    )


if __name__ == "__main__":
    main()
