"""The metadata that decides which pixels stay undecided, and what teaching needs."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from ..camera.sensor import Sensor
from ..core.files import content_id
from ..core.tissue import Role

Spectrum = list[FiniteFloat]
Odds = Annotated[FiniteFloat, Field(ge=1)]
EVEN_ODDS = 1.0  # The likeliest class always has these.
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


class TaughtPicture(BaseModel):
    """What a model was taught on. See `taught_picture.matches`."""

    whitening: list[Spectrum]
    spectra: list[Spectrum] = Field(min_length=1, description="Whitened local means, from all over it.")
    limit: FiniteFloat


class TaughtSensor(BaseModel):
    """The part of a sensor's description that shapes its spectra."""

    name: str
    origin: tuple[int, int]
    matrix: str = Field(description="A digest of its bands and coefficients.")

    @classmethod
    def of(cls, sensor: Sensor) -> Self:
        values = np.concatenate([sensor.pattern, sensor.wavelengths, sensor.matrix.ravel()])
        return cls(name=sensor.name, origin=sensor.origin, matrix=content_id(values.astype("<f4").tobytes()))

    def difference(self, sensor: Sensor) -> str | None:
        """How `sensor` differs from this one, in words, or None."""
        if self.of(sensor).matrix != self.matrix:
            return f"was taught under {self.name}, and {sensor.name} has other bands or another matrix"
        if sensor.origin != self.origin:
            return f"was taught with the mosaic's origin at {self.origin}, not {sensor.origin}"
        return None


class Rules(BaseModel):
    model_config = KEYED_BY_ALIAS

    novelty: Annotated[NoveltyRule | None, Field(alias="familiarity")] = None
    minimum_odds: dict[int, Odds] = Field(
        default={},
        description="By label, the odds against its rival from which a class is shown. Missing: never. "
        "A harmless class's rival is the likeliest critical one; any other's is the second likeliest.",
    )
    merged_blood_odds: Odds | None = Field(default=None, description="The same, for vessels as one class.")
    withheld: dict[int, str] = Field(default={}, description="By label, why a class is never shown.")
    untested: list[int] = Field(default=[], description="Classes that are shown without evidence.")
    healthy_similarity: Annotated[HealthySimilarityRule | None, Field(alias="likeness")] = None
    taught_picture: TaughtPicture | None = None
    taught_sensor: TaughtSensor | None = None


class TissueStatistics(BaseModel):
    """The training pixels' normalised spectra: each label's mean and standard deviation, band by band."""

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
    role: Role | None = Field(default=None, description="Of the tissue. A trained model has its own.")
