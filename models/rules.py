"""The metadata that decides which pixels stay undecided, and what teaching needs."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

Spectrum = list[FiniteFloat]
KEYED_BY_ALIAS = ConfigDict(validate_by_name=True, serialize_by_alias=True)  # An alias is the file's key.


class NoveltyRule(BaseModel):
    """Which spectra are like some trained tissue. See `novelty.distances`."""

    axes: list[Spectrum]
    spreads: list[FiniteFloat]
    other_spread: FiniteFloat
    centres: list[Spectrum] = Field(min_length=1)
    limit: FiniteFloat

    def __hash__(self) -> int:
        """Cheap, for the cache of its folded form. Equality still compares everything."""
        return hash((self.other_spread, len(self.centres)))

    @model_validator(mode="after")
    def _check_axes(self) -> Self:
        if len(self.spreads) != len(self.axes):
            raise ValueError("needs one spread per axis")
        return self


class HealthySimilarityRule(BaseModel):
    """Which places are like the healthy tissue that was pointed at. See `healthy_similarity.distances`."""

    whitening: list[Spectrum]
    centre: Spectrum
    limit: FiniteFloat


class Rules(BaseModel):
    model_config = KEYED_BY_ALIAS

    novelty: Annotated[NoveltyRule | None, Field(alias="familiarity")] = None
    healthy_from: FiniteFloat | None = Field(
        default=None,
        description="The share of healthy in healthy + its rivals from which healthy is shown. Null: never.",
    )
    healthy_similarity: Annotated[HealthySimilarityRule | None, Field(alias="likeness")] = None


class TissueStatistics(BaseModel):
    """Of the training pixels, by label."""

    model_config = KEYED_BY_ALIAS

    means: dict[int, Spectrum]
    spreads: dict[int, Spectrum]
    covariance: list[Spectrum] = Field(description="Within one tissue of one capture.")
    healthy_similarity_limit: Annotated[
        FiniteFloat | None,
        Field(
            alias="likeness_limit",
            description="How near to pointed-at healthy tissue the training patients' tumours came.",
        ),
    ] = None


class TeachingPoint(BaseModel):
    row: int
    column: int
    tissue: str
    frame: int | None = None
    warning: str | None = None
