"""Grades of uploaded spectra."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field

from ....camera.formats.arrays import Upload
from ....core.errors import InputError
from ....models.card import Accuracy
from ....spectra.formats.files import read_spectra
from ....spectra.grader import Grade, Grader
from ....spectra.preparation import Preparation
from ...faults import ConflictError, NotFoundError
from ..access import Permission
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

    @classmethod
    def of(cls, grader: Grader) -> "SpectraModel":
        fields = ("kind", "classes", "preparation", "accuracy")
        return cls(id=grader.id, name=grader.name, **{name: getattr(grader.card, name) for name in fields})


class Grades(BaseModel):
    model: SpectraModel
    grades: list[Grade]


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
    return [SpectraModel.of(grader) for grader in request.app.state.spectra_service.graders]


@router.post("/classify")
@needs(Permission.WATCH, upload=True)
async def grade_spectra(
    request: Request,
    model: Annotated[str | None, Query(description="By name; the default is the first.")] = None,
    explain: Annotated[bool, Query(description="Add CLARA's class activation.")] = False,
    transmittance: Annotated[
        bool, Query(description="A table holds transmittance, and does not say so.")
    ] = False,
) -> Grades:
    """Grade the spectra in one instrument file or table, which may hold 10,000."""
    spectra_service: SpectraService = request.app.state.spectra_service
    grader = spectra_service.get(model)

    def grade(upload: Upload) -> Grades:
        spectra = read_spectra(upload, transmittance=transmittance)
        if len(spectra) > MAX_SPECTRA:
            raise InputError(f"{upload}: holds {len(spectra):,} spectra; the limit is {MAX_SPECTRA:,}")
        return Grades(
            model=SpectraModel.of(grader), grades=grader.grades(grader.assess(spectra), explain=explain)
        )

    async with spectra_service.uploads.received(request) as upload:
        return await asyncio.wrap_future(spectra_service.thread.submit(grade, upload))
