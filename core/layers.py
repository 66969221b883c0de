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
    resolution: float | None = (
        None  # Recordings round floats to this power of two, as noise does not compress.
    )

    @cached_property
    def description(self) -> dict[str, Any]:
        """What a client needs to read and paint it, ready for JSON."""
        return {
            key: value for key, value in asdict(self).items() if key in ("dtype", "channels", "unit", "scale")
        }

    def painted(self, values: np.ndarray) -> np.ndarray:
        """uint8 (rows, columns, 3) RGB by the colour scale, and black where the value is unknown."""
        stops, colours = [stop.value for stop in self.scale], np.array([stop.colour for stop in self.scale])
        channels = [np.interp(values, stops, channel) for channel in colours.T]
        return np.nan_to_num(np.dstack(channels)).round().astype(np.uint8)


Layers = dict[Layer, np.ndarray]


def among(wanted: tuple[Layer, ...], by_name: dict[str, np.ndarray]) -> Layers:
    """Those of the wanted layers that are there."""
    return {layer: by_name[layer.name] for layer in wanted if layer.name in by_name}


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


def _diverging(end: float, unit: str) -> tuple[ColourStop, ...]:
    """Blue for less and orange for more, which every common colour blindness tells apart. Larger is lighter."""
    colours = (190, 235, 255), (40, 130, 235), (88, 88, 88), (215, 105, 10), (255, 225, 130)
    values = np.linspace(-end, end, len(colours)).tolist()
    captions = (f"{value:+g}{unit}".replace("-", "−") if value else "No change" for value in values)
    return tuple(map(ColourStop, values, colours, captions))


SATURATION_CHANGE = Layer(
    "saturation-change",
    "float32",
    unit="percentage points of oxygen saturation since the baseline",
    scale=_diverging(40, " points"),
    stored=True,
    resolution=0.25,
)
BLOOD_CHANGE = Layer(
    "blood-change",
    "float32",
    unit="percent of the blood content at the baseline",
    scale=_diverging(60, "%"),
    stored=True,
    resolution=0.5,
)
PERFUSION_LAYERS = SATURATION_CHANGE, BLOOD_CHANGE
