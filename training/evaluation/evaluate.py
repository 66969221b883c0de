"""Scoring models under a protocol."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from ...camera.picture import colour_picture
from ...core.choices import CLICKS, Protocol
from ...core.errors import InputError
from ...core.tissue import Roles
from ...models.maps.colours import colour_map, png_bytes
from ...models.model import Model
from ..datasets.cohort import Capture, Cohort, patient_key
from ..datasets.folds import Fold, protocol_folds
from ..metrics import Tally, confidence_intervals, mean_metrics, never_shown, worst_metrics
from ..parallel import run_folds
from ..recipe import Recipe
from ..scoring import both_maps, summed, tally_map
from ..train import train
from .changing import Outcome, outcomes
from .clicks import Scenario, scenarios, taught_models

FORMAT_VERSION = 1
SHOWN, PLAIN = "shown", "plain"


class Score(NamedTuple):
    variant: str  # SHOWN, PLAIN, or a teaching scenario's name.
    patient: str
    draw: int
    tally: Tally


@dataclass
class Result:
    """Of one kind or model, over any number of folds."""

    scores: list[Score] = field(default_factory=list)
    pictures: dict[str, dict[str, bytes]] = field(default_factory=dict)  # PNG files, by capture and caption.
    settings: list[dict[str, Any]] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)  # Of the changing protocol.

    def __add__(self, other: "Result") -> "Result":
        return Result(
            self.scores + other.scores,
            other.pictures | self.pictures,
            self.settings + other.settings,
            self.outcomes + other.outcomes,
        )

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(score.variant for score in self.scores))

    def by_patient(self, variant: str) -> dict[str, list[Tally]]:
        """Each patient's captures and folds add up; draws of clicks stay apart."""
        tallies = defaultdict(list)
        for (patient, _), tally in summed(
            ((s.patient, s.draw), s.tally) for s in self.scores if s.variant == variant
        ).items():
            tallies[patient].append(tally)
        return tallies

    def summary(self, variant: str, bands: int, roles: Roles | None = None) -> dict[str, Any]:
        """A variant's figures, as metrics.json holds them: each patient's, their mean, and the worst."""
        tallies = self.by_patient(variant)
        patients = {
            patient: mean_metrics([tally.metrics(bands=bands, roles=roles) for tally in draws])
            for patient, draws in tallies.items()
        }
        each = list(patients.values())
        return {
            "mean": mean_metrics(each),
            "worst": worst_metrics(each),
            "never_shown": never_shown([tally for draws in tallies.values() for tally in draws]),
            "confidence_intervals": confidence_intervals(each),
            "patients": patients,
        }


@dataclass(frozen=True)
class Evaluation:
    cohort: Cohort
    classes: dict[int, str]
    protocol: Protocol
    roles: Roles
    leaks: list[str]  # A sentence for each way in which a figure may flatter.
    results: dict[str, Result]
    headline: str  # SHOWN or PLAIN.
    clicks: int

    def to_json(self) -> dict[str, Any]:
        """The content of metrics.json. The first kind's headline figures stand at the top, and again under `kinds`."""
        kinds: dict[str, Any] = {
            name: {
                variant: result.summary(variant, self.cohort.bands, self.roles) for variant in result.variants
            }
            | {"folds": result.settings}
            | ({"changes": [one.to_json() for one in result.outcomes]} if result.outcomes else {})
            for name, result in self.results.items()
        }
        first = next(iter(kinds.values()))
        header = {
            "format_version": FORMAT_VERSION,
            "protocol": self.protocol,
            "leak": " ".join(self.leaks) or None,
            "scored": self.headline,
        }
        return header | first[self.headline] | {PLAIN: first[PLAIN], "kinds": kinds}


def evaluate(
    cohort: Cohort,
    subjects: Sequence[Recipe | Model],
    protocol: Protocol,
    *,
    plain: bool = False,
    clicks: int = CLICKS,
    splits: int | None = None,
    seed: int = 0,
    scheduler: str | None = None,
) -> Evaluation:
    """Every subject's scores. A model is scored as it is.

    A recipe is trained afresh in each of the first `splits` folds, in the paper's way under its protocols.
    """
    models = [subject for subject in subjects if isinstance(subject, Model)]
    classes = _all_classes(cohort, models)
    roles = {label: role for model in models for label, role in model.card.roles.items()} | cohort.roles
    if protocol.is_taught and not cohort.spatial:
        raise InputError("clicks need positions, so each pixel table needs its SNAPgt label map")
    results = {}
    for subject in subjects:
        if isinstance(subject, Model):
            name, folds = subject.name, [Fold([], [capture]) for capture in cohort.captures]
        else:
            name, folds = str(subject), protocol_folds(cohort, protocol, seed)[:splits]
        job = partial(
            _score_fold,
            cohort,
            classes,
            subject.content
            if isinstance(subject, Model)
            else replace(subject, best_of_folds=protocol.is_the_papers),
            protocol,
            clicks,
            seed,
        )
        side_by_side = isinstance(subject, Recipe) and not subject.kind.is_network
        result = sum(
            run_folds([partial(job, fold) for fold in folds], scheduler=scheduler, side_by_side=side_by_side),
            Result(),
        )
        if SHOWN not in result.variants:
            raise InputError("no labelled pixel lies far enough from the clicks to be scored")
        results[name if name not in results else f"{name} ({len(results) + 1})"] = result
    return Evaluation(
        cohort,
        classes,
        protocol,
        roles,
        [
            leak
            for name, subject in zip(results, subjects, strict=True)
            for leak in _leaks(cohort, name, subject, protocol)
        ],
        results,
        PLAIN if plain else SHOWN,
        clicks,
    )


