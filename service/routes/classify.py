import asyncio
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request, Response

from ...camera.array_files import format_of
from ...camera.cube import Cube
from ...camera.frame import Origin
from ...camera.images import prepared, read_image
from ...core.choices import Palette
from ...models.mapping import Display, Setup
from ...models.summary import MapSummary
from ..faults import ConflictError
from .context import context_of
from .replies import (
    FILE_BODY,
    JSON,
    MAP_RESPONSES,
    NPY,
    MapReply,
    accepted_type,
    map_content,
    map_json,
    reply,
)

MAX_DECODED_VALUES = 2**26
_QUICK_BYTES = 8 * 2**20

router = APIRouter(tags=["Maps"])


@router.post("/v1/classify", response_model=MapReply, responses=MAP_RESPONSES, openapi_extra=FILE_BODY)
async def classify(
    request: Request,
    plain: Annotated[bool, Query(description="The paper's result: no smoothing, nothing undecided.")] = False,
    merge_blood: bool = False,
    palette: Palette = Palette.ACCESSIBLE,
    labels: Annotated[bool, Query(description="Put every pixel's label into the JSON.")] = False,
    model: Annotated[str | None, Query(description="By name; the default is the live one.")] = None,
) -> Response:
    """Classify one frame or cube file. It may have 256 MiB, and 2²⁶ values once decoded."""
    context, kind = context_of(request), accepted_type(request)
    configuration, display = context.live.configuration, Display(plain=plain, merge_blood=merge_blood)
    setup = (
        configuration.setup
        if model is None
        else Setup(context.station.library.get(model), configuration.setup.calibration)
    )
    async with context.uploads.received(request) as upload:

        def decode() -> np.ndarray | Cube:
            return prepared(
                read_image(upload, raw_shape=context.station.equipment.frame_shape, limit=MAX_DECODED_VALUES)
            )

        # An uncompressed frame is read in place, in less time than a hop to another thread.
        in_place = format_of(upload) in ("npy", None) and len(upload.content) < _QUICK_BYTES
        image = decode() if in_place else await asyncio.to_thread(decode)
        from_frame = isinstance(image, np.ndarray)
        if from_frame and setup.calibration is None:
            raise ConflictError(f"a raw frame cannot be classified yet: {configuration.needs}")
        tissue_map = await context.classify(setup, image, display)
    context.station.metrics.uploads.inc()
    facts = {
        "source": Origin.SIMULATED if setup.simulated else "UPLOAD",
        "model": setup.model.id,
        "calibration": setup.calibration.id if from_frame and setup.calibration else None,
    }

    def encode() -> bytes:
        if kind == JSON:
            return map_json(
                MapSummary.of(tissue_map, setup, display, from_frame=from_frame), facts, tissue_map, labels
            )
        return map_content(kind, tissue_map, palette, Origin.SIMULATED if setup.simulated else None)

    assumed = {"wavelengths": "assumed"} if tissue_map.cube.wavelengths is None else {}
    return reply(kind, encode() if kind == NPY else await asyncio.to_thread(encode), facts | assumed)
