"""What the live pipeline works from."""

from dataclasses import dataclass, field

from ...camera.calibration.light import LightWatch
from ...camera.recording.writer import Recorder
from ...camera.sensor import Sensor
from ...models.maps.mapping import CalibratedModel, Display
from ...models.tracking.teaching import Teaching
from .perfusion import PerfusionWatch


@dataclass(frozen=True, eq=False)
class PipelineConfig:
    """Swapped whole, and read once per frame. It states facts: `guards` decides what they mean for a map."""

    calibrated_model: CalibratedModel
    display: Display
    sensor: Sensor | None = None
    light: LightWatch = field(default_factory=LightWatch)
    recorder: Recorder | None = None
    teaching: Teaching | None = None  # What made the model, if its points can be tracked.
    perfusion: PerfusionWatch | None = None
    patient: object = None  # Nothing is remembered from the frames of another.
    in_case: bool = False
    waiting: bool = False
    unadopted: bool = False  # The model is a taught file that no open case has chosen.
    too_slow: bool = False
    missing: list[str] = field(default_factory=list)  # Among sensor, dark and white.
    unconfirmed: dict[str, str] = field(
        default_factory=dict
    )  # References on offer, with why they are doubted.
