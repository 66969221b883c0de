"""Whether the circumstances of measurement give the label away."""

import re

import numpy as np

from ....spectra.artefacts import despiked
from ....spectra.axis import band_template, shifts
from ....spectra.choices import Technique
from ....spectra.preparation import resample
from ....spectra.spectrum import CIRCUMSTANCES
from ..samples import Samples

_PERMUTATIONS = 200
_LEAST_GAIN = 0.2  # Of the way from chance to a perfect prediction.
_DRIFT_STEP_CM = 2.0
_MONTH = re.compile(r"^(\d{4}[-/.]\d\d?)[-/.]\d\d?$|^\d\d?\.(\d\d?\.\d{2,4})$")
_ADVICE = {
    "site": "Measure every class at each site.",
    "month": "Measure the classes in mixed order.",
    "measured axis": "Different axes usually mean different instruments.",
    "drift of the axis": "Alignment removes most of it; figures without alignment are flattered.",
}


def confounders(samples: Samples) -> dict[str, str]:
    """Return a warning for each circumstance that predicts the label, by the circumstance's name."""
    factors = {field: samples.circumstance(field) for field in CIRCUMSTANCES}
    factors["month"] = np.array([_MONTH.sub(r"\1\2", date) for date in factors["date"]])
    axes = (scans[0].wavenumbers for scans in samples.scans)
    factors["measured axis"] = np.array([f"{len(axis)} {axis[0]:.0f} {axis[-1]:.0f}" for axis in axes])
    if samples.resampling.technique == Technique.RAMAN and len(samples.usable):
        factors["drift of the axis"] = _drift(samples)
    warnings = {}
    for name, groups in factors.items():
        if found := _prediction(samples, groups):
            warnings[name] = (
                f"Label and {name} are confounded: the {name} alone predicts the label with a balanced accuracy "
                f"of {found[0]:.2f}, where chance gives {found[1]:.2f}. A model may learn how the spectra were "
                f"measured instead of the tissue. {_ADVICE.get(name, f'Measure every class on each {name}.')}"
            )
    for derived, source in (("month", "date"), ("measured axis", "instrument")):
        if source in warnings:
            warnings.pop(derived, None)
    return warnings


def _drift(samples: Samples) -> np.ndarray:
    """Each row's subject's median shift, in steps."""
    rows, step = samples.usable, samples.resampling.step
    values = resample(
        despiked([samples.scans[row][0] for row in rows]), samples.resampling.wavenumbers
    ).values
    found = shifts(values, band_template(np.nan_to_num(values), samples.labels[rows], step), step)
    subjects = samples.subjects[rows]
    medians = {subject: np.median(found[subjects == subject]) for subject in np.unique(subjects)}
    return np.round([medians.get(subject, 0) / _DRIFT_STEP_CM for subject in samples.subjects])


def _prediction(samples: Samples, groups: np.ndarray) -> tuple[float, float] | None:
    """The balanced accuracy of the best guess from the group, and that with shuffled labels, if they lie far apart.

    A subject counts once for each label and group, however many spectra they gave.
    """
    codes = [np.unique(each, return_inverse=True)[1] for each in (samples.subjects, samples.labels, groups)]
    _, labels, groups = np.unique(codes, axis=1)
    if not groups.any():
        return None
    classes, weights = labels.max() + 1, 1 / np.bincount(labels)

    def accuracy(labels: np.ndarray) -> float:
        shares = np.bincount(groups * classes + labels, weights[labels], (groups.max() + 1) * classes)
        return round(shares.reshape(-1, classes).max(axis=1).sum() / classes, 9)

    random, found = np.random.default_rng(0), accuracy(labels)
    shuffled = np.array([accuracy(random.permutation(labels)) for _ in range(_PERMUTATIONS)])
    chance = float(shuffled.mean())
    # Few subjects can never be significant, but a perfect split of them is confounded all the same.
    unusual = np.mean(shuffled >= found) < 0.02 or (found == 1 and groups.max() < classes)
    return (found, chance) if unusual and found - chance > _LEAST_GAIN * (1 - chance) else None
