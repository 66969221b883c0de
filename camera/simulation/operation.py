"""A whole operation on a simulated patient: drift, bleeding, rinsing, instruments, camera moves and a resection."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ...core.tissue import HEALTHY, TUMOUR, UNLABELLED
from ..sensor import Sensor
from .anatomy import Anatomy, enlarged, smooth_noise
from .appearance import Appearance, Cover
from .optics import tissue_reflectance
from .scene import Scene

_WHOLE_BLOOD = {"blood": 0.8, "saturation": 0.8, "water": 0.8, "scattering": 20.0, "scattering_power": 1.0}
_STEPS = 100  # The picture is drawn anew so many times; between them it only breathes.


class Stage(NamedTuple):
    """The state of the field. The default is the freshly opened one."""

    saturation: float = 0.0  # Percentage points, added everywhere.
    blood: float = 0.0  # The opacity of a pool on the tumour.
    instrument: float | None = None  # How far its tip has come from the left edge, as a share of the width.
    gauze: float = 0.0  # The share of the width that it covers, about the tumour. From 2 on, it covers all.
    resected: bool = False  # The tumour is out, but for a remnant at one side of the cavity.
    sag: float = 0.0  # Brain shift at the middle of the opening, in cube pixels.
    turn_degrees: float = 0.0
    zoom: float = 1.0


def stage_at(progress: float) -> Stage:
    """The course of the operation, from 0 to 1. After that the field stays as it is."""
    step = min(int(progress * _STEPS), _STEPS)
    return Stage(
        saturation=float(np.interp(step, [5, 25, 45, 60, 100], [0, -20, 12, 0, -8])),
        blood=float(np.interp(step, [28, 33, 37, 39], [0, 0.9, 0.9, 0])),
        instrument=0.3 + 0.08 * (step % 5) if 15 <= step < 20 or 65 <= step < 70 else None,
        gauze=2.0 if 48 <= step < 50 else 0.25 if 70 <= step < 74 else 0.0,
        resected=step >= 72,
        sag=0.05 * step,
        turn_degrees=0.0 if step < 49 else 25.0 if step < 60 else -6.0,
        zoom=1.2 if 49 <= step < 60 else 1.0,
    )


class Operation(Scene):
    """A scene that changes with the time given to `render`. Without a `length_s` it changes only by `enter`."""

    def __init__(
        self,
        sensor: Sensor,
        seed: int,
        length_s: float | None = None,
        *,
        frame_shape: tuple[int, int] | None = None,
        variation: float = 1.0,
    ) -> None:
        super().__init__(sensor, seed, frame_shape=frame_shape, variation=variation)
        self.stage, self._length_s, self._seed = Stage(), length_s, seed
        labels = self.anatomy.labels
        self._y, self._x = np.indices(labels.shape, np.float32)
        rows, columns = np.nonzero(labels == TUMOUR)
        self._centre = float(rows.mean()), float(columns.mean())
        self._distance = np.hypot(self._y - self._centre[0], self._x - self._centre[1])
        self._distance /= np.quantile(self._distance[rows, columns], 0.99)  # In tumour radii.

    def render(self, seconds: float = 0.0, shift: tuple[float, float] | None = None) -> np.ndarray:
        if self._length_s:
            self.enter(stage_at(seconds / self._length_s))
        return super().render(seconds, shift)

    def enter(self, stage: Stage) -> None:
        """Show this stage from the next frame on."""
        if stage == self.stage:
            return
        self.stage, anatomy = stage, self._resected() if stage.resected else self.anatomy

        def breathed(properties: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return properties | {
                "saturation": np.clip(properties["saturation"] + stage.saturation / 100, 0, 1)
            }

        vessels = tuple(replace(vessel, properties=breathed(vessel.properties)) for vessel in anatomy.vessels)
        anatomy = replace(anatomy, properties=breathed(anatomy.properties), vessels=vessels)
        covers, labels = [], anatomy.labels
        for coverage, reflectance, relief in self._covers(stage):
            fine = enlarged(coverage, self.sensor.pattern)
            covers.append(Cover(fine, reflectance))
            labels = np.where(coverage > 0.5, UNLABELLED, labels).astype(np.uint8)
            shading = anatomy.shading + fine * (enlarged(relief, self.sensor.pattern) - anatomy.shading)
            anatomy = replace(anatomy, shading=shading, glare=anatomy.glare * (1 - fine))
        self._show_moved(stage, Appearance.of(anatomy, self.sensor.wavelengths, *covers), labels)

    def _covers(self, stage: Stage) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The coverage, spectrum and shading of each thing that lies on the tissue."""
        wavelengths, (rows, columns), covers = self.sensor.wavelengths, self.anatomy.labels.shape, []
        if stage.blood:
            pool = stage.blood * np.clip(6 * (1.1 - self._distance + 0.1 * self._noise_map(1, 12)), 0, 1)
            blood = tissue_reflectance(wavelengths, **{name: np.array(v) for name, v in _WHOLE_BLOOD.items()})
            covers.append((pool, blood, np.ones_like(pool)))
        if stage.gauze:
            reach = np.maximum(np.abs(self._y - self._centre[0]), np.abs(self._x - self._centre[1]))
            weave = 1 + 0.08 * self._noise_map(2, 2)
            covers.append((reach < stage.gauze * columns / 2, np.full(len(wavelengths), 0.8), weave))
        if stage.instrument is not None:
            across = (self._y - self._centre[0] - 0.3 * (self._x - self._centre[1])) / (rows / 25)
            shaft = (np.abs(across) < 1) & (self._x < stage.instrument * columns)
            covers.append((shaft, np.full(len(wavelengths), 0.35), 1.2 - 0.8 * np.minimum(across**2, 1)))
        return covers

    def _resected(self) -> Anatomy:
        anatomy, pattern = self.anatomy, self.sensor.pattern
        cavity = np.clip(12 * (1.2 - self._distance), 0, 1)
        remnant = np.clip(self._x - self._centre[1] - 0.04 * len(anatomy.labels), 0, 1) * (
            self._distance < 0.75
        )
        properties = {}
        for name, values in anatomy.properties.items():
            floor = np.median(values[anatomy.labels == HEALTHY]) * (1 + 0.02 * self._noise_map(3, 8))
            properties[name] = values + cavity * (1 - remnant) * (floor - values)
        labels = np.where(cavity > 0, UNLABELLED, anatomy.labels).astype(np.uint8)
        labels[(cavity == 1) & (remnant == 0)], labels[(cavity == 1) & (remnant == 1)] = HEALTHY, TUMOUR
        left = 1 - enlarged(cavity, pattern)
        rough = enlarged(0.8 * np.exp(0.08 * self._noise_map(4, 3)), pattern)
        return replace(
            anatomy,
            properties=properties,
            labels=labels,
            vessels=tuple(replace(vessel, coverage=vessel.coverage * left) for vessel in anatomy.vessels),
            shading=rough + left * (anatomy.shading - rough),
            glare=anatomy.glare * left,
        )

    def _show_moved(self, stage: Stage, appearance: Appearance, labels: np.ndarray) -> None:
        (rows, columns), (height, width) = labels.shape, self.sensor.pattern
        y, x, angle = self._y - rows / 2, self._x - columns / 2, np.radians(stage.turn_degrees)
        cosine, sine = float(np.cos(angle) / stage.zoom), float(np.sin(angle) / stage.zoom)
        y, x = cosine * y - sine * x, sine * y + cosine * x
        y -= stage.sag * np.exp(-(y**2 + x**2) / (0.4 * rows) ** 2)
        coarse = x + columns / 2, y + rows / 2
        fine = [
            enlarged((at + 0.5) * size - 0.5, (height, width))
            for at, size in zip(coarse, (width, height), strict=True)
        ]

        def moved(
            picture: np.ndarray, maps: Sequence[np.ndarray], method: int = cv2.INTER_LINEAR
        ) -> np.ndarray:
            return cv2.remap(picture, maps[0], maps[1], method, None, cv2.BORDER_REPLICATE)

        appearance = replace(
            appearance,
            tissue=moved(appearance.tissue, coarse),
            tissue_pulse=moved(appearance.tissue_pulse, coarse),
            weights=np.array([moved(plane, fine) for plane in appearance.weights]),
        )
        self.show(appearance, moved(labels, coarse, cv2.INTER_NEAREST))

    def _noise_map(self, purpose: int, scale: float) -> np.ndarray:
        return smooth_noise(np.random.default_rng([self._seed, 2, purpose]), self._x.shape, scale)
