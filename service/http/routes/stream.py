"""The WebSocket stream. The client asks for each message, so nothing ever waits in a buffer for it."""

import asyncio
import contextlib
import time
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from ...live.results import FrameResult
from ..access import SUBPROTOCOL, Permission, permission_of
from ..context import Context, context_of
from ..packets import PictureRequest, pack, pack_result, sharp_jpeg

MAX_CLIENTS = 64
_HEARTBEAT_S = 0.25

router = APIRouter()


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
    live, wanted, sent, first = context.live, PictureRequest(), None, True
    while True:
        asked = time.monotonic()
        while (
            (result := live.watched()) is sent
            and not first
            and (left := asked + _HEARTBEAT_S - time.monotonic()) > 0
        ):
            await context.wakeup.wait(left)
        jpeg = b""
        if result and result is not sent and wanted.width:
            jpeg = await asyncio.to_thread(sharp_jpeg, result, wanted)
            result = live.watched() and result  # It may have been withdrawn meanwhile.
        header = _header(context, result, waited=time.monotonic() - asked)
        if result and result is not sent:
            await socket.send_bytes(pack_result(header, result, wanted, jpeg))
        else:
            await socket.send_bytes(pack(header, {}))
        sent, first = result, False
        request = await socket.receive()
        if request["type"] == "websocket.disconnect":
            return
        wanted = PictureRequest()
        with contextlib.suppress(ValidationError):  # Any message at all asks for the next.
            wanted = PictureRequest.model_validate_json(request.get("text") or "{}")


def _header(context: Context, result: FrameResult | None, *, waited: float) -> dict[str, Any]:
    withheld = context.live.withheld(result)
    code, reason = withheld or (None, None)
    return {
        "reason": reason,
        "reason_code": code,
        "waited_ms": 1000 * waited,
        "state": context.recent_state(withheld),
    }
