"""The changing protocol: a taught capture is played as a film in which the tissue moves and changes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...camera.cube import Cube
from ...camera.lamps import theatre_lamp
from ...camera.simulation.optics import drape_reflectance, tissue_reflectance
from ...core.errors import InputError
from ...core.tissue import ARTERIAL, BLOOD, DURA, TUMOUR, UNLABELLED, VENOUS, Role, Roles, with_role
from ...models.maps.mapping import DEFAULT, CalibratedModel
from ...models.model import Model
from ...models.rules import TeachingPoint
from ...models.tracking.follower import Follower
from ...models.tracking.renewal import at_once
from ...models.tracking.teaching import Teaching
from ..datasets.cohort import Labelled

SETTLED_S = 2.0
_START_S = 0.6
_NOISE = 0.003  # Relative, and new in each frame, on top of the capture's own.
_BLOOD_SHARE = {TUMOUR: 0.06, VENOUS: 0.3, ARTERIAL: 0.25, BLOOD: 0.3, DURA: 0.016}

# Takes (bands, rows, columns) reflectance with 0 for no reading, the wavelengths and the true labels.
Change = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _saturation(points: float) -> Change:
    def change(reflectance: np.ndarray, wavelengths: np.ndarray, labels: np.ndarray) -> np.ndarray:
        blood = np.array([_BLOOD_SHARE.get(label, 0.035) for label in range(256)])
        others = {"water": np.array(0.78), "scattering": np.array(22.0), "scattering_power": np.array(1.5)}
        before, after = (
            tissue_reflectance(wavelengths, blood=blood, saturation=np.array(level), **others)
            for level in (0.65, 0.65 + points / 100)
        )
        return reflectance * (after / before).T.astype(np.float32)[:, labels]

    return change


def _by_band(formula: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Change:
    return lambda reflectance, wavelengths, _: formula(reflectance, wavelengths[:, None, None])


def _sheen(reflectance: np.ndarray, *_: np.ndarray) -> np.ndarray:
    return reflectance + 0.05 * np.exp(0.4 * _pattern(reflectance.shape[1:], 12, seed=1))


def _defocus(reflectance: np.ndarray, *_: np.ndarray) -> np.ndarray:
    readable, *bands = (cv2.GaussianBlur(p, (0, 0), 2.5) for p in (np.sign(reflectance[0]), *reflectance))
    return np.array(bands) / np.maximum(readable, 1e-6)


DEFOCUS = "defocus of 2.5 pixels"
CHANGES: dict[str, Change] = {
    "saturation 20 points lower": _saturation(-20),
    "saturation 20 points higher": _saturation(20),
    "15% more light from the drape": _by_band(
        lambda seen, nm: seen * (1 + 0.15 * drape_reflectance(nm) / drape_reflectance(nm).mean())
    ),
    "theatre lamps add 30%": _by_band(lambda seen, nm: seen * (1 + 0.3 * theatre_lamp(nm))),
    "wet sheen": _sheen,
    # Of a white of about 800 counts, which falls off towards the infrared.
    "dark level 20 counts higher": _by_band(
        lambda seen, nm: seen + 20 / np.interp(nm, [660, 950], [800, 400])
    ),
    DEFOCUS: _defocus,
}


class Trial(NamedTuple):
    change: str
    ramp_s: float = 0.0  # How long the change takes.
    local: bool = False  # Over the tumour alone.

    @property
    def name(self) -> str:
        pace, extent = (
            "slowly" if self.ramp_s else "suddenly",
            "tumour alone" if self.local else "whole field",
        )
        return f"{self.change}, {pace}, {extent}"


TRIALS = [Trial(name, ramp_s, local) for name in CHANGES for local in (False, True) for ramp_s in (0.0, 8.0)]


class Shares(NamedTuple):
    """Of one frame's scored pixels. The classes are those with the roles of tumour and of healthy tissue."""

    tumour_shown_healthy: float
    healthy_shown_tumour: float
    accuracy: float

    @classmethod
    def of(cls, shown: np.ndarray, truth: np.ndarray, roles: Roles) -> "Shares":
        shown, truth = shown[truth != UNLABELLED], truth[truth != UNLABELLED]
        harmless, critical = (with_role(role, roles) for role in (Role.HARMLESS, Role.CRITICAL))
        errors = [
            np.isin(shown[np.isin(truth, true)], false)
            for true, false in ((critical, harmless), (harmless, critical))
        ]
        return cls(*(float(hits.sum() / max(hits.size, 1)) for hits in (*errors, shown == truth)))

    @classmethod
    def worst(cls, frames: Sequence["Shares"]) -> "Shares":
        missed, false, accuracy = zip(*frames, strict=True)
        return cls(max(missed), max(false), min(accuracy))


