"""Raw frames of a simulated patient, as a mosaic camera would take them."""

from typing import Literal

import numpy as np
from numba import uint64

from ...core.kernels.parallel import kernel
from ..calibration.references import Conditions, Reference, ReferenceKind, average_frames
from ..sensor import Sensor
from ..settings import CameraSettings
from ..wavelengths import SLIM_BRAIN_NM
from .anatomy import random_anatomy
from .optics import HALOGEN_KELVIN, black_body, drape_reflectance, theatre_lamp, tissue_reflectance

PAPER_EXPOSURE_US = 70_000.0
MARGIN = 12  # Cube pixels by which the scene can move.
_WHITE_TARGET_REFLECTANCE = 0.95
_FULL_WELL_ELECTRONS = 11_000
_HEART_HZ, _BREATH_HZ = 1.2, 0.25

SceneContent = Literal["scene", "white", "dark"]


def simulated_sensor() -> Sensor:
    """The paper's bands on a made-up mosaic, with crosstalk between cells of neighbouring wavelength."""
    bands = np.arange(len(SLIM_BRAIN_NM))
    response = np.exp(-1.8 * np.abs(bands[:, None] - bands))
    response = (response / response.sum(axis=1, keepdims=True)).reshape(5, 5, -1)[::-1].reshape(25, -1)
    coefficients = np.linalg.inv(response).round(6).tolist()
    return Sensor(
        name="simulated", wavelengths_nm=SLIM_BRAIN_NM.tolist(), coefficients=coefficients, pattern=(5, 5)
    )


