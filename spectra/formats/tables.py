"""Spectra as delimited text: which way a table runs, what its preamble states, and tables with one spectrum a row."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...core.errors import InputError
from ...core.tables import Row, as_text_cell, split_rows
from ..spectrum import CIRCUMSTANCES, MIN_POINTS, Spectrum, check_count, counts_up, is_axis, spectra_from_rows
from .cells import Numbers, coordinate_columns, described, field_of, is_garbled, is_summary, not_a_number
from .columns import AXIS_NAME, in_columns
from .units import WAVELENGTHS, WAVENUMBERS, measured_as, wrong_axis

_ORANGE_TYPES = {"c", "d", "s", "t", "continuous", "discrete", "string", "time"}
_MAX_PREAMBLE = 500
_SAMPLED_CELLS = 5000
_STRAY_STEPS = 20
_LEAST_WAVENUMBER = 30
# R writes X1000, and X.50 for -50.
_WAVENUMBER_HEADING = re.compile(r"(?:X(\.)?(?=\d))?(.*?)(?: ?(?:cm-1|cm⁻¹|1/cm))?")
_X_UNIT = re.compile(
    r"(?im)^\W*(?:x[ _-]?(?:axis|data)?[ _-]?(?:units?|kind|mode|type|label)|axisunit\[1\])\W(.*)"
)
_Y_UNIT = re.compile(
    r"(?im)^\W*(?:y[ _-]?(?:axis|data)?[ _-]?(?:units?|kind|mode|type|label)|y.?axis|data.?units?|ordinate\w*)\W(.*)"
    r"|^[# ]*(%\s*T|%?\s*transmittance\W*|absorbance)\s*$"
)
_DATA_TYPE = re.compile(r"(?im)^\W*data.?type\W(.*)")


def read_table(content: bytes) -> list[Spectrum]:
    """Return the spectra in delimited text, whether they run along its rows or down its columns."""
    # Instruments write their comments in any code page. Names and labels are checked in `described`.
    text = content.decode("utf-8-sig", "replace")
    rows = (row for row in split_rows(text) if row.cells[0][:1] != ";")
    rows, ahead = itertools.tee(rows)
    filled = (row.cells for row in ahead if len(row.cells) > 1 and row.cells[-1][-1].isdecimal())
    numbers = Numbers(itertools.islice(itertools.chain.from_iterable(filled), _SAMPLED_CELLS))
    del ahead, filled  # Or every row would be kept for them.
    headers: list[Row] = []
    for row in itertools.islice(rows, _MAX_PREAMBLE):
        titled = (
            headers and AXIS_NAME.search(headers[-1].cells[0]) and len(headers[-1].cells) >= len(row.cells)
        )
        span = None if titled else _axis_span(row.cells, numbers)
        across = span and (span.start or _is_header(row, rows := list(rows), numbers))
        if across or (len(row.cells) > 1 and numbers(row.cells[0]) is not None):
            above = [
                line.strip() for line in itertools.islice(io.StringIO(text[: 2**20], None), row.line - 1)
            ]
            comment = next((line for line in reversed(above) if line), "")
            spectra = (
                _in_rows(row, span, iter(rows), numbers)
                if span
                else in_columns(
                    headers, comment * comment.startswith("#"), itertools.chain([row], rows), numbers
                )
            )
            return _as_stated(spectra, "\n".join(above))
        headers.append(row)
    raise InputError(
        "holds no spectra; expected an OPUS, SPC, WDF, JCAMP-DX or .npz file, or UTF-8 text with "
        f"at least {MIN_POINTS} wavenumbers along its header or down its first column"
    )


def table_bytes(wavenumbers: np.ndarray, values: np.ndarray, spectra: Sequence[Spectrum]) -> bytes:
    """Return a UTF-8 CSV of (spectra, points) values, one spectrum a row, under `wavenumbers` in cm⁻¹."""
    samples = [spectrum.sample for spectrum in spectra if spectrum.sample]
    fields = ["name", "label", "subject"] + ["sample"] * (len(set(samples)) < len(samples))
    fields += [field for field in CIRCUMSTANCES if any(getattr(spectrum, field) for spectrum in spectra)]
    mapped = any(spectrum.position for spectrum in spectra)
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(
        [*fields, *["map_x", "map_y"] * mapped, *(f"{wavenumber:.9g}" for wavenumber in wavenumbers)]
    )
    pattern = ",%.9g" * len(wavenumbers) + "\n"
    leading = csv.writer(text, lineterminator="")
    for spectrum, row in zip(spectra, values, strict=True):
        # The writer quotes line breaks only if its terminator has them.
        cells = [as_text_cell(" ".join(getattr(spectrum, field).splitlines())) for field in fields]
        leading.writerow([*cells, *(spectrum.position or ("", "")) * mapped])
        text.write(pattern % tuple(row.tolist()))
    return text.getvalue().encode()


def _as_stated(spectra: list[Spectrum], preamble: str) -> list[Spectrum]:
    """With the units that the lines above the table state."""
    x_unit, y_unit, kind = (
        " ".join(filter(None, match.groups())).strip(" \t=:;,") if (match := pattern.search(preamble)) else ""
        for pattern in (_X_UNIT, _Y_UNIT, _DATA_TYPE)
    )
    if (WAVELENGTHS.search(x_unit) or re.search(r"(?i)pixel|\beV\b", x_unit)) and not WAVENUMBERS.search(
        x_unit
    ):
        raise wrong_axis(f"{x_unit:.40}")
    if spectra and (highest := spectra[0].wavenumbers[-1]) < _LEAST_WAVENUMBER:
        raise InputError(f"its axis ends at {highest:g}; expected wavenumbers or Raman shift in cm⁻¹")
    # A column's own heading goes before the preamble.
    return [s if s.technique else measured_as(s, y_unit, f"{x_unit} {kind}") for s in spectra]


def _wavenumber(heading: str, numbers: Numbers) -> float | None:
    match = _WAVENUMBER_HEADING.fullmatch(heading)
    return numbers("-" * bool(match[1]) + match[2]) if match else None


def _axis_span(cells: list[str], numbers: Numbers) -> slice | None:
    """Which cells are wavenumbers, if this row holds an axis."""
    if len(cells) < MIN_POINTS:
        return None
    values = np.array([_wavenumber(cell, numbers) for cell in cells], np.float64)
    runs = np.flatnonzero(np.diff(np.isfinite(values), prepend=False, append=False)).reshape(-1, 2).tolist()
    span = slice(*max(runs, key=lambda run: run[1] - run[0], default=(0, 0)))
    names_an_axis = span.start == 1 and AXIS_NAME.search(cells[0])
    return span if is_axis(values[span]) and not counts_up(values[span]) and not names_an_axis else None


def _is_header(first: Row, others: Sequence[Row], numbers: Numbers) -> bool:
    """In a table that starts with a number, whether the first row is the axis and the first column is not."""
    if is_axis(np.array([numbers(row.cells[0]) for row in (first, *others)], np.float64)):
        raise InputError(
            "both its first row and its first column could be the wavenumbers; "
            "add a header that starts with 'wavenumber' or with 'name'"
        )
    return True


def _axis(header: Row, span: slice, numbers: Numbers) -> np.ndarray:
    cells = header.cells
    for outside in (cells[: span.start][::-1], cells[span.stop :]):
        numbered = any(_wavenumber(heading, numbers) is not None for heading in outside)
        if outside and (numbered or is_garbled(outside[0])):
            raise InputError(f"line {header.line} holds {outside[0]!r:.40} among its wavenumbers")
    axis = np.array([_wavenumber(heading, numbers) for heading in cells[span]], np.float64)
    steps = np.abs(np.diff(axis))
    for end in (0, -1):
        if steps[end] > _STRAY_STEPS * np.median(steps):
            raise InputError(
                f"the column {axis[end]:g} lies far from the other wavenumbers; rename it if it is none"
            )
    return axis


def _in_rows(header: Row, span: slice, rows: Iterator[Row], numbers: Numbers) -> list[Spectrum]:
    def beside(cells: list[str]) -> list[str]:
        cells = cells + [""] * (len(header.cells) - len(cells))
        return cells[: span.start] + cells[span.stop :]

    axis, headings = _axis(header, span, numbers), beside(header.cells)
    fields = [field_of(heading) for heading in headings]
    # LabSpec leaves the headings of a map's coordinates blank.
    coordinates = [0, 1] if headings == ["", ""] else coordinate_columns(headings)
    values, texts = [], []
    for line, cells in rows:
        if len(cells) > len(header.cells):
            raise InputError(f"line {line} has {len(cells) - len(headings):,} values; expected {len(axis):,}")
        if (
            not values and set(cells[span] or cells) <= _ORANGE_TYPES
        ):  # Orange's second and third header rows.
            roles = beside(next(rows, Row(0, [])).cells)
            fields = [
                "label" if role == "class" else field for role, field in zip(roles, fields, strict=False)
            ]
        elif cells != header.cells and (len(cells) > 1 or span.start < 2):  # Or it is a footnote.
            row, unread = numbers.row(cells[span], len(axis))
            if unread:
                raise not_a_number(line, next(iter(unread.values())))
            if not (values and is_summary(beside(cells))):
                values.append(row)
                texts.append(beside(cells))
                check_count(len(values), len(axis))
    spectra = []
    for spectrum, cells in zip(
        spectra_from_rows(axis, np.reshape(values, (-1, len(axis)))), texts, strict=True
    ):
        spectrum = described(
            spectrum, {f: cell for f, cell in zip(fields[::-1], cells[::-1], strict=True) if f}
        )
        position = tuple(numbers(cells[column]) for column in coordinates)
        spectra.append(
            replace(spectrum, position=position) if position and None not in position else spectrum
        )
    return spectra
