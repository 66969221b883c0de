"""The cells of a table of spectra: its numbers, and the headings that name a spectrum's fields."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...core.errors import InputError
from ...core.tables import column_key, from_text_cell, to_number
from ..spectrum import CIRCUMSTANCES, Spectrum

FIELDS = {
    **dict.fromkeys(("name", "file", "filename", "file_name", "spectrum", "id"), "name"),
    **dict.fromkeys(("label", "class", "grade", "diagnosis"), "label"),
    **dict.fromkeys(("subject", "patient", "group", "subject_id", "patient_id"), "subject"),
    **dict.fromkeys(("sample", "sample_id"), "sample"),
    **dict.fromkeys(("instrument", "spectrometer", "device"), "instrument"),
    **dict.fromkeys(("site", "centre", "center", "hospital", "laboratory", "lab"), "site"),
    **dict.fromkeys(("date", "measurement_date", "acquisition_date"), "date"),
}
MISSING = {"", "nan", "na", "n/a", "#n/a", "?"}
_COORDINATE = re.compile(r"(?i)#?(?:(?:map|pos|position|stage)[ _]?)?([xy])(?:[ _]?pos\w*)?(?: ?[(\[/].*)?")
_SUMMARY = re.compile(r"(?i)(grand )?total|sum|summe|mean|average|median|sd|std|st\.? ?dev\w*")
_GARBLED = re.compile(r"\W{0,2}(\d[\d.,lIO]|[lIO]\d\d).*|\W?(?i:inf|infinity)|#[A-Z/0]+[!?]?|#+")
_GROUPED = {
    mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}([{re.escape(mark)}]\d{{3}})+({decimal}\d*)?")
    for mark, decimal in ((",", r"\."), (".", ","), (" '\u2019\u00a0\u202f", "[.,]"))
}
_EITHER = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}")


def field_of(heading: str) -> str | None:
    """Return the field of `Spectrum` that a column's heading names, or None."""
    return FIELDS.get(column_key(heading))


def coordinate_columns(headings: Sequence[str]) -> list[int]:
    """Return the indices of a map's x and y among `headings`, or none."""
    found = {match[1].lower(): n for n, text in enumerate(headings) if (match := _COORDINATE.fullmatch(text))}
    return [found["x"], found["y"]] if len(found) == 2 else []


def is_summary(texts: Iterable[str]) -> bool:
    """Return whether all that describes a row or column is a word such as "Total"."""
    filled = [text for text in texts if text]
    return len(filled) == 1 and bool(_SUMMARY.fullmatch(filled[0].rstrip(":")))


def is_garbled(cell: str) -> bool:
    """Return whether a cell that holds no number was meant to, as "1O00" and "#REF!" were."""
    return bool(cell) and (cell.lower() in MISSING or bool(_GARBLED.fullmatch(cell)))


def described(spectrum: Spectrum, fields: Mapping[str, str]) -> Spectrum:
    """Return the spectrum with these cells as its fields."""
    if any("\ufffd" in text for field, text in fields.items() if field not in CIRCUMSTANCES):
        raise InputError("is not UTF-8 text; save it as CSV UTF-8")
    return replace(spectrum, **{field: from_text_cell(text) for field, text in fields.items()})


class Numbers:
    """Reads one table's numbers. Whether "1,234" is over a thousand depends on how `sample` writes the others."""

    def __init__(self, sample: Iterable[str]) -> None:
        self._thousands, self._doubtful = "", False
        marks, short, long = set(), False, False
        for cell in sample:
            if cell.isdecimal():
                short, long = short or len(cell) < 4, long or len(cell) > 3
            elif not _EITHER.fullmatch(cell) and self(cell) is not None:
                marks.update(re.findall(r"[.,](?=\d*(?:[eE].*)?$)", cell))
        if len(marks) == 1 and not long:
            self._thousands = "," if "." in marks else "."
        self._doubtful = not marks and short and not long

    def __call__(self, cell: str) -> float | None:
        """Return the finite number in a cell, or None."""
        if either := _EITHER.fullmatch(cell):
            if self._doubtful and either[1] == ",":
                raise InputError(
                    f"{cell!r} may hold a decimal comma or a thousands separator; save it without either"
                )
            return to_number(cell.replace(self._thousands, ""))
        if (number := to_number(cell)) is not None:
            return number
        mark = next((mark for mark, pattern in _GROUPED.items() if pattern.fullmatch(cell)), "")
        return to_number(cell.translate(dict.fromkeys(map(ord, mark))))

    def row(self, cells: Sequence[str], count: int) -> tuple[np.ndarray, dict[int, str]]:
        """Return (count,) values, NaN where a cell is missing or holds text, and the texts by index."""
        values, texts = np.full(count, np.nan), {}
        if self._thousands != ".":
            try:
                values[: len(cells)] = cells
                return values, texts
            except ValueError:
                pass
        for index, cell in enumerate(cells):
            values[index] = number = np.inf if cell == "inf" else self(cell)
            if number is None and cell.lower() not in MISSING:
                texts[index] = cell
        return values, texts


def not_a_number(line: int, cell: str) -> InputError:
    """Return the error for text among the values."""
    return InputError(f"line {line} holds {cell!r:.40}; expected a number")
