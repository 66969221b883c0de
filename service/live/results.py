"""What the live pipeline makes of one frame."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...camera.cube import Cube
from ...camera.frame import Frame, Origin
from ...camera.picture import colour_picture, raw_picture, sharp_picture
from ...camera.sensor import Sensor
from ...core.choices import Palette
from ...core.layers import PICTURE, Layers
from ...models.maps.mapping import CalibratedModel, Display, TissueMap
from ...models.perfusion.baseline import Change
from ...models.tracking.follower import Tracking
from ...models.tracking.pose import Pose
from .guards import Withheld


@dataclass(frozen=True, eq=False)
class FrameResult:
    """A frame with as much as could be made of it. Without a map, `withheld` says why."""

    frame: Frame
    calibrated_model: CalibratedModel
    display: Display
    sensor: Sensor | None
    cube: Cube | None = None
    map: TissueMap | None = None
    withheld: Withheld | None = None
    tracking: Tracking | None = None  # Whenever it had a cube.
    perfusion: Change | None = None  # Whenever it had a map and there was a baseline.

    @property
    def pose(self) -> Pose | None:
        """Where its pixels lie on the tissue. None if the view is not recognised."""
        return self.tracking and self.tracking.motion.pose

    @property
    def age(self) -> float:
        return time.monotonic() - self.frame.arrived

    @property
    def stamp(self) -> str | None:
        """The word that its pictures carry, unless they show the patient."""
        words = [self.frame.origin, *([Origin.SIMULATED] if self.calibrated_model.simulated else [])]
        return " ".join(dict.fromkeys(word for word in words if word != Origin.LIVE)) or None

    @property
    def reason(self) -> str | None:
        return self.withheld and self.withheld.message

    @cached_property
    def picture(self) -> np.ndarray | None:
        """uint8 (rows, columns, 3) RGB on the cube's grid; grey without a cube, and None without a sensor that fits."""
        if self.cube is not None:
            return colour_picture(self.cube)
        if self.sensor is None or self.sensor.frame_shape not in (None, self.frame.pixels.shape):
            return None
        return raw_picture(self.sensor, self.frame.pixels)

    def sharp_picture(self, width: int | None = None, band: int | None = None) -> np.ndarray:
        """uint8 (height, width, 3) RGB with the sensor's detail, of a result that has a cube."""
        assert self.calibrated_model.calibration is not None
        return sharp_picture(self.calibrated_model.calibration, self.frame.pixels, width, band)

    @property
    def layers(self) -> Layers:
        """As many as could be made, the picture first."""
        return (
            ({} if self.picture is None else {PICTURE: self.picture})
            | (self.map.layers if self.map else {})
            | (self.perfusion.layers if self.perfusion else {})
        )


@dataclass(frozen=True, eq=False)
class MappedFrame:
    """A result that has a map."""

    result: FrameResult
    map: TissueMap

    def picture(self, palette: Palette = Palette.ACCESSIBLE) -> np.ndarray:
        return self.map.picture(palette, self.result.stamp)
