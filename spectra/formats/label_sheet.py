"""A table that gives files, or the spectra of one table, their label, subject, sample, instrument, site and date."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from ...core.errors import InputError, reading
from ...core.files import visible_files
from ...core.tables import MAX_TABLE_BYTES, from_text_cell, read_records, split_rows
from ..spectrum import CIRCUMSTANCES, MIN_POINTS
from .cells import FIELDS, field_of

T = TypeVar("T")
Fields = dict[str, str]

LABEL_SHEET = "labels.csv"
_COLUMNS = {alias: "file" if field == "name" else field for alias, field in FIELDS.items()}


def find_sheet(path: Path) -> Path | None:
    """Return a folder's label sheet, the file itself if it is one, or None."""
    if path.is_dir():
        return next((file for file in visible_files(path) if file.name.lower() == LABEL_SHEET), None)
    with reading(path, "table"):
        if path.suffix.lower() not in (".csv", ".tsv") or path.stat().st_size > MAX_TABLE_BYTES:
            return None
        # It may be an instrument's export, with comments in any code page.
        for row in islice(split_rows(path.read_text("utf-8-sig", "replace")), 20):
            if {"name", "label"} <= set(map(field_of, row.cells)):
                numbered = sum(cell.removeprefix("X")[:1].isdecimal() for cell in row.cells)
                return path if numbered < MIN_POINTS else None
    return None


def listed_files(sheet: Path, folder: Path) -> dict[Path, Fields]:
    """Return the fields of each listed file. A row names a file, or all with one stem."""
    named = defaultdict(list)
    for file in visible_files(folder, "**/*"):
        relative = file.relative_to(folder)
        for name in {relative.as_posix(), relative.with_suffix("").as_posix()}:
            named[name.casefold()] += [file] * (not file.samefile(sheet))
    return match_rows(sheet, named, folder)


def match_rows(sheet: Path, named: Mapping[str, Sequence[T]], where: Path) -> dict[T, Fields]:
    """Return the fields that the sheet gives each file or spectrum in `named`, which is keyed in lower case."""
    result, lines = {}, {}
    with reading(sheet, "label sheet"):
        for line, cells in read_records(sheet, ["file", "label"], aliases=_COLUMNS):
            name = from_text_cell(cells["file"])
            if not (found := named.get(PureWindowsPath(name).as_posix().casefold())):
                raise InputError(f"line {line}: {name!r} is not in {where}")
            for thing in found:
                if lines.setdefault(thing, line) != line:
                    raise InputError(f"line {line}: {name} is listed in line {lines[thing]} too")
                result[thing] = {
                    key: from_text_cell(cells[key])
                    for key in ("label", "subject", "sample", *CIRCUMSTANCES)
                    if cells.get(key)
                }
        if not result:
            raise InputError("lists no files")
    return result
