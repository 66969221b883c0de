"""The one way from spectra to grades. The command, the service and evaluation all come through `assess`."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

from ..core.errors import InputError, reading
from ..core.files import content_id, read_limited
from ..core.tissue import UNDECIDED
from ..models.engines.runtime import open_session
from ..models.maps import novelty
from ..models.onnx_file import MAX_MODEL_BYTES, OUTPUT, SPECTRUM, parse
from ..models.rules import NoveltyRule
from .card import ACTIVATION, FORMAT_VERSION, IMAGE, SpectraCard
from .explanation import activation_profile, first_stage, support_by_wavenumber
from .preparation import shapes_of
from .spectrum import Spectrum
from .wavelet import network_input

NOVEL = "it is unlike the training data"


class Grade(BaseModel):
    name: str
    grade: str | None
    reason: str | None = Field(description="Why there is no grade.")
    probabilities: dict[str, float] | None
    activation: list[float] | None = Field(
        default=None,
        description="From 0 to 1 at each of the model's wavenumbers: how strongly it spoke for the grade.",
    )
    position: tuple[float, float] | None = Field(default=None, description="In a map: x and y.")


class Assessment(NamedTuple):
    """One row per spectrum, or per sample if the model joins replicates."""

    spectra: list[Spectrum]
    corrected: np.ndarray  # (spectra, points), before derivative and scaling.
    probabilities: np.ndarray  # Even where there is no grade; NaN if the model could not run.
    plain: np.ndarray  # The label that the probabilities give.
    reasons: list[str | None]
    activations: dict[int, np.ndarray]  # By row, where CLARA's second stage decided.

    @property
    def shown(self) -> np.ndarray:
        """The (spectra,) labels, with UNDECIDED where there is a reason to give no grade."""
        return np.where([bool(reason) for reason in self.reasons], np.uint8(UNDECIDED), self.plain)


class Grader:
    """A spectra model, opened and ready to run."""

    def __init__(self, content: bytes, name: str, *, threads: int | None = None) -> None:
        self.content, self.name, self.id = content, name, content_id(content)
        _, self.card = parse(content, SpectraCard, FORMAT_VERSION, SPECTRUM)
        self.labels = np.array(sorted(self.card.classes), np.uint8)
        self._session = open_session(content, threads=threads)
        # Compiles the kernels, and shows that the graph fits its metadata.
        centre = np.array(self.card.novelty.centres[:1], np.float32)
        novelty_distances(centre, self.card.novelty)
        if (found := self._run(centre)[0].shape) != (1, len(self.labels)):
            raise InputError(f"its graph gives {found[1:]} classes; its metadata lists {len(self.labels)}")

    @classmethod
    def load(cls, path: Path, *, threads: int | None = None) -> Self:
        """Return the model in an ONNX file, named after the file's stem."""
        with reading(path, "ONNX model"):
            return cls(read_limited(path, MAX_MODEL_BYTES), path.stem, threads=threads)

    def assess(self, spectra: Sequence[Spectrum]) -> Assessment:
        """Return the (spectra, classes) probabilities and labels, and the reasons to withhold a grade."""
        card, preparation = self.card, self.card.preparation
        spectra, (resampled, flags) = preparation.resample(spectra)
        values = preparation.finished(corrected := preparation.corrected(resampled))
        within_limit = novelty_distances(shapes_of(corrected), card.novelty) <= card.novelty.limit
        probabilities, maps = np.full((len(values), len(self.labels)), np.nan), {}
        known = np.flatnonzero(np.isfinite(values).all(axis=1))
        size = 1 if card.wavelet else 1024
        for start in range(0, len(known), size):
            rows = known[start : start + size]
            probabilities[rows], *more = self._run(values[rows])
            maps |= {int(rows[0]): planes[0] for planes in more}
        plain = decide(probabilities, self.labels, card.second_stage)
        reasons = [
            flag or (None if typical and label != UNDECIDED else NOVEL)
            for flag, typical, label in zip(flags, within_limit, plain, strict=True)
        ]
        activations = {
            row: activation_profile(
                planes, sorted(card.second_stage).index(int(plain[row])), preparation.points
            )
            for row, planes in maps.items()
            if plain[row] in card.second_stage and not reasons[row]
        }
        return Assessment(spectra, corrected, probabilities, plain, reasons, activations)

    def grades(self, assessment: Assessment, *, explain: bool = False) -> list[Grade]:
        """Return one grade per row of `assessment`. With `explain`, each says which wavenumbers spoke for it."""
        names = [self.card.classes[label] for label in self.labels]
        return [
            Grade(
                name=spectrum.name,
                grade=None if reason else self.card.classes[assessment.plain[row]],
                reason=reason,
                probabilities=None
                if reason
                else dict(zip(names, assessment.probabilities[row], strict=True)),
                activation=self.explain(assessment, [row]).tolist() if explain and not reason else None,
                position=spectrum.position,
            )
            for row, (spectrum, reason) in enumerate(zip(assessment.spectra, assessment.reasons, strict=True))
        ]

    def explain(self, assessment: Assessment, rows: Sequence[int]) -> np.ndarray:
        """Return how strongly each wavenumber spoke for the grade that `rows` share: (points,), from 0 to 1."""
        if rows[0] in assessment.activations:
            support = np.mean([assessment.activations[row] for row in rows], axis=0)
        else:
            target = int(self.labels.searchsorted(assessment.plain[rows[0]]))
            rivals = np.delete(self.card.novelty.centres, target, axis=0).mean(axis=0)
            support = support_by_wavenumber(
                assessment.corrected[list(rows)],
                rivals,
                lambda blends: self._without_image(self.card.preparation.finished(blends)),
                target,
            )
        return support / max(support.max(), 1e-12)

    @cached_property
    def _without_image(self) -> Callable[[np.ndarray], np.ndarray]:
        """From (spectra, points) to probabilities. Of CLARA it runs the first stage, which needs no picture."""
        session = open_session(first_stage(self.content), threads=1) if self.card.wavelet else self._session
        return lambda values: session.run([OUTPUT], {SPECTRUM: values})[0]

    def _run(self, values: np.ndarray) -> list[np.ndarray]:
        if not (wavelet := self.card.wavelet):
            return self._session.run([OUTPUT], {SPECTRUM: values})
        image = network_input(wavelet.image(values[0]))[None]
        return self._session.run([OUTPUT, ACTIVATION], {SPECTRUM: values, IMAGE: image})


def novelty_distances(shapes: np.ndarray, rule: NoveltyRule) -> np.ndarray:
    """Return the (spectra,) distances of (spectra, points) from the training data, on the scale of `rule.limit`."""
    return novelty.distances(np.ascontiguousarray(shapes.T[None]), rule)[0]


def decide(probabilities: np.ndarray, labels: np.ndarray, second_stage: Sequence[int]) -> np.ndarray:
    """Return the (spectra,) likeliest labels of (spectra, classes) probabilities; UNDECIDED for a row with NaN.

    In a cascade the first stage chooses before the second does, as in the paper.
    """
    pooled = np.isin(labels, second_stage)
    first = np.where(pooled, probabilities[:, pooled].sum(axis=1, keepdims=True), probabilities)
    chosen = np.where(first == first.max(axis=1, keepdims=True), probabilities, -1).argmax(axis=1)
    return np.where(np.isfinite(probabilities).all(axis=1), labels[chosen], np.uint8(UNDECIDED))
