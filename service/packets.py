"""The binary message that carries a picture and its map to a screen.

A 32-bit little-endian length, a JSON header of that length, then the uint8 planes that the header lists.
Uncompressed: on a theatre's network that is quicker than any codec, and labels stay exact.
"""

import struct
from functools import lru_cache
from typing import Any

import numpy as np
from pydantic_core import to_json

from ..core.choices import Palette
from ..core.tissue import label_names
from ..models.colours import class_colours
from ..models.mapping import TissueMap

MEDIA_TYPE = "application/vnd.cortimap.packet"
_MAP_PLANES = ("labels", "first", "second", "confidence")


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


def pack(
    header: dict[str, Any],
    picture: np.ndarray | None = None,
    tissue_map: TissueMap | None = None,
    *,
    labels: np.ndarray | None = None,
) -> bytes:
    header, parts = header | {"planes": []}, []
    if picture is not None:
        header |= {"rows": picture.shape[0], "columns": picture.shape[1], "planes": ["picture"]}
        parts.append(picture.data)
    if tissue_map is not None:
        header |= {"planes": [*header["planes"], *_MAP_PLANES], "legend": legend(tissue_map.classes)}
        parts.append(tissue_map.planes.data)
    elif labels is not None:
        header["planes"].append("labels")
        parts.append(labels.data)
    text = to_json(header)
    return b"".join([struct.pack("<I", len(text)), text, *parts])
