"""One self-contained HTML page, from sections of text, tables and pictures, with its tables and charts as files."""

import base64
import csv
import io
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, cast

import jinja2
import numpy as np

from ...core.files import write_whole
from ...core.layers import Colour
from ...core.tables import as_text_cell
from ..metrics import Tally

_MAX_NAME_BYTES = 120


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


class Estimate(NamedTuple):
    """A table cell. In a CSV file, each of its numbers has a column."""

    mean: float
    low: float | None = None  # Of the 95% interval.
    high: float | None = None
    worst: float | None = None
    remark: str | None = None  # Why the mean says nothing.

    def __str__(self) -> str:
        if self.remark:
            return f"{self.mean:.0f}: {self.remark}"
        interval = "" if self.low is None else f" ({self.low:.2f}–{self.high:.2f})"
        return f"{self.mean:.3f}{interval}{'' if self.worst is None else f', worst {self.worst:.2f}'}"


def with_interval(mean: float | None, interval: Sequence[float] | None) -> Estimate | float | None:
    """A table cell: the mean, with its interval if it has one."""
    return mean if mean is None or interval is None else Estimate(mean, interval[0], interval[1])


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
    return Table(
        ["True class", *(f"Shown as {name}" for name in names), "Undecided"], rows, caption, shaded=True
    )


class Page(NamedTuple):
    title: str
    warnings: Sequence[str]
    sections: Sequence[Section]

    def html(self) -> str:
        """The whole page, with its pictures inside."""
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
        environment.filters["data_url"] = _data_url
        template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
        return template.render(**self._asdict())


def write_page(path: Path, title: str, warnings: Sequence[str], sections: Sequence[Section]) -> None:
    """Write the page as one file, and beside it its tables in `tables` and its charts in `figures`."""
    write_whole(path, Page(title, warnings, sections).html().encode())
    written: set[Path] = set()

    def write(folder: str, words: str, suffix: str, content: bytes) -> None:
        stem = "-".join(re.findall(r"\w+", words.lower())).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        names = (path.parent / folder / f"{stem}{f'-{n}' * (n > 1)}.{suffix}" for n in itertools.count(1))
        written.add(file := next(name for name in names if name not in written))
        write_whole(file, content, durable=False)

    for section in sections:
        for table in section.tables:
            write("tables", f"{section.title} {table.caption}", "csv", _csv(table))
        for caption, content in section.charts.items():
            write("figures", f"{section.title} {caption}", "svg", content)


def _data_url(picture: bytes) -> str:
    kind = "image/png" if picture.startswith(b"\x89PNG") else "image/svg+xml"
    return f"data:{kind};base64,{base64.b64encode(picture).decode()}"


def _csv(table: Table) -> bytes:
    columns, rows = [], cast(list[Sequence[Any]], [table.header, *table.rows])
    for name, *cells in itertools.zip_longest(*rows):
        estimates = [cell if isinstance(cell, Estimate) else Estimate(cell) for cell in cells]
        for part, suffix in enumerate(("", ", 95% from", ", 95% to", ", worst patient", ", remark")):
            if not part or any(estimate[part] is not None for estimate in estimates):
                columns.append([f"{name}{suffix}", *(estimate[part] for estimate in estimates)])
    text = io.StringIO()
    csv.writer(text).writerows(
        [as_text_cell(cell) if isinstance(cell, str) else cell for cell in row]
        for row in zip(*columns, strict=True)
    )
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel misreads other scripts.
