"""Whether the service is alive and ready, and its state."""

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from ...live import guards
from ...state import State, current_state, disk_minutes
from ..access import Permission, permission_of
from ..context import Context, context_of
from ..routing import declared_router, needs

router = declared_router("State")


@router.get("/healthz")
@needs(Permission.PUBLIC)
async def alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "alive"}


@router.get("/readyz")
@needs(Permission.PUBLIC)
async def ready(request: Request) -> dict[str, str]:
    """The kernels are warm and, if there is a source, there is a fresh map. 503 says what is needed."""
    live = context_of(request).live
    config = live.config
    if live.source and not config.too_slow:
        if withheld := live.withheld(live.fresh()):
            raise withheld.refusal()
    elif config.sensor and config.missing:
        raise guards.uncalibrated(config).refusal()
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
@needs(Permission.WATCH)
def metrics(request: Request) -> Response:
    """For Prometheus."""
    return Response(
        generate_latest(context_of(request).station.telemetry.registry), media_type=CONTENT_TYPE_LATEST
    )


@router.get("/v1/state")
@needs(Permission.WATCH)
async def state(request: Request) -> State:
    """Source, model, calibration, recording, case and alarms."""
    return current_state(context_of(request).station)


class Grant(BaseModel):
    controls: bool = Field(description="False for the watch token.")
    uses_tokens: bool


@router.get("/v1/access")
@needs(Permission.WATCH)
async def access(request: Request) -> Grant:
    """What the request's token allows."""
    uses_tokens = context_of(request).station.settings.control_token is not None
    return Grant(controls=permission_of(request) == Permission.CONTROL, uses_tokens=uses_tokens)


def publish_gauges(context: Context) -> None:
    station, live, watch = context.station, context.live, context.station.telemetry.watch
    watch("map_fresh", "1 while there is a fresh map.", lambda: live.withheld(live.fresh()) is None)
    watch(
        "frames_skipped",
        "Frames that a newer one replaced before they were classified.",
        lambda: live.worker.skipped,
    )
    watch("stream_clients", "Open WebSocket streams.", lambda: context.stream_clients)
    watch(
        "gpu_failed", "1 once the CPU has taken over from the GPU.", lambda: station.compute.alarm is not None
    )
    watch("case_open", "1 during a case.", lambda: station.case.id is not None)
    watch("case_waiting", "1 while a case waits to be resumed.", lambda: live.config.waiting)
    watch("alarms", "Alarms in force.", lambda: len(current_state(station).alarms))
    watch("disk_minutes", "How long a recording could still run.", lambda: disk_minutes(station))
    watch(
        "recording_lost_frames",
        "Lost by the running recording.",
        lambda: recorder.lost_frames if (recorder := station.case.recorder) else 0,
    )