class Outcome(NamedTuple):
    """Each figure is that of its worst frame."""

    patient: str
    trial: Trial
    unchanged: Shares  # The same film without the change.
    changing: Shares  # From the start of the change until it has settled.
    settled: Shares

    @property
    def excess(self) -> tuple[float, float, float, float]:
        """Beyond the unchanged film: tumour shown healthy at any time, healthy shown as tumour while changing and
        once settled, and the accuracy lost once settled.
        """
        (missed, false, accuracy), changing, settled = self.unchanged, self.changing, self.settled
        return (
            max(changing.tumour_shown_healthy, settled.tumour_shown_healthy) - missed,
            changing.healthy_shown_tumour - false,
            settled.healthy_shown_tumour - false,
            accuracy - settled.accuracy,
        )

    @property
    def meets_targets(self) -> bool:
        """Under a local change, undecided is a fine answer. So it is for defocus, which withholds healthy."""
        may_abstain = self.trial.local or self.trial.change == DEFOCUS
        limits = 0.02, 0.1, 0.1 if self.trial.local else 0.05, 1 if may_abstain else 0.05
        return all(value <= limit for value, limit in zip(self.excess, limits, strict=True))

    def to_json(self) -> dict[str, Any]:
        parts = {name: getattr(self, name)._asdict() for name in ("unchanged", "changing", "settled")}
        return {"patient": self.patient, **self.trial._asdict(), **parts, "meets_targets": self.meets_targets}


