"""What the live pipeline works from, and what it makes of one frame."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..camera.cube import Cube
from ..camera.frame import Frame, Origin
from ..camera.picture import colour_picture, raw_picture
from ..camera.sensor import Sensor
from ..core.choices import Palette
from ..models.mapping import Display, Setup, TissueMap


@dataclass(frozen=True, eq=False)
class Configuration:
    """Swapped whole. The pipeline reads it once per frame."""

    setup: Setup
    display: Display
    sensor: Sensor | None = None
    needs: str | None = None  # What is missing, if the setup has no calibration.
    too_slow: bool = False


@dataclass(frozen=True, eq=False)
class View:
    """A frame with as much as could be made of it. Without a map, `reason` says why."""

    frame: Frame
    setup: Setup
    display: Display
    sensor: Sensor | None
    cube: Cube | None = None
    map: TissueMap | None = None
    reason: str | None = None

    @property
    def age(self) -> float:
        return time.monotonic() - self.frame.arrived

    @property
    def stamp(self) -> str | None:
        """The word that its pictures carry, unless they show the patient."""
        words = [self.frame.origin, *([Origin.SIMULATED] if self.setup.simulated else [])]
        return " ".join(dict.fromkeys(word for word in words if word != Origin.LIVE)) or None

    @cached_property
    def picture(self) -> np.ndarray | None:
        if self.cube is not None:
            return colour_picture(self.cube)
        if self.sensor is None or self.sensor.frame_shape not in (None, self.frame.pixels.shape):
            return None
        return raw_picture(self.sensor, self.frame.pixels)


@dataclass(frozen=True, eq=False)
class Mapped:
    """A view that has a map."""

    view: View
    map: TissueMap

    def picture(self, palette: Palette = Palette.ACCESSIBLE) -> np.ndarray:
        return self.map.picture(palette, self.view.stamp)
