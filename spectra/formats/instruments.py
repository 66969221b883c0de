"""The binary and JCAMP-DX files of spectrometers."""

import contextlib
import io
import logging
import re
import struct
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, require_extra
from ..spectrum import MAX_VALUES, Spectrum, spectra_from_rows

# The first that the file has counts. The others are raw beams, interferograms and phases.
_OPUS_BLOCKS = ("a", "atr", "t", "ra", "r", "logr", "km", "pas", "e")
_WDF_BLOCK = struct.Struct("<4sIQ")
_JCAMP_REPEAT = re.compile(rb"[S-Zs](\d*)")

logging.getLogger("spc_io").setLevel(logging.ERROR)  # It logs files without a date.


def reader_for(content: bytes) -> Callable[[bytes], list[Spectrum]] | None:
    """Return the reader of this instrument format, or None. It goes by content: OPUS files end in a number."""
    if content.startswith(b"\n\n\xfe\xfe"):
        return _read_opus
    if content.startswith(b"WDF1"):
        return _read_wdf
    if content[1:2] in (b"K", b"L", b"M") and b"\0" in content[:32] and not content.startswith(b"PK\3\4"):
        return _read_spc
    return _read_jcamp if re.search(rb"(?i)##\s*JCAMP", content[:4096]) else None


@contextlib.contextmanager
def _on_disk(content: bytes) -> Iterator[str]:
    """For the libraries that take only a path."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "spectrum").write_bytes(content)
        yield str(path)


def _wrong_axis(found: object) -> InputError:
    return InputError(f"its axis is in {found}; expected wavenumbers or Raman shift in cm⁻¹")


def _converted(spectra: list[Spectrum], transmittance: bool) -> list[Spectrum]:
    return [spectrum.as_absorbance() for spectrum in spectra] if transmittance else spectra


def _read_opus(content: bytes) -> list[Spectrum]:
    require_extra("spectra", "brukeropus")
    from brukeropus import read_opus

    with _on_disk(content) as path:
        opus = read_opus(path)
    keys = opus.data_keys + opus.series_keys
    if (key := next((key for key in _OPUS_BLOCKS if key in keys), None)) is None:
        found = ", ".join(keys) or "none"
        raise InputError(f"has the OPUS blocks {found}; expected absorbance, transmittance or Raman")
    block = getattr(opus, key)
    if block.dxu not in ("WN", "MI"):
        raise _wrong_axis(block.dxu)
    return _converted(spectra_from_rows(block.x if block.dxu == "WN" else 1e4 / block.x, block.y), key == "t")


def _read_spc(content: bytes) -> list[Spectrum]:
    require_extra("spectra", "spc_io")
    from spc_io import SPC

    if content[1:2] != b"K":
        raise InputError("is an old or big-endian SPC file; save it in the current SPC format")
    spc: Any = SPC.from_bytes_io(io.BytesIO(content))
    if spc.xtype not in ("XWAVEN", "XRAMANS", "XUMETR"):
        names = {"XMUNITS": "mass units", "XNMETR": "nm", "XARB": "arbitrary units"}
        raise _wrong_axis(names.get(spc.xtype, spc.xtype))
    axes = (1e4 / part.xarray if spc.xtype == "XUMETR" else part.xarray for part in spc)
    spectra = [spectra_from_rows(axis, part.yarray)[0] for axis, part in zip(axes, spc, strict=True)]
    return _converted(spectra, spc.ytype == "YTRANS")


def _read_wdf(content: bytes) -> list[Spectrum]:
    require_extra("spectra", "renishawWiRE")
    from renishawWiRE import WDFReader

    offset = 0
    while offset + _WDF_BLOCK.size <= len(content):  # The library would loop for ever on an empty block.
        size = _WDF_BLOCK.unpack_from(content, offset)[2]
        if not _WDF_BLOCK.size <= size <= len(content) - offset:
            raise InputError(f"is cut off or damaged at byte {offset:,}")
        offset += size
    with _on_disk(content) as path:
        wdf: Any = WDFReader.__new__(WDFReader)  # So that it can be closed if it fails to read.
        with contextlib.closing(wdf):
            wdf.__init__(path)
    unit, axis = str(wdf.xlist_unit), wdf.xdata.astype(np.float64)
    if unit == "nm" and wdf.laser_length:
        axis = 1e7 / wdf.laser_length - 1e7 / axis
    elif unit != "1/cm":
        raise _wrong_axis(unit or "arbitrary units")
    return spectra_from_rows(axis, wdf.spectra)[: wdf.count]


def _read_jcamp(content: bytes) -> list[Spectrum]:
    require_extra("spectra", "jcamp")
    import jcamp

    lines = [line.partition(b"$$")[0].strip() for line in content.removeprefix(b"\xef\xbb\xbf").splitlines()]
    data = b" ".join(line for line in lines if re.match(rb"[-+.\d]", line))
    if sum(10 ** min(len(digits) + 1, 12) for digits in _JCAMP_REPEAT.findall(data)) > MAX_VALUES:
        raise InputError(f"may unpack to over {MAX_VALUES:,} values")
    if re.search(rb"(?i)##NPOINTS=\s*\d{8}", content):
        raise InputError("declares ten million points or more")
    if not any(line.upper().startswith(b"##END") for line in lines[-50:]):
        raise InputError("is cut off: it has no ##END")
    with contextlib.redirect_stdout(io.StringIO()) as complaints:  # It prints the format's own checks.
        whole = jcamp.read(lines)
    if "Y-Check failed" in complaints.getvalue():
        raise InputError("is damaged: its check values do not match its data")
    blocks = [block for block in whole.get("children", [whole]) if {"xydata", "xypoints"} & set(block)]
    return [spectrum for block in blocks for spectrum in _jcamp_block(block)]


def _jcamp_block(block: dict[str, Any]) -> list[Spectrum]:
    unit = str(block.get("xunits", "no unit")).upper()
    if not re.search(r"1/CM|CM\^?-1|RAMAN|WAVENUMBER|MICROMET", unit):
        raise _wrong_axis(unit)
    spectra = spectra_from_rows(1e4 / block["x"] if "MICROMET" in unit else block["x"], block["y"])
    return _converted(spectra, "TRANSMI" in str(block.get("yunits")).upper())
