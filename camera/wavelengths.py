"""Whether one set of bands can stand in for another, and the matrix that makes it so."""

import numpy as np

from ..core.errors import InputError

SAME_BAND_NM = 0.5
MAX_GAP_BANDS = 3.0

# The paper's camera. SLIM Brain files carry no wavelengths of their own.
SLIM_BRAIN_NM = np.array(
    [
        659.95, 670.69, 688.90, 702.51, 713.62, 729.65, 740.67, 753.57, 768.10, 780.73, 792.00, 807.38, 817.51,
        830.18, 845.03, 855.45, 866.50, 880.23, 891.89, 899.84, 914.48, 922.02, 931.74, 940.95, 950.64,
    ]
)  # fmt: skip


def describe_bands(wavelengths: np.ndarray) -> str:
    """For messages: "25 bands at 660–951 nm"."""
    return f"{len(wavelengths)} bands at {wavelengths.min():.0f}–{wavelengths.max():.0f} nm"


def same_bands(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two lists of wavelengths in nm agree, band by band."""
    return len(a) == len(b) and bool(np.all(np.abs(a - b) <= SAME_BAND_NM))


def band_width(wavelengths: np.ndarray) -> float:
    """The mean spacing, in nm."""
    return float(np.ptp(wavelengths)) / max(len(wavelengths) - 1, 1)


def covered(available: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Which wanted bands lie within half a band of the available range, and in no wide gap of it."""
    width = band_width(wanted)
    inside = (wanted >= available.min() - width / 2) & (wanted <= available.max() + width / 2)
    nearest = np.abs(wanted[:, None] - available).min(axis=1)
    return inside & (nearest <= MAX_GAP_BANDS / 2 * width)


def shared_bands(data: np.ndarray, sensor: np.ndarray) -> np.ndarray:
    """The sensor's bands that the data covers."""
    shared = sensor[covered(data, sensor)]
    if len(shared) < 3:
        raise InputError(
            f"the data has {describe_bands(data)} and the sensor {describe_bands(sensor)}; "
            f"they share {len(shared)} bands, expected at least 3"
        )
    return shared


def resampling_matrix(available: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(wanted, available) weights that interpolate linearly. Much finer bands are averaged."""
    if same_bands(available, wanted):
        return np.eye(len(wanted))
    if not covered(available, wanted).all():
        raise InputError(
            f"the model needs {describe_bands(wanted)}, but the input has {describe_bands(available)}; "
            "train one on the shared range with `cortimap train --sensor`"
        )
    width = band_width(wanted)
    finer = max(1, int(width / band_width(available)))
    points = wanted[:, None] + ((np.arange(finer) + 0.5) / finer - 0.5) * width
    order = np.argsort(available)
    position = np.interp(points, available[order], np.arange(len(order)))
    below = position.astype(int)
    matrix = np.zeros((len(wanted), len(available)))
    rows = np.arange(len(wanted))[:, None]
    np.add.at(matrix, (rows, order[below]), (1 - position + below) / finer)
    np.add.at(matrix, (rows, order[np.minimum(below + 1, len(order) - 1)]), (position - below) / finer)
    return matrix
