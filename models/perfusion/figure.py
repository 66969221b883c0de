"""A change of perfusion as a figure: the picture, and each layer above its colour scale."""

from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...core.layers import Layer, Layers
from ..maps.fonts import font_for

_WIDTH, _MARGIN, _LINE, _FONT_SIZE = 600, 16, 24, 15


def perfusion_figure(picture: np.ndarray, layers: Layers) -> np.ndarray:
    """uint8 (height, width, 3) RGB, from an RGB picture of the layers' size."""
    size = _WIDTH, min(max(round(_WIDTH * len(picture) / picture.shape[1]), 1), 4 * _WIDTH)
    panels = [(picture, None), *((layer.painted(values), layer) for layer, values in layers.items())]
    columns = (
        np.vstack([cv2.resize(panel, size, interpolation=cv2.INTER_NEAREST), _key(layer)])
        for panel, layer in panels
    )
    margins = (_MARGIN, 0), (_MARGIN // 2, _MARGIN // 2), (0, 0)
    return np.hstack([np.pad(column, margins, constant_values=255) for column in columns])


@lru_cache(4)
def _key(layer: Layer | None) -> np.ndarray:
    image = Image.new("RGB", (_WIDTH, 4 * _LINE), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.truetype(str(font_for("")), _FONT_SIZE)
    title = f"{layer.name.replace('-', ' ').capitalize()}; black is unknown" if layer else "False colour"
    draw.text((0, _LINE * 2 // 3), title, "black", font, "lm")
    if layer:
        low, high = layer.scale[0].value, layer.scale[-1].value
        bar = layer.painted(np.tile(np.linspace(low, high, _WIDTH), (_LINE * 2 // 3, 1)))
        image.paste(Image.fromarray(bar), (0, _LINE * 3 // 2))
        for stop in layer.scale:
            anchor = {low: "lm", high: "rm"}.get(stop.value, "mm")
            place = _WIDTH * (stop.value - low) / (high - low), _LINE * 11 // 4
            draw.text(place, stop.caption, "black", font, anchor)
    return np.asarray(image)
