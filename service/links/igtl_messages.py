"""OpenIGTLink messages. Numbers are big-endian. We accept header versions 1 and 2, and send version 1."""

import struct
import time
from typing import NamedTuple

import numpy as np
from fastcrc import crc64

from ...core.errors import InputError

HEADER = struct.Struct(">H12s20sQQQ")  # Version, type, device, time, body size, CRC.
MAX_BODY_BYTES = 2**20
STATUS_OK, STATUS_ERROR, STATUS_NOT_READY = 1, 2, 13

_EXTENDED = struct.Struct(">HHII")  # Its own size, those of the metadata's header and body, and a message id.
_TRANSFORM = struct.Struct(">12f")
_TOOL = struct.Struct(">20sBB48s")
_IMAGE = struct.Struct(">HBBBB3H12f3H3H")
_UINT8, _LITTLE_ENDIAN, _UTF8 = 3, 2, 106
_SYSTEMS = {"RAS": 1, "LPS": 2}


class Header(NamedTuple):
    version: int
    kind: str
    device: str
    size: int
    crc: int


def _text(field: bytes) -> str:
    return field.split(b"\0")[0].decode("ascii", "replace")


def parse_header(data: bytes) -> Header:
    version, kind, device, _, size, crc = HEADER.unpack(data)
    if version not in (1, 2):
        raise InputError(f"the header has version {version}; expected 1 or 2")
    if size > MAX_BODY_BYTES:
        raise InputError(f"the body has {size:,} bytes; the limit is {MAX_BODY_BYTES:,}")
    return Header(version, _text(kind), _text(device), size, crc)


def content_of(header: Header, body: bytes) -> bytes:
    """The checked body, without version 2's extended header and metadata."""
    if crc64.ecma_182(body) != header.crc:
        raise InputError(f"the checksum of a {header.kind} message is wrong")
    if header.version == 1 or not body:
        return body
    own, metadata_header, metadata, _ = (
        _EXTENDED.unpack_from(body) if len(body) >= _EXTENDED.size else (0, 0, 0, 0)
    )
    if not _EXTENDED.size <= own <= len(body) - metadata_header - metadata:
        raise InputError(f"the extended header of a {header.kind} message does not fit its body")
    return body[own : len(body) - metadata_header - metadata]


def poses_in(header: Header, content: bytes) -> list[tuple[str, np.ndarray]]:
    """The named 4×4 matrices of a TRANSFORM or TDATA message."""
    if header.kind == "TRANSFORM":
        tools = [(header.device, content)] if content else []
    elif len(content) % _TOOL.size == 0:
        tools = [(_text(name), values) for name, _, _, values in _TOOL.iter_unpack(content)]
    else:
        raise InputError(f"a TDATA message has {len(content)} bytes; expected a multiple of {_TOOL.size}")
    if any(len(values) != _TRANSFORM.size for _, values in tools):
        raise InputError(f"a TRANSFORM message has {len(content)} bytes; expected {_TRANSFORM.size}")
    return [
        (name, np.r_[np.reshape(_TRANSFORM.unpack(values), (4, 3)).T, [[0, 0, 0, 1]]])
        for name, values in tools
    ]


def message(kind: str, device: str, body: bytes = b"", time_ns: int | None = None) -> bytes:
    stamp = ((time_ns or time.time_ns()) << 32) // 10**9 % 2**64
    names = (name.encode("ascii", "replace") for name in (kind, device))
    return HEADER.pack(1, *names, stamp, len(body), crc64.ecma_182(body)) + body


def image_message(
    device: str, pixels: np.ndarray, matrix: np.ndarray, system: str, time_ns: int | None = None
) -> bytes:
    """`matrix` takes (column, row, slice) to millimetres. The protocol places an image by its centre."""
    size = pixels.shape[1], pixels.shape[0], 1
    centre = matrix[:3, :3] @ ((np.array(size) - 1) / 2) + matrix[:3, 3]
    components = pixels.size // (size[0] * size[1])
    header = _IMAGE.pack(
        1,
        components,
        _UINT8,
        _LITTLE_ENDIAN,
        _SYSTEMS[system],
        *size,
        *matrix[:3, :3].T.ravel(),
        *centre,
        0,
        0,
        0,
        *size,
    )
    return message("IMAGE", device, header + pixels.tobytes(), time_ns)


def status_message(device: str, code: int, name: str, text: str) -> bytes:
    return message(
        "STATUS",
        device,
        struct.pack(">Hq20s", code, 0, name.encode()[:19]) + text.encode("ascii", "replace") + b"\0",
    )


def string_message(device: str, text: bytes) -> bytes:
    return message("STRING", device, struct.pack(">HH", _UTF8, len(text)) + text)
