"""White and dark references, and their files."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from ...core.errors import InputError, reading, size_text
from ...core.files import content_id, parse_versioned
from ..formats.arrays import File, format_of, open_tiff, tiff_bytes
from ..formats.images import read_frames
from ..sensor import Sensor
from ..settings import UNKNOWN_SETTINGS, CameraSettings

FORMAT_VERSION = 1
_KEY = "cortimap_reference"

ReferenceKind = Literal["white", "dark"]


class Conditions(BaseModel):
    """How a reference was taken. A plain image file leaves all of it unknown."""

    model_config = ConfigDict(frozen=True)

    kind: ReferenceKind | None = None
    camera: CameraSettings = UNKNOWN_SETTINGS
    frames: int | None = None
    distance_cm: float | None = None
    angle_deg: float | None = None
    taken: datetime | None = None
    simulated: bool = False
    assumed: bool = False  # The camera settings were not stated, but taken from its first use.


@dataclass(frozen=True, eq=False)
class Reference:
    pixels: np.ndarray  # Raw (rows, columns) of uint8 or uint16.
    name: str
    conditions: Conditions = Conditions()  # noqa: RUF009  Frozen, so safe to share.

    @cached_property
    def id(self) -> str:
        return content_id(self.pixels.data, self.conditions.model_dump_json().encode())

    def to_tiff(self, *, deflate: bool = False) -> bytes:
        fields = {"format_version": FORMAT_VERSION, **self.conditions.model_dump(mode="json")}
        return tiff_bytes(self.pixels, json.dumps({_KEY: fields}), deflate=deflate)


def average_frames(frames: Iterable[np.ndarray], *, full_scale: int | None = None) -> np.ndarray:
    """The mean, rounded to whole counts. A cell that reached `full_scale` in any frame stays saturated."""
    frames = iter(frames)
    peak = next(frames).copy()
    total, count = peak.astype(np.uint32), 1
    for frame in frames:
        if frame.shape != peak.shape or frame.dtype != peak.dtype:
            found, expected = (f"{size_text(a.shape)} {a.dtype}" for a in (frame, peak))
            raise InputError(f"frame {count + 1} is {found}; the first is {expected}")
        total += frame
        np.maximum(peak, frame, out=peak)
        count += 1
    mean = ((total + count // 2) // count).astype(peak.dtype)
    return mean if full_scale is None else np.where(peak >= full_scale, peak, mean)


def read_conditions(file: File) -> Conditions:
    """Those that a saved reference states; all unknown for any other file."""
    with reading(file, "reference"):
        if format_of(file) != "tiff":
            return Conditions()
        with open_tiff(file) as tiff:
            description = tiff.pages.first.description
        if _KEY not in description:
            return Conditions()
        return parse_versioned(Conditions, json.loads(description)[_KEY], FORMAT_VERSION)


def read_reference(file: File, *, raw_shape: tuple[int, ...] | None = None) -> Reference:
    """From any file of frames; several are averaged. A headerless one needs `raw_shape`."""
    return Reference(average_frames(read_frames(file, raw_shape=raw_shape)), str(file), read_conditions(file))


def with_stored_depth(sensor: Sensor, white: File) -> Sensor:
    """The sensor at the bit depth of this white, if the camera has shifted its counts to the left.

    Such a white lies beyond the sensor's range, and noise stirs none of its low bits.
    """
    first = next(read_frames(white, raw_shape=sensor.default_frame_shape))
    used = int(np.bitwise_or.reduce(first, axis=None))
    if not used >> sensor.bit_depth:
        return sensor
    depth = min(sensor.bit_depth + (used & -used).bit_length() - 1, 16)
    return sensor.model_validate(sensor.model_dump() | {"bit_depth": depth})
