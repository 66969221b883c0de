"""Tables with wavenumbers down a column: instruments' exports, pairs of columns, and maps in long form."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...core.errors import InputError
from ...core.tables import Row
from ..spectrum import MIN_POINTS, Spectrum, check_count, counts_up, is_axis, spectra_from_rows
from .cells import Numbers, coordinate_columns, described, field_of, is_garbled, is_summary, not_a_number
from .units import TRANSMITTANCE, WAVELENGTHS, WAVENUMBERS, measured_as, wrong_axis

AXIS_NAME = re.compile(r"(?i)wave|shift|cm.?[-−⁻]|1/cm|^x(.?axis.*)?$")
_SETTING = re.compile(r"(?i)=|:|laser|excitation|grating|cent(er|re|ral)")
_PIXELS = re.compile(r"(?i)pixels?|channels?|index")
_UNIT = re.compile(
    r"(?i)[(\[]?((ccd )?(cts|counts?|cps)(/s)?|a\.? ?u\.?|arb.*|abs(orbance)?|a|%\s*[TR]?|intensity)?[)\]]?"
)
# An instrument may write each stage of one measurement. The first of these that it has is the spectrum.
_STAGES = (re.compile(r"(?i)dark.?subtracted|processed|corrected"), re.compile(r"(?i)^raw|intensity|counts"))
_NO_SPECTRUM = re.compile(r"(?i)(dark|background|reference)([ _]?data)?")


def in_columns(headers: Sequence[Row], comment: str, rows: Iterable[Row], numbers: Numbers) -> list[Spectrum]:
    """Return the spectra in `rows`, which lie under `headers`, or under a `comment` that names the columns."""
    table = _read(headers, rows, numbers)
    width, fields, titles = len(table), {}, []
    for _, cells in headers:
        if len(cells) > 1 and (field := field_of(cells[0])):
            fields[field] = cells + [""] * width
        elif len(cells) > max(width / 2, 1) and not _SETTING.search(cells[0]):
            titles.append(cells + [""] * width)
        elif cells is headers[-1].cells and AXIS_NAME.search(cells[0]) and not _SETTING.search(cells[0]):
            titles = [cells + [""] * width]
        elif len(cells) > 1:
            titles = []
    if len(commented := _commented_titles(comment)) == width:
        titles = [commented, *titles] if width > 2 else titles or [commented]
    # Above two columns, a title is hard to tell from the settings above it.
    titles = titles[-1 if width == 2 else -3 :]
    headings = [" ".join(cells[n] for cells in titles).strip() for n in range(width)]
    if keys := _map_keys(table):
        return list(_long_map(table, headings, keys))
    groups = _axes_and_values(table, headings)
    several = sum(map(len, groups.values())) > 1
    names = next((cells for cells in reversed(titles) if several and _names(cells, groups)), None)
    spectra = []
    for axis, columns in groups.items():
        found = _on_axis(table[axis], table[columns], headings[axis])
        for column, spectrum in zip(columns, found, strict=True):
            texts = {"name": names[column] or names[axis]} if names else {}
            texts |= {field: cells[column] for field, cells in fields.items()}
            if not (several and is_summary(texts.values())):
                spectra.append(described(measured_as(spectrum, headings[column], headings[axis]), texts))
    return spectra


def _commented_titles(comment: str) -> list[str]:
    cells = re.split(r"[\t;,]+" if re.search(r"[\t;,]", comment) else r"\s+(?![(\[])", comment.strip("# \t"))
    return [] if _SETTING.search(comment) else [cell.strip("# ") for cell in cells]


def _read(headers: Sequence[Row], rows: Iterable[Row], numbers: Numbers) -> np.ndarray:
    """The (columns, rows) values. A column of notes is all NaN."""
    repeated, lines, width, ended = [row.cells for row in headers], [], 0, None
    texts: dict[int, tuple[int, str]] = {}  # The first in each column, with its line.
    for line, cells in rows:
        if cells in repeated:
            continue
        if cells[0] and numbers(cells[0]) is None:
            ended = ended or _no_wavenumber(Row(line, cells))
            if is_garbled(cells[0]) and len(cells) == width and numbers(cells[-1]) is not None:
                raise ended
            continue
        if ended:  # Text is a footer only if no numbers follow it.
            raise ended
        values, found = numbers.row(cells, len(cells))
        texts = {column: (line, cell) for column, cell in found.items()} | texts
        lines.append(values)
        check_count(width := max(width, len(cells)), len(lines))
    table = np.full((width, len(lines)), np.nan)
    for index, values in enumerate(lines):
        table[: len(values), index] = values
    for column, (line, cell) in texts.items():
        if not np.isnan(table[column]).all():
            raise not_a_number(line, cell)
    for row in headers[-1:]:
        first, *others = row.cells
        # A blank corner is usual in a header of numbers, but not under another header or above a lone column.
        titled = len(headers) > 1 and AXIS_NAME.search(headers[-2].cells[0])
        lost = is_garbled(first) or (not first and (titled or (width == 2 and others != ["0"])))
        if lost and len(row.cells) == width and numbers(others[0]) is not None:
            raise _no_wavenumber(row)
    return table


def _no_wavenumber(row: Row) -> InputError:
    return InputError(f"line {row.line} starts with {row.cells[0]!r:.40}; expected a wavenumber")


def _map_keys(table: np.ndarray) -> int:
    """How many columns say which spectrum a row belongs to: all before the axis and one column of values."""
    keys, start = len(table) - 2, table[:, :MIN_POINTS]
    steady = keys > 0 and (start[:keys] == start[:keys, :1]).all()
    return keys if steady and is_axis(start[keys]) else 0


def _long_map(table: np.ndarray, headings: Sequence[str], keys: int) -> Iterator[Spectrum]:
    coordinates = coordinate_columns(headings[:keys]) or ([0, 1] if keys == 2 and not any(headings) else [])
    for part in np.split(table, np.flatnonzero(np.diff(table[:keys]).any(axis=0)) + 1, axis=1):
        (spectrum,) = _on_axis(part[keys], part[-1:], headings[keys])
        position = tuple(part[coordinates, 0].tolist()) or None
        yield replace(measured_as(spectrum, headings[-1], headings[keys]), position=position)


def _axes_and_values(table: np.ndarray, headings: Sequence[str]) -> dict[int, list[int]]:
    """Each column of wavenumbers, with the columns of values that go with it."""
    filled = [n for n, column in enumerate(table) if not np.isnan(column).all()]
    steady = [n for n in filled if is_axis(table[n][~np.isnan(table[n])])]
    named = [n for n in steady if AXIS_NAME.search(headings[n]) or WAVELENGTHS.fullmatch(headings[n])]
    counters = [n for n in steady if _PIXELS.fullmatch(headings[n])]
    if 0 not in named and len(filled) > 2 and counts_up(table[0]) and (named or filled[1] in steady):
        counters = [0, *counters]
    others = [n for n in filled if n not in named and n not in counters]

    def rank(column: int) -> tuple[bool, bool]:
        """Beside a Raman shift, "wavenumber" is the light's own."""
        return _is_wavelength(headings[column]), "shift" not in headings[column].lower()

    axes = [n for n in named if rank(n) == min(map(rank, named))]
    if not axes:
        if counters and len(others) < 2:
            raise wrong_axis(repr(headings[counters[0]]))
        axes = others[::2] if _in_pairs(table, others, steady) else others[:1]
    values = [n for n in others if n not in axes]
    if len(named) + len(counters) > len(axes) and any(_NO_SPECTRUM.fullmatch(headings[n]) for n in values):
        staged = ([n for n in values if stage.search(headings[n])] for stage in _STAGES)
        values = next(filter(None, staged), [n for n in values if not _NO_SPECTRUM.fullmatch(headings[n])])
    if len(axes) < 2:
        return dict.fromkeys(axes, values)
    if not values or values[0] < axes[0] or 1 in np.diff(axes):
        raise InputError(f"has {len(axes)} columns of wavenumbers; expected each to have its values after it")
    return {
        axis: [n for n in values if axis < n < end]
        for axis, end in zip(axes, [*axes[1:], len(table)], strict=True)
    }


