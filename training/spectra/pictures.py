"""Pictures of single samples: what CLARA looked at, and how far an ensemble agrees."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...spectra.spectrum import Spectrum
from ..parallel import run_folds
from ..reports.figures import chart, line_colours
from .peaks import WAVENUMBER
from .recipe import TORCH_KINDS, SpectraRecipe, Task
from .samples import Samples
from .train import train


def activation_chart(
    wavenumbers: np.ndarray, values: np.ndarray, activation: np.ndarray, title: str
) -> bytes:
    with chart(WAVENUMBER, "Prepared spectrum", size=(8.4, 3.4)) as result:
        result.axes.plot(wavenumbers, values, color="0.1", lw=1)
        extent = *wavenumbers[[0, -1]], *result.axes.get_ylim()
        shade = result.axes.imshow(
            [activation], "Oranges", extent=extent, aspect="auto", vmin=0, vmax=1, alpha=0.6
        )
        result.axes.figure.colorbar(shade, label="Class activation")
        result.axes.set_title(title)
    return result.png


def involved_subjects(samples: Samples, disputed: Sequence[Spectrum]) -> list[str]:
    """Those that a disputed spectrum names, and those that have one of its name or with its very values."""
    values = {spectrum.values.tobytes() for spectrum in disputed}
    same = np.array([any(scan.values.tobytes() in values for scan in scans) for scans in samples.scans])
    same |= np.isin(samples.names, [key for spectrum in disputed for key in (spectrum.name, spectrum.sample)])
    same |= np.isin(np.char.lower(samples.subjects), [spectrum.subject.lower() for spectrum in disputed])
    return np.unique(samples.subjects[same]).tolist()


def ensemble_opinions(
    samples: Samples,
    recipe: SpectraRecipe,
    disputed: Sequence[Spectrum],
    left_out: list[str],
    members: int,
    scheduler: str | None,
) -> list[dict[str, Any]]:
    """Each disputed sample's median and range of probabilities."""
    rows = np.intersect1d(np.flatnonzero(~np.isin(samples.subjects, left_out)), samples.usable)
    jobs = [
        partial(_opinion, samples, rows, replace(recipe, seed=recipe.seed + n), disputed)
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


def _opinion(samples: Samples, rows: np.ndarray, recipe: SpectraRecipe, disputed: Sequence[Spectrum]) -> Any:
    """Each member misses a tenth of the subjects, or a model without chance would always agree with itself."""
    channels = np.unique(samples.labels[rows], return_inverse=True)[1]
    kept = Task(rows, channels, samples.subjects[rows]).folds(10, recipe.seed)[0][0] if len(rows) else rows
    grader = train(samples, recipe, rows[kept])
    return grader.grades(grader.assess(disputed))


def ensemble_chart(classes: dict[int, str], opinions: Sequence[dict[str, Any]]) -> bytes:
    height = 1.2 + len(opinions) * (0.12 + 0.08 * len(classes))
    with chart("Probability: the members' median and range", "", size=(8.4, min(height, 200))) as result:
        for number, (label, name) in enumerate(classes.items()):
            known = [
                (row, o["probabilities"][name])
                for row, o in enumerate(opinions)
                if name in o["probabilities"]
            ]
            places = [row + 0.7 * ((number + 0.5) / len(classes) - 0.5) for row, _ in known]
            low, median, high = ([own[key] for _, own in known] for key in ("lowest", "median", "highest"))
            result.axes.hlines(places, low, high, color=line_colours(classes)[label])
            result.axes.plot(median, places, "o", ms=4, color=line_colours(classes)[label], label=name)
        names = [
            f"{o['name']:.40}" + (f" (no grade: {o['reason']})" if o["reason"] else "") for o in opinions
        ]
        result.axes.set_yticks(range(len(names)), names)
        result.axes.hlines(np.arange(len(names) - 1) + 0.5, 0, 1, color="0.9", lw=0.6)
        result.axes.set(xlim=(-0.02, 1.02), ylim=(len(names) - 0.5, -0.5))
    return result.png
