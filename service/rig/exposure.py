"""Judging the exposure, and finding the one that suits the white target."""

import numpy as np
from pydantic import BaseModel, Field

from ...camera.calibration.checks import MAX_DETAIL, MIN_WHITE, detail, suggest_exposure
from ...camera.calibration.plausibility import USUAL_BLACK, cell_levels
from ...camera.frame import Frame
from ...camera.sensor import Sensor
from ...camera.settings import CameraSettings
from ...core.errors import InputError
from ..live.feed import LiveFeed
from .capture import exposure_control, frame_at, in_view
from .rig import CameraRig

_HISTOGRAM_BINS = 64
_ATTEMPTS = 8
_LONGEST_US = 500_000.0
_NO_LIGHT = 0.01  # Of the full scale, above the black level.
_LONG_ENOUGH_US = 20_000.0  # To show any light that an operation could be imaged under.


class Exposure(BaseModel):
    histogram: list[int] = Field(description="Of the newest frame's raw values, from 0 to `full_scale`.")
    full_scale: int
    saturated: float = Field(description="The share of raw values at full scale.")
    settings: CameraSettings
    view_problem: str | None = Field(description="Why the view cannot be the white target.")
    suggested_exposure_us: float | None = Field(
        description="For the white target. Null with a `view_problem`."
    )
    suggestion_is_final: bool = Field(
        description="False if the frame is too bright or dark to tell; apply it and ask again."
    )


def judge_exposure(frame: Frame, rig: CameraRig) -> Exposure:
    sensor = frame.calibration.sensor if frame.calibration else rig.required_sensor
    full_scale, values = sensor.full_scale(frame.pixels.dtype), sensor.cells(frame.pixels)[::2, ::2].ravel()
    counts = np.bincount(
        np.minimum(values, full_scale).astype(np.int64) * _HISTOGRAM_BINS // (full_scale + 1),
        minlength=_HISTOGRAM_BINS,
    )
    black = float(np.median(rig.dark.pixels[::16, ::16])) if rig.dark else USUAL_BLACK * full_scale
    problem, suggestion, final = _view_problem(sensor, frame, black / full_scale), None, False
    if frame.settings.exposure_us and not problem:
        suggestion, final = suggest_exposure(sensor, frame.pixels, frame.settings.exposure_us, black)
        suggestion, final = round(min(suggestion, _LONGEST_US), -1), final and suggestion <= _LONGEST_US
    return Exposure(
        histogram=counts.tolist(),
        full_scale=full_scale,
        saturated=float(np.mean(values >= full_scale)),
        settings=frame.settings,
        view_problem=problem,
        suggested_exposure_us=suggestion,
        suggestion_is_final=final,
    )


def find_exposure(live: LiveFeed, rig: CameraRig) -> float:
    """Microseconds that suit the white target in view. The camera is left at the exposure that it had."""
    control, source = exposure_control(live), live.source
    covered = source and source.scene and source.scene.view == "dark"
    with in_view(source, "dark" if covered else "white"):
        frame = first = frame_at(live, None)
        try:
            for _ in range(_ATTEMPTS):
                advice = judge_exposure(frame, rig)
                if advice.suggested_exposure_us is None:
                    raise InputError(advice.view_problem or "the camera does not state its exposure")
                if advice.suggestion_is_final:
                    return advice.suggested_exposure_us
                if (
                    frame.settings.exposure_us
                    and abs(advice.suggested_exposure_us / frame.settings.exposure_us - 1) < 0.01
                ):
                    break
                frame = frame_at(live, advice.suggested_exposure_us)
        finally:
            if frame is not first:
                control.configure(first.settings.exposure_us, None)
    raise InputError("no exposure suits this view; check the light and the target")


def _view_problem(sensor: Sensor, frame: Frame, black: float) -> str | None:
    signal = cell_levels(sensor, frame.pixels).max() - black
    if signal < _NO_LIGHT and (frame.settings.exposure_us or 0) >= _LONG_ENOUGH_US:
        return "no light reaches the camera; uncover the lens, and fill the view with the white target"
    if signal > MIN_WHITE and detail(sensor, frame.pixels) > MAX_DETAIL:
        return "the view shows more than the white target; fill it with the target"
    return None