def _all_classes(cohort: Cohort, models: Sequence[Model]) -> dict[int, str]:
    classes = cohort.classes
    for model in models:
        for label, name in model.card.classes.items():
            if classes.setdefault(label, name) != name:
                raise InputError(
                    f"{model.name}: its label {label} is {name}; in the data it is {classes[label]}"
                )
    return dict(sorted(classes.items()))


def _leaks(cohort: Cohort, name: str, subject: Recipe | Model, protocol: Protocol) -> Iterator[str]:
    if isinstance(subject, Model):
        trained_on = {patient_key(patient) for patient in subject.card.provenance.patients}
        if not trained_on:
            yield f"{name}: training patients unknown, so they may be scored here."
        if seen := [patient for patient in cohort.patients if patient_key(patient) in trained_on]:
            yield f"{name} was trained on patients who are scored here: {', '.join(seen)}."
        if subject.taught:
            yield f"{name} was taught on a patient who may be scored here."
    elif protocol == Protocol.WITHIN_PATIENT:
        yield f"{name}: each tested pixel has neighbours from the same picture in training."
    elif protocol == Protocol.UNSEEN_CAPTURE and len(cohort.captures) > len(cohort.patients):
        yield f"{name}: some tested captures have another capture of the same patient in training."


def _score_fold(
    cohort: Cohort,
    classes: dict[int, str],
    subject: Recipe | bytes,
    protocol: Protocol,
    clicks: int,
    seed: int,
    fold: Fold,
) -> Result:
    """A model travels as bytes, because a cluster cannot be sent a running one."""
    model = (
        Model(subject, "model")
        if isinstance(subject, bytes)
        else train(cohort.only(fold.training), subject, side_by_side=False)
    )
    odds = {
        model.card.classes[label]: round(value, 2) for label, value in model.card.rules.minimum_odds.items()
    }
    facts = {"tested": [capture.name for capture in fold.test], "minimum_odds": odds}
    result = Result(settings=[facts | model.card.provenance.settings])
    for capture in fold.test:
        result += _score_capture(model, capture, classes, protocol, clicks, seed)
    return result


def _score_capture(
    model: Model, capture: Capture, classes: dict[int, str], protocol: Protocol, clicks: int, seed: int
) -> Result:
    labelled, result = capture.load(), Result()
    runs = [(SHOWN, [(model, labelled.labels)])]
    if protocol == Protocol.CHANGING:
        runs = [(SHOWN, list(islice(taught_models(model, labelled, Scenario(clicks), seed), 1)))]
        for taught, scored in runs[0][1]:
            result.outcomes += outcomes(
                capture.patient, model, labelled, taught.card.provenance.points, scored
            )
    elif protocol == Protocol.TAUGHT:
        main, *others = scenarios(clicks, model.card)
        runs = [
            (name, taught_models(model, labelled, s, seed))
            for name, s in [(SHOWN, main), *((s.name, s) for s in others)]
        ] + [("untaught", runs[0][1])]
    for variant, draws in runs:
        for draw, (scored_model, labels) in enumerate(draws):
            shown, plain = both_maps(scored_model, labelled)
            result.scores.append(Score(variant, capture.patient, draw, tally_map(classes, shown, labels)))
            if variant != SHOWN:
                continue
            result.scores.append(Score(PLAIN, capture.patient, draw, tally_map(classes, plain, labels)))
            if draw == 0 and labelled.cube.spatial:
                pictures = {
                    "Picture": colour_picture(labelled.cube),
                    "Truth": colour_map(labelled.labels, classes),
                    "Shown": shown.picture(),
                    "Plain": colour_map(plain.labels, plain.classes),
                }
                result.pictures[capture.name] = {
                    caption: png_bytes(picture) for caption, picture in pictures.items()
                }
    return result
