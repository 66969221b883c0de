"""Grades of uploaded spectra."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field, field_serializer

from ....camera.formats.arrays import Upload
from ....core.errors import InputError
from ....models.card import Accuracy
from ....spectra.formats.files import read_spectra
from ....spectra.grader import Grade, Grader
from ....spectra.preparation import Learned, Preparation
from ....spectra.verdict import Verdict, verdicts_csv, verdicts_of
from ...faults import ConflictError, NotFoundError
from ..access import Permission
from ..replies import BINARY
from ..routing import declared_router, needs
from ..uploads import Uploads

MAX_SPECTRA = 10_000

router = declared_router("Spectra", "/v1/spectra")


class SpectraModel(BaseModel):
    id: str
    name: str
    kind: str
    classes: dict[int, str]
    preparation: Preparation
    accuracy: Accuracy | None = Field(
        description="Per spectrum, on subjects that the scored models had not seen."
    )
    warnings: list[str] = Field(description="What the training data's labels are confounded with.")

    @field_serializer("preparation")
    def _settings(self, preparation: Preparation) -> Preparation:
        """Without the thousands of numbers that it learned."""
        return preparation.model_copy(update={"learned": Learned()})

    @classmethod
    def of(cls, grader: Grader) -> "SpectraModel":
        fields = ("kind", "classes", "preparation", "accuracy", "warnings")
        return cls(id=grader.id, name=grader.name, **{name: getattr(grader.card, name) for name in fields})


class Grades(BaseModel):
    model: SpectraModel
    verdicts: list[Verdict] = Field(description="One per sample.")
    grades: list[Grade] = Field(description="One per scan.")


class SpectraService:
    """The spectra models, and one thread for them, apart from the live maps."""

    def __init__(self, graders: Sequence[Grader]) -> None:
        self.graders, self.uploads = graders, Uploads()
        self.thread = ThreadPoolExecutor(1, "spectra")

    def get(self, name: str | None) -> Grader:
        if not self.graders:
            raise ConflictError("the service has no spectra model; start it with one as a --model")
        if grader := next((grader for grader in self.graders if name in (None, grader.name)), None):
            return grader
        raise NotFoundError(f"there is no spectra model named {name}")


@router.get("/models")
@needs(Permission.WATCH)
async def spectra_models(request: Request) -> list[SpectraModel]:
    """List the spectra models, each with its preparation and accuracy."""
    return [SpectraModel.of(grader) for grader in request.app.state.spectra_service.graders]


@router.post(
    "/classify",
    response_model=Grades,
    responses={200: {"content": {"text/csv": BINARY, "text/html": BINARY}}},
)
@needs(Permission.WATCH, upload=True)
async def grade_spectra(
    request: Request,
    model: Annotated[str | None, Query(description="By name; the default is the first.")] = None,
    explain: Annotated[bool, Query(description="Add which wavenumbers spoke for each grade.")] = False,
    form: Annotated[
        Literal["json", "csv", "html"],
        Query(alias="format", description="The verdicts as a table, or as a report."),
    ] = "json",
    transmittance: Annotated[
        bool, Query(description="A table holds transmittance, and does not say so.")
    ] = False,
) -> Grades | Response:
    """Grade the samples and scans in one instrument file or table, which may hold 10,000 spectra."""
    spectra_service: SpectraService = request.app.state.spectra_service
    grader = spectra_service.get(model)

    def grade(upload: Upload) -> Grades | Response:
        spectra = read_spectra(upload, transmittance=transmittance)
        if len(spectra) > MAX_SPECTRA:
            raise InputError(f"{upload}: holds {len(spectra):,} spectra; the limit is {MAX_SPECTRA:,}")
        verdicts = verdicts_of(grader, assessment := grader.assess(spectra))
        if form == "csv":
            return Response(verdicts_csv(verdicts), media_type="text/csv")
        if form == "html":
            from ....spectra.report import verdict_page

            return Response(verdict_page(grader, assessment, verdicts), media_type="text/html")
        grades = grader.grades(assessment, explain=explain)
        return Grades(model=SpectraModel.of(grader), verdicts=verdicts, grades=grades)

    async with spectra_service.uploads.received(request) as upload:
        return await asyncio.wrap_future(spectra_service.thread.submit(grade, upload))
