"""Binary cubes with a text header: ENVI's, or the older one of ESRI."""

import math
import re
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.files import check_array_size, read_limited, write_whole
from .stored_cube import StoredCube, nanometres, physical_values, wavelengths_in_names

DATA_SUFFIXES = (
    "",
    ".raw",
    ".img",
    ".dat",
    ".bin",
    ".bil",
    ".bip",
    ".bsq",
    ".hyspex",
    ".sli",
    ".cue",
    ".cube",
)
_MAX_HEADER_BYTES = 2**22
_AXES = {"bsq": "brc", "bil": "rbc", "bip": "rcb"}  # Bands, rows and columns, the slowest first.
_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_ESRI_KEYS = {
    "nrows": "lines",
    "ncols": "samples",
    "nbands": "bands",
    "layout": "interleave",
    "skipbytes": "header offset",
    "nodata": "data ignore value",
}

Header = dict[str, str]


def _beside(path: Path, stems: tuple[str, ...], suffixes: tuple[str, ...]) -> list[Path]:
    names = (stem + case for stem in stems for suffix in suffixes for case in (suffix, suffix.upper()))
    return [path.with_name(name) for name in names if path.with_name(name).is_file()]


def envi_header(path: Path) -> Path | None:
    """The header that is, or belongs to, this file."""
    if path.suffix.lower() == ".hdr":
        return path
    return next(iter(_beside(path, (path.name, path.stem), (".hdr",))), None)


def read_header(path: Path) -> Header:
    """Its fields under ENVI's names, in lower case, with lists still as text."""
    content = read_limited(path, _MAX_HEADER_BYTES)
    # Only free text lies outside ASCII, so which code page it has does not matter.
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    text = "\n".join(line.strip() for line in text.splitlines() if not line.lstrip().startswith(";"))
    if re.search(r"(?im)^nrows[ \t]+\d", text):
        return _esri_header(text.lower())
    fields = re.findall(r"(?m)^([^=\n{}]+)=(?:\s*\{([^{}]*)\}|(.*))", text)
    return {" ".join(key.lower().split()): (listed or plain).strip() for key, listed, plain in fields}


def _esri_header(text: str) -> Header:
    fields = dict(re.findall(r"(?m)^(\w+)[ \t]+(\S+)", text))
    kind = {"signedint": "i", "float": "f"}.get(fields.get("pixeltype", ""), "u")
    codes = {name: str(code) for code, name in _TYPES.items()}
    listed = re.search(r"(?ms)^wavelengths$(.*)^wavelengths_end", text)
    return {
        "bands": "1",
        "interleave": "bil",
        "data type": codes.get(
            f"{kind}{int(fields.get('nbits', 8)) / 8:g}", f"of {fields.get('nbits')} bits"
        ),
        "byte order": str(int(fields.get("byteorder", "i")[0] == "m")),
        "wavelength": listed[1] if listed else "",
    } | {name: fields[key] for key, name in _ESRI_KEYS.items() if key in fields}


def _numbers(header: Header, key: str, count: int | None = None) -> list[float]:
    """Empty if the header lacks the key."""
    try:
        numbers = [float(word) for word in header.get(key, "").replace(",", " ").split()]
    except ValueError:
        raise InputError(f"the header's {key} is {header[key]!r:.60}; expected numbers") from None
    if numbers and count not in (None, len(numbers)):
        raise InputError(f"the header's {key} has {len(numbers)} values; expected {count}")
    return numbers


def _counts(header: Header, key: str, count: int = 1) -> list[int]:
    numbers = _numbers(header, key, count) or [0.0] * count
    if not all(number >= 0 and number.is_integer() for number in numbers):
        raise InputError(f"the header's {key} is {header[key]!r:.60}; expected whole numbers from 0")
    return [int(number) for number in numbers]


