"""A map as a figure for a paper: the picture with the tumour's outlines, the map, a legend and a scale bar."""

import math
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...camera.picture import colour_picture
from ...core.choices import Palette
from ...core.layers import Colour
from .colours import class_colours, colour_map, stamped
from .fonts import font_for
from .mapping import TissueMap
from .summary import MeasuredMap

_PANEL_WIDTH = 600  # At least, by whole zoom steps.
_MARGIN, _LINE, _SWATCH, _FONT_SIZE = 20, 32, 20, 20
_MAX_NAME = 40
_INK, _PAPER, _POSSIBLE = (28, 33, 40), (255, 255, 255), (255, 255, 255)


def map_figure(
    tissue_map: TissueMap, summary: MeasuredMap, palette: Palette, stamp: str | None
) -> np.ndarray:
    """uint8 (height, width, 3) RGB. Without a scale in the summary, the bar is in pixels."""
    rows, columns = tissue_map.cube.shape
    zoom = -(-_PANEL_WIDTH // max(rows, columns))
    height, width = rows * zoom, max(columns * zoom, _PANEL_WIDTH // 2)
    colours = class_colours(tissue_map.classes, palette)
    by_name = {name: colours[label] for label, name in summary.classes.items()}
    picture, painted = (
        cv2.resize(one, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
        for one in (
            colour_picture(tissue_map.cube),
            colour_map(tissue_map.labels, tissue_map.classes, palette, tissue_map.candidates),
        )
    )
    entries = [(_printable(name, label), colours[label], False) for label, name in summary.classes.items()]
    names = {name: _printable(name, label) for label, name in summary.classes.items()}
    for region in summary.possible_regions * (not tissue_map.plain):
        _outline(picture, [region.outline, *region.holes], zoom, _POSSIBLE, 1)
        entries.append((f"may be {names[region.tissue]}", _POSSIBLE, True))
    for region in summary.regions:
        _outline(picture, [region.outline, *region.holes], zoom, by_name[region.tissue], 2)
        entries.append((f"shown as {names[region.tissue]}", by_name[region.tissue], True))
    legend = _legend(tuple(dict.fromkeys(entries)), 2 * width + _MARGIN)
    figure = np.full((height + 3 * _MARGIN + _LINE + len(legend), 2 * width + 3 * _MARGIN, 3), 255, np.uint8)
    _paste(figure, stamped(picture, stamp) if stamp else picture, _MARGIN, _MARGIN)
    words = " ".join(word for word in (stamp, tissue_map.plain and "PLAIN") if word)
    _paste(figure, stamped(painted, words) if words else painted, _MARGIN, width + 2 * _MARGIN)
    _paste(figure, _scale_bar(width, zoom, summary.pixel_mm), height + _MARGIN * 3 // 2, _MARGIN)
    _paste(figure, legend, height + 2 * _MARGIN + _LINE, _MARGIN)
    return figure


def _paste(figure: np.ndarray, part: np.ndarray, top: int, left: int) -> None:
    figure[top : top + part.shape[0], left : left + part.shape[1]] = part


def _outline(
    picture: np.ndarray, rings: list[list[tuple[float, float]]], zoom: int, colour: Colour, width: int
) -> None:
    lines = [np.rint((np.array(ring)[:, ::-1] + 0.5) * zoom).astype(np.int32) for ring in rings]
    cv2.polylines(picture, lines, True, colour, width)


def _printable(name: str, label: int) -> str:
    """The label's number stands in for a name that no installed font can draw."""
    name = " ".join(name.split())
    name = name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - 1]}…"
    return name if font_for(name) else f"label {label}"


def _font(text: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(font_for(text) or font_for("")), _FONT_SIZE)


@lru_cache(8)
def _legend(entries: tuple[tuple[str, Colour, bool], ...], width: int) -> np.ndarray:
    """Each entry is a name, its colour, and whether it stands for an outline."""
    image = Image.new("RGB", (width, _LINE * len(entries)), _PAPER)
    draw, left, top = ImageDraw.Draw(image), 0, 0
    for name, colour, is_outline in entries:
        length = _SWATCH + 8 + round(draw.textlength(name, font := _font(name)))
        if left and left + length > width:
            left, top = 0, top + _LINE
        draw.rectangle(
            (left, top + 4, left + _SWATCH, top + 4 + _SWATCH), _INK if is_outline else colour, _INK
        )
        if is_outline:
            draw.ellipse((left + 3, top + 7, left + _SWATCH - 3, top + 1 + _SWATCH), outline=colour, width=2)
        draw.text((left + _SWATCH + 8, top + 4 + _SWATCH // 2), name, _INK, font, "lm")
        left += length + 24
    return np.asarray(image)[: top + _LINE]


@lru_cache(8)
def _scale_bar(width: int, zoom: int, pixel_mm: float | None) -> np.ndarray:
    """The longest round length within a quarter of the panel."""
    unit_per_dot = (pixel_mm or 1) / zoom
    limit = width / 4 * unit_per_dot
    length = max(
        value for step in (1, 2, 5) if (value := step * 10.0 ** math.floor(math.log10(limit))) <= limit
    )
    image, dots = Image.new("RGB", (width, _LINE), _PAPER), round(length / unit_per_dot)
    draw, text = ImageDraw.Draw(image), f"{length:g} {'mm' if pixel_mm else 'pixels'}"
    draw.rectangle((0, _LINE // 2 - 3, dots - 1, _LINE // 2 + 2), _INK)
    draw.text((dots + 10, _LINE // 2), text, _INK, _font(text), "lm")
    return np.asarray(image)
