"""Which instrument format a file is in, and the two that libraries read: Bruker's OPUS and Renishaw's WDF."""

import io
import struct
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, require_extra
from ..choices import Technique
from ..spectrum import Spectrum, check_count, spectra_from_rows
from .jcamp import is_jcamp, read_jcamp
from .spc import is_spc, read_spc
from .units import in_wavenumbers, measured_as, wrong_axis

# The first that the file has counts. The others are raw beams, interferograms and phases.
_OPUS_BLOCKS = {"a": "absorbance", "atr": "absorbance", "t": "transmittance", "ra": "Raman"}
_OPUS_BLOCKS |= dict.fromkeys(("r", "logr", "km", "pas", "e"), "infrared")
_WDF_BLOCK = struct.Struct("<4sIQ")
_WDF_NEEDED = (b"DATA", b"XLST", b"ORGN")


def reader_for(content: bytes) -> Callable[[bytes], list[Spectrum]] | None:
    """Return the reader of this instrument format, or None. It goes by content: OPUS files end in a number."""
    if content.startswith(b"\n\n\xfe\xfe"):
        return _read_opus
    if content.startswith(b"WDF1"):
        return _read_wdf
    if is_spc(content):
        return read_spc
    return read_jcamp if is_jcamp(content) else None


def _read_opus(content: bytes) -> list[Spectrum]:
    require_extra("spectra", "brukeropus")
    from brukeropus import read_opus

    with tempfile.TemporaryDirectory() as folder:  # The library takes only a path.
        (path := Path(folder) / "spectrum").write_bytes(content)
        opus = read_opus(str(path))
    keys = opus.data_keys + opus.series_keys
    if (key := next((key for key in _OPUS_BLOCKS if key in keys), None)) is None:
        found = ", ".join(keys) or "none"
        raise InputError(f"has the OPUS blocks {found}; expected absorbance, transmittance or Raman")
    block = getattr(opus, key)
    axis = in_wavenumbers(block.x, {"WN": "cm-1", "MI": "µm"}.get(block.dxu, str(block.dxu)))
    return [measured_as(spectrum, _OPUS_BLOCKS[key]) for spectrum in spectra_from_rows(axis, block.y)]


def _read_wdf(content: bytes) -> list[Spectrum]:
    require_extra("spectra", "wdf")
    from wdf.origin import WdfDataType
    from wdf.wdf import Wdf

    starts = _wdf_blocks(content)
    wdf: Any = Wdf()
    wdf.open_fd(io.BytesIO(content))
    count, points, listed = wdf.hdr.ncollected, wdf.hdr.npoints, wdf.xlist()
    check_count(count, points)
    axis, unit = np.array(listed), listed.units.name
    if unit in ("Nanometre", "Wavenumber") and wdf.hdr.laser_wavenumber:  # WiRE writes nm under both names.
        axis = wdf.hdr.laser_wavenumber - 1e7 / axis
    elif unit != "RamanShift":
        raise wrong_axis(unit)
    values = np.frombuffer(content, "<f4", count * points, starts[b"DATA"]).reshape(count, points)
    origins = wdf.origins if count > 1 and b"ORGN" in starts else {}
    spatial = (WdfDataType.Spatial_X, WdfDataType.Spatial_Y, WdfDataType.Spatial_Z)
    known = [origins[kind][:count] for kind in spatial if kind in origins]
    # A depth profile or a vertical slice has z in place of y, or of an x that never changes.
    if (
        len(known) == 3
        and (still := [n for n in (0, 1) if len(set(known[n])) == 1])
        and len(set(known[2])) > 1
    ):
        del known[still[-1]]
    positions = zip(*[*known, [0.0] * count][:2], strict=True) if known else [None] * count
    return [
        replace(spectrum, position=position, technique=Technique.RAMAN)
        for spectrum, position in zip(spectra_from_rows(axis, values), positions, strict=True)
    ]


def _wdf_blocks(content: bytes) -> dict[bytes, int]:
    """Where each block's data starts. The library would loop for ever on an empty block."""
    starts, offset = {}, 0
    while offset + _WDF_BLOCK.size <= len(content):
        name, _, size = _WDF_BLOCK.unpack_from(content, offset)
        unsound = size < _WDF_BLOCK.size or size > len(content) - offset
        if unsound and name not in _WDF_NEEDED and starts.keys() >= set(_WDF_NEEDED):
            break  # WiRE ends some files with a block that is shorter than it says.
        if unsound:
            raise InputError(f"is cut off or damaged at byte {offset:,}")
        starts.setdefault(name, offset + _WDF_BLOCK.size)
        offset += size
    if missing := [name.decode() for name in _WDF_NEEDED[:2] if name not in starts]:
        raise InputError(f"is cut off or damaged: it has no {missing[0]} block")
    return starts
