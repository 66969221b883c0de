"""Whether a map may be shown. Every reason to withhold one is named here, and every interface reports it."""

from enum import StrEnum
from typing import NamedTuple

from ...camera.frame import Frame, Origin
from ...camera.sources.base import Source
from ...core.errors import InputError
from ...models.maps.mapping import CalibratedModel
from ..faults import UnavailableError
from .config import PipelineConfig


class Reason(StrEnum):
    NO_SOURCE = "no-source"
    SOURCE_FAULT = "source-fault"
    NO_FRAMES = "no-frames"
    FALLING_BEHIND = "falling-behind"
    CASE_WAITING = "case-waiting"
    MODEL_NOT_ADOPTED = "model-not-adopted"
    SIMULATED_MODEL = "simulated-model"
    MODEL_TOO_SLOW = "model-too-slow"
    REFERENCES_MISSING = "references-missing"
    REFERENCES_UNCONFIRMED = "references-unconfirmed"
    REFERENCES_MISMATCHED = "references-mismatched"
    LIGHT_CHANGED = "light-changed"
    UNFIT_FRAME = "unfit-frame"
    FAILED = "failed"


class Withheld(NamedTuple):
    reason: Reason
    message: str  # For the operator: the cause, and what to do.

    def refusal(self) -> UnavailableError:
        return UnavailableError(self.message, self.reason)


CASE_WAITING = Withheld(
    Reason.CASE_WAITING, "a case is waiting: resume it if this is the same patient, or end it"
)
SIMULATED_MODEL = Withheld(
    Reason.SIMULATED_MODEL, "the model was trained on simulated data, and is refused on a real camera"
)
_NOT_ADOPTED = Withheld(
    Reason.MODEL_NOT_ADOPTED,
    "the model was taught on one patient: if this is that patient, choose it in an open case; if not, choose another",
)
_TOO_SLOW = Withheld(
    Reason.MODEL_TOO_SLOW, "the model is too slow for the live stream; it still answers POST /v1/classify"
)
_LIGHT_CHANGED = Withheld(
    Reason.LIGHT_CHANGED, "the light has changed since the white reference was taken: take a new white"
)


def standing(config: PipelineConfig, origin: Origin | None) -> Withheld | None:
    """What bars every frame from a source of this origin, whatever it shows."""
    if config.waiting:
        return CASE_WAITING
    # A replay outside a case is nobody's operation, so a researcher may try a taught file on it.
    if config.unadopted and (config.in_case or origin != Origin.REPLAY):
        return _NOT_ADOPTED
    return None


def uncalibrated(config: PipelineConfig) -> Withheld:
    """What the configuration lacks, given that it has no calibration."""
    if unconfirmed := [kind for kind in config.missing if kind in config.unconfirmed]:
        return Withheld(
            Reason.REFERENCES_UNCONFIRMED,
            f"confirm the {' and the '.join(unconfirmed)} reference, or take a new one: "
            + config.unconfirmed[unconfirmed[-1]],
        )
    needed = " and a ".join(config.missing) + " reference" * bool(config.sensor)
    return Withheld(Reason.REFERENCES_MISSING, f"the service needs a {needed}")


def before_calibrating(
    config: PipelineConfig, frame: Frame, calibrated_model: CalibratedModel
) -> Withheld | None:
    """Why this frame cannot become a cube."""
    if calibrated_model.calibration is None:
        return uncalibrated(config)
    try:
        calibrated_model.calibration.check_settings(frame.settings)
    except InputError as error:
        return Withheld(Reason.REFERENCES_MISMATCHED, str(error))
    return SIMULATED_MODEL if frame.origin == Origin.LIVE and calibrated_model.simulated else None


def before_mapping(config: PipelineConfig, frame: Frame) -> Withheld | None:
    """Why a frame's cube is not given to the model."""
    return standing(config, frame.origin) or (_TOO_SLOW if config.too_slow else None)


def after_mapping(config: PipelineConfig, frame: Frame) -> Withheld | None:
    """Why a map is made and recorded, but not shown. A replay was taken under a light of its own."""
    return _LIGHT_CHANGED if config.light.changed and frame.origin != Origin.REPLAY else None


def without_result(source: Source | None, fault: str | None, *, arriving: bool | None) -> Withheld:
    """Why there is no fresh result at all. `arriving` is whether frames still come, or None before the first."""
    if source is None:
        return Withheld(Reason.NO_SOURCE, "there is no source of frames")
    if fault:
        return Withheld(Reason.SOURCE_FAULT, fault)
    if arriving:
        return Withheld(Reason.FALLING_BEHIND, "classification is falling behind the frames")
    silence = "waiting for frames" if arriving is None else f"no new frames come from the {source.name}"
    return Withheld(Reason.NO_FRAMES, silence)
