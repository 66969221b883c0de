"""Placing the camera in the patient, and giving it a surface and a plan."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np
from fastapi import Query, Request
from pydantic import BaseModel, Field

from ....core.errors import InputError, reading, validated
from ....navigation.camera import Lens
from ....navigation.coordinates import System, checked_pose, convert
from ....navigation.fitting.pairs import Pairs
from ....navigation.formats.meshes import parse_surface
from ....navigation.plan import Plan
from ....navigation.surface import Plane
from ...faults import ConflictError, NotFoundError, TooLargeError
from ...live.navigation import Navigation
from ...live.navigation.pairing import MAX_PAIRS, MIN_PAIRS
from ...live.navigation.reports import PlanReport, RegistrationReport, SurfaceReport
from ..access import Permission
from ..context import audited, case_of, context_of
from ..coordinates import Matrix, Number, Position
from ..routing import declared_router, needs

Positive = Annotated[float, Field(ge=1, le=1e5)]

_MAX_JSON_POINTS = 200_000
_POSE = "By rows, from the camera (x along the columns, y down the rows, z forward) to the patient, in millimetres."

router = declared_router("Registration", "/v1")


class Tap(BaseModel):
    row: Number
    column: Number
    frame: int | None = Field(
        default=None, description="The frame that was tapped; the default is the newest."
    )


class Pair(BaseModel):
    row: Number
    column: Number
    patient: Position = Field(description="In millimetres.")
    pose: Matrix | None = Field(
        default=None, description="Of a tracked camera's marker, when the pixel was picked."
    )


class ByPoints(BaseModel):
    system: System
    pairs: Annotated[list[Pair], Field(min_length=MIN_PAIRS, max_length=MAX_PAIRS)]
    frame: int | None = Field(
        default=None, description="The frame that the pixels were picked on; the default is the newest."
    )


class Pose(BaseModel):
    system: System
    pose: Matrix = Field(description=f"{_POSE} With a hand-eye calibration, it is from the camera's marker.")


class ByPose(Pose):
    focal_px: tuple[Positive, Positive] | None = Field(
        default=None, description="Along x and y, in cube pixels. The default is the lens file's."
    )
    centre_px: tuple[Number, Number] | None = Field(
        default=None, description="The principal point's column and row."
    )
    hand_eye: Matrix | None = Field(
        default=None, description="As an earlier registration by pairs reported it."
    )
    distance_mm: Positive | None = Field(
        default=None,
        description="To a flat surface, along the optical axis. Not needed if a surface has been given.",
    )
    normal: Position | None = Field(
        default=None, description="That surface's; the default is the optical axis."
    )


class SurfacePoints(BaseModel, extra="forbid"):
    system: System
    points: Annotated[list[Position], Field(min_length=1, max_length=_MAX_JSON_POINTS)]


@contextmanager
def _changing(request: Request, action: str, **details: Any) -> Iterator[Navigation]:
    with audited(request, action, **details) as change:
        change.case.refuse_while_waiting()
        yield change.case.navigation


@router.put("/registration/points")
@needs(Permission.CONTROL)
def register_by_points(request: Request, given: ByPoints) -> RegistrationReport:
    """The pairs need not lie in a plane. If the camera's poses are arriving, they give its hand-eye calibration."""
    context, poses = context_of(request), [pair.pose for pair in given.pairs if pair.pose]
    if len(poses) not in (0, len(given.pairs)):
        raise InputError(f"{len(poses)} of {len(given.pairs)} pairs have a pose; expected all or none")
    pairs = Pairs(
        np.array([(pair.row, pair.column) for pair in given.pairs]),
        convert(np.array([pair.patient for pair in given.pairs]), given.system),
    )
    markers = np.array([checked_pose(np.array(pose), given.system) for pose in poses]) if poses else None
    with _changing(request, "registered", **given.model_dump()) as navigation:
        lens = context.station.settings.measured_lens
        return navigation.register_points(pairs, markers, lens, context.live.seen(given.frame))


@router.post("/registration/pairs", status_code=204)
@needs(Permission.CONTROL)
def tap_pair(request: Request, tap: Tap) -> None:
    """Begin a pair with its pixel. The next place where the pointer rests completes it."""
    with _changing(request, "pair tapped", **tap.model_dump()) as navigation:
        result = context_of(request).live.seen(tap.frame)
        navigation.pairing.tap(
            np.array((tap.row, tap.column)), result, navigation.poses.at(result.frame.arrived)
        )


@router.delete("/registration/pairs", status_code=204)
@needs(Permission.CONTROL)
def remove_pairs(
    request: Request, number: Annotated[int | None, Query(description="From 1.")] = None
) -> None:
    """Remove one of the gathered pairs, or all."""
    with _changing(request, "pairs removed", number=number) as navigation:
        navigation.pairing.remove(number)


@router.put("/registration/pairs")
@needs(Permission.CONTROL)
def register_by_gathered_pairs(request: Request) -> RegistrationReport:
    """Register by the pairs that have been tapped and touched."""
    context = context_of(request)
    with _changing(request, "registered by gathered pairs") as navigation:
        pairs, markers = navigation.pairing.gathered(result := context.live.seen(None))
        return navigation.register_points(pairs, markers, context.station.settings.measured_lens, result)


