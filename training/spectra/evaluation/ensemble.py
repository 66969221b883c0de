"""An ensemble's opinion on disputed samples, trained without their subjects."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ....spectra.spectrum import Spectrum
from ...parallel import run_folds
from ..recipe import TORCH_KINDS, SpectraRecipe
from ..samples import Samples
from ..train import train
from ..training_set import TrainingSet


def involved_subjects(samples: Samples, disputed: Sequence[Spectrum]) -> list[str]:
    """Return the subjects whom a disputed spectrum names, or who have a spectrum with its name or its values."""
    values = {spectrum.values.tobytes() for spectrum in disputed}
    same = np.array([any(scan.values.tobytes() in values for scan in scans) for scans in samples.scans])
    same |= np.isin(samples.names, [key for spectrum in disputed for key in (spectrum.name, spectrum.sample)])
    same |= np.isin(np.char.lower(samples.subjects), [spectrum.subject.lower() for spectrum in disputed])
    return np.unique(samples.subjects[same]).tolist()


def ensemble_probabilities(
    samples: Samples,
    recipe: SpectraRecipe,
    disputed: Sequence[Spectrum],
    left_out: list[str],
    members: int,
    scheduler: str | None,
) -> list[dict[str, Any]]:
    """Return each disputed sample's name, and each class's lowest, median and highest probability.

    A sample that half of the members or more refuse gets a reason instead.
    """
    rows = np.intersect1d(np.flatnonzero(~np.isin(samples.subjects, left_out)), samples.usable)
    jobs = [
        partial(_member_grades, samples, rows, replace(recipe, seed=recipe.seed + n), disputed)
        for n in range(members)
    ]
    opinions = run_folds(jobs, scheduler=scheduler, side_by_side=recipe.kind not in TORCH_KINDS)
    result = []
    for grades in zip(*opinions, strict=True):
        given = [grade.probabilities for grade in grades if grade.probabilities]
        refused = 2 * len(given) <= len(grades)
        classes = {} if refused else {name: [each[name] for each in given] for name in given[0]}
        result.append(
            {
                "name": grades[0].name,
                "reason": next(grade.reason for grade in grades if grade.reason) if refused else None,
                "probabilities": {
                    name: dict(
                        zip(
                            ("lowest", "median", "highest"),
                            np.quantile(own, (0, 0.5, 1)).tolist(),
                            strict=True,
                        )
                    )
                    for name, own in classes.items()
                },
            }
        )
    return result


def _member_grades(
    samples: Samples, rows: np.ndarray, recipe: SpectraRecipe, disputed: Sequence[Spectrum]
) -> Any:
    """Each member misses a tenth of the subjects, or a model without chance would always agree with itself."""
    targets = np.unique(samples.labels[rows], return_inverse=True)[1]
    kept = (
        TrainingSet(rows, targets, samples.subjects[rows]).folds(10, recipe.seed)[0][0] if len(rows) else rows
    )
    grader = train(samples, recipe, rows[kept])
    return grader.grades(grader.assess(disputed))
