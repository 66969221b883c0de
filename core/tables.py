"""Delimited text, as people and spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .errors import InputError
from .files import read_limited

MAX_TABLE_BYTES = 16 * 2**20
_SPACED_NUMBERS = re.compile(r" *[-+.\deE]+( +[-+.\deE]+)+ *")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_ACTIVE_STARTS = ("=", "+", "-", "@", "\t", "\r", "#", ";")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Record(NamedTuple):
    line: int
    fields: dict[str, str]


def read_rows(path: Path, *, hashed: bool = False) -> list[Row]:
    """The rows of a file, as `split_rows` gives them."""
    try:
        return list(split_rows(read_limited(path, MAX_TABLE_BYTES).decode("utf-8-sig"), hashed=hashed))
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text; save it as CSV UTF-8") from error


def split_rows(text: str, *, hashed: bool = False) -> Iterator[Row]:
    """The rows that hold something, split at the first of the separators that parts most lines.

    `hashed` keeps the rows of a table whose first cell is "# " and one word, which could be a name.
    """
    lines = [line for line in text[: 2**22].splitlines() if not line.startswith("#")]
    # Commas come late, because they may be decimal commas between other separators.
    counts = {mark: sum(mark in line for line in lines) for mark in "\t;|,"}
    counts[" "] = sum(bool(_SPACED_NUMBERS.fullmatch(line)) for line in lines)
    separator = next((mark for mark, count in counts.items() if 2 * count > max(counts.values())), ",")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    started = False
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells and (not _is_comment(cells, started) or (hashed and started and _is_hashed(cells))):
            started = True
            yield Row(reader.line_num, cells)


def _is_comment(cells: list[str], in_table: bool) -> bool:
    """A row that starts with a spreadsheet's error, a "#" heading or a name such as "#12" is none."""
    first = cells[0]
    if not first.startswith("#") or _SPREADSHEET_ERROR.fullmatch(first):
        return False
    return len(cells) == 1 or first.startswith("# ") or not (in_table or first == "#")


def _is_hashed(cells: list[str]) -> bool:
    return len(cells) > 1 and bool(re.fullmatch(r"# +\S+", cells[0]))


def _is_hashed_word(cells: list[str]) -> bool:
    return _is_hashed(cells) and not cells[0].split()[1][0].isdecimal()


def as_text_cell(text: str) -> str:
    """A spreadsheet must not run it as a formula, nor we skip it as a comment."""
    return f"'{text}" if text.lstrip("'").startswith(_ACTIVE_STARTS) else text


def from_text_cell(cell: str) -> str:
    """The text that `as_text_cell` was given."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(_ACTIVE_STARTS) else cell


def column_key(heading: str) -> str:
    """A heading such as "Patient ID" as "patient_id" instead."""
    return re.sub(r"[\s-]+", "_", heading.lower())


def read_records(
    path: Path, required: Sequence[str], *, aliases: dict[str, str] | None = None
) -> list[Record]:
    """The rows below the first one that names all `required` columns, keyed by lower-case column name."""
    rows = read_rows(path, hashed=True)
    for position, row in enumerate(rows):
        names = [column_key(cell) for cell in row.cells]
        for alias, name in (aliases or {}).items():
            if alias in names and name not in names:
                names[names.index(alias)] = name
        if not set(required) <= set(names):
            continue
        if repeated := [name for name in names if name and names.count(name) > 1]:
            raise InputError(f"line {row.line}: the column {repeated[0]!r} appears twice")
        body = [other for other in rows[position + 1 :] if other.cells != row.cells]
        filled = range(max(map(names.index, required)) + 1, len(names) + 1)
        body = [other for other in body if not _is_hashed_word(other.cells) or len(other.cells) in filled]
        for line, cells in body:
            if _is_hashed_word(cells):
                raise InputError(
                    f"line {line} starts with {cells[0]!r}, and could be a row or a comment; remove the line or the #"
                )
            if len(cells) > len(names):
                raise InputError(f"line {line} has {len(cells)} values; the header names {len(names)}")
        blank = dict.fromkeys(names, "")
        return [Record(line, blank | dict(zip(names, cells, strict=False))) for line, cells in body]
    raise InputError(f"has no header with the columns {', '.join(required)}")


def to_number(cell: str) -> float | None:
    """The finite number in a cell, written with a decimal point or comma."""
    try:
        value = float(unicodedata.normalize("NFKC", cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def whole_number(record: Record, column: str) -> int:
    value = to_number(record.fields[column])
    if value is None or not value.is_integer():
        found = record.fields[column]
        raise InputError(f"line {record.line}: {column} is {found!r}; expected a whole number")
    return int(value)
