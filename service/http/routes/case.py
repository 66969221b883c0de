from typing import Annotated

from fastapi import Request
from pydantic import BaseModel, Field

from ....camera.recording.writer import RecordingStatus
from ....models.rules import TeachingPoint
from ....models.teaching.learning import MAX_POINTS
from ...faults import ConflictError
from ...state import State, current_state
from ..access import Permission
from ..context import context_of
from ..routing import declared_router, needs

router = declared_router("Case and teaching", "/v1")


class NewCase(BaseModel):
    name: str = Field(
        default="", max_length=200, description="Kept in the case's folder, and shown on its screens only."
    )


class Point(BaseModel):
    row: int
    column: int
    tissue: str = Field(max_length=100, examples=["tumour"])


class NewPoints(BaseModel):
    frame: int = Field(description="The number of the frame that the surgeon saw.")
    points: Annotated[list[Point], Field(min_length=1, max_length=MAX_POINTS)]


def _points(request: Request) -> list[TeachingPoint]:
    return current_state(context_of(request).station).points


@router.post("/case", status_code=201)
@needs(Permission.CONTROL)
def start_case(request: Request, case: NewCase | None = None) -> State:
    """Start one operation."""
    station = context_of(request).station
    station.start_case(case.name if case else "")
    return current_state(station)


@router.post("/case/resume")
@needs(Permission.CONTROL)
def resume_case(request: Request) -> State:
    """Confirm that the waiting case goes on, with the same patient. Its model, references and teaching return."""
    station = context_of(request).station
    station.resume_case()
    return current_state(station)


@router.delete("/case")
@needs(Permission.CONTROL)
def end_case(request: Request) -> State:
    """Drop the teaching and the registration, and stop recording. The case's files stay."""
    context = context_of(request)
    context.station.end_case()
    return current_state(context.station)


@router.get("/teaching/points")
@needs(Permission.WATCH)
async def list_points(request: Request) -> list[TeachingPoint]:
    """A point that contradicts another has a warning."""
    return _points(request)


@router.post("/teaching/points")
@needs(Permission.CONTROL)
def add_points(request: Request, new: NewPoints) -> list[TeachingPoint]:
    """Teach places of known tissue. A point on glare is refused."""
    context_of(request).station.add_points(
        [TeachingPoint(**vars(point), frame=new.frame) for point in new.points], new.frame
    )
    return _points(request)


@router.delete("/teaching/points/last")
@needs(Permission.CONTROL)
def undo_point(request: Request) -> list[TeachingPoint]:
    """Undo the last point."""
    context_of(request).station.undo_point()
    return _points(request)


@router.delete("/teaching/points")
@needs(Permission.CONTROL)
def clear_points(request: Request) -> list[TeachingPoint]:
    """Go back to the base model."""
    context_of(request).station.clear_points()
    return _points(request)


@router.post("/recording", status_code=201)
@needs(Permission.CONTROL)
def start_recording(request: Request) -> State:
    """Record into the case's folder, or into the data folder if there is no case."""
    station = context_of(request).station
    station.start_recording()
    return current_state(station)


@router.delete("/recording")
@needs(Permission.CONTROL)
def stop_recording(request: Request) -> RecordingStatus:
    """Stop recording."""
    if (recorder := context_of(request).station.stop_recording()) is None:
        raise ConflictError("no recording is running")
    return recorder.status()
