"""The metadata that decides which pixels stay undecided, and what teaching needs."""

from typing import Self

from pydantic import BaseModel, Field, FiniteFloat, model_validator

Spectrum = list[FiniteFloat]


class Familiarity(BaseModel):
    """Which spectra are like some trained tissue. See `familiarity.distances`."""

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


class Likeness(BaseModel):
    """Which places are like the healthy tissue that was pointed at. See `likeness.distances`."""

    whitening: list[Spectrum]
    centre: Spectrum
    limit: FiniteFloat


class Rules(BaseModel):
    familiarity: Familiarity | None = None
    healthy_from: FiniteFloat | None = Field(
        default=None,
        description="The share of healthy in healthy + its rivals from which healthy is shown. Null: never.",
    )
    likeness: Likeness | None = None


class TissueStatistics(BaseModel):
    """Of the training pixels, by label."""

    means: dict[int, Spectrum]
    spreads: dict[int, Spectrum]
    covariance: list[Spectrum] = Field(description="Within one tissue of one capture.")
    likeness_limit: FiniteFloat | None = Field(
        default=None, description="How near to pointed-at healthy tissue the training patients' tumours came."
    )


class TeachingPoint(BaseModel):
    row: int
    column: int
    tissue: str
    frame: int | None = None
    warning: str | None = None
