"""Lossless compression of mosaic frames, to little more than their noise.

A frame is split into one plane per mosaic cell, and the planes are laid end to end after those of a key frame
(zeros, if it has none). Each value is predicted from values at fixed distances before it, with integer weights
fitted to this frame and plane. The errors are Rice-coded as in CCSDS 121.
"""

from typing import Any

import imagecodecs as _imagecodecs
import numpy as np
from numba import uint64

from ...core.errors import InputError
from ...core.kernels.parallel import kernel

imagecodecs: Any = _imagecodecs  # Its stubs admit bytes only, though it takes any buffer.

_PERIODS = (3, 4, 5)
_TAPS, _ABOVE = 32, 1
_WEIGHT_BITS = 12  # Below the binary point.
_BATCHES, _BATCH = (
    6,
    224,
)  # Values of each plane to fit to. BLAS multiplies so few without waking its threads.
_STRETCH = 4
_RICE = {"bitspersample": 16, "flags": 0, "blocksize": 32, "rsi": 128}


def compress(pixels: np.ndarray, key: np.ndarray | None = None) -> bytes:
    """A (rows, columns) frame of uint8 or uint16. `key` is a like frame, which `decompress` then needs too."""
    period, shift = _mosaic_period(pixels), _unused_low_bits(pixels)
    values, taps, planes = _lay_out(pixels.shape, period, shift, key)
    planes[...] = _split(pixels >> shift if shift else pixels, period)
    weights = _fit(_sample(values, taps, len(planes), planes[0].size))
    errors = np.empty(planes.size, np.uint16)
    _predict(values, taps, weights, errors, False)
    coded = imagecodecs.aec_encode(errors, out=3 * errors.size + 1024, **_RICE)
    return b"".join([bytes([period, shift]), weights.tobytes(), coded])


def decompress(
    data: bytes | memoryview, shape: tuple[int, ...], dtype: str, key: np.ndarray | None = None
) -> np.ndarray:
    """The frame that `compress` was given."""
    period, shift = data[:2]
    if period not in _PERIODS or len(shape) != 2 or (key is not None and key.shape != shape):
        raise InputError("holds a frame that cannot be unpacked")
    values, taps, planes = _lay_out(shape, period, shift, key)
    weights = np.frombuffer(data, "<i2", len(planes) * _TAPS, 2).reshape(-1, _TAPS).copy()
    # The coder fills up its last block, or even its last run of 64 blocks.
    errors = np.empty(planes.size + 64 * _RICE["blocksize"], np.uint16)
    if len(imagecodecs.aec_decode(data[2 + weights.nbytes :], out=errors, **_RICE)) < planes.size:
        raise InputError("holds a frame of the wrong size")
    _predict(values, taps, weights, errors[: planes.size], True)
    mosaic = _join(planes, period)[: shape[0], : shape[1]]
    return np.ascontiguousarray(mosaic << shift if shift else mosaic, dtype)


def warm_up() -> None:
    """Compile the kernels, which would otherwise hold up the first frame."""
    decompress(compress(np.zeros((1, 1), np.uint16)), (1, 1), "<u2")


def _mosaic_period(pixels: np.ndarray) -> int:
    """From the pixels, because frames are recorded before there is a calibration."""
    rows = pixels[::61].astype(np.int32)
    return min(_PERIODS, key=lambda period: np.abs(rows - np.roll(rows, period, 1)).sum())


def _unused_low_bits(pixels: np.ndarray) -> int:
    used = int(np.bitwise_or.reduce(pixels[0])) & 1 or int(np.bitwise_or.reduce(pixels, axis=None)) or 1
    return (used & -used).bit_length() - 1


