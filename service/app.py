"""The web application around a station."""

import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from .access import Access
from .problems import RESPONSES, answer_errors
from .routes import camera, case, classify, health, live, models, navigation, review, snapshots, stream
from .routes.context import Context
from .station import Station

CONSOLE = Path(__file__).with_name("console")
_CONSOLE_POLICY = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
}
_DESCRIPTION = """Live tissue maps from a snapshot hyperspectral camera. Research software, not a certified device.

`WS /v1/live/stream` sends pictures, maps and the state. Each binary message is a 32-bit little-endian length,
a JSON header, and the uint8 planes that the header lists. Send any message to get the next one.

Off loopback, send `Authorization: Bearer` with the watch or the control token."""


def create_app(station: Station, igtl_listener: socket.socket | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            app.state.context = context = Context(station)
            stack.callback(context.review.close)
            health.publish_gauges(context)
            if igtl_listener:
                from .igtl_server import IgtlServer

                server = IgtlServer(station, context.wakeup)
                await server.start(igtl_listener)
                stack.push_async_callback(server.close)
            yield

    app = FastAPIOffline(
        title="cortimap",
        version=version("cortimap"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        responses=RESPONSES,
        redoc_url=None,
    )
    # Routes are tried in order, so the ones that are polled come first.
    for routes in (live, navigation, classify, stream, health, case, camera, models, snapshots, review):
        app.include_router(routes.router)
    app.mount("/console", StaticFiles(directory=CONSOLE))
    app.add_api_route(
        "/", lambda: FileResponse(CONSOLE / "index.html", headers=_CONSOLE_POLICY), include_in_schema=False
    )
    answer_errors(app)
    app.add_middleware(Access, settings=station.settings)
    return app
