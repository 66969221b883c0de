"""The change in perfusion since a baseline."""

import asyncio
import time
from typing import Annotated, Literal

import numpy as np
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from ....camera.formats.arrays import npy_bytes
from ....core.layers import PERFUSION_LAYERS
from ....models.maps.colours import png_bytes, stamped
from ....models.perfusion.regions import region_mean
from ...cases.perfusion import add_region
from ...faults import ConflictError, NotFoundError
from ...live.feed import MAX_STALE_S
from ...live.queries import FrameFacts, frame_facts
from ...state import PerfusionState, State, current_state, perfusion_state
from ..access import Permission
from ..context import audited, case_of, context_of
from ..replies import BINARY, JSON, NPY, PNG, accepted_type, reply
from ..routing import declared_router, needs

router = declared_router("Perfusion", "/v1/perfusion")
HeldFrame = Annotated[int | None, Query(description="A held frame instead of the live one.")]


class NewBaseline(BaseModel):
    frame: int | None = Field(default=None, description="A recent or held frame; the default is the newest.")


class NewRegion(BaseModel):
    row: int
    column: int
    frame: int | None = Field(
        default=None, description="The frame that was tapped; the default is the newest."
    )


class Curve(BaseModel):
    region: int
    saturation_change: list[float | None] = Field(
        description="In percentage points. Null where it is unknown."
    )
    blood_change: list[float | None] = Field(description="In percent of the baseline's.")


class Curves(BaseModel):
    now_s: float = Field(description="Since the baseline, as are `seconds`.")
    seconds: list[float]
    curves: list[Curve]


class LayerReply(FrameFacts):
    unit: str
    values: list[list[float | None]] = Field(description="By row and column. Null where it is unknown.")


@router.post("/baseline", status_code=201)
@needs(Permission.CONTROL)
async def set_baseline(request: Request, new: NewBaseline | None = None) -> State:
    """Measure changes from this frame on, in the open case. It replaces any earlier baseline.

    409 has the code `view-lost` or `blurred`, or the reason why the frame had no map. 422 says that the bands
    cannot show perfusion, or that no tissue is in view.
    """
    context = context_of(request)

    def set_it() -> str:
        with audited(request, "perfusion baseline set") as action:
            record = action.case.set_baseline(new and new.frame).record
            action.details["frame"] = record.frame
        return record.frame_id

    baseline, deadline = await asyncio.to_thread(set_it), time.monotonic() + MAX_STALE_S
    # Until a frame has been compared with it, so that the caller's next request finds one.
    while (left := deadline - time.monotonic()) > 0:
        if (result := context.live.fresh()) and result.perfusion and result.perfusion.baseline == baseline:
            break
        await context.wakeup.wait(left)
    return await asyncio.to_thread(current_state, context.station)


@router.delete("/baseline")
@needs(Permission.CONTROL)
def drop_baseline(request: Request) -> State:
    """Stop showing perfusion. The regions and their curves go too."""
    with audited(request, "perfusion baseline dropped") as action:
        action.case.drop_baseline()
    return current_state(context_of(request).station)


@router.get("")
@needs(Permission.WATCH)
def describe_perfusion(request: Request, frame: HeldFrame = None) -> PerfusionState:
    """The baseline, why nothing is shown if so, and where the regions lie. 409 `no-baseline` without one."""
    return perfusion_state(case_of(request).perfusion(), context_of(request).live.seen(frame))


@router.post("/regions", status_code=201)
@needs(Permission.CONTROL)
def new_region(request: Request, new: NewRegion) -> State:
    """Follow the 12×12 pixels around a place. There can be four regions."""
    with audited(request, "perfusion region added", **new.model_dump()) as action:
        add_region(action.case.perfusion(), context_of(request).live.seen(new.frame), new.row, new.column)
    return current_state(context_of(request).station)


@router.delete("/regions/{number}")
@needs(Permission.CONTROL)
def remove_region(request: Request, number: int) -> State:
    """The others keep their numbers."""
    with audited(request, "perfusion region removed", region=number) as action:
        watch = action.case.perfusion()
        if number not in watch.record.regions:
            raise NotFoundError(f"there is no region {number}")
        watch.set_regions({other: place for other, place in watch.record.regions.items() if other != number})
    return current_state(context_of(request).station)


@router.get("/curves", response_model=Curves)
@needs(Permission.WATCH)
def curves(request: Request) -> Response:
    """Each region's change twice a second, back to the baseline or the last restart. Old samples are thinned."""
    watch = case_of(request).perfusion()
    samples, found = watch.history.samples, []
    for number, place in sorted(watch.record.regions.items()):
        saturation, blood = region_mean([sample.blocks for sample in samples], place).T.round(1).tolist()
        found.append(Curve(region=number, saturation_change=saturation, blood_change=blood))
    seconds = [round(sample.seconds, 2) for sample in samples]
    answer = Curves(now_s=round(watch.seconds_at(time.monotonic()), 2), seconds=seconds, curves=found)
    return Response(answer.model_dump_json(), media_type=JSON)  # Which turns NaN into null.


@router.get("/{name}", response_model=LayerReply, responses={200: {"content": {PNG: BINARY, NPY: BINARY}}})
@needs(Permission.WATCH)
async def layer(
    request: Request, name: Literal["saturation-change", "blood-change"], frame: HeldFrame = None
) -> Response:
    """A layer as JSON, as float32 with NaN where it is unknown, or in colours. 503 if the map is stale."""
    kind, watch = accepted_type(request), case_of(request).perfusion()
    result = (await context_of(request).mapped(frame)).result
    if result.perfusion is None or result.perfusion.baseline != watch.record.frame_id:
        raise ConflictError(f"frame {result.frame.number} is older than the baseline", "before-baseline")
    wanted = next(layer for layer in PERFUSION_LAYERS if layer.name == name)
    values, facts = result.perfusion.layers[wanted], vars(frame_facts(result))

    def encode() -> bytes:
        if kind == JSON:
            listed = values.astype(np.float64).round(1).tolist()
            return to_json(facts | {"unit": wanted.unit, "values": listed}, inf_nan_mode="null")
        if kind == NPY:
            return npy_bytes(values)
        picture = wanted.painted(values)
        return png_bytes(stamped(picture, result.stamp) if result.stamp else picture)

    return reply(kind, await asyncio.to_thread(encode), facts | {"doubt": result.perfusion.doubt})
