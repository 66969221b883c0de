"""The live map, picture and pixels, and held frames."""

import asyncio
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from ....core.choices import Palette
from ....models.maps.colours import png_bytes, stamped
from ....models.maps.summary import MapSummary
from ...faults import UnavailableError
from ...live.guards import Reason
from ...live.queries import FrameFacts, PixelAnswer, frame_facts, pixel_answer
from ..access import Permission
from ..context import client_of, context_of
from ..packets import PictureRequest, pack_result, sharp_jpeg
from ..replies import (
    BINARY,
    JSON,
    MAP_RESPONSES,
    PACKET_RESPONSES,
    PNG,
    MapReply,
    accepted_type,
    map_content,
    map_json,
    packet_reply,
    reply,
)
from ..routing import declared_router, needs

router = declared_router("Maps", "/v1/live")


class LivePixel(PixelAnswer, FrameFacts):
    pass


class HoldRequest(BaseModel):
    frame: int | None = Field(default=None, description="A recent frame; the default is the newest.")


@router.get("/map", response_model=MapReply, responses=MAP_RESPONSES)
@needs(Permission.WATCH)
async def live_map(
    request: Request,
    plain: Annotated[bool, Query(description="The paper's result for the same frame.")] = False,
    palette: Palette = Palette.ACCESSIBLE,
    labels: Annotated[bool, Query(description="Put every pixel's label into the JSON.")] = False,
) -> Response:
    """The newest map, or 503 if it is stale. A picture of anything but the patient is stamped."""
    context, kind = context_of(request), accepted_type(request)
    mapped = context.live.mapped()
    result, tissue_map, display = mapped.result, mapped.map, mapped.result.display
    if plain and not display.plain:
        display = display.model_copy(update={"plain": True})
        tissue_map = await context.classify(result.calibrated_model, result.frame.pixels, display)

    def encode() -> bytes:
        if kind == JSON:
            return map_json(
                MapSummary.of(tissue_map, result.calibrated_model, display),
                vars(frame_facts(result)),
                tissue_map,
                labels,
            )
        return map_content(kind, tissue_map, palette, result.stamp)

    content = await asyncio.to_thread(encode)
    if result.age > context.live.stale_s:
        raise UnavailableError("the map went stale while it was prepared", Reason.FALLING_BEHIND)
    return reply(kind, content, vars(frame_facts(result)))


@router.get("/picture", response_class=Response, responses={200: {"content": {PNG: BINARY}}})
@needs(Permission.WATCH)
def live_picture(request: Request) -> Response:
    """The newest synthetic colour picture; grey while there are no references."""
    result = context_of(request).live.seen(None)
    if result.picture is None:
        raise (result.withheld or context_of(request).live.silence()).refusal()
    return reply(
        PNG,
        png_bytes(stamped(result.picture, result.stamp) if result.stamp else result.picture, photograph=True),
        vars(frame_facts(result)),
    )


@router.get("/point", response_model=LivePixel)
@needs(Permission.WATCH)
async def live_point(
    request: Request,
    row: int,
    column: int,
    frame: Annotated[int | None, Query(description="A held frame instead of the live one.")] = None,
) -> Response:
    """Tissue, probabilities and spectrum at one pixel, or 503 if the map is stale."""
    mapped = await context_of(request).mapped(frame)
    answer = vars(pixel_answer(mapped.map, row, column)) | vars(frame_facts(mapped.result))
    return Response(to_json(answer), media_type=JSON)


@router.post("/hold")
@needs(Permission.WATCH)
async def hold(request: Request, body: HoldRequest) -> FrameFacts:
    """Keep a frame for teaching, inspecting or registering, and say which it is.

    Each client keeps its last four; those at one address differ by the header X-Cortimap-Client. Above 20 frames/s,
    a frame older than the last 20 may be answered by its neighbour.
    """
    return frame_facts(context_of(request).live.hold(body.frame, client_of(request)))


@router.get("/frames/{frame}", response_class=Response, responses=PACKET_RESPONSES)
@needs(Permission.WATCH)
async def held_frame(request: Request, frame: int, wanted: Annotated[PictureRequest, Query()]) -> Response:
    """A held or recent frame with the map that was shown, until someone teaches on it or changes the display."""
    result = (await context_of(request).mapped(frame)).result
    jpeg = await asyncio.to_thread(sharp_jpeg, result, wanted)
    header = {"model_name": result.calibrated_model.model.name}
    return packet_reply(pack_result(header, result, wanted, jpeg))
