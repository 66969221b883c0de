"""Spectra as delimited text: instrument exports, and tables with spectra in rows or in columns."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...core.errors import InputError
from ...core.tables import Row, as_text_cell, column_key, from_text_cell, split_rows, to_number
from ..spectrum import MIN_POINTS, Spectrum, check_count, is_axis, spectra_from_rows

FIELDS = {
    **dict.fromkeys(("name", "file", "filename", "file_name", "spectrum", "id"), "name"),
    **dict.fromkeys(("label", "class", "grade", "diagnosis"), "label"),
    **dict.fromkeys(("subject", "patient", "group", "subject_id", "patient_id"), "subject"),
    **dict.fromkeys(("sample", "sample_id"), "sample"),
}
_AXIS_NAME = re.compile(r"(?i)wave|shift|cm.?[-−⁻]|1/cm|^x$")
_WAVELENGTH_UNIT = re.compile(r"(?i)\b(nm|[uµμ]m|nanomet|micro[nm])")
_TRANSMITTANCE = re.compile(r"(?i)transmi|%\s*T\b|\bT\s*\(?%")
MISSING = {"", "nan", "na", "n/a", "#n/a", "?"}
_ORANGE_TYPES = {"c", "d", "s", "t", "continuous", "discrete", "string", "time"}
_MAX_PREAMBLE = 500
_STRAY_STEPS = 20


def read_table(content: bytes) -> list[Spectrum]:
    """Return the spectra in delimited text, whether they run along its rows or down its columns."""
    # Instruments write their comments in any code page. Names and labels are checked in `_described`.
    rows = (row for row in split_rows(content.decode("utf-8-sig", "replace")) if row.cells[0][:1] != ";")
    preamble: list[Row] = []
    for row in itertools.islice(rows, _MAX_PREAMBLE):
        if (start := _axis_start(row.cells)) is not None and (start or _is_header(row, rows := list(rows))):
            return _in_rows(row, start, iter(rows))
        if len(row.cells) > 1 and to_number(row.cells[0]) is not None:
            return _in_columns(preamble, itertools.chain([row], rows))
        preamble.append(row)
    raise InputError(
        "holds no spectra; expected an OPUS, SPC, WDF, JCAMP-DX or .npz file, or UTF-8 text with "
        f"at least {MIN_POINTS} wavenumbers along its header or down its first column"
    )


def table_bytes(wavenumbers: np.ndarray, values: np.ndarray, spectra: Sequence[Spectrum]) -> bytes:
    """Return a UTF-8 CSV of (spectra, points) values, one spectrum a row, under `wavenumbers` in cm⁻¹."""
    samples = [spectrum.sample for spectrum in spectra if spectrum.sample]
    fields = ["name", "label", "subject"] + ["sample"] * (len(set(samples)) < len(samples))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*fields, *(f"{wavenumber:.9g}" for wavenumber in wavenumbers)])
    pattern = ",%.9g" * len(wavenumbers) + "\n"
    leading = csv.writer(text, lineterminator="")
    for spectrum, row in zip(spectra, values, strict=True):
        # The writer quotes line breaks only if its terminator has them.
        leading.writerow(as_text_cell(" ".join(getattr(spectrum, f).splitlines())) for f in fields)
        text.write(pattern % tuple(row.tolist()))
    return text.getvalue().encode()


def field_of(heading: str) -> str | None:
    """Return the field of `Spectrum` that a column's heading names, or None."""
    return FIELDS.get(column_key(heading))


def _counts_up(values: np.ndarray) -> bool:
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _axis_start(cells: list[str]) -> int | None:
    """Where the wavenumbers begin, if this row ends in an axis."""
    numbers = list(itertools.takewhile(lambda n: n is not None, map(to_number, reversed(cells))))[::-1]
    start, axis = len(cells) - len(numbers), np.array(numbers, np.float64)
    names_an_axis = start == 1 and _AXIS_NAME.search(cells[0])
    return start if is_axis(axis) and not _counts_up(axis) and not names_an_axis else None


def _is_header(first: Row, others: Sequence[Row]) -> bool:
    """In a table of numbers alone, whether the first row is the axis and the first column is not."""
    if is_axis(np.array([to_number(row.cells[0]) for row in (first, *others)], np.float64)):
        raise InputError(
            "both its first row and its first column could be the wavenumbers; "
            "add a header that starts with 'wavenumber' or with 'name'"
        )
    return True


