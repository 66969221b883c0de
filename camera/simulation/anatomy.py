"""A random patient: what lies where in the opening, and what it is made of."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...core.tissue import ARTERIAL, DURA, HEALTHY, TUMOUR, UNLABELLED, VENOUS
from ..calibration.demosaic import enlarged

PROPERTIES = ("blood", "saturation", "water", "scattering", "scattering_power")

# Plausible values, not measurements. Vessels are blood seen through a little tissue.
_TISSUES = {
    HEALTHY: (0.035, 0.66, 0.76, 24.0, 1.60),
    TUMOUR: (0.062, 0.47, 0.88, 17.0, 1.25),
    VENOUS: (0.300, 0.42, 0.72, 22.0, 1.30),
    ARTERIAL: (0.240, 0.96, 0.72, 22.0, 1.30),
    DURA: (0.016, 0.92, 0.55, 30.0, 1.90),
}
_BETWEEN_PATIENTS = np.array([0.22, 0.10, 0.05, 0.12, 0.08])  # Relative spread of each property.
_WITHIN_PATIENT = np.array([0.10, 0.035, 0.02, 0.05, 0.02])
TISSUE_PULSATION = 0.04  # Relative swing of the blood volume.
_FRACTION_BITS = 4  # Of the points that OpenCV draws through.


@dataclass(frozen=True, eq=False)
class Vessels:
    """The veins, or the arteries."""

    coverage: np.ndarray  # Per sensor pixel, from 0 to 1.
    properties: dict[str, np.ndarray]  # One value each.
    pulsation: float  # Relative swing of the blood volume.


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Maps of (rows, columns). What changes gently is given per cube pixel, what is sharp per sensor pixel."""

    properties: dict[str, np.ndarray]  # Of the tissue beneath the vessels, per cube pixel.
    labels: np.ndarray  # Per cube pixel. Unlabelled on the drape and where tissues mix.
    vessels: tuple[Vessels, ...]  # The later lie on top.
    drape: np.ndarray  # Coverage per sensor pixel, from 0 to 1.
    shading: np.ndarray  # Per sensor pixel.
    glare: np.ndarray  # Per sensor pixel: light mirrored by the wet surface, relative to the white target.
    cortex: np.ndarray  # Per cube pixel, from 0 to 1: where the brain is exposed.
    arteries: np.ndarray  # Their segments, as `_vessel_trees` gives them.


def random_anatomy(
    seed: int, shape: tuple[int, int], pattern: tuple[int, int], *, variation: float = 1.0
) -> Anatomy:
    """A patient who fills `shape` cube pixels, each of `pattern` sensor pixels.

    `variation` scales how much patients differ from each other.
    """
    random, detail = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    size = min(shape)
    y, x = (np.indices(shape, np.float32) + 0.5) / np.array(shape, np.float32)[:, None, None] * 2 - 1
    radius = (np.abs(x / 0.86) ** 2.6 + np.abs(y / 0.95) ** 2.6) ** (1 / 2.6) + 0.025 * smooth_noise(
        random, shape, size / 9
    )
    cortex = _step(0.8 + 0.012 * smooth_noise(random, shape, size / 25) - radius, 0.8 / size)
    drape = _step(enlarged(radius, pattern) - 1, 0.4 / size)

    centre_y, centre_x = random.uniform(-0.25, 0.25), random.uniform(-0.35, 0.35)
    distance = np.hypot(y - centre_y, (x - centre_x) * shape[1] / shape[0])
    tumour = _step(
        random.uniform(0.27, 0.36) - distance + 0.035 * smooth_noise(random, shape, size / 16), 0.012
    )
    folds = smooth_noise(random, shape, size / 13)
    sulci = np.exp(-((folds / 0.16) ** 2)) * (1 - tumour)
    exposed = enlarged(cortex, pattern)
    trees = {
        label: _vessel_trees(random, shape, count, width)
        for label, count, width in ((VENOUS, 4, size / 42), (ARTERIAL, 3, size / 58))
    }
    coverage = {label: _vessel_coverage(trees[label], detail, shape, pattern) * exposed for label in trees}

    patient = random.normal(size=len(PROPERTIES))
    own = {
        label: np.array(typical)
        * np.exp(variation * _BETWEEN_PATIENTS * (0.8 * patient + 0.6 * random.normal(size=len(typical))))
        for label, typical in _TISSUES.items()
    }
    shares = {HEALTHY: (1 - tumour) * cortex, TUMOUR: tumour * cortex, DURA: 1 - cortex}
    maps = np.sum([own[label].astype(np.float32)[:, None, None] * shares[label] for label in shares], axis=0)
    maps *= [np.exp(spread * smooth_noise(random, shape, size / 30)) for spread in _WITHIN_PATIENT]
    properties = _named(maps)
    properties["blood"] *= 1 + 0.3 * sulci * shares[HEALTHY]

    for label, fine in (*coverage.items(), (UNLABELLED, drape)):
        cover = cv2.resize(fine, shape[::-1], interpolation=cv2.INTER_AREA)
        shares = {below: share * (1 - cover) for below, share in shares.items()} | {label: cover}
    labels = np.full(shape, UNLABELLED, np.uint8)
    for label, share in shares.items():
        labels[share > 0.85] = label

    relief = size / 55 * (np.tanh(np.abs(folds) * 1.5) * (1 - tumour) + 1.3 * tumour) * cortex
    relief += size / 70 * smooth_noise(random, shape, size / 22) * (1 - cortex)
    relief += 0.8 * (shares[VENOUS] + shares[ARTERIAL])
    shading, mirroring = _light(
        random, cv2.GaussianBlur(relief.astype(np.float32), (0, 0), 1.2) - size / 7 * radius**2
    )
    shading *= 1 - 0.3 * sulci * cortex - 0.45 * np.exp(-(((radius - 0.8) / 0.018) ** 2))
    shading, mirroring = enlarged(shading, pattern), enlarged(mirroring, pattern)
    down, across = (np.cos(np.arange(n, dtype=np.float32) * 0.42) for n in drape.shape)
    shading *= 1 + drape * np.outer(0.07 * down, across)  # The weave.
    vessels = tuple(
        Vessels(coverage[label], _named(own[label][:, None]), pulsation)
        for label, pulsation in ((VENOUS, TISSUE_PULSATION), (ARTERIAL, 0.16))
    )
    glare = 3 * mirroring * (mirroring > 0.4 + drape)
    return Anatomy(properties, labels, vessels, drape, shading, glare, cortex, trees[ARTERIAL])


