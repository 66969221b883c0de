"""The camera settings that a frame or a reference was taken under."""

import math

from pydantic import BaseModel, ConfigDict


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
