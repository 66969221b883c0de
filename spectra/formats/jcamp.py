"""JCAMP-DX, after McDonald and Wilks (1988).

The `jcamp` and `nmrglue` packages refuse or misread repeat counts, missing values and check values.
"""

import re
from collections.abc import Iterator

import numpy as np

from ...core.errors import InputError
from ..spectrum import MAX_POINTS, Spectrum, check_count, spectra_from_rows
from .units import in_wavenumbers, measured_as

_DECIMAL = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)"
_PLAIN = re.compile(rf"\?|{_DECIMAL}(?:[Ee][-+]?\d+)?")
_COMPRESSED = re.compile(rf"\?|[@%A-Za-s]\d*(?:\.\d*)?|{_DECIMAL}")
# A letter stands for a number's sign and first digit, and says whether it is a value, a difference or a count.
_VALUES, _DIFFERENCES, _COUNTS = (
    {letter: str(digit) for digit, letter in enumerate(letters, first)}
    for letters, first in (("ihgfedcba@ABCDEFGHI", -9), ("rqponmlkj%JKLMNOPQR", -9), ("STUVWXYZs", 1))
)
_PAGE_LABELS = {"XUNITS": ("UNITS", "X"), "FIRSTX": ("FIRST", "X"), "LASTX": ("LAST", "X")}
_PAGE_LABELS |= {"XFACTOR": ("FACTOR", "X"), "NPOINTS": ("VARDIM", "X")}
_PAGE_LABELS |= {"YUNITS": ("UNITS", "Y"), "YFACTOR": ("FACTOR", "Y")}


def is_jcamp(content: bytes) -> bool:
    """Return whether a file starts as JCAMP-DX does."""
    return bool(re.search(rb"(?i)##\s*(JCAMP|XYDATA|XYPOINTS)", content[:4096]))


def read_jcamp(content: bytes) -> list[Spectrum]:
    """Return the spectra of all blocks and pages. Tables of peaks are left out."""
    spectra, longest = [], 0
    for labels, table in _tables(content.decode("latin-1").removeprefix("\xef\xbb\xbf")):
        form, *lines = table.split("\n")
        factor = float(labels.get("YFACTOR") or 1)
        if "++" in form:
            values = _equally_spaced([line for line in lines if line.strip()], labels)
            axis = np.linspace(_stated(labels, "FIRSTX"), _stated(labels, "LASTX"), len(values))
        else:
            axis, values = np.reshape(list(map(_plain, _tokens(_PLAIN, " ".join(lines)))), (-1, 2)).T
            axis = axis * float(labels.get("XFACTOR") or 1)
        if labels.get("NPOINTS") and len(values) != (stated := _stated(labels, "NPOINTS")):
            raise InputError(f"is damaged: it states {stated:,.0f} points, and holds {len(values):,}")
        check_count(len(spectra) + 1, longest := max(longest, len(values)))
        (spectrum,) = spectra_from_rows(in_wavenumbers(axis, labels.get("XUNITS", "")), values * factor)
        spectra.append(measured_as(spectrum, labels.get("YUNITS", ""), labels.get("DATATYPE", "")))
    return spectra


def _tables(text: str) -> Iterator[tuple[dict[str, str], str]]:
    """Each table of data, with the labels of its block."""
    text = re.sub(r"\$\$.*", "", re.sub(r"\r\n?", "\n", text.partition("\x1a")[0]))
    blocks: list[dict[str, str]] = [{}]
    ended = False
    for record in re.split(r"(?m)^[ \t]*##", text)[1:]:
        label, _, value = record.partition("=")
        label = re.sub(r"[-\s/_]", "", label).upper()
        if label == "TITLE":
            blocks.append({})
        if label == "END":
            blocks, ended = blocks[:-1] or [{}], True
        elif label in ("XYDATA", "XYPOINTS"):
            yield blocks[-1], value
            ended = False
        elif label == "DATATABLE" and "PEAK" not in value.partition("\n")[0].upper():
            yield _of_page(blocks[-1]) | blocks[-1], value
            ended = False
        else:
            blocks[-1][label] = value.strip()
    if not ended:
        raise InputError("is cut off: it has no ##END")


def _of_page(labels: dict[str, str]) -> dict[str, str]:
    """An NTUPLES block states each label once, with one entry per variable."""

    def entries(label: str) -> list[str]:
        return [entry.strip() for entry in labels.get(label, "").split(",")]

    return {
        own: dict(zip(entries("SYMBOL"), entries(label), strict=False)).get(symbol, "")
        for own, (label, symbol) in _PAGE_LABELS.items()
    }


def _stated(labels: dict[str, str], label: str) -> float:
    if not labels.get(label):
        raise InputError(f"has no ##{label}")
    return float(labels[label].split()[0].replace(",", "."))


def _tokens(pattern: re.Pattern[str], line: str) -> list[str]:
    if stray := pattern.sub(" ", line).strip(" \t,;"):
        raise InputError(f"is damaged: its data holds {stray[0]!r}")
    return pattern.findall(line)


def _plain(token: str) -> float:
    return np.nan if token == "?" else float(token)


def _equally_spaced(lines: list[str], labels: dict[str, str]) -> np.ndarray:
    """The values of an (X++(Y..Y)) table, without each line's X and check value."""
    # An E is an exponent, unless the table has other letters, or a line whose X runs into its first value.
    compressed = any(re.search(r"[@%A-DF-Za-df-s]|^\s*[-+.\d]+[Ee][\dEe.]*\s*$", line) for line in lines)
    values, checked = [], False
    for number, line in enumerate(lines, 1):
        tokens = _tokens(_COMPRESSED if compressed else _PLAIN, line)[1:]
        own, ends_in_difference = _decoded(tokens, MAX_POINTS + 2 - len(values))
        if checked and own:  # After a difference, the next line repeats the value that it led to.
            closing = number == len(lines) and len(own) == 1  # Some writers put a dummy there.
            if abs(own.pop(0) - values[-1]) > 1 and not closing:
                raise InputError(f"is damaged: the check value in data line {number} does not match its data")
        elif tokens == ["@"] and labels.get("NPOINTS") and len(values) == _stated(labels, "NPOINTS"):
            continue
        values += own
        checked = ends_in_difference if tokens else checked
    return np.array(values)


def _decoded(tokens: list[str], room: int) -> tuple[list[float], bool]:
    """One line's values, and whether the last came from a difference."""
    values, difference = [], None
    for token in tokens:
        letter, digits, count = token[0], token[1:], 1
        if letter in _COUNTS:
            count = int(_COUNTS[letter] + digits[:9]) - 1
        elif letter in _DIFFERENCES:
            difference = float(_DIFFERENCES[letter] + digits)
        else:
            values.append(float(_VALUES[letter] + digits) if letter in _VALUES else _plain(token))
            difference, count = None, 0
        if len(values) + count > room:
            raise InputError(f"may unpack to over {MAX_POINTS:,} points")
        for _ in range(count):
            values.append(values[-1] + (difference or 0))
    return values, difference is not None
