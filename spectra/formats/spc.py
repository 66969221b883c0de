"""Galactic's SPC files, in the old format and in both byte orders of the new.

No maintained package reads the old one, and `spc-io` fails on logs, which we do not need.
"""

import struct
from typing import NamedTuple

import numpy as np

from ...core.errors import InputError
from ..spectrum import Spectrum, check_count, spectra_from_rows
from .units import in_wavenumbers, measured_as

_SHORT_VALUES, _SEVERAL, _OWN_LABELS, _OWN_AXES, _LISTED_AXIS = 1, 4, 32, 64, 128  # The header's flags.
_FLOATS = -128  # In place of an exponent.
_SUBHEADER = 32
_X_UNITS = {0: "arbitrary units", 1: "cm-1", 2: "µm", 3: "nm", 4: "seconds", 5: "minutes", 9: "mass units"}
_X_UNITS |= {13: "Raman shift", 14: "eV", 16: "diode numbers", 17: "channels", 22: "data points"}
_Y_UNITS = {2: "absorbance", 128: "transmittance"}


class _Header(NamedTuple):
    flags: int
    exponent: int
    points: int  # If each spectrum has its own axis: where their directory starts, or 0.
    first: float
    last: float
    subfiles: int
    x_type: int
    y_type: int
    labels: bytes


def is_spc(content: bytes) -> bool:
    """Return whether a file starts as SPC does."""
    return content[1:2] in (b"K", b"L", b"M") and b"\0" in content[:32] and not content.startswith(b"PK\3\4")


def read_spc(content: bytes) -> list[Spectrum]:
    """Return one spectrum per subfile."""
    old, order = content[1:2] == b"M", ">" if content[1:2] == b"L" else "<"
    header = (
        _old_header(content) if old else _Header(*struct.unpack_from(f"{order}B2xbIddIBB188x30s", content))
    )
    x_unit, y_unit = _X_UNITS.get(header.x_type, f"unit {header.x_type}"), _Y_UNITS.get(header.y_type, "")
    if header.flags & _OWN_LABELS:
        x_label, y_label, *_ = [*header.labels.decode("latin-1").split("\0"), ""]
        x_unit, y_unit = x_label or x_unit, y_label or y_unit
    offset, own_axes = 224 if old else 512, header.flags & _OWN_AXES
    count = header.subfiles if header.flags & _SEVERAL else 1
    check_count(count, 0 if own_axes else header.points)

    def take(kind: str, size: int) -> np.ndarray:
        nonlocal offset
        start, offset = offset, offset + np.dtype(kind).itemsize * size
        if offset > len(content):
            raise InputError(f"is cut off: it has {len(content):,} bytes, and its header needs {offset:,}")
        return np.frombuffer(content, order + kind, size, start)

    axis, spectra = np.empty(0), []
    if not own_axes:
        listed = header.flags & _LISTED_AXIS
        axis = take("f4", header.points) if listed else np.linspace(header.first, header.last, header.points)
    for number in range(count):
        if own_axes and header.points:
            (offset,) = struct.unpack_from(f"{order}I", content, header.points + 12 * number)
        exponent, points = struct.unpack_from(f"{order}xb14xI", take("u1", _SUBHEADER).tobytes())
        if own_axes:
            check_count(number + 1, points)
            axis = take("f4", points)
        if header.exponent == _FLOATS or not (header.flags & _SEVERAL or exponent == _FLOATS):
            exponent = header.exponent
        if exponent == _FLOATS:
            values = take("f4", len(axis))
        elif header.flags & _SHORT_VALUES:
            values = take("i2", len(axis)) * 2.0 ** (exponent - 16)
        else:
            words = take("u4", len(axis)).astype(np.uint32)
            values = (words << 16 | words >> 16 if old else words).view(np.int32) * 2.0 ** (exponent - 32)
        (spectrum,) = spectra_from_rows(in_wavenumbers(axis, x_unit), values)
        spectra.append(measured_as(spectrum, y_unit, x_unit))
    return spectra


def _old_header(content: bytes) -> _Header:
    """It does not say how many subfiles follow."""
    flags, exponent, points, first, last, x, y, labels = struct.unpack_from("<BxhfffBB176x30s", content)
    size = _SUBHEADER + int(points) * (2 if flags & _SHORT_VALUES else 4)
    return _Header(flags, exponent, int(points), first, last, (len(content) - 224) // size, x, y, labels)
