"""A raw frame, and how it was taken."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from .calibration import Calibration


class Origin(StrEnum):
    """What a frame shows. Only LIVE is the patient, now."""

    LIVE = "LIVE"
    REPLAY = "REPLAY"
    SIMULATED = "SIMULATED"


class CameraSettings(BaseModel):
    """As read back from the camera; None where it is not known."""

    model_config = ConfigDict(frozen=True)

    exposure_us: float | None = None
    gain_db: float | None = None
    serial_number: str | None = None
    bit_depth: int | None = None

    def conflicts(self, other: "CameraSettings") -> list[str]:
        """The settings that both know and that differ, each as "name ours, not theirs"."""
        found = []
        for name, ours in self:
            theirs = getattr(other, name)
            if ours is None or theirs is None or ours == theirs:
                continue
            if not (isinstance(ours, float) and math.isclose(ours, theirs, rel_tol=1e-3, abs_tol=0.01)):
                found.append(f"{name} {ours}, not {theirs}")
        return found


UNKNOWN_SETTINGS = CameraSettings()


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: np.ndarray  # (rows, columns) of uint8 or uint16. Never changed once handed over.
    number: int  # Rises by one for each frame that the source took, delivered or not.
    arrived: float  # time.monotonic(): ages must survive a jump of the wall clock.
    captured_ns: int  # time.time_ns(), for people and files.
    origin: Origin
    settings: CameraSettings = UNKNOWN_SETTINGS
    calibration: "Calibration | None" = None  # Its own, if it comes from a recording.
