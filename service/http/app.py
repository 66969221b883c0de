"""The web application."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from ...spectra.grader import Grader
from ..links.simulated import SimulatedSurgeon
from ..settings import Settings
from ..station import Station
from .access import Access
from .context import Context
from .openapi import describe
from .problems import RESPONSES, answer_errors
from .routes import (
    camera,
    case,
    classify,
    health,
    labelling,
    live,
    models,
    navigation,
    perfusion,
    registration,
    review,
    snapshots,
    spectra,
    stream,
)

CONSOLE = Path(__file__).parents[1] / "console"
_CONSOLE_POLICY = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
}
_DESCRIPTION = """Live tissue maps from a snapshot hyperspectral camera. Research software, not a certified device.

`WS /v1/live/stream` sends pictures, maps and the state. Each binary message is a 32-bit little-endian length,
a JSON header, and the layers that the header lists. Send any message to get the next one.

Off loopback, send `Authorization: Bearer` with the watch or the control token."""


def create_app(
    settings: Settings,
    station: Station | None,
    graders: Sequence[Grader],
    igtl_listener: socket.socket | None = None,
) -> FastAPI:
    """Without a station, it only grades spectra."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.spectra_service = spectra.SpectraService(graders)
        if station is None:
            yield
            return
        async with AsyncExitStack() as stack:
            app.state.context = context = Context(station)
            stack.callback(context.playback.close)
            health.publish_gauges(context)
            app.state.simulated_surgeon = surgeon = SimulatedSurgeon(station)
            stack.callback(surgeon.close)
            if igtl_listener or settings.igtl_connect:
                from ..links.igtl_server import IgtlServer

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
    app.state.data_folder = settings.data.absolute()
    answer_errors(app)
    describe(app)
    app.add_middleware(Access, settings=settings)
    if station is None:
        app.include_router(spectra.router)
        for path in ("/healthz", "/readyz"):
            app.add_api_route(path, health.alive, name=path)
        app.add_api_route("/", lambda: RedirectResponse("/docs"), include_in_schema=False)
        return app
    # Routes are tried in order, so the ones that are polled come first.
    for routes in (
        live,
        navigation,
        classify,
        stream,
        health,
        case,
        perfusion,
        camera,
        models,
        registration,
        snapshots,
        review,
        labelling,
        spectra,
    ):
        app.include_router(routes.router)
    app.mount("/console", StaticFiles(directory=CONSOLE))
    app.add_api_route(
        "/", lambda: FileResponse(CONSOLE / "index.html", headers=_CONSOLE_POLICY), include_in_schema=False
    )
    return app
