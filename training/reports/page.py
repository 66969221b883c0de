"""One self-contained HTML page, from sections of text, tables and pictures."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ...core.files import write_whole
from ...core.layers import Colour
from ..metrics import Tally


@dataclass
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]  # Numbers are written to three places, None as a dash.
    caption: str = ""
    shaded: bool = False  # By value, from 0 to 1.


@dataclass
class Section:
    title: str
    text: Sequence[str] = ()
    tables: Sequence[Table] = ()
    charts: Mapping[str, bytes] = field(default_factory=dict)
    galleries: Mapping[str, Mapping[str, bytes]] = field(default_factory=dict)
    legend: Mapping[str, Colour] = field(default_factory=dict)


def with_interval(mean: float | None, interval: Sequence[float] | None) -> str | float | None:
    """A table cell: the mean, with its interval if it has one."""
    return mean if mean is None or interval is None else f"{mean:.3f} ({interval[0]:.2f}–{interval[1]:.2f})"


def title_of(metric: str) -> str:
    """A metric's key as a heading."""
    words = metric.replace("_", " ").replace("f1", "F1")
    words = re.sub(r"\b(auc|ppv|npv)\b", lambda match: match[0].upper(), words)
    return words[0].upper() + words[1:]


def confusion_table(caption: str, patients: Sequence[Tally]) -> Table:
    """Rows are true classes. Each is the mean of the shares of the patients who have that class."""
    names, rows = list(patients[0].classes.values()), []
    for index, name in enumerate(names):
        if counts := [tally.confusion[index] for tally in patients if tally.confusion[index].any()]:
            rows.append([name, *np.mean([row / row.sum() for row in counts], axis=0).tolist()])
    return Table(["True, then shown", *names, "undecided"], rows, caption, shaded=True)


def write_page(path: Path, title: str, warnings: Sequence[str], sections: Sequence[Section]) -> None:
    """Write the page as one file, with its pictures inside."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["png_url"] = lambda png: "data:image/png;base64," + base64.b64encode(png).decode()
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    write_whole(path, template.render(title=title, warnings=warnings, sections=sections).encode())
