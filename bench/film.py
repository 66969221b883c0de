"""Frames of real spectra that are tissue all over, that pulse, and that never repeat their neighbour's noise."""

from pathlib import Path

import cv2
import numpy as np

from .common import CAPTURES, FRAMES

LOOP = 85  # Frames of one pulse: half a second at 170 frames/s.
_TISSUE = slice(11, 205), slice(73, 335)  # Of the first capture. Around it lies a made-up drape.
_SHAPE, _CELL = (217, 409), 5
_PULSE_PIXELS, _NOISE_COUNTS = 1.0, 2.0


def film_in(folder: Path) -> Path:
    """A .npy file of uint16 (frames, 1088, 2048), made once. The first capture's labels hold for it."""
    if (path := folder / "film.npy").exists():
        return path
    frame, white, dark = (
        cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
        for file in (FRAMES[0], CAPTURES / "white.tif", CAPTURES / "dark.tif")
    )
    floor, span = _planes(dark), _planes(white) - _planes(dark)
    margins = [(part.start, size - part.stop) for part, size in zip(_TISSUE, _SHAPE, strict=True)]
    tissue = np.pad(((_planes(frame) - floor) / span)[:, *_TISSUE], [(0, 0), *margins], "reflect")
    rows, columns = np.indices(_SHAPE, np.float32)
    bulge = np.sin(np.pi * rows / _SHAPE[0]) * np.sin(np.pi * columns / _SHAPE[1])
    random = np.random.default_rng(0)
    noise = _NOISE_COUNTS * random.standard_normal(2 * tissue.size, np.float32)
    film = np.lib.format.open_memmap(path, "w+", np.uint16, (LOOP, *frame.shape))
    for number, pixels in enumerate(film):
        shift = _PULSE_PIXELS * float(np.sin(2 * np.pi * number / LOOP)) * bulge
        places = columns + shift / 2, rows + shift
        moved = [
            cv2.remap(plane, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) for plane in tissue
        ]
        counts = (
            floor + span * moved + noise[random.integers(tissue.size) :][: tissue.size].reshape(span.shape)
        )
        pixels[:] = frame
        _cells(pixels)[:] = counts.clip(0, 1023).round().reshape(_CELL, _CELL, *_SHAPE)
    return path


def _cells(frame: np.ndarray) -> np.ndarray:
    """A (5, 5, rows, columns) view."""
    mosaic = frame[: _CELL * _SHAPE[0], : _CELL * _SHAPE[1]]
    return mosaic.reshape(_SHAPE[0], _CELL, _SHAPE[1], _CELL).transpose(1, 3, 0, 2)


def _planes(frame: np.ndarray) -> np.ndarray:
    return _cells(frame).reshape(-1, *_SHAPE).astype(np.float32)
