"""OpenIGTLink messages. Numbers are big-endian. We accept header versions 1 and 2, and send maps in version 1."""

import struct
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from fastcrc import crc64

from ...core.errors import InputError

HEADER = struct.Struct(">H12s20sQQQ")  # Version, type, device, time, body size, CRC.
MAX_BODY_BYTES = 2**20
MAX_SKIPPED_BYTES = 2**25
NAME_BYTES = 20
STATUS_OK, STATUS_ERROR, STATUS_NOT_READY = 1, 2, 13

_EXTENDED = struct.Struct(">HHII")  # Its own size, those of the metadata's header and body, and a message id.
_ENTRY = struct.Struct(">HHI")  # Of the metadata: its key's size, its value's encoding and size.
_POINT = np.dtype([("before", "V100"), ("place", ">f4", 3), ("after", "V24")])
_POLYDATA = struct.Struct(">10I")
_TRANSFORM = struct.Struct(">12f")
_TOOL = struct.Struct(">20sBB48s")
_IMAGE = struct.Struct(">HBBBB3H12f3H3H")
_UINT8, _LITTLE_ENDIAN, _UTF8 = 3, 2, 106
_RAS = 1
_ATTRIBUTE_TYPES = {1: 0, 4: 4}  # Of points, by their components: a scalar, or RGBA.


class Header(NamedTuple):
    version: int
    kind: str
    device: str
    size: int
    crc: int


def _text(field: bytes) -> str:
    return field.split(b"\0")[0].decode("ascii", "replace")


def parse_header(data: bytes, *, skip_images: bool = False) -> Header:
    """`skip_images` allows for the video that a tracker's server may send to all its clients."""
    version, kind, device, _, size, crc = HEADER.unpack(data)
    if version not in (1, 2):
        raise InputError(f"the header has version {version}; expected 1 or 2")
    if size > (limit := MAX_SKIPPED_BYTES if skip_images else MAX_BODY_BYTES):
        raise InputError(f"the body has {size:,} bytes; the limit is {limit:,}")
    return Header(version, _text(kind), _text(device), size, crc)


def content_of(header: Header, body: bytes) -> tuple[bytes, dict[str, str]]:
    """The checked body without version 2's additions, and the metadata among those."""
    if crc64.ecma_182(body) != header.crc:
        raise InputError(f"the checksum of a {header.kind} message is wrong")
    if header.version == 1 or not body:
        return body, {}
    own, metadata_header, metadata, _ = (
        _EXTENDED.unpack_from(body) if len(body) >= _EXTENDED.size else (0, 0, 0, 0)
    )
    if not _EXTENDED.size <= own <= len(body) - metadata_header - metadata:
        raise InputError(f"the extended header of a {header.kind} message does not fit its body")
    end = len(body) - metadata_header - metadata
    return body[own:end], _metadata(body[end : end + metadata_header], body[end + metadata_header :])


def _metadata(index: bytes, texts: bytes) -> dict[str, str]:
    """Refuses what it cannot read, as that may be the word that a tool is lost."""
    count, entries, start = int.from_bytes(index[:2]), {}, 0
    sizes = list(_ENTRY.iter_unpack(index[2:])) if len(index) == 2 + count * _ENTRY.size else []
    if len(sizes) != count or sum(key + value for key, _, value in sizes) > len(texts):
        raise InputError("the metadata does not fit its index")
    for key, _, value in sizes:
        middle, end = start + key, start + key + value
        entries[_text(texts[start:middle])] = _text(texts[middle:end])
        start = end
    return entries


def string_in(content: bytes) -> str:
    return _text(content[4 : 4 + int.from_bytes(content[2:4])])


def points_in(header: Header, content: bytes) -> np.ndarray:
    """The (n, 3) points of a POINT or POLYDATA message."""
    count = int.from_bytes(content[:4])
    if header.kind == "POINT" and len(content) % _POINT.itemsize == 0:
        return np.frombuffer(content, _POINT)["place"].astype(np.float64)
    if header.kind == "POLYDATA" and len(content) >= _POLYDATA.size + 12 * count:
        return np.frombuffer(content, ">f4", 3 * count, _POLYDATA.size).reshape(-1, 3).astype(np.float64)
    raise InputError(f"a {header.kind} message of {len(content)} bytes does not hold whole points")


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


def as_version_2(first: bytes) -> bytes:
    """The same message with an extended header, and no metadata."""
    _, kind, device, stamp, _, _ = HEADER.unpack_from(first)
    body = _EXTENDED.pack(_EXTENDED.size, 2, 0, 0) + first[HEADER.size :] + bytes(2)
    return HEADER.pack(2, kind, device, stamp, len(body), crc64.ecma_182(body)) + body


def image_message(device: str, pixels: np.ndarray, matrix: np.ndarray, time_ns: int | None = None) -> bytes:
    """Of uint8 (slices, rows, columns[, 3]). `matrix` takes (column, row, slice) to RAS.

    The protocol places an image by its centre.
    """
    size = pixels.shape[2::-1]
    centre = matrix[:3, :3] @ ((np.array(size) - 1) / 2) + matrix[:3, 3]
    components = pixels.size // (size[0] * size[1] * size[2])
    header = _IMAGE.pack(
        1,
        components,
        _UINT8,
        _LITTLE_ENDIAN,
        _RAS,
        *size,
        *matrix[:3, :3].T.ravel(),
        *centre,
        0,
        0,
        0,
        *size,
    )
    return message("IMAGE", device, header + pixels.tobytes(), time_ns)


def polydata_message(
    device: str,
    vertices: np.ndarray,
    faces: np.ndarray,
    attributes: Mapping[str, np.ndarray],
    time_ns: int | None = None,
) -> bytes:
    """Triangles, with attributes of (vertices, 1) or (vertices, 4)."""
    polygons = np.c_[np.full(len(faces), 3), faces].astype(">u4")
    attributes = attributes if len(vertices) else {}
    names = b"".join(name.encode() + b"\0" for name in attributes)
    parts = (
        _POLYDATA.pack(len(vertices), 0, 0, 0, 0, len(faces), polygons.nbytes, 0, 0, len(attributes)),
        vertices.astype(">f4").tobytes(),
        polygons.tobytes(),
        *(struct.pack(">BBI", _ATTRIBUTE_TYPES[a.shape[1]], a.shape[1], len(a)) for a in attributes.values()),
        names + bytes(len(names) % 2),
        *(values.astype(">f4").tobytes() for values in attributes.values()),
    )
    return message("POLYDATA", device, b"".join(parts), time_ns)


def status_message(device: str, code: int, name: str, text: str) -> bytes:
    return message(
        "STATUS",
        device,
        struct.pack(">Hq20s", code, 0, name.encode()[:19]) + text.encode("ascii", "replace") + b"\0",
    )


def string_message(device: str, text: bytes) -> bytes:
    return message("STRING", device, struct.pack(">HH", _UTF8, len(text)) + text)
