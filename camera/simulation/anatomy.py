"""A random patient: what lies where in the opening, and what it is made of."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...core.tissue import ARTERIAL, DURA, HEALTHY, TUMOUR, UNLABELLED, VENOUS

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


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Maps of (rows, columns)."""

    properties: dict[str, np.ndarray]
    labels: np.ndarray  # Unlabelled on the drape and where tissues mix.
    drape: np.ndarray  # Coverage, from 0 to 1.
    pulsation: np.ndarray  # Relative swing of the blood volume.
    shading: np.ndarray
    glare: np.ndarray  # Light mirrored by the wet surface, relative to the white target.


def random_anatomy(seed: int, shape: tuple[int, int], *, variation: float = 1.0) -> Anatomy:
    """`variation` scales how much patients differ from each other."""
    random = np.random.default_rng(seed)
    size = min(shape)
    y, x = (np.indices(shape, np.float32) + 0.5) / np.array(shape, np.float32)[:, None, None] * 2 - 1
    radius = (np.abs(x / 0.86) ** 2.6 + np.abs(y / 0.95) ** 2.6) ** (1 / 2.6) + 0.025 * _noise(
        random, shape, size / 9
    )
    cortex = _step(0.8 + 0.012 * _noise(random, shape, size / 25) - radius, 0.8 / size)
    drape = _step(radius - 1, 0.8 / size)

    centre_y, centre_x = random.uniform(-0.25, 0.25), random.uniform(-0.35, 0.35)
    distance = np.hypot(y - centre_y, (x - centre_x) * shape[1] / shape[0])
    tumour = _step(random.uniform(0.27, 0.36) - distance + 0.035 * _noise(random, shape, size / 16), 0.012)
    folds = _noise(random, shape, size / 13)
    sulci = np.exp(-((folds / 0.16) ** 2)) * (1 - tumour)
    layers = {
        TUMOUR: tumour,
        VENOUS: _vessel_trees(random, shape, trees=4, width=size / 42),
        ARTERIAL: _vessel_trees(random, shape, trees=3, width=size / 58),
        DURA: 1 - cortex,
    }
    shares = {HEALTHY: np.ones(shape, np.float32)}
    for label, cover in layers.items():
        shares = {below: share * (1 - cover) for below, share in shares.items()} | {label: cover}

    patient = random.normal(size=len(PROPERTIES))
    maps = np.zeros((len(PROPERTIES), *shape), np.float32)
    for label, share in shares.items():
        own = 0.8 * patient + 0.6 * random.normal(size=len(PROPERTIES))
        maps += (np.array(_TISSUES[label]) * np.exp(variation * _BETWEEN_PATIENTS * own))[
            :, None, None
        ] * share
    maps *= [np.exp(spread * _noise(random, shape, size / 30)) for spread in _WITHIN_PATIENT]
    properties: dict[str, np.ndarray] = dict(zip(PROPERTIES, maps, strict=True))
    properties["blood"] *= 1 + 0.3 * sulci * shares[HEALTHY]
    np.minimum(properties["saturation"], 1, out=properties["saturation"])

    labels = np.full(shape, UNLABELLED, np.uint8)
    for label, share in shares.items():
        labels[share * (1 - drape) > 0.85] = label
    relief = size / 55 * (np.tanh(np.abs(folds) * 1.5) * (1 - tumour) + 1.3 * tumour) * cortex
    relief += (
        size / 70 * _noise(random, shape, size / 22) * (1 - cortex)
        + 0.8 * (layers[VENOUS] + layers[ARTERIAL]) * cortex
    )
    shading, glare = _light(
        random, cv2.GaussianBlur(relief.astype(np.float32), (0, 0), 1.2) - size / 7 * radius**2
    )
    shading *= 1 - 0.3 * sulci * cortex - 0.45 * np.exp(-(((radius - 0.8) / 0.018) ** 2))
    shading *= 1 + 0.05 * drape * np.cos(np.indices(shape).sum(axis=0) * 2.1)  # The weave.
    pulsation = 0.04 + 0.12 * shares[ARTERIAL]
    return Anatomy(properties, labels, drape, pulsation, shading, glare * (1 - drape))


def _step(value: np.ndarray, width: float) -> np.ndarray:
    return (0.5 + 0.5 * np.tanh(value / width / 2)).astype(np.float32)


def _noise(random: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """A smooth field of unit spread, whose features are about `scale` pixels wide."""
    field = cv2.GaussianBlur(random.normal(size=shape).astype(np.float32), (0, 0), max(scale * 0.6, 0.5))
    return (field - field.mean()) / field.std()


def _vessel_trees(
    random: np.random.Generator, shape: tuple[int, int], *, trees: int, width: float
) -> np.ndarray:
    """Coverage by vessels that wander in from the rim and fork by Murray's law."""
    fine, centre, stride = 4, np.array(shape[::-1]) / 2, min(shape) / 45
    canvas = np.zeros(np.multiply(shape, fine), np.uint8)
    sides = random.uniform(0, 2 * np.pi) + np.arange(trees) * 2 * np.pi / trees
    growing = [
        (centre * (1 + 0.8 * np.array([np.cos(a), np.sin(a)])), a + np.pi, max(width, 2.0)) for a in sides
    ]
    while growing:
        point, heading, calibre = growing.pop()
        bend = 0.0
        for _ in range(random.integers(5, 13)):
            bend = 0.7 * bend + random.normal(0, 0.13)
            heading += bend
            start, point = point, point + stride * np.array([np.cos(heading), np.sin(heading)])
            ends = [tuple((end * fine).astype(int).tolist()) for end in (start, point)]
            cv2.line(canvas, ends[0], ends[1], 255, max(1, round(calibre * fine)))
            calibre *= 0.988
        share, side = random.uniform(0.55, 0.93), random.choice([-1, 1])
        for part, turn in ((share, 0.25 * side), (1 - share, -0.9 * side)):
            if (branch := 0.88 * calibre * part ** (1 / 3)) > 0.9:
                growing.append((point, heading + turn, branch))
    coarse = cv2.resize(canvas.astype(np.float32) / 255, shape[::-1], interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(coarse, (0, 0), 0.4)


def _light(random: np.random.Generator, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Diffuse shading and mirror glints of a surface under one oblique lamp."""
    slope_y, slope_x = np.gradient(height)
    shading = (1 + 0.35 * slope_y + 0.3 * slope_x) / np.sqrt(1 + slope_y**2 + slope_x**2)
    ripple_y, ripple_x = (0.035 * _noise(random, height.shape, 3) for _ in range(2))
    mirroring = np.exp(-((slope_y + ripple_y - 0.3) ** 2 + (slope_x + ripple_x - 0.22) ** 2) / 0.0012)
    return np.clip(shading, 0.2, None).astype(np.float32), (3 * (mirroring > 0.4) * mirroring).astype(
        np.float32
    )
