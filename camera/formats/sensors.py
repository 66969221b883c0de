"""Sensor files: imec's calibration XML (versions 0, 1 and 3, plain or zipped) and our CSV."""

import io
import math
import re
import zipfile
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from ...core.errors import InputError, reading, validated
from ...core.files import read_limited, write_whole
from ...core.tables import Row, read_rows, to_number
from ..sensor import Sensor
from .arrays import File, Upload

MAX_XML_BYTES = 16 * 2**20
INDEX_FILE = "sens_calib.dat"  # What the camera calls its calibration, or the index that names it.


def read_sensor(
    path: File,
    *,
    matrix: str | None = None,
    origin: tuple[int, int] | None = None,
    bit_depth: int | None = None,
) -> Sensor:
    """`matrix` names one of an XML file's matrices; `origin` and `bit_depth` overrule the file."""
    with reading(path, "sensor file"):
        if isinstance(path, Upload) or is_imec_file(path):
            fields = _imec_fields(_calibration_root(path), matrix)
        elif matrix is not None:
            raise InputError(f"a CSV holds one unnamed matrix; found --matrix {matrix}")
        else:
            fields = _table_fields(path)
        overrides = {"origin": origin, "bit_depth": bit_depth}
        fields |= {key: value for key, value in overrides.items() if value is not None}
        return validated(Sensor, fields | {"name": path.name})


def is_imec_file(path: Path) -> bool:
    """Whether it is XML or a zip. Copied from a camera, it may have any name."""
    with path.open("rb") as file:
        return path.suffix.lower() in (".xml", ".zip") or bool(
            re.match(rb"PK\x03\x04|(\xef\xbb\xbf|\xff\xfe)?\s*<", file.read(256))
        )


def matrix_names(path: Path) -> list[str]:
    """The names of the file's matrices. Empty if its one matrix has none."""
    with reading(path, "sensor file"):
        names = _calibration_root(path).findall(".//correction_matrix/name") if is_imec_file(path) else []
        return [(name.text or "").strip() for name in names]


def follow_index(content: bytes, read: Callable[[str], bytes | None]) -> bytes:
    """The calibration itself: `content`, or what `read` gives for the file that it is an index of."""
    if (root := _parse(content)).tag != "calibrations":
        return content
    # An entry's link is its name in the camera; a copy may have either.
    texts = [node.text or "" for tag in ("file_link", "file_name") for node in root.iter(tag)]
    others = [text.strip() for node in root.iter() for text in (node.text or "", *node.attrib.values())]
    texts += [text for text in others if text.lower().endswith((".zip", ".xml"))]
    names = list(dict.fromkeys(PureWindowsPath(text.strip()).name for text in texts if text.strip()))
    found = [linked for name in names[:16] if (linked := read(name))]
    if not found or (len(found) > 1 and len(root.findall("calibration")) > 1):
        raise InputError(f"is only an index of {', '.join(names)}; pass the calibration itself with --sensor")
    return found[0]


def parse_origin(text: str | None) -> tuple[int, int] | None:
    """The (row, column) in the text of --origin."""
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d+)\s*[,; ]\s*(\d+)\s*", text)):
        raise InputError(f"the origin is {text!r}; expected ROW,COLUMN such as 3,0")
    return int(match[1]), int(match[2])


def write_sensor_table(path: Path, sensor: Sensor) -> None:
    header = ["wavelength_nm", *(f"cell_{cell}" for cell in range(len(sensor.coefficients[0])))]
    rows = [[nm, *row] for nm, row in zip(sensor.wavelengths_nm, sensor.coefficients, strict=True)]
    write_whole(path, "".join(",".join(map(str, row)) + "\n" for row in [header, *rows]).encode())


def _by_column_names(rows: list[Row]) -> list[Row]:
    """Under a header of wavelength and cell_0, cell_1, …, columns may come in any order, and among others."""
    for index, (_, names) in enumerate(rows):
        numbered = {
            int(m[1]): n for n, name in enumerate(names) if (m := re.fullmatch(r"(?i)cell[ _]?(\d+)", name))
        }
        wavelength = [n for n, name in enumerate(names) if name.lower().startswith("wavelength")]
        if numbered and len(wavelength) == 1:
            order = wavelength + [numbered[number] for number in sorted(numbered)]
            return [
                Row(line, [(cells + [""] * len(names))[n] for n in order])
                for line, cells in rows[index + 1 :]
            ]
    return rows