def _named(values: np.ndarray) -> dict[str, np.ndarray]:
    properties = dict(zip(PROPERTIES, values.astype(np.float32), strict=True))
    return properties | {"saturation": np.minimum(properties["saturation"], 1)}


def _step(value: np.ndarray, width: float) -> np.ndarray:
    return (0.5 + 0.5 * np.tanh(value / width / 2)).astype(np.float32, copy=False)


def smooth_noise(random: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """A smooth field of unit spread, whose features are about `scale` pixels wide."""
    field = cv2.GaussianBlur(random.normal(size=shape).astype(np.float32), (0, 0), max(scale * 0.6, 0.5))
    return (field - field.mean()) / field.std()


def _vessel_trees(
    random: np.random.Generator, shape: tuple[int, int], trees: int, width: float
) -> np.ndarray:
    """Vessels that wander in from the rim and fork by Murray's law.

    Returns (segments, 6): x and y of the start and of the end and the calibre, in cube pixels, and the tree's number.
    """
    centre, stride = np.array(shape[::-1]) / 2, min(shape) / 45
    sides = random.uniform(0, 2 * np.pi) + np.arange(trees) * 2 * np.pi / trees
    growing = [
        (centre * (1 + 0.8 * np.array([np.cos(a), np.sin(a)])), a + np.pi, max(width, 2.0), tree)
        for tree, a in enumerate(sides)
    ]
    segments = []
    while growing:
        point, heading, calibre, tree = growing.pop()
        bend = 0.0
        for _ in range(random.integers(5, 13)):
            bend = 0.7 * bend + random.normal(0, 0.13)
            heading += bend
            start, point = point, point + stride * np.array([np.cos(heading), np.sin(heading)])
            segments.append((*start, *point, calibre, tree))
            calibre *= 0.988
        share, side = random.uniform(0.55, 0.93), random.choice([-1, 1])
        for part, turn in ((share, 0.25 * side), (1 - share, -0.9 * side)):
            if (branch := 0.88 * calibre * part ** (1 / 3)) > 0.9:
                growing.append((point, heading + turn, branch, tree))
    return np.array(segments)


def _vessel_coverage(
    segments: np.ndarray, random: np.random.Generator, shape: tuple[int, int], pattern: tuple[int, int]
) -> np.ndarray:
    """Per sensor pixel, from 0 to 1: the segments, and translucent twigs far thinner than a cube pixel."""
    canvas = np.zeros(np.multiply(shape, pattern), np.uint8)
    scale = np.array(pattern[::-1]) * 2**_FRACTION_BITS
    roots = segments[random.random(len(segments)) < 0.15, :2]
    bends = random.normal(0, 0.3, (len(roots), 14)).cumsum(axis=1)
    headings = random.uniform(0, 2 * np.pi, (len(roots), 1)) + bends
    steps = min(shape) / 140 * np.stack([np.cos(headings), np.sin(headings)], axis=-1)
    for twig in ((roots[:, None] + steps.cumsum(axis=1) - steps) * scale).astype(np.int32):
        cv2.polylines(canvas, [twig], False, random.uniform(50, 140), 1, cv2.LINE_AA, _FRACTION_BITS)
    ends = ((segments[:, :4].reshape(-1, 2, 2)) * scale).astype(int).tolist()
    for (start, end), calibre in zip(ends, segments[:, 4] * np.mean(pattern), strict=True):
        cv2.line(canvas, start, end, 255, max(1, round(calibre) - 1), cv2.LINE_AA, _FRACTION_BITS)
    return canvas * np.float32(1 / 255)


def _light(random: np.random.Generator, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The diffuse shading of a surface under one oblique lamp, and how nearly it mirrors the lamp (0 to 1)."""
    slope_y, slope_x = np.gradient(height)
    shading = (1 + 0.35 * slope_y + 0.3 * slope_x) / np.sqrt(1 + slope_y**2 + slope_x**2)
    ripple_y, ripple_x = (0.035 * smooth_noise(random, height.shape, 3) for _ in range(2))
    miss = (slope_y + ripple_y - 0.3) ** 2 + (slope_x + ripple_x - 0.22) ** 2
    return np.clip(shading, 0.2, None), np.exp(-np.minimum(miss / 0.0012, 20))
