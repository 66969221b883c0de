"""Made-up Raman samples, for trying the commands. They show the workflow, and say nothing about real tissue."""

import io
from pathlib import Path

import numpy as np

from ..core.files import write_whole
from .formats.label_sheet import LABEL_SHEET

_AXIS = np.arange(600.0, 1801.0, 3.0)  # cm⁻¹.
_BANDS_CM = np.array([785, 855, 1003, 1090, 1250, 1300, 1445, 1655])
_HALF_WIDTHS_CM = np.array([9, 12, 7, 12, 20, 12, 16, 20])
# The malignant grades have more nucleic acid (785, 1090) and less collagen (855, 1250).
_HEIGHTS = {
    "benign": (0.20, 0.60, 0.70, 0.20, 0.70, 0.50, 1.0, 0.90),
    "low grade": (0.32, 0.48, 0.78, 0.28, 0.60, 0.45, 1.0, 0.95),
    "high grade": (0.48, 0.36, 0.86, 0.40, 0.50, 0.36, 1.0, 1.00),
}
_NO_TISSUE = (0.3, 0.0, 3.0, 0.0, 0.0, 0.0, 0.4, 0.0)
_SUBJECTS_PER_GRADE, _SCANS = 8, 5


def write_samples(folder: Path, seed: int = 0) -> None:
    """Write `labelled/`, with a file for each subject and a label sheet, and `new/`, with unlabelled samples."""
    random, sheet = np.random.default_rng(seed), ["file,label,subject"]
    for number, grade in enumerate(list(_HEIGHTS) * _SUBJECTS_PER_GRADE, 1):
        name = f"simulated-{number}"
        write_whole(folder / "labelled" / f"{name}.csv", _sample(_HEIGHTS[grade], random))
        sheet.append(f"{name}.csv,{grade},P{number}")
    write_whole(folder / "labelled" / LABEL_SHEET, "\n".join([*sheet, ""]).encode())
    new = {"a": _HEIGHTS["benign"], "b": _HEIGHTS["high grade"], "not-tissue": _NO_TISSUE}
    for name, heights in new.items():
        write_whole(folder / "new" / f"simulated-{name}.csv", _sample(heights, random))


def _sample(heights: tuple[float, ...], random: np.random.Generator) -> bytes:
    """A table with one scan a column, in counts: with fluorescence, shot noise, a drifted axis and a cosmic ray."""
    offsets = (_AXIS + random.normal(0, 1.5) - _BANDS_CM[:, None]) / _HALF_WIDTHS_CM[:, None]
    own = heights * random.lognormal(0, 0.14, len(heights))
    bands = own * random.lognormal(0, 0.05, (_SCANS, len(heights))) @ (1 / (1 + offsets**2))
    fluorescence = random.uniform(1, 3, (_SCANS, 1)) * np.exp(-_AXIS / 1500)
    counts = random.poisson(random.uniform(1000, 2000, (_SCANS, 1)) * (bands + fluorescence))
    counts[random.integers(_SCANS), random.integers(len(_AXIS))] += 5000
    header = ",".join(["Raman shift (1/cm)", *["Counts"] * _SCANS])
    np.savetxt(table := io.BytesIO(), np.c_[_AXIS, counts.T], "%d", ",", header=header, comments="")
    return table.getvalue()
