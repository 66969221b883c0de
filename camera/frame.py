"""A raw frame, and how it was taken."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from .calibration.calibration import Calibration
from .settings import UNKNOWN_SETTINGS, CameraSettings


class Origin(StrEnum):
    """What a frame shows. Only LIVE is the patient, now."""

    LIVE = "LIVE"
    REPLAY = "REPLAY"
    SIMULATED = "SIMULATED"


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: np.ndarray  # (rows, columns) of uint8 or uint16. Never changed once handed over.
    number: int  # Rises by one for each frame that the source took, delivered or not.
    arrived: float  # time.monotonic(): ages must survive a jump of the wall clock.
    captured_ns: int  # time.time_ns(), for people and files.
    origin: Origin
    settings: CameraSettings = UNKNOWN_SETTINGS
    calibration: Calibration | None = None  # Its own, if it comes from a recording.
    case: str | None = None  # In which it was first taken, if it comes from a recording.
