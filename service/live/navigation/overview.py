"""All of navigation that a screen draws."""

import time

import numpy as np
from pydantic import BaseModel, Field

from ....navigation.camera import inside
from ....navigation.registration import Registration
from ...faults import ConflictError
from ..results import FrameResult
from .answers import PointAnswer
from .glimpses import Earlier
from .navigation import Navigation
from .reports import PlanReport, RegistrationReport

_MAX_DRAWN = 500

Pixel = tuple[float, float]


class TipAnswer(PointAnswer):
    earlier: Earlier | None = Field(
        description="Only while the place is undecided, as under the pointer itself."
    )


class PointerView(BaseModel):
    resting: bool
    pixel: Pixel | None = Field(description="Where the camera sees the tip, on the tissue or not.")
    answer: TipAnswer | None


class PairView(BaseModel):
    pixel: Pixel | None = Field(description="Where the tapped tissue lies now.")
    touched: bool


class SweepView(BaseModel):
    points: int
    pixels: list[Pixel] = Field(description="Of some of them.")


class Overview(BaseModel):
    registration: RegistrationReport | None
    reason: str | None = Field(description="Why there is none.")
    has_camera: bool = Field(description="Whether there is one that may hold again.")
    has_surface: bool
    pointer: PointerView | None = Field(description="Null while the tracker does not see it.")
    pairs: list[PairView]
    sweep: SweepView | None
    plan: PlanReport | None
    simulated: bool = Field(description="Whether /v1/simulator/pointer is there to move it.")


def overview(navigation: Navigation, result: FrameResult | None, *, simulated: bool) -> Overview:
    """For the fresh `result`. Without one, nothing is placed on the picture."""
    registration, report, reason = None, None, None
    try:
        placed = navigation.registration_for(result)
        registration, report = result and placed, navigation.report
    except ConflictError as error:
        reason = str(error)
    survey, swept, pairs = navigation.survey, navigation.pointer.swept, []
    for tap in navigation.pairing.taps:
        pixel = tap.pixel_in(result) if result else None
        pairs.append(PairView(pixel=None if pixel is None else pixel.tolist(), touched=tap.point is not None))
    drawn = _pixels(swept[:: len(swept) // _MAX_DRAWN + 1], registration) if swept else []
    return Overview(
        registration=report,
        reason=reason,
        has_camera=navigation.has_camera,
        has_surface=bool(survey.measured or survey.waiting),
        pointer=_pointer(navigation, result, registration),
        pairs=pairs,
        sweep=None if swept is None else SweepView(points=len(swept), pixels=drawn),
        plan=survey.plan and PlanReport.of(survey.plan, registration),
        simulated=simulated,
    )


def _pointer(
    navigation: Navigation, result: FrameResult | None, registration: Registration | None
) -> PointerView | None:
    if (tip := navigation.pointer.tip(now := time.monotonic())) is None:
        return None
    answer = None
    if result and result.map and registration:
        answer = TipAnswer(**navigation.tip_answer(result.map, registration, tip))
    pixel = next(iter(_pixels([tip], registration)), None)
    return PointerView(resting=navigation.pointer.resting(now), pixel=pixel, answer=answer)


def _pixels(points: list[np.ndarray], registration: Registration | None) -> list[Pixel]:
    """Of those that lie in the picture."""
    if registration is None:
        return []
    pixels = registration.camera.project(np.array(points))
    return pixels[inside(pixels, registration.shape)].round(1).tolist()
