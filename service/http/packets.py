"""The binary message that carries a picture and its map to a screen.

A 32-bit little-endian length, a JSON header of that length, then the layers that the header lists
under `planes` and describes under `layers`.
Uncompressed: on a theatre's network that is quicker than any codec, and labels stay exact.
Only the sharp picture, which comes last and only on request, is a JPEG.
"""

import struct
import threading
from collections.abc import Collection
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from pydantic import BaseModel, Field
from pydantic_core import to_json

from ...camera.calibration.calibration import Calibration
from ...camera.cube import Cube
from ...camera.picture import colour_picture
from ...core.choices import Palette
from ...core.layers import PICTURE, Layers
from ...core.tissue import label_names
from ...models.maps.colours import class_colours
from ..live.queries import frame_facts
from ..live.results import FrameResult

MEDIA_TYPE = "application/vnd.cortimap.packet"
_JPEG_QUALITY = 88
_WIDTH_STEP = 128  # Widths are rounded up to a multiple of this, so that screens share a few sizes.

_jpegs: WeakKeyDictionary[FrameResult, dict[tuple[int, int | None], bytes]] = WeakKeyDictionary()
_encoding = threading.Lock()  # However many screens ask, their pictures take one thread.


class PictureRequest(BaseModel):
    band: int | None = Field(default=None, description="Send this band in place of the colour picture.")
    width: int | None = Field(default=None, description="Add a sharp picture that fills so many pixels.")
    omit: list[str] = Field(
        default=[],
        description="Layers to leave out of `planes`. The picture is left out only beside a sharp one.",
    )

    def band_of(self, cube: Cube | None) -> int | None:
        """The band, if the cube has it."""
        return self.band if cube is not None and self.band in range(cube.bands) else None

    def width_for(self, calibration: Calibration) -> int | None:
        """Rounded up, so that screens share a few sizes. None if the cube's own picture is wide enough."""
        if not self.width or self.width <= calibration.cube_shape[1]:
            return None
        return min(self.width + -self.width % _WIDTH_STEP, calibration.frame_shape[1])


def jpeg_bytes(picture: np.ndarray) -> bytes:
    pixels = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def sharp_jpeg(result: FrameResult, wanted: PictureRequest) -> bytes:
    """The sharp picture, or nothing if there is no cube or its own picture is wide enough. Takes milliseconds."""
    calibration = result.calibrated_model.calibration
    if result.cube is None or calibration is None or (width := wanted.width_for(calibration)) is None:
        return b""
    with _encoding:
        made, key = _jpegs.setdefault(result, {}), (width, wanted.band_of(result.cube))
        if key not in made:
            made[key] = jpeg_bytes(result.sharp_picture(*key))
        return made[key]


def band_facts(cube: Cube | None, band: int | None) -> dict[str, float]:
    """The header's word on which band the picture shows, if it shows one."""
    return (
        {}
        if cube is None or cube.wavelengths is None or band is None
        else {"band_nm": cube.wavelengths[band].item()}
    )


@lru_cache(8)
def _legend(classes: tuple[tuple[int, str], ...]) -> list[dict[str, Any]]:
    colours = {palette: class_colours(dict(classes), palette) for palette in Palette}
    names = label_names(dict(classes)).items()
    return [
        {"label": label, "name": name, "colours": {p: colours[p][label] for p in Palette}}
        for label, name in names
    ]


def legend(classes: dict[int, str]) -> list[dict[str, Any]]:
    """The label, name and colours of every value that a map can hold, ready for JSON."""
    return _legend(tuple(classes.items()))


def pack_result(
    header: dict[str, Any], result: FrameResult, wanted: PictureRequest, jpeg: bytes = b""
) -> bytes:
    """One message with a frame's facts and layers, and then its sharp picture if there is one."""
    band, omit = wanted.band_of(result.cube), set(wanted.omit) - (set() if jpeg else {PICTURE.name})
    header = header | vars(frame_facts(result)) | {"simulated": result.calibrated_model.simulated}
    header |= {"plain": result.display.plain, **band_facts(result.cube, band)}
    layers = result.layers
    if result.cube is not None and band is not None and PICTURE.name not in omit:
        layers[PICTURE] = colour_picture(result.cube, band)
    return pack(header, layers, result.map and result.map.classes, jpeg, omit)


def pack(
    header: dict[str, Any],
    layers: Layers,
    classes: dict[int, str] | None = None,
    jpeg: bytes = b"",
    omit: Collection[str] = (),
) -> bytes:
    """One message. `classes` name the labels, if those are among the layers. Those in `omit` are only described."""
    planes = {layer.name: values.data for layer, values in layers.items() if layer.name not in omit}
    header = header | {"planes": list(planes)}
    if layers:
        rows, columns = next(iter(layers.values())).shape[:2]
        descriptions = {layer.name: layer.description for layer in layers}
        header |= {"rows": rows, "columns": columns, "layers": descriptions}
    if classes:
        header["legend"] = legend(classes)
    if jpeg:
        header["sharp_bytes"] = len(jpeg)
    text = to_json(header)
    return b"".join([struct.pack("<I", len(text)), text, *planes.values(), jpeg])
