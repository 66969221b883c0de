"""Cross-validation of spectra models. Each fold's model is written out and run as the product runs it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ....core.errors import InputError
from ....core.tissue import UNDECIDED
from ....spectra.choices import SpectraProtocol
from ....spectra.grader import Grader
from ....spectra.spectrum import CIRCUMSTANCES
from ...datasets.folds import group_folds
from ...parallel import run_folds
from ..recipe import FOLDS, REPEATS, TORCH_KINDS, SpectraRecipe
from ..samples import Samples
from ..train import train

_REPORTED_STEPS = {"despike", "align", "suppress_air", "baseline", "derivative", "scaling"}


class Split(NamedTuple):
    repeat: int
    test: np.ndarray  # Rows.
    idle: np.ndarray = np.empty(0, int)  # Rows that are neither tested nor trained on. All others train.


class SplitResult(NamedTuple):
    """What one split's model says about its test rows."""

    split: Split
    probabilities: np.ndarray  # One column per class of the data; zeros if the model could not run.
    shown: np.ndarray
    plain: np.ndarray  # Also for spectra that are saturated or unlike the training data.
    second_stage: list[int]
    settings: dict[str, Any]
    explanations: Mapping[int, np.ndarray] = {}  # By label: (points,) support for the rightly graded spectra.


@dataclass(frozen=True)
class ValidationPlan:
    protocol: SpectraProtocol = SpectraProtocol.UNSEEN_SUBJECT
    folds: int = FOLDS
    repeats: int = REPEATS
    seed: int = 0

    @property
    def leak(self) -> str | None:
        """A sentence on how this protocol leaks, or None if it does not."""
        leaks = self.protocol == SpectraProtocol.RANDOM
        return "Spectra of one subject can be in both the training and the test data." if leaks else None

    def splits(self, samples: Samples) -> Iterator[Split]:
        """Yield the test rows of each fold of each repeat."""
        by_subject = self.protocol != SpectraProtocol.RANDOM
        if by_subject and not samples.has_subjects:
            raise InputError(
                "the data names no subjects; add a subject column, or use --protocol random, which leaks"
            )
        for label, name in samples.classes.items():
            if by_subject and len(samples.subjects_of(label)) < 2:
                raise InputError(f"the class {name} has one subject; {self.protocol} needs at least two")
        if self.protocol == SpectraProtocol.ONE_PER_CLASS:
            yield from self._one_per_class(samples)
            return
        if (field := self.protocol.removeprefix("unseen-")) in CIRCUMSTANCES:
            yield from self._by_circumstance(samples, field)
            return
        groups = samples.subjects if by_subject else np.arange(len(samples.labels))
        for repeat in range(self.repeats):
            numbers = group_folds(groups, self.folds, self.seed + repeat, samples.labels)
            yield from (Split(repeat, np.flatnonzero(numbers == fold)) for fold in np.unique(numbers))

    def _by_circumstance(self, samples: Samples, field: str) -> Iterator[Split]:
        """Each instrument, site or date is tested by a model that has seen neither it nor the tested subjects."""
        groups = samples.circumstance(field)
        if (groups == "").any():
            raise InputError(
                f"{samples.names[groups == ''][0]}: has no {field}; {self.protocol} needs that column"
            )
        if len(np.unique(groups)) < 2:
            raise InputError(f"the data has one {field}; {self.protocol} needs at least two")
        numbers = group_folds(groups, self.folds, self.seed)
        subject_folds = group_folds(samples.subjects, self.folds, self.seed, samples.labels)
        for number in np.unique(numbers):
            held = numbers == number
            # Subjects who were also measured elsewhere take turns, or none might be left to train on.
            turns = (
                subject_folds
                if np.isin(samples.subjects[held], samples.subjects[~held]).any()
                else 0 * numbers
            )
            for turn in np.unique(turns[held]):
                tested = held & (turns == turn)
                barred = held | np.isin(samples.subjects, samples.subjects[tested])
                if len(left := np.unique(samples.labels[~barred])) < 2:
                    names = ", ".join(samples.classes[label] for label in left) or "nothing"
                    raise InputError(
                        f"label and {field} are confounded: without the {field} {groups[held][0]}, only {names} "
                        "is left to train on"
                    )
                yield Split(0, np.flatnonzero(tested), np.flatnonzero(barred & ~tested))

    def _one_per_class(self, samples: Samples) -> Iterator[Split]:
        """CLARA's split: one subject of each class is tested, with all their spectra."""
        random = np.random.default_rng(self.seed)
        queues = [random.permutation(samples.subjects_of(n)) for n in samples.classes]
        for repeat in range(self.repeats):
            tested = [queue[repeat % len(queue)] for queue in queues]
            yield Split(repeat, np.flatnonzero(np.isin(samples.subjects, tested)))


def cross_validate(
    samples: Samples, recipe: SpectraRecipe, plan: ValidationPlan, scheduler: str | None = None
) -> list[SplitResult]:
    """Return one result per split of `plan`, each from a model trained on all other rows."""
    jobs = [partial(_run_split, samples, recipe, split) for split in plan.splits(samples)]
    return run_folds(jobs, scheduler=scheduler, side_by_side=recipe.kind not in TORCH_KINDS)


def _run_split(samples: Samples, recipe: SpectraRecipe, split: Split) -> SplitResult:
    rows = np.setdiff1d(np.arange(len(samples.labels)), np.union1d(split.test, split.idle))
    return score(samples, train(samples, recipe, rows), split)


def score_model(samples: Samples, grader: Grader) -> tuple[list[SplitResult], str | None]:
    """Return an existing model's one result on all rows, and a sentence if it was trained on these subjects."""
    seen = sorted(set(grader.card.provenance.patients) & set(samples.subjects.tolist()))
    leak = f"{grader.name} was trained on {len(seen)} of these subjects, such as {seen[0]}." if seen else None
    return [score(samples, grader, Split(0, np.arange(len(samples.labels))))], leak


def score(samples: Samples, grader: Grader, split: Split) -> SplitResult:
    """Return the model's labels and (test rows, classes) probabilities, numbered as the data's classes are."""
    card = grader.card
    own = np.full(UNDECIDED + 1, UNDECIDED, np.uint8)  # The data's label for each of the model's.
    own[grader.labels] = [samples.label_of(card.classes[label]) for label in grader.labels]
    assessment = grader.assess(samples.scans_of(split.test))
    if len(assessment.spectra) != len(split.test):
        raise InputError(
            f"{grader.name}: was trained {'with' if card.preparation.median else 'without'} --median"
        )
    probabilities = np.zeros((len(split.test), len(samples.classes)))
    probabilities[:, own[grader.labels] - 1] = np.nan_to_num(assessment.probabilities)
    steps = card.preparation.model_dump(mode="json", include=_REPORTED_STEPS)
    settings = steps | {"stages": card.provenance.settings["stages"]}
    shown, explanations = own[assessment.shown], {}
    for label in samples.classes:
        if right := np.flatnonzero((shown == label) & (samples.labels[split.test] == label)).tolist():
            support = grader.explain(assessment, right)
            explanations[label] = np.interp(
                samples.resampling.wavenumbers, card.preparation.wavenumbers, support, 0, 0
            )
    second_stage = own[card.second_stage].tolist()
    return SplitResult(
        split, probabilities, shown, own[assessment.plain], second_stage, settings, explanations
    )