@router.put("/registration/camera")
@needs(Permission.CONTROL)
def register_by_pose(request: Request, given: ByPose) -> RegistrationReport:
    """For a tracked camera. Then send its pose at least once a second, here or over OpenIGTLink."""
    context = context_of(request)
    marker, lens = checked_pose(np.array(given.pose), given.system), context.station.settings.measured_lens
    hand_eye = checked_pose(np.array(given.hand_eye or np.eye(4)), "LPS")
    if given.focal_px and given.centre_px:
        lens = Lens(
            shape=context.live.mapped().map.cube.shape, focal_px=given.focal_px, centre_px=given.centre_px
        )
    elif given.focal_px or given.centre_px or lens is None:
        raise InputError(
            "expected both focal_px and centre_px; or neither, if the service was started with --lens"
        )
    normal = None if given.normal is None else convert(np.array(given.normal), given.system)
    plane = Plane.ahead(marker @ hand_eye, given.distance_mm, normal) if given.distance_mm else None
    with _changing(request, "registered", **given.model_dump()) as navigation:
        return navigation.register_pose(lens, marker, hand_eye, plane)


@router.put("/registration/pose", status_code=204)
@needs(Permission.CONTROL)
async def update_pose(request: Request, given: Pose) -> None:
    """The tracked camera's present pose."""
    case_of(request).navigation.poses.add(checked_pose(np.array(given.pose), given.system))


@router.get("/registration")
@needs(Permission.WATCH)
def registration(request: Request) -> RegistrationReport:
    """409 says why there is none."""
    return case_of(request).navigation.report


@router.delete("/registration", status_code=204)
@needs(Permission.CONTROL)
def drop_registration(request: Request) -> None:
    """Drop the registration. The surface and the plan stay."""
    with audited(request, "end of registration requested") as action:
        if not action.case.navigation.has_camera:
            raise ConflictError("the camera is not registered")
        action.case.navigation.drop("the operator dropped it")


@router.put("/registration/surface")
@needs(Permission.CONTROL, upload=True)
async def use_surface(
    request: Request, system: Annotated[System | None, Query(description="Of a file's coordinates.")] = None
) -> SurfaceReport:
    """The body is JSON with `system` and `points`; an STL, PLY or OBJ file; points as .npy; or a brain mask.

    A mesh or a mask replaces the surface. Points replace only what lies within their outline.
    """

    def use(content: bytes) -> SurfaceReport:
        if content[:100].lstrip()[:1] == b"{" and b"\0" not in content[:100]:
            if len(content) > 100 * _MAX_JSON_POINTS:
                raise TooLargeError(f"JSON may hold {_MAX_JSON_POINTS:,} points; send more as PLY or .npy")
            given = validated(SurfacePoints, content)
            surface = convert(np.array(given.points), given.system)
        else:
            with reading("the upload", "surface"):
                surface = parse_surface(content, system)
        with _changing(request, "surface given", bytes=len(content)) as navigation:
            return navigation.use_surface(surface)

    async with context_of(request).uploads.received(request) as upload:
        return await asyncio.to_thread(use, upload.content)


@router.delete("/registration/surface")
@needs(Permission.CONTROL)
def forget_surface(request: Request) -> SurfaceReport:
    """Forget all meshes and sweeps."""
    with _changing(request, "surface forgotten") as navigation:
        return navigation.use_surface(None)


@router.post("/registration/sweep", status_code=204)
@needs(Permission.CONTROL)
def start_sweep(request: Request) -> None:
    """Collect the pointer's tip from now on."""
    with _changing(request, "sweep started") as navigation:
        navigation.start_sweep()


@router.put("/registration/sweep")
@needs(Permission.CONTROL)
def finish_sweep(request: Request) -> SurfaceReport:
    """Update the surface with what has been swept."""
    with _changing(request, "sweep finished") as navigation:
        return navigation.finish_sweep()


@router.delete("/registration/sweep", status_code=204)
@needs(Permission.CONTROL)
def cancel_sweep(request: Request) -> None:
    """Throw the sweep away."""
    with _changing(request, "sweep cancelled") as navigation:
        navigation.pointer.swept = None


@router.put("/plan")
@needs(Permission.CONTROL, upload=True)
async def use_plan(request: Request) -> PlanReport:
    """The preoperative tumour outline: a NIfTI or NRRD mask, or a DICOM Segmentation. It never changes a label."""

    def use(content: bytes) -> PlanReport:
        with reading("the upload", "mask"):
            plan = Plan.parse(content)
        with _changing(request, "plan given", volume_ml=plan.volume_ml) as navigation:
            navigation.use_plan(plan)
        return show_plan(request)

    async with context_of(request).uploads.received(request) as upload:
        return await asyncio.to_thread(use, upload.content)


@router.get("/plan")
@needs(Permission.WATCH)
def show_plan(request: Request) -> PlanReport:
    """The plan, with its contours on the picture while the camera is registered."""
    (case := case_of(request)).refuse_while_waiting()
    if (plan := case.navigation.survey.plan) is None:
        raise NotFoundError("there is no plan")
    return PlanReport.of(plan, case.navigation.registration_if_any(None))


@router.delete("/plan", status_code=204)
@needs(Permission.CONTROL)
def remove_plan(request: Request) -> None:
    """Remove the plan."""
    with _changing(request, "plan removed") as navigation:
        navigation.use_plan(None)
