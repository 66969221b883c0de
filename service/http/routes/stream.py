"""The WebSocket stream. The client asks for each message, so nothing ever waits in a buffer for it."""

import contextlib
import time

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import BaseModel, ValidationError

from ....camera.picture import band_picture
from ....core.layers import PICTURE
from ...live.queries import frame_facts
from ...live.results import FrameResult
from ..access import SUBPROTOCOL, Permission, permission_of
from ..context import Context, context_of
from ..packets import pack

MAX_CLIENTS = 64
_HEARTBEAT_S = 0.25

router = APIRouter()


class StreamRequest(BaseModel):
    band: int | None = None  # Send this band in place of the colour picture.


@router.websocket("/v1/live/stream")
async def stream(socket: WebSocket) -> None:
    if permission_of(socket) < Permission.WATCH:
        return await socket.close(1008)
    context = context_of(socket)
    if context.stream_clients >= MAX_CLIENTS:
        return await socket.close(1013)
    await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
    context.stream_clients += 1
    try:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            await _serve(socket, context)
    finally:
        context.stream_clients -= 1


async def _serve(socket: WebSocket, context: Context) -> None:
    live, wanted, sent, first = context.live, StreamRequest(), None, True
    while True:
        asked = time.monotonic()
        while (
            (result := live.watched()) is sent
            and not first
            and (left := asked + _HEARTBEAT_S - time.monotonic()) > 0
        ):
            await context.wakeup.wait(left)
        await socket.send_bytes(
            _message(context, result, wanted, is_new=result is not sent, waited=time.monotonic() - asked)
        )
        sent, first = result, False
        request = await socket.receive()
        if request["type"] == "websocket.disconnect":
            return
        wanted = StreamRequest()
        with contextlib.suppress(ValidationError):  # Any message at all asks for the next.
            wanted = StreamRequest.model_validate_json(request.get("text") or "{}")


def _message(
    context: Context, result: FrameResult | None, wanted: StreamRequest, *, is_new: bool, waited: float
) -> bytes:
    withheld = context.live.withheld(result)
    code, reason = withheld or (None, None)
    header = {
        "reason": reason,
        "reason_code": code,
        "waited_ms": 1000 * waited,
        "state": context.recent_state(withheld),
    }
    if result is None or not is_new:
        return pack(header, {})
    cube, layers = result.cube, result.layers
    if cube is not None and wanted.band is not None and 0 <= wanted.band < cube.bands:
        layers[PICTURE] = band_picture(cube, wanted.band)
    return pack(header | vars(frame_facts(result)), layers, result.map and result.map.classes)
