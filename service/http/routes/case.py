"""The case, its teaching and its recording."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Request
from pydantic import BaseModel, Field

from ....camera.recording.writer import RecordingStatus
from ....core.tissue import Role
from ....models.rules import TeachingPoint
from ....models.teaching.learning import MAX_POINTS
from ....models.tracking.outline import BeforeAndAfter
from ...cases.comparison import compare
from ...state import State, TrackingState, current_state, tracking_state
from ...station import Action
from ..access import Permission
from ..context import Name, audited, case_of, context_of
from ..routing import declared_router, needs

router = declared_router("Case and teaching", "/v1")


class NewCase(BaseModel):
    name: str = Field(
        default="", max_length=200, description="Kept in the case's folder, and shown on its screens only."
    )


class Resumption(BaseModel):
    model: str | None = Field(default=None, description="By name, in place of the case's own.")


class Point(BaseModel):
    row: int
    column: int
    tissue: str = Field(max_length=100, examples=["tumour"])
    role: Role | None = Field(default=None, description="For a tissue of your own, without a trained model.")


class NewPoints(BaseModel):
    frame: int = Field(description="The number of the frame that the surgeon saw.")
    points: Annotated[list[Point], Field(min_length=1, max_length=MAX_POINTS)]


@router.post("/case", status_code=201)
@needs(Permission.CONTROL)
def start_case(request: Request, case: NewCase | None = None) -> State:
    """Start one operation, with the references, model and recording that have been prepared."""
    station = context_of(request).station
    station.start_case(case_of(request), case.name if case else "")
    return current_state(station)


@router.post("/case/resume")
@needs(Permission.CONTROL)
def resume_case(request: Request, wanted: Resumption | None = None) -> State:
    """Confirm that the waiting case goes on, with the same patient. All that its map rested on returns.

    409 has the code `other-sensor`, `other-source` or `model-gone` if the service was started differently.
    """
    station = context_of(request).station
    station.resume_case(case_of(request), wanted and wanted.model)
    station.steer_camera()
    return current_state(station)


@router.delete("/case")
@needs(Permission.CONTROL)
def end_case(request: Request) -> State:
    """Drop all that belongs to the patient, and go back to the defaults. The case's files stay."""
    context = context_of(request)
    context.station.end_case(case_of(request))
    return current_state(context.station)


@contextmanager
def _teaching(request: Request, action: str, **details: object) -> Iterator[Action]:
    with context_of(request).live.worker.yielding(), audited(request, action, **details) as taken:
        yield taken


@router.get("/teaching/points")
@needs(Permission.WATCH)
async def list_points(request: Request) -> list[TeachingPoint]:
    """A point that contradicts another has a warning."""
    return case_of(request).points


@router.post("/teaching/points")
@needs(Permission.CONTROL)
def add_points(request: Request, new: NewPoints) -> list[TeachingPoint]:
    """Teach places of known tissue. A point on glare is refused."""
    points = [TeachingPoint(**vars(point), frame=new.frame) for point in new.points]
    with _teaching(request, "points taught", points=[point.model_dump() for point in points]) as action:
        action.case.add_points(points, new.frame)
    return case_of(request).points


@router.delete("/teaching/points/last")
@needs(Permission.CONTROL)
def undo_point(request: Request) -> list[TeachingPoint]:
    """Undo the last point."""
    with _teaching(request, "point undone") as action:
        action.case.undo_point()
    return case_of(request).points


@router.delete("/teaching/points")
@needs(Permission.CONTROL)
def clear_points(request: Request) -> list[TeachingPoint]:
    """Go back to the base model."""
    with audited(request, "points cleared") as action:
        action.case.clear_points()
    return case_of(request).points


@router.get("/tracking")
@needs(Permission.WATCH)
async def tracking(request: Request, frame: int | None = None) -> TrackingState:
    """Where the taught points lie in the newest frame or a held one, and why healthy is withdrawn, if it is."""
    context = context_of(request)
    return await asyncio.to_thread(tracking_state, await context.mapped(frame))


@router.get("/tracking/outline/{name}")
@needs(Permission.WATCH)
async def before_and_after(request: Request, name: Name, frame: int | None = None) -> BeforeAndAfter:
    """A snapshot's tumour, where that tissue lies in the newest frame or a held one, with the areas then and now.

    409 has the code `other-view` if the snapshot's view is not recognised in that frame.
    """
    context, case = context_of(request), case_of(request)
    mapped = await context.mapped(frame)
    return await asyncio.to_thread(compare, case.compared, context.station.data, name, mapped)


@router.post("/recording", status_code=201)
@needs(Permission.CONTROL)
def start_recording(request: Request) -> State:
    """Record into the case's folder, or into the data folder if there is no case."""
    with audited(request, "recording requested") as action:
        action.details["name"] = action.case.start_recording().path.stem
    return current_state(context_of(request).station)


@router.delete("/recording")
@needs(Permission.CONTROL)
def stop_recording(request: Request) -> RecordingStatus:
    """Stop recording."""
    with audited(request, "end of recording requested") as action:
        recorder = action.case.stop_recording()
    return recorder.status()
