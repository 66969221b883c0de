"""Maps of uploaded frames and cubes, and the measurements of the live map."""

import asyncio
from typing import Annotated

import numpy as np
from fastapi import Query, Request, Response

from ....camera.cube import Cube
from ....camera.formats.arrays import format_of, npy_bytes
from ....camera.formats.images import prepared, read_image
from ....camera.frame import Origin
from ....core.choices import Palette
from ....models.maps.mapping import CalibratedModel, Display
from ....models.maps.regions import EvenScale
from ....models.maps.summary import MeasuredMap, Measurements, measurements
from ...faults import ConflictError, UnavailableError
from ...live import guards
from ...live.queries import FrameFacts, frame_facts
from ..access import Permission
from ..context import case_of, context_of
from ..replies import (
    JSON,
    MAP_RESPONSES,
    NPY,
    ClassifiedUpload,
    accepted_type,
    map_content,
    map_json,
    reply,
)
from ..routing import declared_router, needs

MAX_DECODED_VALUES = 2**26
_QUICK_BYTES = 8 * 2**20

PixelWidth = Annotated[
    float | None, Query(ge=1e-6, le=1e3, description="The width of one cube pixel, in millimetres.")
]

router = declared_router("Maps")


@router.post("/v1/classify", response_model=ClassifiedUpload, responses=MAP_RESPONSES)
@needs(Permission.WATCH, upload=True)
async def classify(
    request: Request,
    plain: Annotated[bool, Query(description="The paper's result: no smoothing, nothing undecided.")] = False,
    merge_blood: bool = False,
    palette: Palette = Palette.ACCESSIBLE,
    labels: Annotated[bool, Query(description="Put every pixel's label into the JSON.")] = False,
    probabilities: Annotated[
        bool,
        Query(description="Add them to the JSON, or make the .npy hold them as (rows, columns, classes)."),
    ] = False,
    pixel_mm: PixelWidth = None,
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
        shares = tissue_map.probabilities.swapaxes(1, 2) if probabilities else None
        if kind == JSON:
            scale = EvenScale(pixel_mm) if pixel_mm else None
            summary = MeasuredMap.measure(tissue_map, calibrated_model, display, scale, from_frame=from_frame)
            listed = {} if shares is None else {"probabilities": shares.astype(float).round(6).tolist()}
            return map_json(summary, facts | listed, tissue_map, labels, ClassifiedUpload)
        if kind == NPY and shares is not None:
            return npy_bytes(np.ascontiguousarray(shares))
        return map_content(
            kind, tissue_map, palette, Origin.SIMULATED if calibrated_model.simulated else None
        )

    assumed = {"wavelengths": "assumed"} if tissue_map.cube.wavelengths is None else {}
    channels = {"channels": ",".join(map(str, tissue_map.classes))} if probabilities else {}
    content = encode() if kind == NPY and not probabilities else await asyncio.to_thread(encode)
    return reply(kind, content, facts | assumed | channels)


class LiveRegions(Measurements, FrameFacts):
    pass


@router.get("/v1/live/regions")
@needs(Permission.WATCH)
async def live_regions(
    request: Request,
    pixel_mm: PixelWidth = None,
    frame: Annotated[int | None, Query(description="A held frame instead of the live one.")] = None,
) -> LiveRegions:
    """The outline, area and longest diameter of what is shown as tumour, and of what may be.

    Millimetres come from `pixel_mm` if it is given, and else from the registration if there is one.
    """
    context, case = context_of(request), case_of(request)
    mapped = await context.mapped(frame)

    def measure() -> Measurements:
        scale = EvenScale(pixel_mm) if pixel_mm else case.navigation.registration_if_any(mapped.result)
        return measurements(mapped.map, mapped.result.calibrated_model.model.card, scale)

    measured = await asyncio.to_thread(measure)
    if frame is None and mapped.result.age > context.live.stale_s:
        raise UnavailableError("the map went stale while it was measured", guards.Reason.FALLING_BEHIND)
    return LiveRegions(**vars(measured), **vars(frame_facts(mapped.result)))
