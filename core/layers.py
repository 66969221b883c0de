"""Per-pixel outputs. The stream, recordings, snapshots and the console carry them without knowing each one."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class ColourStop:
    value: float
    colour: Colour
    caption: str


@dataclass(frozen=True)
class Layer:
    """An array of (rows, columns), or of (rows, columns, channels) if it has several."""

    name: str
    dtype: Literal["uint8", "float32"] = "uint8"  # NaN marks an unknown float.
    channels: int = 1
    unit: str | None = None
    scale: tuple[ColourStop, ...] = ()  # In rising order. With one, the console offers the layer as a view.
    stored: bool = False  # Whether recordings and snapshots keep it.

    @cached_property
    def description(self) -> dict[str, Any]:
        """What a client needs to read and paint it, ready for JSON."""
        return {key: value for key, value in asdict(self).items() if key not in ("name", "stored")}


Layers = dict[Layer, np.ndarray]

PICTURE = Layer("picture", channels=3)
LABELS = Layer("labels", stored=True)
FIRST, SECOND = Layer("first"), Layer("second")  # The two likeliest tissues; 0 where it is like none.
CONFIDENCE = Layer(
    "confidence",
    unit="255ths of the likeliest tissue's probability",
    scale=(
        ColourStop(0, (0, 0, 0), "Unknown"),
        ColourStop(128, (128, 128, 128), "Even odds"),
        ColourStop(255, (255, 255, 255), "Likeliest tissue is certain"),
    ),
)
