"""Questions in patient coordinates, and the pointer."""

import time
from typing import Annotated, Literal

import numpy as np
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from ....core.errors import InputError
from ....models.rules import TeachingPoint
from ....navigation.coordinates import System, convert
from ....navigation.formats.volumes import nrrd_bytes
from ...links.simulated import SimulatedSurgeon
from ...live.navigation.answers import Outline, PointAnswer, point_answers, tumour_outlines
from ...live.navigation.overview import Overview, overview
from ...live.queries import FrameFacts, frame_facts
from ..access import Permission
from ..context import audited, case_of, context_of
from ..coordinates import Number, Position
from ..replies import BINARY, JSON
from ..routing import declared_router, needs

MAX_BATCH = 2000
_FILE = "application/octet-stream"

router = declared_router("Navigation", "/v1")


class Batch(BaseModel):
    system: System
    points: Annotated[list[Position], Field(min_length=1, max_length=MAX_BATCH)]


class PointReply(PointAnswer, FrameFacts):
    system: System


class BatchReply(FrameFacts):
    system: System
    points: list[PointAnswer]


class Outlines(FrameFacts):
    system: System | None
    outlines: list[Outline]


class Tip(BaseModel):
    system: System
    tip: Position | None = Field(description="In millimetres; null if the tracker has lost it.")


class PlaceToTeach(BaseModel):
    tissue: Annotated[str, Field(max_length=200)]
    patient: Position | None = Field(
        default=None, description="The default is where the pointer last rested."
    )
    system: System | None = None


class SimulatedMove(BaseModel):
    move: Literal["touch", "sweep"]
    row: Number = 0
    column: Number = 0


def _answers(request: Request, points: np.ndarray, system: System) -> tuple[list[dict], dict]:
    """An answer for each point, and what holds for them all."""
    mapped, navigation = context_of(request).live.mapped(), case_of(request).navigation
    registration = navigation.registration_for(mapped.result)
    answers = point_answers(mapped.map, registration, navigation.survey.plan, convert(points, system))
    return answers, vars(frame_facts(mapped.result)) | {"system": system}


@router.get("/navigation/point", response_model=PointReply)
@needs(Permission.WATCH)
async def point(request: Request, x: Number, y: Number, z: Number, system: System) -> Response:
    """The tissue at a point in the patient, in millimetres. None if the camera cannot see that place."""
    (answer,), facts = _answers(request, np.array([(x, y, z)]), system)
    return Response(to_json(answer | facts), media_type=JSON)


@router.post("/navigation/points", response_model=BatchReply)
@needs(Permission.WATCH)
def points(request: Request, batch: Batch) -> Response:
    """Many points on one map."""
    answers, facts = _answers(request, np.array(batch.points), batch.system)
    return Response(to_json(facts | {"points": answers}), media_type=JSON)


@router.get("/navigation/outlines")
@needs(Permission.WATCH)
def outlines(
    request: Request,
    system: Annotated[System | None, Query(description="Give it to get millimetres too.")] = None,
    min_pixels: Annotated[int, Query(ge=1)] = 1,
) -> Outlines:
    """What is shown as tumour, as polygons with their areas."""
    mapped = context_of(request).live.mapped()
    registration = case_of(request).navigation.registration_for(mapped.result) if system else None
    found = tumour_outlines(mapped.map, registration, system or "LPS", min_pixels)
    return Outlines(**vars(frame_facts(mapped.result)), system=system, outlines=found)


@router.get("/navigation")
@needs(Permission.WATCH)
def show_overview(request: Request) -> Overview:
    """All that a screen draws: the registration, the pointer, the pairs, the sweep and the plan."""
    (case := case_of(request)).refuse_while_waiting()
    return overview(case.navigation, context_of(request).live.fresh(), simulated=_surgeon(request).present)


@router.put("/navigation/pointer", status_code=204)
@needs(Permission.CONTROL)
async def update_pointer(request: Request, given: Tip) -> None:
    """The pointer's present tip, for a tracker without OpenIGTLink. Send it several times a second."""
    pointer = case_of(request).navigation.pointer
    if given.tip is None:
        return pointer.lose()
    pointer.observe(time.monotonic(), convert(np.array(given.tip), given.system))


@router.post("/teaching/pointer")
@needs(Permission.CONTROL)
def teach_in_patient(request: Request, place: PlaceToTeach) -> list[TeachingPoint]:
    """Teach a place in the patient, on a recent frame in which the pointer does not cover it."""
    if place.patient and place.system is None:
        raise InputError("system is missing; expected LPS or RAS with a point in the patient")
    live = context_of(request).live
    with audited(request, "points taught") as action:
        result, navigation = live.mapped().result, action.case.navigation
        registration, glimpses = navigation.registration_for(result), navigation.glimpses
        given = place.patient and convert(np.array(place.patient), place.system or "LPS")
        target = glimpses.last_rest(registration) if given is None else given
        clear, row, column = glimpses.clear_view(target, result, registration)
        taught = TeachingPoint(row=row, column=column, tissue=place.tissue, frame=clear.frame.number)
        live.keep(clear)
        action.case.add_points([taught], clear.frame.number)
        action.details |= {"points": [taught.model_dump()], "lps": target.tolist()}
    return case_of(request).points


def _surgeon(request: Request) -> SimulatedSurgeon:
    return request.app.state.simulated_surgeon


@router.post("/simulator/pointer", status_code=204)
@needs(Permission.CONTROL)
def move_simulated_pointer(request: Request, given: SimulatedMove) -> None:
    """Rest the simulator's pointer on a pixel's tissue, or sweep the opening. It answers when that is done."""
    surgeon = _surgeon(request)
    surgeon.sweep() if given.move == "sweep" else surgeon.touch(np.array((given.row, given.column)))


@router.get("/simulator/plan", response_class=Response, responses={200: {"content": {_FILE: BINARY}}})
@needs(Permission.WATCH)
def simulated_plan(request: Request) -> Response:
    """The simulated patient's tumour as a NRRD mask, for `PUT /v1/plan`."""
    return Response(nrrd_bytes(_surgeon(request).head.plan(), {}, "SIMULATED plan"), media_type=_FILE)
