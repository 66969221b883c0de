"""Maps of uploaded frames and cubes."""

import asyncio
from typing import Annotated

import numpy as np
from fastapi import Query, Request, Response

from ....camera.cube import Cube
from ....camera.formats.arrays import format_of
from ....camera.formats.images import prepared, read_image
from ....camera.frame import Origin
from ....core.choices import Palette
from ....models.maps.mapping import CalibratedModel, Display
from ....models.maps.summary import MapSummary
from ...faults import ConflictError
from ...live import guards
from ..access import Permission
from ..context import context_of
from ..replies import (
    JSON,
    MAP_RESPONSES,
    NPY,
    MapReply,
    accepted_type,
    map_content,
    map_json,
    reply,
)
from ..routing import declared_router, needs

MAX_DECODED_VALUES = 2**26
_QUICK_BYTES = 8 * 2**20

router = declared_router("Maps")


@router.post("/v1/classify", response_model=MapReply, responses=MAP_RESPONSES)
@needs(Permission.WATCH, upload=True)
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
    config, display = context.live.config, Display(plain=plain, merge_blood=merge_blood)
    calibrated_model = (
        config.calibrated_model
        if model is None
        else CalibratedModel(context.station.library.get(model), config.calibrated_model.calibration)
    )
    async with context.uploads.received(request) as upload:

        def decode() -> np.ndarray | Cube:
            return prepared(
                read_image(
                    upload, raw_shape=context.station.case.basis.rig.frame_shape, limit=MAX_DECODED_VALUES
                )
            )

        # An uncompressed frame is read in place, in less time than a hop to another thread.
        in_place = format_of(upload) in ("npy", None) and len(upload.content) < _QUICK_BYTES
        image = decode() if in_place else await asyncio.to_thread(decode)
        from_frame = isinstance(image, np.ndarray)
        if from_frame and calibrated_model.calibration is None:
            reason, message = guards.uncalibrated(config)
            raise ConflictError(f"a raw frame cannot be classified yet: {message}", reason)
        tissue_map = await context.classify(calibrated_model, image, display)
    context.station.telemetry.uploads.inc()
    facts = {
        "source": Origin.SIMULATED if calibrated_model.simulated else "UPLOAD",
        "model": calibrated_model.model.id,
        "calibration": calibrated_model.calibration.id
        if from_frame and calibrated_model.calibration
        else None,
    }

    def encode() -> bytes:
        if kind == JSON:
            return map_json(
                MapSummary.of(tissue_map, calibrated_model, display, from_frame=from_frame),
                facts,
                tissue_map,
                labels,
            )
        return map_content(
            kind, tissue_map, palette, Origin.SIMULATED if calibrated_model.simulated else None
        )

    assumed = {"wavelengths": "assumed"} if tissue_map.cube.wavelengths is None else {}
    return reply(kind, encode() if kind == NPY else await asyncio.to_thread(encode), facts | assumed)
