"""The binary message that carries a picture and its map to a screen.

A 32-bit little-endian length, a JSON header of that length, then the layers that the header lists
under `planes` and describes under `layers`.
Uncompressed: on a theatre's network that is quicker than any codec, and labels stay exact.
"""

import struct
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from ...core.choices import Palette
from ...core.layers import Layers
from ...core.tissue import label_names
from ...models.maps.colours import class_colours

MEDIA_TYPE = "application/vnd.cortimap.packet"


@lru_cache(8)
def _legend(classes: tuple[tuple[int, str], ...]) -> list[dict[str, Any]]:
    colours = {palette: class_colours(dict(classes), palette) for palette in Palette}
    names = label_names(dict(classes)).items()
    return [
        {"label": label, "name": name, "colours": {p: colours[p][label] for p in Palette}}
        for label, name in names
    ]


def legend(classes: dict[int, str]) -> list[dict[str, Any]]:
    return _legend(tuple(classes.items()))


def pack(header: dict[str, Any], layers: Layers, classes: dict[int, str] | None = None) -> bytes:
    """One message. `classes` name the labels, if those are among the layers."""
    header = header | {"planes": [layer.name for layer in layers]}
    if layers:
        rows, columns = next(iter(layers.values())).shape[:2]
        descriptions = {layer.name: layer.description for layer in layers}
        header |= {"rows": rows, "columns": columns, "layers": descriptions}
    if classes:
        header["legend"] = legend(classes)
    text = to_json(header)
    return b"".join([struct.pack("<I", len(text)), text, *(values.data for values in layers.values())])
