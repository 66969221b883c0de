"""A map as a picture, an array or JSON, by the request's Accept header."""

import contextlib
from typing import Any

import mimeparse
from fastapi import HTTPException, Request, Response
from pydantic import Field

from ...camera.formats.arrays import npy_bytes
from ...core.choices import Palette
from ...models.maps.colours import png_bytes
from ...models.maps.mapping import TissueMap
from ...models.maps.summary import MapSummary, Measurements
from .packets import MEDIA_TYPE

PNG, NPY, JSON = "image/png", "application/x-npy", "application/json"
BINARY: dict[str, Any] = {"schema": {"type": "string", "format": "binary"}}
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


class ClassifiedUpload(Measurements, MapReply):
    probabilities: list[list[list[float | None]]] | None = Field(
        default=None,
        description="Only with ?probabilities=true: by row, column and class in ascending label order.",
    )


def accepted_type(request: Request) -> str:
    """The media type that the request prefers; JSON on a tie."""
    with contextlib.suppress(mimeparse.MimeTypeParseException):
        if kind := mimeparse.best_match((NPY, PNG, JSON), (request.headers.get("accept") or "*/*").lower()):
            return kind
    raise HTTPException(406, f"expected Accept to allow {JSON}, {PNG} or {NPY}")


def fact_headers(facts: dict[str, Any]) -> dict[str, str]:
    return {
        f"X-Cortimap-{name.replace('_', '-').title()}": str(value)
        for name, value in facts.items()
        if value is not None
    }


def map_content(kind: str, tissue_map: TissueMap, palette: Palette, stamp: str | None) -> bytes:
    return png_bytes(tissue_map.picture(palette, stamp)) if kind == PNG else npy_bytes(tissue_map.labels)


def map_json(
    summary: MapSummary,
    facts: dict[str, Any],
    tissue_map: TissueMap,
    with_labels: bool,
    form: type[MapReply] = MapReply,
) -> bytes:
    labels = tissue_map.labels.tolist() if with_labels else None
    # Checking every pixel's numbers would take longer than writing them.
    return form.model_construct(**(vars(summary) | facts), labels=labels).model_dump_json().encode()


def reply(kind: str, content: bytes, facts: dict[str, Any]) -> Response:
    return Response(content, media_type=kind, headers=fact_headers(facts) | {"Vary": "Accept"})


def packet_reply(packet: bytes) -> Response:
    return Response(packet, media_type=MEDIA_TYPE)