def read_envi(path: Path) -> StoredCube:
    """The cube in physical values, without the bands that are listed as bad. `path` is its header or its data."""
    header_path = envi_header(path) or path
    header = read_header(header_path)
    if missing := [key for key in ("lines", "samples", "bands", "data type") if key not in header]:
        raise InputError(f"the header lacks {', '.join(missing)}")
    stored = _map_values(header, header_path, None if path == header_path else path)
    bands = stored.shape[2]
    prefix = "data reflectance" if "data reflectance gain values" in header else "data"
    scale = (_numbers(header, "reflectance scale factor", 1) or [1])[0] or 1
    values = physical_values(
        stored,
        next(iter(_numbers(header, "data ignore value", 1)), None),
        np.divide(_numbers(header, f"{prefix} gain values", bands) or 1, scale),
        np.divide(_numbers(header, f"{prefix} offset values", bands) or 0, scale),
    )
    listed = _numbers(header, "wavelength") or _numbers(header, "wavelengths")
    wavelengths = nanometres(listed, header.get("wavelength units", ""))
    if wavelengths is None and len(names := header.get("band names", "").split(",")) == bands:
        wavelengths = wavelengths_in_names(names)
    return StoredCube(values, wavelengths).with_bands(
        np.array(_numbers(header, "bbl", bands) or [1] * bands) != 0
    )


def _map_values(header: Header, header_path: Path, data: Path | None) -> np.ndarray:
    """The stored (rows, columns, bands), mapped from disk."""
    sizes = {
        axis: _counts(header, key)[0] for axis, key in zip("rcb", ("lines", "samples", "bands"), strict=True)
    }
    check_array_size(tuple(sizes.values()))
    interleave = header.get("interleave", "bsq" if sizes["b"] == 1 else "missing")
    axes, code = _AXES.get(interleave.lower()), header["data type"]
    if axes is None or not code.isdecimal() or int(code) not in _TYPES:
        raise InputError(
            f"has interleave {interleave} and data type {code}; expected bsq, bil or bip, and real numbers"
        )
    if _counts(header, "file compression")[0]:
        raise InputError("has compressed data; unpack it, and remove `file compression` from the header")
    dtype = np.dtype(_TYPES[int(code)]).newbyteorder(">" if _counts(header, "byte order")[0] else "<")
    shape, (offset,) = [sizes[axis] for axis in axes], _counts(header, "header offset")
    # Extra bytes may lie before and after each step along the first axis, and along the second.
    major, minor = (_counts(header, f"{level} frame offsets", 2) for level in ("major", "minor"))
    strides = [0, dtype.itemsize * shape[2] + sum(minor), dtype.itemsize]
    strides[0] = strides[1] * shape[1] + sum(major)
    needed = offset + strides[0] * shape[0]
    data = data or _data_file(header_path, needed)
    if (size := data.stat().st_size) < needed:
        raise InputError(f"{data.name} is cut off: it has {size:,} bytes, and the header needs {needed:,}")
    content = np.memmap(data, np.uint8, "r")
    if (
        size - needed >= math.prod(shape) or content[needed:].any()
    ):  # Some writers fill the last block with zeros.
        raise InputError(
            f"{data.name} has {size:,} bytes, and the header accounts for {needed:,}; "
            "check its data type, sizes and header offset"
        )
    values = np.ndarray(shape, dtype, content, offset + major[0] + minor[0], strides)
    return values.transpose([axes.index(axis) for axis in "rcb"])


def _data_file(header_path: Path, size: int) -> Path:
    """A file of the header's name: one of the right size if there is any, the usual suffixes first."""
    usual = _beside(header_path, (header_path.stem,), DATA_SUFFIXES)
    others = sorted(path for path in header_path.parent.iterdir() if path.stem == header_path.stem)
    fitting = [path for path in (*usual, *others) if path != header_path and path.stat().st_size == size]
    if not (found := fitting or usual):
        raise InputError(f"has no data file beside it; expected {header_path.stem} or {header_path.stem}.raw")
    return found[0]


def write_envi(path: Path, values: np.ndarray, wavelengths: list[float], durable: bool) -> None:
    """`path` is the header's. The float32 (rows, columns, bands) go into `<stem>.raw`."""
    fields: dict[str, object] = dict(zip(("lines", "samples", "bands"), values.shape, strict=True))
    fields |= {
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": 4,
        "interleave": "bip",
        "byte order": 0,
    }
    if wavelengths:
        fields |= {"wavelength units": "nm", "wavelength": f"{{{', '.join(map(str, wavelengths))}}}"}
    write_whole(path.with_suffix(".raw"), values.astype("<f4").tobytes(), durable=durable)
    text = "ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items())
    write_whole(path, text.encode(), durable=durable)
