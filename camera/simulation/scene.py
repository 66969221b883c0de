"""Raw frames of a simulated patient, as a mosaic camera would take them."""

import functools
from typing import Literal

import numpy as np
from numba import uint64

from ...core.kernels.parallel import inlined, kernel
from ..calibration.demosaic import shifted_cells
from ..calibration.references import Conditions, Reference, ReferenceKind, average_frames
from ..lamps import HALOGEN_KELVIN, black_body, theatre_lamp
from ..sensor import Sensor, to_mosaic
from ..settings import CameraSettings
from ..wavelengths import SLIM_BRAIN_NM
from .anatomy import random_anatomy
from .appearance import FULL_WEIGHT, Appearance
from .occlusion import occluded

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
        self._unmix = np.linalg.pinv(sensor.matrix / sensor.matrix.sum(axis=1, keepdims=True)).astype(
            np.float32
        )

        self._noise, self._response, self._efficiency = _camera(self.frame_shape, sensor.pattern)
        shape = rows + 2 * MARGIN + 1, columns + 2 * MARGIN + 1
        self.anatomy = random_anatomy(seed, shape, sensor.pattern, variation=variation)
        self.show(Appearance.of(self.anatomy, sensor.wavelengths), self.anatomy.labels)

    def show(self, appearance: Appearance, labels: np.ndarray) -> None:
        """Put something else under the camera, of the size of `anatomy`: the view and its margins."""
        self.appearance, self._labels = appearance, labels
        self._resting, self._pulse = map(self._mosaic, (appearance.tissue, appearance.tissue_pulse))

    def occlude(self, extent: float) -> None:
        """Clip one artery: its territory is starved from not at all (0) to fully (1)."""
        anatomy = occluded(self.anatomy, self.sensor.pattern, extent) if extent else self.anatomy
        self.show(Appearance.of(anatomy, self.sensor.wavelengths), anatomy.labels)

    @property
    def settings(self) -> CameraSettings:
        depth = self.sensor.bit_depth
        return CameraSettings(
            exposure_us=self.exposure_us, gain_db=self.gain_db, serial_number="simulated", bit_depth=depth
        )

    def render(self, seconds: float = 0.0, shift: tuple[float, float] | None = None) -> np.ndarray:
        """The uint16 raw frame at this time.

        Without a `shift`, in cube pixels, the brain moves with breath and pulse.
        """
        offset = MARGIN + np.clip(_natural_shift(seconds) if shift is None else shift, -MARGIN, MARGIN)
        beat, appearance = np.float32(np.sin(2 * np.pi * _HEART_HZ * seconds)), self.appearance
        full_scale, gain = 2**self.sensor.bit_depth - 1, 10 ** (self.gain_db / 20)
        wavelengths = self.sensor.wavelengths
        light = black_body(wavelengths, self.kelvin) + self.theatre_lamps * theatre_lamp(wavelengths)
        level = 0.8 * full_scale * gain * self.exposure_us / PAPER_EXPOSURE_US * (self.view != "dark")
        cells = level * self._efficiency * self._cells(light).reshape(self.sensor.pattern)
        covers = self._cells(appearance.spectra + beat * appearance.spectra_pulse)
        repeats = -(-self.frame_shape[1] // self.sensor.pattern[1])
        frame = np.empty(self.frame_shape, np.uint16)
        _expose(
            self._resting,
            self._pulse,
            beat,
            appearance.weights,
            np.tile(covers.reshape(-1, *self.sensor.pattern), self.cube_shape[1]),
            (float(offset[0]), float(offset[1])),
            np.float32(_WHITE_TARGET_REFLECTANCE if self.view == "white" else 0),
            self.sensor.pattern,
            self.sensor.origin,
            self.cube_shape[0],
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
        """The true label of each cube pixel in the frame that `render` gives with the same arguments."""
        top, left = MARGIN + np.rint(_natural_shift(seconds) if shift is None else shift).astype(int)
        return self._labels[top : top + self.cube_shape[0], left : left + self.cube_shape[1]].copy()

    def reflectance(self, *, full: bool = False) -> np.ndarray:
        """The true (rows, columns, bands) of `render()`, relative to the white target.

        It is that of the middle sensor pixel of each cube pixel or, if `full`, of every sensor pixel.
        """
        places = (
            MARGIN * size + (np.arange(count * size) if full else np.arange(count) * size + size // 2)
            for count, size in zip(self.cube_shape, self.sensor.pattern, strict=True)
        )
        return self.appearance.reflectance(*places) / np.float32(_WHITE_TARGET_REFLECTANCE)

    def reference(self, kind: ReferenceKind, frames: int = 8) -> Reference:
        """The mean of so many frames of the white target, or with the lens covered."""
        shown, self.view = self.view, kind
        pixels = average_frames(self.render() for _ in range(frames))
        self.view = shown
        conditions = Conditions(kind=kind, camera=self.settings, frames=frames, simulated=True)
        return Reference(pixels, f"simulated {kind}", conditions)

    def _cells(self, spectra: np.ndarray) -> np.ndarray:
        """What the cells must read for the correction matrix to give these spectra."""
        level = spectra.mean(axis=-1, keepdims=True)
        return ((spectra - level) @ self._unmix.T + level).astype(np.float32)

    def _mosaic(self, spectra: np.ndarray) -> np.ndarray:
        """(rows, columns, bands) per cube pixel as what each sensor pixel reads, at its own place."""
        return to_mosaic(shifted_cells(self._cells(spectra), self.sensor.pattern, 1), self.sensor.pattern)


@functools.lru_cache(2)
def _camera(frame_shape: tuple[int, int], pattern: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """Normal deviates to draw noise from, each pixel's response, and each cell's efficiency.

    The camera is the same for every patient, so one pair of references serves a cohort.
    """
    random = np.random.default_rng(0)
    y, x = (np.linspace(-1, 1, size, dtype=np.float32) for size in frame_shape)
    vignetting = 1 / (1 + 0.06 * y[:, None] ** 2 + 0.16 * x**2) ** 2
    response = vignetting * (1 + 0.01 * random.standard_normal(frame_shape, np.float32))
    efficiency = random.uniform(0.75, 1, pattern).astype(np.float32)
    return random.standard_normal(2**18 + frame_shape[1], np.float32), response, efficiency


def _natural_shift(seconds: float) -> tuple[float, float]:
    breath, beat = np.sin(2 * np.pi * _BREATH_HZ * seconds), np.sin(2 * np.pi * _HEART_HZ * seconds)
    return 0.5 * breath + 0.12 * beat, 0.25 * breath


@inlined
def _sample(
    image: np.ndarray, top: float, left: float, steps: tuple[int, int], row: int, line: np.ndarray
) -> None:
    """Fill `line` with a row of the image moved by (top, left) steps, interpolating between whole steps."""
    down, across, step = np.float32(top % 1), np.float32(left % 1), uint64(steps[1])
    first, start = row + int(top) * steps[0], int(left) * steps[1]
    upper, lower = image[first, start:], image[first + steps[0], start:]
    for x in range(uint64(len(line))):
        near = np.float32(upper[x]) + down * (np.float32(lower[x]) - np.float32(upper[x]))
        far = np.float32(upper[x + step]) + down * (np.float32(lower[x + step]) - np.float32(upper[x + step]))
        line[x] = near + across * (far - near)


@kernel
def _expose(
    resting: np.ndarray,
    pulse: np.ndarray,
    beat: np.float32,
    weights: np.ndarray,
    covers: np.ndarray,
    offset: tuple[float, float],
    target: np.float32,
    pattern: tuple[int, int],
    origin: tuple[int, int],
    cube_rows: int,
    light: np.ndarray,
    response: np.ndarray,
    noise: np.ndarray,
    noise_starts: np.ndarray,
    counts_per_electron: np.float32,
    full_scale: np.float32,
    frame: np.ndarray,
) -> None:
    """Shift the scene, light it, and add shot noise, read noise and the black level."""
    (height, width), (top, left) = pattern, offset
    black, read_variance = full_scale * np.float32(0.014), (full_scale * np.float32(0.0012)) ** 2
    reflectance, weight = np.empty(frame.shape[1], np.float32), np.empty(covers.shape[2], np.float32)
    seen = reflectance[origin[1] : origin[1] + len(weight)]
    for row in range(frame.shape[0]):
        reflectance[:] = target
        inner = row - origin[0]
        if not target and 0 <= inner < cube_rows * height:
            _sample(resting, top, left, pattern, inner, seen)
            _sample(weights[0], top * height, left * width, (1, 1), inner, weight)
            swing = pulse[inner + int(top) * height, int(left) * width :]
            for x in range(uint64(len(seen))):
                seen[x] = (seen[x] + beat * swing[x]) * weight[x] * np.float32(1 / FULL_WEIGHT)
            for number in range(len(covers)):
                _sample(weights[number + 1], top * height, left * width, (1, 1), inner, weight)
                cover = covers[number, inner % height]
                for x in range(uint64(len(seen))):
                    seen[x] += cover[x] * weight[x] * np.float32(1 / FULL_WEIGHT)
        lamp, gain, deviates, out = light[row % height], response[row], noise[noise_starts[row] :], frame[row]
        for x in range(uint64(frame.shape[1])):
            signal = max(reflectance[x] * lamp[x] * gain[x], np.float32(0))
            count = black + signal + deviates[x] * np.sqrt(signal * counts_per_electron + read_variance)
            out[x] = np.int32(min(max(count + np.float32(0.5), np.float32(0)), full_scale))
