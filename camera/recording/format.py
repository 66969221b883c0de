"""What a recording holds.

Sensors, references and models are attachments named by their identity, each before its first use.
An array message is a 32-bit length, a JSON header of that length, and the compressed array.
"""

import struct
import zlib
from typing import Any, Literal, Self, TypeVar

import imagecodecs as _imagecodecs
import numpy as np
from pydantic import BaseModel

from ...core.choices import Device
from ...core.errors import InputError, validated
from ...core.files import MAX_FRAME_VALUES, check_array_size
from ..calibration.calibration import Calibration
from ..frame import Origin
from ..settings import CameraSettings
from . import codec

imagecodecs: Any = _imagecodecs  # Its stubs admit bytes only, though it takes any buffer.

FORMAT_VERSION = 2
METHOD = 2  # Raised whenever the same frame, references and model would give another map.
PROFILE = "cortimap"
SUFFIX = ".mcap"
FRAMES, MAPS, EVENTS = "/frames", "/maps", "/events"
LAYERS = "/layers/"  # With its name, the topic of any stored layer but the labels.
SPARE = "spare/"  # Before the name of an attachment's second copy. Every later map rests on an attachment.
ARRAY_ENCODING = "cortimap-array"

_LENGTH = struct.Struct("<I")


class CalibrationNames(BaseModel, frozen=True):
    """The names of three attachments."""

    sensor: str
    white: str
    dark: str

    @classmethod
    def of(cls, calibration: Calibration) -> Self:
        return cls(
            sensor=f"sensors/{calibration.sensor.id}.json",
            white=f"references/{calibration.white.id}.tif",
            dark=f"references/{calibration.dark.id}.tif",
        )


class ArrayHeader(BaseModel):
    shape: tuple[int, ...] = (0, 0)
    dtype: str = "|u1"
    codec: Literal["blosc", "mosaic"] = "blosc"
    crc32: int = 0  # Of the compressed bytes.


class FrameHeader(ArrayHeader):
    number: int
    captured_ns: int
    origin: Origin
    settings: CameraSettings
    calibration: CalibrationNames | None
    case: str | None = None  # The case in which it was first taken, through any number of replays.
    key: int | None = None  # The number of the frame that it was compressed against.


class MapHeader(ArrayHeader):
    frame: int
    previous: int | None  # The frame whose memory went into this map.
    model: str  # An attachment's name.
    calibration: CalibrationNames
    display: dict[str, Any]
    method: int = 1
    device: Device = Device.CPU
    withheld: str | None = None  # Why the map was computed but not shown.
    shifts: list[list[tuple[int, int]]] | None = None  # How the temporal state was moved with the tissue.


H = TypeVar("H", bound=ArrayHeader)


def encode_array(header: ArrayHeader, array: np.ndarray, key: np.ndarray | None = None) -> bytes:
    """The message, under the header's codec. `key` is the frame that the header names as such."""
    if header.codec == "mosaic":
        body = codec.compress(array, key)
    else:
        # Shuffled by bit, the unused and slowly changing bits shrink at little cost.
        shuffle = "bitshuffle" if array.itemsize > 1 else "noshuffle"
        body = imagecodecs.blosc_encode(
            np.ascontiguousarray(array), 3, compressor="lz4", shuffle=shuffle, numthreads=1
        )
    filled = header.model_copy(
        update={"shape": array.shape, "dtype": array.dtype.str, "crc32": zlib.crc32(body)}
    )
    text = filled.model_dump_json().encode()
    return b"".join([_LENGTH.pack(len(text)), text, body])


def _body_start(message: memoryview) -> int:
    return _LENGTH.size + _LENGTH.unpack_from(message)[0]


def decode_header(kind: type[H], message: memoryview) -> H:
    """The header of an array message, if it describes the bytes that follow."""
    header = validated(kind, bytes(message[_LENGTH.size : _body_start(message)]))
    check_array_size(header.shape, MAX_FRAME_VALUES)
    if zlib.crc32(message[_body_start(message) :]) != header.crc32 or header.dtype not in (
        "|u1",
        "<u2",
        "<f4",
    ):
        raise InputError("holds a damaged message")
    return header


def decode_array(kind: type[H], message: memoryview, key: np.ndarray | None = None) -> tuple[H, np.ndarray]:
    """The header and the array that `encode_array` was given."""
    header, body = decode_header(kind, message), message[_body_start(message) :]
    if header.codec == "mosaic":
        return header, codec.decompress(body, header.shape, header.dtype, key)
    array = np.empty(header.shape, header.dtype)
    if (
        len(imagecodecs.blosc_decode(body, numthreads=1, out=array.reshape(-1).view(np.uint8)))
        != array.nbytes
    ):
        raise InputError("holds a message of the wrong size")
    return header, array
