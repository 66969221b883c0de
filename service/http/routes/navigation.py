"""Registration, and answers in patient coordinates."""

from typing import Annotated

import numpy as np
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from ....navigation.registration import Intrinsics, System, checked_pose, convert
from ...faults import ConflictError
from ...live.navigation import RegistrationReport
from ...live.queries import FrameFacts, Outline, PointAnswer, frame_facts, point_answers, tumour_outlines
from ..access import Permission
from ..context import audited, case_of, context_of
from ..replies import JSON
from ..routing import declared_router, needs

MAX_BATCH = 2000

Number = Annotated[float, Field(ge=-1e5, le=1e5)]
Positive = Annotated[float, Field(ge=1, le=1e5)]
Position = tuple[Number, Number, Number]
MatrixRow = tuple[Number, Number, Number, Number]

router = declared_router("Navigation", "/v1")


class Pair(BaseModel):
    row: Number
    column: Number
    patient: Position = Field(description="In millimetres.")


class ByPoints(BaseModel):
    system: System
    pairs: Annotated[list[Pair], Field(min_length=4, max_length=200)]
    frame: int | None = Field(
        default=None, description="The frame that the pixels were picked on; the default is the newest."
    )


class Pose(BaseModel):
    system: System
    pose: tuple[MatrixRow, MatrixRow, MatrixRow, MatrixRow] = Field(
        description="By rows, from the camera (x along the columns, y down the rows, z forward) "
        "to the patient, in millimetres."
    )


class ByPose(Pose):
    focal_px: tuple[Positive, Positive] = Field(description="Along x and y, in cube pixels.")
    centre_px: tuple[Number, Number] = Field(description="The principal point's column and row.")
    distance_mm: Positive = Field(description="From the camera to the surface, along the optical axis.")
    normal: Position | None = Field(
        default=None, description="The surface's; the default is the optical axis."
    )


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


@router.put("/registration/points")
@needs(Permission.CONTROL)
def register_by_points(request: Request, given: ByPoints) -> RegistrationReport:
    """For a fixed camera. The registration is dropped when the picture shows that it has moved."""
    pixels, patient = (
        np.array([(pair.row, pair.column) for pair in given.pairs]),
        np.array([pair.patient for pair in given.pairs]),
    )
    with audited(request, "registered", **given.model_dump()) as action:
        action.case.refuse_while_waiting()
        return action.case.navigation.register_points(pixels, convert(patient, given.system), given.frame)


@router.put("/registration/camera")
@needs(Permission.CONTROL)
def register_by_pose(request: Request, given: ByPose) -> RegistrationReport:
    """For a tracked camera. Then send its pose at least once a second, here or over OpenIGTLink."""
    normal = None if given.normal is None else convert(np.array(given.normal), given.system)
    pose = checked_pose(np.array(given.pose), given.system)
    with audited(request, "registered", **given.model_dump()) as action:
        action.case.refuse_while_waiting()
        return action.case.navigation.register_pose(
            Intrinsics(*given.focal_px, *given.centre_px), pose, given.distance_mm, normal
        )


@router.put("/registration/pose", status_code=204)
@needs(Permission.CONTROL)
async def update_pose(request: Request, given: Pose) -> None:
    """The tracked camera's present pose."""
    case_of(request).navigation.update_pose(checked_pose(np.array(given.pose), given.system))


@router.get("/registration")
@needs(Permission.WATCH)
async def registration(request: Request) -> RegistrationReport:
    """409 says why there is none."""
    return case_of(request).navigation.report


@router.delete("/registration", status_code=204)
@needs(Permission.CONTROL)
def drop_registration(request: Request) -> None:
    """Drop the registration."""
    with audited(request, "end of registration requested") as action:
        if not action.case.navigation.registered:
            raise ConflictError("the camera is not registered")
        action.case.navigation.drop("the operator dropped it")


@router.get("/navigation/point", response_model=PointReply)
@needs(Permission.WATCH)
async def point(request: Request, x: Number, y: Number, z: Number, system: System) -> Response:
    """The tissue at a point in the patient, in millimetres. None outside the view or over 5 mm from the plane."""
    context = context_of(request)
    mapped = context.live.mapped()
    (answer,) = point_answers(
        mapped.map, case_of(request).navigation.registration_for(mapped.result), np.array([(x, y, z)]), system
    )
    return Response(
        to_json(vars(answer) | vars(frame_facts(mapped.result)) | {"system": system}), media_type=JSON
    )


@router.post("/navigation/points")
@needs(Permission.WATCH)
def points(request: Request, batch: Batch) -> BatchReply:
    """Many points on one map."""
    context = context_of(request)
    mapped = context.live.mapped()
    answers = point_answers(
        mapped.map,
        case_of(request).navigation.registration_for(mapped.result),
        np.array(batch.points),
        batch.system,
    )
    return BatchReply(**vars(frame_facts(mapped.result)), system=batch.system, points=answers)


@router.get("/navigation/outlines")
@needs(Permission.WATCH)
def outlines(
    request: Request,
    system: Annotated[System | None, Query(description="Give it to get millimetres too.")] = None,
    min_pixels: Annotated[int, Query(ge=1)] = 1,
) -> Outlines:
    """What is shown as tumour, as polygons with their areas."""
    context = context_of(request)
    mapped = context.live.mapped()
    registration = case_of(request).navigation.registration_for(mapped.result) if system else None
    found = tumour_outlines(mapped.map, registration, system or "LPS", min_pixels)
    return Outlines(**vars(frame_facts(mapped.result)), system=system, outlines=found)