def _numbers(line: int, cells: Sequence[str], count: int) -> np.ndarray:
    if len(cells) > count:
        raise InputError(f"line {line} has {len(cells):,} values; expected {count:,}")
    values = np.full(count, np.nan)
    try:
        values[: len(cells)] = cells
    except ValueError:
        for index, cell in enumerate(cells):
            number = np.inf if cell == "inf" else to_number(cell)
            if number is None and cell.lower() not in MISSING:
                raise InputError(f"line {line} holds {cell!r:.40}; expected a number") from None
            values[index] = number
    return values


def _described(spectrum: Spectrum, fields: dict[str, str]) -> Spectrum:
    if any("\ufffd" in text for text in fields.values()):
        raise InputError("is not UTF-8 text; save it as CSV UTF-8")
    return replace(spectrum, **{field: from_text_cell(text) for field, text in fields.items()})


def _in_rows(header: Row, start: int, rows: Iterator[Row]) -> list[Spectrum]:
    axis = _numbers(header.line, header.cells[start:], len(header.cells) - start)
    if any(to_number(heading) is not None for heading in header.cells[:start]):
        raise InputError(f"line {header.line} holds {header.cells[start - 1]!r:.40} among its wavenumbers")
    steps = np.abs(np.diff(axis))
    for end in (0, -1):
        if steps[end] > _STRAY_STEPS * np.median(steps):
            raise InputError(
                f"the column {axis[end]:g} lies far from the other wavenumbers; rename it if it is none"
            )
    fields = [field_of(heading) for heading in header.cells[:start]]
    values, texts = [], []
    for line, cells in rows:
        if not values and set(cells) <= _ORANGE_TYPES:  # Orange's second and third header rows.
            roles = next(rows, Row(0, [])).cells
            fields = ["label" if roles[n : n + 1] == ["class"] else field for n, field in enumerate(fields)]
        elif cells != header.cells and (len(cells) > 1 or start < 2):  # Or it is a footnote.
            values.append(_numbers(line, cells[start:], len(axis)))
            texts.append({f: cell for f, cell in reversed(list(zip(fields, cells, strict=False))) if f})
            check_count(len(values), len(axis))
    spectra = spectra_from_rows(axis, np.reshape(values, (-1, len(axis))))
    return [_described(*pair) for pair in zip(spectra, texts, strict=True)]


def _in_columns(preamble: list[Row], rows: Iterable[Row]) -> list[Spectrum]:
    headers = [row.cells for row in preamble]
    lines, width, ended = [], 0, None
    for line, cells in rows:
        if cells in headers:
            continue
        if to_number(cells[0]) is None:
            ended = ended or f"line {line} starts with {cells[0]!r:.40}; expected a wavenumber"
            continue
        if ended:  # Text is a footer only if no numbers follow it.
            raise InputError(ended)
        lines.append(_numbers(line, cells, len(cells)))
        check_count(width := max(width, len(cells)), len(lines))
    table = np.full((width, len(lines)), np.nan)
    for index, numbers in enumerate(lines):
        table[: len(numbers), index] = numbers
    headers = [cells + [""] * (width - len(cells)) for cells in headers if len(cells) > 1]
    order = list(
        range(int(width > 2 and _counts_up(table[0]) and is_axis(table[1])), width)
    )  # No row numbers.
    titles = [cells for cells in headers if not field_of(cells[0])][-1:]
    if named := [n for cells in titles for n in order if _AXIS_NAME.search(cells[n]) and is_axis(table[n])]:
        if len(named) > 1:
            raise InputError(f"has {len(named)} columns of wavenumbers; expected one for all its spectra")
        order.sort(key=lambda column: column != named[0])
    table, headers = table[order], [[cells[column] for column in order] for cells in headers]
    if headers and _WAVELENGTH_UNIT.search(headers[-1][0]):
        raise InputError(f"its axis is {headers[-1][0]!r}; expected wavenumbers or Raman shift in cm⁻¹")
    fields = {field: cells for cells in headers if (field := field_of(cells[0]))}
    plain = [cells for cells in headers if not field_of(cells[0])]
    if plain and len(table) > 2:
        fields.setdefault("name", plain[-1])
    spectra = []
    for column, spectrum in enumerate(spectra_from_rows(table[0], table[1:]), 1):
        transmittance = any(_TRANSMITTANCE.search(cells[column]) for cells in plain)
        texts = {field: cells[column] for field, cells in fields.items()}
        spectra.append(_described(spectrum.as_absorbance() if transmittance else spectrum, texts))
    return spectra