def _lay_out(
    shape: tuple[int, ...], period: int, shift: int, key: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row of all values, the taps' distances in it, and its end as the frame's (cells, rows, columns)."""
    rows, columns = (-(-size // period) for size in shape)
    plane, cells = rows * columns, period**2
    above = [columns - 1, columns, columns + 1]
    cross = [0, -1, 1, -columns, columns]
    neighbours = plane, period * plane  # The cells to the left and above.
    distances = [
        *above,
        *(cell + step for cell in neighbours for step in (*cross, above[0], above[2])),
        *(count * plane for count in range(2, 11) if count != period),
        *(cells * plane + step for step in (*cross, *neighbours)),
    ]
    taps = np.maximum(distances, 1)
    values = np.zeros(taps.max() + cells * plane, np.uint16)
    key_planes, planes = values[-2 * cells * plane :].reshape(2, cells, rows, columns)
    if key is not None:
        key_planes[...] = _split(key >> shift if shift else key, period)
    return values, taps, planes


def _split(pixels: np.ndarray, period: int) -> np.ndarray:
    whole = np.pad(pixels, [(0, -size % period) for size in pixels.shape], "wrap")
    blocks = whole.reshape(len(whole) // period, period, -1, period)
    return blocks.transpose(1, 3, 0, 2).reshape(period**2, len(blocks), -1)


def _join(planes: np.ndarray, period: int) -> np.ndarray:
    _, rows, columns = planes.shape
    blocks = np.empty((rows, period, columns, period), planes.dtype)
    for cell, plane in enumerate(planes):
        blocks[:, cell // period, :, cell % period] = plane
    return blocks.reshape(rows * period, -1)


def _fit(samples: np.ndarray) -> np.ndarray:
    """int16 (cells, taps) weights, by least squares."""
    products = (samples @ samples.swapaxes(2, 3).copy()).sum(axis=1, dtype=np.float64)
    ridge = np.eye(_TAPS) * (1 + 1e-6 * products[:, :-1, :-1])
    weights = np.linalg.solve(products[:, :-1, :-1] + ridge, products[:, :-1, -1:])[..., 0] * 2**_WEIGHT_BITS
    weights = np.rint(weights)
    weights[:, _ABOVE] = 2**_WEIGHT_BITS - weights.sum(axis=1)
    return weights.clip(-(2**15), 2**15 - 1).astype("<i2")


@kernel
def _sample(values: np.ndarray, taps: np.ndarray, cells: int, plane: int) -> np.ndarray:
    """(cells, batches, taps + 1, batch): some values' taps and, last, themselves, less the value above."""
    samples = np.empty((cells, _BATCHES, _TAPS + 1, _BATCH), np.float32)
    for cell in range(cells):
        start = len(values) - (cells - cell) * plane
        for number in range(_BATCHES * _BATCH):
            batch, column = divmod(number, _BATCH)
            stretch, step = divmod(number, _STRETCH)  # Neighbours share their cache lines.
            place = start + (int(stretch * 0.618034 % 1 * plane) + step) % plane
            above = np.float32(values[place - taps[_ABOVE]])
            change = values[place] - above
            # Glare and edges would otherwise decide the fit.
            importance = np.float32(1 / np.sqrt(16 + abs(change)))
            for tap in range(_TAPS):
                samples[cell, batch, tap, column] = (values[uint64(place - taps[tap])] - above) * importance
            samples[cell, batch, _TAPS, column] = change * importance
    return samples


@kernel
def _predict(
    values: np.ndarray, taps: np.ndarray, weights: np.ndarray, errors: np.ndarray, decoding: bool
) -> None:
    """Fill `errors` from the end of `values`, or the reverse. Integers wrap alike both ways, on any CPU."""
    plane, run = len(errors) // len(weights), taps.min()  # No value of a run depends on another.
    sums = np.empty(run, np.int32)
    for cell in range(len(weights)):
        for first in range(cell * plane, (cell + 1) * plane, run):
            count, place = uint64(min(run, (cell + 1) * plane - first)), len(values) - len(errors) + first
            sums[:] = 1 << _WEIGHT_BITS - 1
            for tap in range(0, _TAPS, 4):
                a, b = values[place - taps[tap] :], values[place - taps[tap + 1] :]
                c, d = values[place - taps[tap + 2] :], values[place - taps[tap + 3] :]
                wa, wb, wc, wd = weights[cell, tap : tap + 4]
                for x in range(count):
                    sums[x] += wa * a[x] + wb * b[x] + wc * c[x] + wd * d[x]
            own, coded = values[place:], errors[first:]
            if decoding:
                for x in range(count):
                    own[x] = (sums[x] >> _WEIGHT_BITS) + (coded[x] >> 1 ^ -(coded[x] & 1))
            else:
                for x in range(count):
                    error = np.int16(own[x] - (sums[x] >> _WEIGHT_BITS))
                    coded[x] = error << 1 ^ error >> 15  # 0, -1, 1, -2 become 0, 1, 2, 3.