def _table_fields(path: Path) -> dict[str, Any]:
    table: list[list[float]] = []
    for line, cells in _by_column_names(read_rows(path)):
        while len(cells) > 1 and not cells[0]:
            cells = cells[1:]
        numbers = [to_number(cell) for cell in cells]
        values = [number for number in numbers if number is not None]
        # Titles and headers come first. A header may number its cells from 0 or 1.
        counting = len(values) > 1 and values == [values[0] + step for step in range(len(values))]
        if not table and (len(values) < 4 or (counting and values[0] <= 1)):
            continue
        if None in numbers:
            raise InputError(f"line {line} holds {cells[numbers.index(None)]!r}; expected a number")
        if table and len(values) != len(table[0]):
            raise InputError(f"line {line} has {len(values)} values; the first band has {len(table[0])}")
        table.append(values)
    if not table:
        raise InputError("holds no bands; expected rows of a wavelength in nm and one coefficient per cell")
    cells = len(table[0]) - 1
    side = math.isqrt(cells)
    if side * side != cells:
        raise InputError(f"has {cells} coefficients per band; expected a square mosaic's, such as 16 or 25")
    return {
        "wavelengths_nm": [row[0] for row in table],
        "coefficients": [row[1:] for row in table],
        "pattern": (side, side),
    }


def _parse(content: bytes) -> Element:
    text = _unzip(content) if content.startswith(b"PK") else content
    # The camera stores it as a C string.
    return fromstring(text if text.startswith(b"\xff\xfe") else text.partition(b"\0")[0].strip())


def _calibration_root(file: File) -> Element:
    def beside(name: str) -> bytes | None:
        if isinstance(file, Path) and (path := file.with_name(name)).is_file():
            return read_limited(path, MAX_XML_BYTES)
        return None

    content = file.content if isinstance(file, Upload) else read_limited(file, MAX_XML_BYTES)
    if (root := _parse(content)).tag == "calibrations":
        root = _parse(follow_index(content, beside))
    if root.tag == "calibration":
        raise InputError("has imec's oldest layout, whose rows are flipped; ask XIMEA for a current file")
    if root.tag != "sensor_calibration":
        raise InputError(f"has the root element <{root.tag}>; expected <sensor_calibration>")
    return root


def _unzip(content: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        files = [item for item in archive.infolist() if not item.is_dir() and "__MACOSX" not in item.filename]
        members = [item for item in files if item.filename.lower().endswith(".xml")] or files
        if len(members) != 1:
            names = ", ".join(item.filename for item in members[:10])
            raise InputError(f"holds {len(members)} candidates ({names}); expected one XML file")
        if members[0].file_size > MAX_XML_BYTES:
            raise InputError(f"unpacks to {members[0].file_size:,} bytes; the limit is {MAX_XML_BYTES:,}")
        with archive.open(members[0]) as file:
            return file.read(MAX_XML_BYTES)


def _child(parent: Element, *paths: str) -> Element:
    for path in paths:
        if (found := parent.find(path)) is not None:
            return found
    raise InputError(f"<{parent.tag}> has no <{paths[0].lstrip('./')}>")


def _numbers(parent: Element, *paths: str) -> list[float]:
    node = _child(parent, *paths)
    return [float(word) for word in (node.get("values") or node.text or "").replace(",", " ").split()]


def _integer(parent: Element, *paths: str) -> int:
    return int(_numbers(parent, *paths)[0])


def _imec_fields(root: Element, matrix: str | None) -> dict[str, Any]:
    if len(zones := root.findall(".//filter_zone")) > 1:
        raise InputError(f"has {len(zones)} filter zones; expected one mosaic")
    zone = _child(root, ".//filter_zone", "filter_info")
    filter_size = _integer(zone, "filter_height"), _integer(zone, "filter_width")
    if zone.get("layout") != "MOSAIC" or filter_size != (1, 1):
        raise InputError(
            f"has a {zone.get('layout')} layout of {filter_size} filters; expected MOSAIC, (1, 1)"
        )
    info, area = _child(root, "sensor_info"), _child(zone, "filter_area")
    bands = _child(_choose_matrix(root, matrix), ".//virtual_bands")
    return {
        "wavelengths_nm": [_numbers(band, "wavelength_nm")[0] for band in bands],
        "coefficients": [_numbers(band, "coefficients", "custom_spectral_correction/data") for band in bands],
        "pattern": (_integer(zone, "pattern_height"), _integer(zone, "pattern_width")),
        "origin": (_integer(area, "offset_y"), _integer(area, "offset_x")),
        "area": (_integer(area, "height"), _integer(area, "width")),
        "frame_shape": (_integer(info, "height", "height_px"), _integer(info, "width", "width_px")),
        "serial_number": root.get("sensor_id"),
        "bit_depth": _integer(root, ".//bit_depth", ".//input_bpp"),
    }


def _choose_matrix(root: Element, wanted: str | None) -> Element:
    # Version 0 has a single matrix, without a name.
    matrices = root.findall(".//correction_matrix") or [root]
    names = [(matrix.findtext("name") or "unnamed").strip() for matrix in matrices]
    if wanted is not None:
        chosen = [m for m, name in zip(matrices, names, strict=True) if name.lower() == wanted.lower()]
    else:
        chosen = [m for m in matrices if m.findtext("type") != "irradiance"] or matrices
    if len(chosen) != 1:
        problem = "holds several matrices" if chosen else f"has no matrix named {wanted!r}"
        raise InputError(f"{problem}; choose the mounted filter's with --matrix: {', '.join(names)}")
    return chosen[0]