class Scene:
    """One patient under one camera. Set the public attributes to change what the next frame shows."""

    def __init__(
        self, sensor: Sensor, seed: int, *, frame_shape: tuple[int, int] | None = None, variation: float = 1.0
    ) -> None:
        self.view: SceneContent = "scene"
        self.exposure_us, self.gain_db = PAPER_EXPOSURE_US, 0.0
        self.kelvin, self.theatre_lamps = HALOGEN_KELVIN, 0.0
        self.sensor = sensor
        self.frame_shape = frame_shape or sensor.default_frame_shape
        rows, columns = self.cube_shape = sensor.cube_shape(self.frame_shape)
        self._random = np.random.default_rng(seed)
        self._noise = self._random.standard_normal(2**18 + self.frame_shape[1], np.float32)
        self._unmix = np.linalg.pinv(sensor.matrix / sensor.matrix.sum(axis=1, keepdims=True)).astype(
            np.float32
        )

        anatomy = random_anatomy(seed, (rows + 2 * MARGIN + 1, columns + 2 * MARGIN + 1), variation=variation)
        self._labels = anatomy.labels

        def mosaic(pulse: float) -> np.ndarray:
            properties = anatomy.properties | {
                "blood": anatomy.properties["blood"] * (1 + pulse * anatomy.pulsation)
            }
            tissue, drape = tissue_reflectance(sensor.wavelengths, **properties), anatomy.drape[..., None]
            diffuse = tissue * (1 - drape) + drape * drape_reflectance(sensor.wavelengths).astype(np.float32)
            cells = self._cells(diffuse * anatomy.shading[..., None] + anatomy.glare[..., None])
            shape = np.add(np.multiply(anatomy.labels.shape, sensor.pattern), self.frame_shape) - np.multiply(
                self.cube_shape, sensor.pattern
            )
            return sensor.mosaic(cells, tuple(shape))

        self._resting = mosaic(0)
        self._pulse = mosaic(1) - self._resting
        # The camera is the same for every patient, so one pair of references serves a cohort.
        camera = np.random.default_rng(0)
        y, x = (np.linspace(-1, 1, size, dtype=np.float32) for size in self.frame_shape)
        vignetting = 1 / (1 + 0.06 * y[:, None] ** 2 + 0.16 * x**2) ** 2
        self._response = vignetting * (1 + 0.01 * camera.standard_normal(self.frame_shape, np.float32))
        self._efficiency = camera.uniform(0.75, 1, sensor.pattern).astype(np.float32)

    @property
    def settings(self) -> CameraSettings:
        depth = self.sensor.bit_depth
        return CameraSettings(
            exposure_us=self.exposure_us, gain_db=self.gain_db, serial_number="simulated", bit_depth=depth
        )

    def render(self, seconds: float = 0.0, shift: tuple[float, float] | None = None) -> np.ndarray:
        """The frame at this time. Without a `shift`, in cube pixels, the brain moves with breath and pulse."""
        offset = MARGIN + np.clip(_natural_shift(seconds) if shift is None else shift, -MARGIN, MARGIN)
        whole = np.floor(offset).astype(int)
        full_scale, gain = 2**self.sensor.bit_depth - 1, 10 ** (self.gain_db / 20)
        wavelengths = self.sensor.wavelengths
        light = black_body(wavelengths, self.kelvin) + self.theatre_lamps * theatre_lamp(wavelengths)
        level = 0.8 * full_scale * gain * self.exposure_us / PAPER_EXPOSURE_US * (self.view != "dark")
        cells = level * self._efficiency * self._cells(light).reshape(self.sensor.pattern)
        repeats = -(-self.frame_shape[1] // self.sensor.pattern[1])
        frame = np.empty(self.frame_shape, np.uint16)
        _expose(
            self._resting,
            self._pulse,
            np.float32(np.sin(2 * np.pi * _HEART_HZ * seconds)),
            (int(whole[0]), int(whole[1])),
            (offset - whole).astype(np.float32),
            np.float32(_WHITE_TARGET_REFLECTANCE if self.view == "white" else 0),
            self.sensor.pattern,
            np.tile(np.roll(cells, self.sensor.origin, (0, 1)), repeats).astype(np.float32),
            self._response,
            self._noise,
            self._random.integers(2**18, size=len(frame)),
            np.float32(gain * full_scale / _FULL_WELL_ELECTRONS),
            np.float32(full_scale),
            frame,
        )
        return frame

    def labels(self, seconds: float = 0.0, shift: tuple[float, float] | None = None) -> np.ndarray:
        """The truth for the frame that `render` gives with the same arguments."""
        top, left = MARGIN + np.rint(_natural_shift(seconds) if shift is None else shift).astype(int)
        return self._labels[top : top + self.cube_shape[0], left : left + self.cube_shape[1]].copy()

    def reference(self, kind: ReferenceKind, frames: int = 8) -> Reference:
        shown, self.view = self.view, kind
        pixels = average_frames(self.render() for _ in range(frames))
        self.view = shown
        conditions = Conditions(kind=kind, camera=self.settings, frames=frames, simulated=True)
        return Reference(pixels, f"simulated {kind}", conditions)

    def _cells(self, spectra: np.ndarray) -> np.ndarray:
        """What the cells must read for the correction matrix to give these spectra."""
        level = spectra.mean(axis=-1, keepdims=True)
        return ((spectra - level) @ self._unmix.T + level).astype(np.float32)


def _natural_shift(seconds: float) -> tuple[float, float]:
    breath, beat = np.sin(2 * np.pi * _BREATH_HZ * seconds), np.sin(2 * np.pi * _HEART_HZ * seconds)
    return 0.5 * breath + 0.12 * beat, 0.25 * breath


@kernel
def _expose(
    resting: np.ndarray,
    pulse: np.ndarray,
    beat: np.float32,
    whole: tuple[int, int],
    fraction: np.ndarray,
    target: np.float32,
    pattern: tuple[int, int],
    light: np.ndarray,
    response: np.ndarray,
    noise: np.ndarray,
    noise_starts: np.ndarray,
    counts_per_electron: np.float32,
    full_scale: np.float32,
    frame: np.ndarray,
) -> None:
    """Shift the scene, light it, and add shot noise, read noise and the black level."""
    height, width = pattern
    black, read_variance = full_scale * np.float32(0.014), (full_scale * np.float32(0.0012)) ** 2
    down, across, step = fraction[0], fraction[1], uint64(width)
    for row in range(frame.shape[0]):
        top, left = row + whole[0] * height, whole[1] * width
        upper, lower, swing = resting[top, left:], resting[top + height, left:], pulse[top, left:]
        lamp, gain, deviates, out = light[row % height], response[row], noise[noise_starts[row] :], frame[row]
        for x in range(uint64(frame.shape[1])):
            near = upper[x] + down * (lower[x] - upper[x])
            far = upper[x + step] + down * (lower[x + step] - upper[x + step])
            reflectance = target if target else near + across * (far - near) + beat * swing[x]
            signal = max(reflectance * lamp[x] * gain[x], np.float32(0))
            count = black + signal + deviates[x] * np.sqrt(signal * counts_per_electron + read_variance)
            out[x] = np.int32(min(max(count + np.float32(0.5), np.float32(0)), full_scale))
