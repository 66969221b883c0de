"""A map as a picture, an array or JSON, by the request's Accept header."""

from typing import Any

from fastapi import HTTPException, Request, Response
from pydantic import BaseModel, Field

from ...camera.formats.arrays import npy_bytes
from ...core.choices import Palette
from ...models.maps.colours import png_bytes
from ...models.maps.mapping import TissueMap
from ...models.maps.summary import MapSummary
from ..live.queries import frame_facts
from ..live.results import MappedFrame
from .packets import MEDIA_TYPE, pack

PNG, NPY, JSON = "image/png", "application/x-npy", "application/json"
BINARY: dict[str, Any] = {"schema": {"type": "string", "format": "binary"}}
FILE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": BINARY}}}
MAP_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "A colour map, uint8 labels, or a summary. Each carries X-Cortimap-… headers.",
        "content": {PNG: BINARY, NPY: BINARY},
    }
}
PACKET_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "As the stream's messages.", "content": {MEDIA_TYPE: BINARY}}
}


class MapReply(MapSummary):
    source: str = Field(description="LIVE, REPLAY, SIMULATED or UPLOAD.")
    frame: int | None = None
    captured_ns: int | None = None
    age_ms: float | None = None
    labels: list[list[int]] | None = Field(default=None, description="Only with ?labels=true.")


def accepted_type(request: Request) -> str:
    """JSON unless another type is preferred."""
    offers: list[tuple[float, int, str]] = []
    for entry in (request.headers.get("accept") or "*/*").lower().split(","):
        wanted, *parameters = (part.strip() for part in entry.split(";"))
        weight = next((part[2:] for part in parameters if part.startswith("q=")), "1")
        for kind in (JSON, PNG, NPY):
            if wanted in (kind, f"{kind.split('/')[0]}/*", "*/*") and weight.replace(".", "", 1).isdecimal():
                offers.append((float(weight), wanted == kind, kind))
    best = max(offers, key=lambda offer: offer[:2], default=None)
    if best is None or best[0] == 0:
        raise HTTPException(406, f"expected Accept to allow {JSON}, {PNG} or {NPY}")
    return best[2]


def fact_headers(facts: dict[str, Any]) -> dict[str, str]:
    return {
        f"X-Cortimap-{name.replace('_', '-').title()}": str(value)
        for name, value in facts.items()
        if value is not None
    }


def map_content(kind: str, tissue_map: TissueMap, palette: Palette, stamp: str | None) -> bytes:
    return png_bytes(tissue_map.picture(palette, stamp)) if kind == PNG else npy_bytes(tissue_map.labels)


def map_json(summary: MapSummary, facts: dict[str, Any], tissue_map: TissueMap, with_labels: bool) -> bytes:
    return (
        MapReply(**(vars(summary) | facts), labels=tissue_map.labels.tolist() if with_labels else None)
        .model_dump_json()
        .encode()
    )


def reply(kind: str, content: bytes, facts: dict[str, Any]) -> Response:
    return Response(content, media_type=kind, headers=fact_headers(facts) | {"Vary": "Accept"})


def packet_reply(mapped: MappedFrame) -> Response:
    return Response(
        pack(vars(frame_facts(mapped.result)), mapped.result.layers, mapped.map.classes),
        media_type=MEDIA_TYPE,
    )


def query_parameters(model: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI entry of a polled route that validates its own query: FastAPI's way takes half of its time."""
    schema = model.model_json_schema()
    listed = [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": field}
        for name, field in schema["properties"].items()
    ]
    return {"parameters": listed}
