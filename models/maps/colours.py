"""Maps as pictures."""

from functools import cache

import cv2
import numpy as np

from ...core.choices import Palette
from ...core.kernels.parallel import kernel
from ...core.layers import Colour
from ...core.tissue import NO_READING, UNDECIDED, canonical_name

_TISSUE_COLOURS: dict[Palette, dict[str, Colour]] = {
    # Apart in lightness as well as hue, so that none relies on telling red from green.
    Palette.ACCESSIBLE: {
        "healthy": (38, 166, 176),
        "tumour": (255, 194, 10),
        "venous": (78, 66, 226),
        "arterial": (205, 52, 74),
        "dura": (184, 176, 202),
        "bone": (176, 150, 110),
        "background": (74, 48, 82),
        "blood": (78, 66, 226),
    },
    Palette.PAPER: {
        "healthy": (0, 255, 0),
        "tumour": (255, 0, 0),
        "venous": (0, 0, 255),
        "arterial": (0, 255, 255),
        "dura": (255, 182, 197),
        "bone": (173, 216, 230),
        "background": (74, 48, 82),
        "blood": (0, 0, 255),
    },
}
NO_READING_COLOUR, UNDECIDED_COLOUR = (0, 0, 0), (62, 65, 70)
_MAX_KEYED_LABEL = 24
_MIN_LIGHTNESS, _LIGHTNESS_WEIGHT = 40, 1.5
_HATCH_PERIOD = 8
_HATCH_STRENGTH = 0.3
_STAMP_ROWS = 200  # A stamp grows by its own size for each so many rows.
# For each kind of picture, the PNG options that are both quick and small.
_FOR_FLAT_COLOURS = cv2.IMWRITE_PNG_COMPRESSION, 1, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE
_FOR_PHOTOGRAPHS = (
    *(cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_HUFFMAN_ONLY),
    *(cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP),
)


def class_colours(classes: dict[int, str], palette: Palette = Palette.ACCESSIBLE) -> dict[int, Colour]:
    """The colour of every value that a map with these classes can hold."""
    colours, known = {NO_READING: NO_READING_COLOUR}, _TISSUE_COLOURS[palette]
    # By label where that can be, so that a class keeps its colour in a model that lacks another.
    by_label = max(classes, default=0) <= _MAX_KEYED_LABEL
    for place, label in enumerate(sorted(classes)):
        own = known.get(canonical_name(classes[label]))
        colours[label] = own or _spare_colours(palette)[label - 1 if by_label else place]
    return colours | {UNDECIDED: UNDECIDED_COLOUR}


@cache
def _spare_colours(palette: Palette) -> list[Colour]:
    """Each as far as can be from the palette and from those before it. Red against green counts for half."""
    levels = np.linspace(0, 255, 9).round()
    grid = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    taken = np.array(
        [*_TISSUE_COLOURS[palette].values(), NO_READING_COLOUR, UNDECIDED_COLOUR, (255, 255, 255)]
    )
    places, others = (
        cv2.cvtColor(rgb[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0] * (_LIGHTNESS_WEIGHT, 0.5, 1)
        for rgb in (grid, taken)
    )
    gaps, chosen = np.linalg.norm(places[:, None] - others, axis=2).min(axis=1), []
    gaps[places[:, 0] < _LIGHTNESS_WEIGHT * _MIN_LIGHTNESS] = 0  # Dark ones pass for undecided.
    for _ in range(UNDECIDED):
        chosen.append(tuple(map(int, grid[best := gaps.argmax()])))
        gaps = np.minimum(gaps, np.linalg.norm(places - places[best], axis=1))
    return chosen


def colour_map(
    labels: np.ndarray,
    classes: dict[int, str],
    palette: Palette = Palette.ACCESSIBLE,
    candidates: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """(rows, columns, 3) RGB. Undecided pixels are grey, faintly hatched in their two `candidates`' colours."""
    table = np.zeros((256, 3), np.uint8)
    for label, colour in class_colours(classes, palette).items():
        table[label] = colour
    picture = cv2.applyColorMap(np.asarray(labels, np.uint8), table[:, None])
    if candidates is not None:
        faint = (_HATCH_STRENGTH * table + (1 - _HATCH_STRENGTH) * table[UNDECIDED]).astype(np.uint8)
        _hatch(labels, candidates, faint, picture)
    return picture


@kernel
def _hatch(
    labels: np.ndarray, candidates: tuple[np.ndarray, np.ndarray], colours: np.ndarray, picture: np.ndarray
) -> None:
    for row in range(len(labels)):
        for number in range(2):
            for column in range(
                (number * _HATCH_PERIOD // 2 - row) % _HATCH_PERIOD, labels.shape[1], _HATCH_PERIOD
            ):
                candidate = candidates[number][row, column]
                if labels[row, column] == UNDECIDED and candidate:
                    for channel in range(3):
                        picture[row, column, channel] = colours[candidate, channel]


def stamped(picture: np.ndarray, text: str) -> np.ndarray:
    """A copy with a word in the corner, for pictures that must not pass for the patient."""
    picture, font, zoom = picture.copy(), cv2.FONT_HERSHEY_SIMPLEX, max(1, round(len(picture) / _STAMP_ROWS))
    scale = 0.35 * zoom
    (width, height), _ = cv2.getTextSize(text, font, scale, zoom)
    cv2.rectangle(picture, (0, 0), (width + 5 * zoom, height + 4 * zoom), (255, 255, 255), cv2.FILLED)
    return cv2.putText(picture, text, (3 * zoom, height + zoom), font, scale, (0, 0, 0), zoom, cv2.LINE_AA)


def png_bytes(picture: np.ndarray, *, photograph: bool = False) -> bytes:
    """A PNG file's content, from (rows, columns, 3) RGB or from one channel."""
    pixels = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture
    return cv2.imencode(".png", pixels, _FOR_PHOTOGRAPHS if photograph else _FOR_FLAT_COLOURS)[1].tobytes()
