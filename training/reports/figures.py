"""The charts of reports, as SVG files."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ...models.maps.colours import class_colours
from ..metrics import Tally

_STYLE: Any = {
    "text.parse_math": False,  # Class names are users' text.
    "svg.fonttype": "none",  # Text stays text: it can be edited, and the viewer finds a font for any script.
    "svg.hashsalt": "cortimap",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_RATES = np.linspace(0, 1, 201)


@dataclass
class Chart:
    axes: Any
    svg: bytes = b""


@contextmanager
def chart(x_label: str, y_label: str, *, size: tuple[float, float] = (4.2, 3.6)) -> Iterator[Chart]:
    """Draw on `axes`; `svg` is filled when the block ends."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(size, dpi=130, layout="tight")
        result = Chart(figure.add_subplot(xlabel=x_label, ylabel=y_label))
        yield result
        if names := result.axes.get_legend_handles_labels()[1]:
            columns = max(int(size[0] * 13 / (max(map(len, names)) + 8)), 1)
            # Above the axes, where it can neither hide the data nor pass for it.
            result.axes.legend(fontsize=8, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
        result.svg = buffer.getvalue()


def line_colours(classes: dict[int, str]) -> dict[int, tuple[float, ...]]:
    """The map's colours, darkened where they would vanish on white."""
    colours = class_colours(classes).items()
    return {label: tuple(np.array(rgb) / 255 * (0.65 if sum(rgb) > 480 else 1)) for label, rgb in colours}


def spectra_chart(
    positions: np.ndarray,
    unit: str,
    classes: dict[int, str],
    means: Mapping[int, Any],
    spreads: Mapping[int, Any],
) -> bytes:
    """An SVG of each class's mean spectrum, within its spread."""
    order, colours = np.argsort(positions), line_colours(classes)
    with chart(unit, "Mean ± standard deviation", size=(8.4, 3.6)) as result:
        for label in means:
            mean, spread = np.array(means[label])[order], np.array(spreads[label])[order]
            result.axes.plot(positions[order], mean, color=colours[label], label=classes[label])
            result.axes.fill_between(
                positions[order], mean - spread, mean + spread, color=colours[label], alpha=0.12, lw=0
            )
    return result.svg


def roc_chart(patients: Sequence[Tally]) -> bytes:
    """Each class against the rest: the mean of the patients' curves."""
    classes = patients[0].classes
    colours = line_colours(classes)
    with chart("False positive rate", "True positive rate") as result:
        result.axes.plot([0, 1], [0, 1], color="0.8", lw=1)
        for index, (label, name) in enumerate(classes.items()):
            if curves := [np.interp(_RATES, *curve) for tally in patients if (curve := tally.roc(index))]:
                result.axes.plot(
                    [0, *_RATES], [0, *np.mean(curves, axis=0)], color=colours[label], label=name
                )
    return result.svg


def reliability_chart(variants: Mapping[str, Sequence[Tally]]) -> bytes:
    """An SVG of accuracy against confidence, in which each patient weighs the same."""
    with chart("Probability of the likeliest class", "How often it is right") as result:
        result.axes.plot([0, 1], [0, 1], color="0.8", lw=1)
        for name, patients in variants.items():
            share, right, confidence = np.mean(
                [t.reliability / t.reliability[:, 0].sum() for t in patients], axis=0
            ).T
            filled = share > 0.002
            result.axes.plot(
                confidence[filled] / share[filled], right[filled] / share[filled], "o-", ms=4, label=name
            )
    return result.svg


def lines_chart(
    x_label: str, y_label: str, lines: Mapping[str, tuple[Sequence[float], Sequence[Any]]]
) -> bytes:
    """An SVG of named (x, y) series."""
    with chart(x_label, y_label, size=(6, 3.6)) as result:
        for name, (x, y) in lines.items():
            result.axes.plot(x, np.array(y, float), "o-", ms=4, label=name)
            result.axes.set_xticks(x)
    return result.svg