def _in_pairs(table: np.ndarray, columns: list[int], steady: list[int]) -> bool:
    """Whether every second column is much the same axis."""
    if len(columns) < 4 or len(columns) % 2 or not set(columns[::2]) <= set(steady):
        return False
    middles = np.nanmedian(table[columns[::2]], axis=1)
    return bool(np.ptp(middles) < (np.nanmax(table[columns[0]]) - np.nanmin(table[columns[0]])) / 4)


def _is_wavelength(heading: str) -> bool:
    return bool(WAVELENGTHS.search(heading) and not WAVENUMBERS.search(heading))


def _on_axis(axis: np.ndarray, values: np.ndarray, heading: str) -> list[Spectrum]:
    """A detector's ends may have no wavenumber, and one pair of columns may be shorter than the next."""
    if _is_wavelength(heading):
        raise wrong_axis(repr(heading))
    known = np.flatnonzero(~np.isnan(axis))
    inside = slice(known[0], known[-1] + 1)
    return spectra_from_rows(axis[inside], values[:, inside])


def _names(cells: Sequence[str], groups: dict[int, list[int]]) -> bool:
    """Whether a header row tells the spectra apart, and is no row of units."""
    names = [cells[column] or cells[axis] for axis, columns in groups.items() for column in columns]
    units = all(_UNIT.fullmatch(name) or TRANSMITTANCE.fullmatch(name) for name in names)
    return len(set(names)) > 1 and not units
