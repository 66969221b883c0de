"""The models on offer, and the one in force."""

import asyncio
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel

from ....models.maps.mapping import Display
from ....models.maps.summary import ModelSummary
from ....models.rules import TissueStatistics
from ..access import Permission
from ..context import Name, audited, context_of
from ..packets import legend
from ..replies import BINARY
from ..routing import declared_router, needs

ONNX = "application/octet-stream"

router = declared_router("Models", "/v1")


class ModelChoice(BaseModel):
    name: str


class LiveModel(ModelSummary):
    tissues: TissueStatistics | None
    legend: list[dict[str, Any]]


@router.get("/models")
@needs(Permission.WATCH)
async def list_models(request: Request) -> list[ModelSummary]:
    """Each with its measured accuracy on unseen patients."""
    return [ModelSummary.of(model) for model in context_of(request).station.library.models]


@router.put("/models/{name}")
@needs(Permission.CONTROL, upload=True)
async def upload_model(request: Request, name: Name) -> ModelSummary:
    """Store a model file. It is checked and tried, but not yet used."""
    context = context_of(request)

    def store() -> ModelSummary:
        with audited(request, "model uploaded", name=name):
            return ModelSummary.of(context.station.library.add(name, upload.content))

    async with context.uploads.received(request) as upload:
        return await asyncio.to_thread(store)


@router.get("/model")
@needs(Permission.WATCH)
async def live_model(request: Request) -> LiveModel:
    """The model in force, taught if there are points, with each tissue's mean spectrum and spread."""
    model = context_of(request).live.config.calibrated_model.model
    return LiveModel(
        **vars(ModelSummary.of(model)), tissues=model.card.tissues, legend=legend(model.card.classes)
    )


@router.get("/model/file", response_class=Response, responses={200: {"content": {ONNX: BINARY}}})
@needs(Permission.WATCH)
async def live_model_file(request: Request) -> Response:
    """The model in force as an ONNX file."""
    return Response(context_of(request).live.config.calibrated_model.model.content, media_type=ONNX)


@router.put("/model")
@needs(Permission.CONTROL)
def choose_model(request: Request, choice: ModelChoice) -> ModelSummary:
    """Use another model from the next frame on. It is taught the case's points.

    A taught model file makes live maps only once it has been chosen here, in an open case.
    """
    with audited(request, "model chosen", name=choice.name) as action:
        action.case.choose_model(choice.name)
        action.details["model"] = action.case.basis.model.id
    return ModelSummary.of(context_of(request).live.config.calibrated_model.model)


@router.put("/display")
@needs(Permission.CONTROL)
def choose_display(request: Request, display: Display) -> Display:
    """For the live map, on every screen."""
    with audited(request, "display chosen", **display.model_dump()) as action:
        action.case.choose_display(display)
    return display
