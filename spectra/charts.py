"""Pictures of grades: where a map has which, and which wavenumbers spoke for one."""

import io
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.spatial import KDTree

from ..core.tissue import UNDECIDED
from ..models.maps.colours import class_colours
from .grader import Assessment, Grader
from .preparation import shapes_of
from .verdict import Verdict

WAVENUMBER = "Wavenumber (cm⁻¹)"
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def explanation_chart(
    wavenumbers: np.ndarray, values: np.ndarray, support: np.ndarray, title: str, form: str = "png"
) -> bytes:
    """Return a PNG or SVG of a (points,) spectrum over `wavenumbers` in cm⁻¹, shaded by support from 0 to 1."""
    figure = Figure((8.4, 2.6), dpi=130, layout="constrained")
    axes = figure.add_subplot(xlabel=WAVENUMBER, yticks=[])
    axes.plot(wavenumbers, values, color="0.1", lw=1)
    extent: Any = *wavenumbers[[0, -1]], *axes.get_ylim()
    shade = axes.imshow([support], "Oranges", extent=extent, aspect="auto", vmin=0, vmax=1, alpha=0.6)
    axes.set_title(title, loc="left", fontsize=10, parse_math=False)
    figure.colorbar(shade, label="Support for the grade", ticks=(0, 1), pad=0.02)
    return encoded(figure, form)


def sample_chart(grader: Grader, assessment: Assessment, verdict: Verdict) -> bytes:
    """Return a PNG that explains a verdict with a grade, over the mean of the scans that agree with it."""
    shown, classes = assessment.shown, grader.card.classes
    rows = [row for row in verdict.rows if classes.get(shown[row]) == verdict.grade]
    curve = shapes_of(assessment.corrected[rows]).mean(axis=0), grader.explain(assessment, rows)
    return explanation_chart(
        grader.card.preparation.wavenumbers, *curve, f"{verdict.sample}: {verdict.grade}"
    )


def map_chart(grader: Grader, assessment: Assessment, verdict: Verdict) -> bytes | None:
    """Return a PNG with each scan's grade as a square at its place, or None if the sample is no map."""
    rows = [row for row in verdict.rows if assessment.spectra[row].position]
    places = np.array([assessment.spectra[row].position for row in rows])
    if len(distinct := np.unique(places, axis=0)) < 2:
        return None
    side = np.median(np.asarray(KDTree(distinct).query(distinct, 2)[0])[:, 1])
    # A grid's rows may lie further apart than its columns.
    steps = [np.diff(np.unique(along)) for along in distinct.T]
    sides = [max(step.min(), side) if step.size else side for step in steps]
    names, labels = grader.card.classes | {UNDECIDED: "no grade"}, assessment.shown[rows]
    colours = {
        label: np.divide(rgb, 255).tolist() for label, rgb in class_colours(grader.card.classes).items()
    }
    figure = Figure((8.4, 3.8), dpi=130, layout="compressed")
    axes = figure.add_subplot(xlabel="x", ylabel="y", aspect="equal")
    squares: Any = places[:, None] + _CORNERS * sides
    axes.add_collection(
        PolyCollection(squares, facecolors=[colours[n] for n in labels], lw=0, antialiased=False)
    )
    axes.margins(0)
    axes.invert_yaxis()  # As in the microscope's picture.
    axes.set_title(verdict.sample, loc="left", fontsize=10, parse_math=False)
    entries = [f" {name}: {np.mean(labels == label):.0%}" for label, name in names.items()]
    legend = axes.legend(
        [Patch(color=colours[n]) for n in names],
        entries,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return encoded(figure, "png")


def encoded(figure: Figure, form: str) -> bytes:
    """Return the figure as a file in the format `form`, such as "png"."""
    figure.savefig(buffer := io.BytesIO(), format=form, bbox_inches="tight")
    return buffer.getvalue()