class Film:
    """A capture that breathes, sags and slowly turns. Each pixel shows one of its spectra whole."""

    def __init__(self, labelled: Labelled) -> None:
        cube, self._labels = labelled
        if cube.wavelengths is None:
            raise InputError("the changing protocol needs the wavelengths of the bands")
        self._wavelengths, self._readable, brightness = cube.wavelengths, cube.readable, cube.brightness
        if np.mean(brightness == 0) > 0.2:  # A table of labelled pixels has no picture to follow.
            brightness = 0.4 * np.exp(0.12 * _pattern(cube.shape, 2, seed=0))
        self._brightness = brightness
        self._reflectance = np.nan_to_num(np.ascontiguousarray(cube.data.transpose(1, 0, 2))) * brightness
        self._pixels = (
            np.indices(cube.shape, np.float32) - np.array(cube.shape, np.float32)[:, None, None] / 2
        )
        self._dome = np.exp(-np.square(self._pixels).sum(axis=0) / (0.5 * min(cube.shape)) ** 2)
        self._random = np.random.default_rng(0)
        self._noise = 1 + _NOISE * self._random.standard_normal(cube.data.size + 2**16, np.float32)
        self._target: tuple[np.ndarray, np.ndarray] | None = None

    def prepare(self, change: str, where: np.ndarray | None = None) -> None:
        """Choose what `amount` leads to: over the whole field, or in the mask `where` with a soft edge."""
        changed = CHANGES[change](self._reflectance, self._wavelengths, self._labels).astype(np.float32)
        changed *= self._readable
        if change == DEFOCUS:
            brightness = cv2.GaussianBlur(self._brightness, (0, 0), 2.5)
        else:
            brightness = np.where(self._readable, np.sqrt(np.square(changed).mean(axis=0)), self._brightness)
            # A picture's other pixels change in brightness as the readable ones do on average.
            gain = brightness[self._readable].mean() / self._brightness[self._readable].mean()
            brightness = np.where(self._readable, brightness, gain * brightness)
        weight = (
            1 if where is None else np.minimum(2 * cv2.GaussianBlur(where.astype(np.float32), (0, 0), 1), 1)
        )
        self._target = weight * (changed - self._reflectance), weight * (brightness - self._brightness)

    def frame(self, seconds: float, amount: float, truth: np.ndarray) -> Labelled:
        """The cube with this share of the prepared change, and the capture's labels `truth` moved with it."""
        (y, x), (rows, columns), phase = self._pixels, truth.shape, 2 * np.pi * seconds
        swing = 1.0 * np.sin(0.25 * phase) + 0.3 * np.sin(1.2 * phase) + 3 * np.sin(phase / 60)
        turn = 0.07 * np.sin(phase / 47)
        maps = (
            x + np.float32(turn) * y + np.float32(swing / 2) * self._dome + columns / 2,
            y - np.float32(turn) * x + np.float32(swing) * self._dome + rows / 2,
        )
        reflectance, brightness = self._reflectance, self._brightness
        if amount and self._target:
            reflectance = reflectance + np.float32(amount) * self._target[0]
            brightness = brightness + np.float32(amount) * self._target[1]
        data = np.stack([cv2.remap(band, *maps, cv2.INTER_NEAREST) for band in reflectance], axis=1)
        data *= self._noise[self._random.integers(2**16) :][: data.size].reshape(data.shape)
        cube = Cube.from_spectra(data.transpose(0, 2, 1), self._wavelengths)
        brightness = cv2.remap(brightness, *maps, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return Labelled(
            Cube(cube.data, brightness, self._wavelengths), cv2.remap(truth, *maps, cv2.INTER_NEAREST)
        )


def outcomes(
    patient: str,
    base: Model,
    labelled: Labelled,
    points: Sequence[TeachingPoint],
    scored: np.ndarray,
    trials: Sequence[Trial] = TRIALS,
) -> Iterator[Outcome]:
    """Each trial starts afresh from these points. `scored` holds the labels that count."""
    film, roles = Film(labelled), base.card.roles
    teaching = Teaching.of(base, film.frame(0, 0, scored).cube, points)
    critical = np.isin(labelled.labels, with_role(Role.CRITICAL, roles)).view(np.uint8)
    tumour = cv2.morphologyEx(critical, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))

    def play(ramp_s: float, extent: float) -> tuple[Shares, Shares]:
        follower, model = Follower(at_once), CalibratedModel(teaching.model)
        settled_s, frames = _START_S + ramp_s + SETTLED_S, {False: [], True: []}
        for seconds in np.arange(0, settled_s + 0.6, 1 / 3.5 if ramp_s else 1 / 7).tolist():
            amount = extent * np.clip((seconds - _START_S) / (ramp_s or 1e-9), 0, 1)
            cube, truth = film.frame(seconds, float(amount), scored)
            shown = follower.map(model, teaching, cube, seconds, DEFAULT).map.labels
            frames[seconds >= settled_s].append(Shares.of(shown, truth, roles))
        return Shares.worst(frames[False]), Shares.worst(frames[True])

    unchanged = {ramp_s: play(ramp_s, 0)[1] for ramp_s in {trial.ramp_s for trial in trials}}
    for trial in trials:
        film.prepare(trial.change, tumour if trial.local else None)
        yield Outcome(patient, trial, unchanged[trial.ramp_s], *play(trial.ramp_s, 1))


def _pattern(shape: tuple[int, ...], sigma: float, seed: int) -> np.ndarray:
    field = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal(shape, np.float32), (0, 0), sigma)
    return field / field.std()
