"""The WebSocket stream. The client asks for each message, so nothing ever waits in a buffer for it."""

import contextlib
import time

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import BaseModel, ValidationError

from ...camera.picture import band_picture
from ..access import SUBPROTOCOL
from ..packets import pack
from ..queries import frame_facts
from ..view import View
from .context import Context, context_of

MAX_CLIENTS = 64
_HEARTBEAT_S = 0.25

router = APIRouter()


class Wish(BaseModel):
    band: int | None = None  # Send this band in place of the colour picture.


@router.websocket("/v1/live/stream")
async def stream(socket: WebSocket) -> None:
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
    live, wish, sent, first = context.live, Wish(), None, True
    while True:
        asked = time.monotonic()
        while (
            (view := live.fresh()) is sent
            and not first
            and (left := asked + _HEARTBEAT_S - time.monotonic()) > 0
        ):
            await context.wakeup.wait(left)
        await socket.send_bytes(
            _message(context, view, wish, is_new=view is not sent, waited=time.monotonic() - asked)
        )
        sent, first = view, False
        request = await socket.receive()
        if request["type"] == "websocket.disconnect":
            return
        wish = Wish()
        with contextlib.suppress(ValidationError):  # Any message at all asks for the next.
            wish = Wish.model_validate_json(request.get("text") or "{}")


def _message(context: Context, view: View | None, wish: Wish, *, is_new: bool, waited: float) -> bytes:
    reason = context.live.why_no_map(view)
    header = {"reason": reason, "waited_ms": 1000 * waited, "state": context.recent_state(reason)}
    if view is None or not is_new:
        return pack(header)
    cube, picture = view.cube, view.picture
    if cube is not None and wish.band is not None and 0 <= wish.band < cube.bands:
        picture = band_picture(cube, wish.band)
    return pack(header | vars(frame_facts(view)), picture, view.map)
