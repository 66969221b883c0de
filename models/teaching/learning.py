"""Learning this patient from a few points of known tissue.

Each point starts a Gaussian component at the mean of the alike pixels around it. The components share one
covariance, at first the training patients'. A few rounds of self-training on the picture then nudge the
means and learn this patient's covariance. A shared covariance makes the result a linear model. It knows
spectra only, never position, so it follows tissue that moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...camera.cube import Cube
from ...camera.sensor import Sensor
from ...core.errors import InputError
from ...core.kernels.parallel import kernel
from ...core.tissue import Role, is_vessel, label_of, unstated_roles, with_role
from ..card import ModelCard, Provenance
from ..engines.blend import Blend, blend_graph
from ..engines.linear import Linear
from ..maps import healthy_similarity, novelty, taught_picture
from ..maps.blur import local_mean_at
from ..maps.mapping import merged_vessels
from ..maps.mixing import plane_of, product
from ..maps.smoothing import SIGMA
from ..model import Model
from ..onnx_file import serialise
from ..rules import EVEN_ODDS, Rules, TaughtSensor, TeachingPoint, TissueStatistics
from .blank import base_for, withheld_without_training

MAX_POINTS = 60

_HARMLESS_ODDS = 1.5
_CRITICAL_ODDS = 1.15
_RADIUS = 4
_ALIKE = 6.0  # Times the usual squared distance between neighbours.
_NOISE_SIGMA = 2.0
_ROUNDS = 4
_SURE, _SURE_VESSEL = 0.6, 0.9
_OWN_COVARIANCE = 0.8
_SAMPLE = 8000
_PICTURE_WEIGHT = 100  # The picture moves a mean as much as this many pixels at its point would, and no more.
_VESSEL_PRIOR = 0.4  # Against 1 for other tissues: vessels cover little of a picture.
_REGIONAL_WEIGHT = 5.0  # Smoothing removes noise, but not how a tissue varies from place to place.
_SURPLUS_DISCOUNT = 0.15
_SHARPNESS = 2.5  # The map averages over neighbours, which a single pixel's odds do not allow for.


@dataclass(frozen=True, eq=False)
class Lesson:
    """One point, with the spectra that it stands for: none if it lies on a pixel with no reading."""

    point: TeachingPoint
    spectra: np.ndarray  # (pixels, bands)
    places: np.ndarray  # (pixels, 2): the row and column of each.


@kernel
def _values_at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    result = np.empty((len(places), values.shape[1]))
    for place in range(len(places)):
        for channel in range(values.shape[1]):
            result[place, channel] = values[places[place, 0], channel, places[place, 1]]
    return result


class Picture:
    """A cube with what teaching needs to know about it. Samples are (pixels, bands)."""

    def __init__(self, cube: Cube, usable: np.ndarray | None = None) -> None:
        self.cube, self.usable = cube, cube.readable if usable is None else usable
        found = np.flatnonzero(self.usable)
        self.places = np.column_stack(np.divmod(found[:: max(1, len(found) // _SAMPLE) | 1], cube.shape[1]))
        self.weights = self.usable.astype(np.float32)
        self.spectra = self.sample(cube.data)

    def sample(self, values: np.ndarray) -> np.ndarray:
        """(pixels, channels) float64 at the sampled places, from (rows, channels, columns)."""
        return _values_at(values, self.places)

    @cached_property
    def local(self) -> np.ndarray:
        """The local mean spectrum at each sampled place."""
        return local_mean_at(self.cube.data, self.weights, _NOISE_SIGMA, self.places)

    def lessons(self, points: Sequence[TeachingPoint], metric: np.ndarray) -> list[Lesson]:
        """`metric` whitens spectra. Taking alike pixels only keeps a point on a thin vessel pure."""
        local = local_mean_at(self.cube.data, self.weights, _NOISE_SIGMA, self.places[::4].copy())
        usual = 2 * np.median(_lengths((self.spectra[::4] - local) @ metric.T)) if len(local) else 0
        return [self._lesson(point, metric, _ALIKE * usual) for point in points]

    def _lesson(self, point: TeachingPoint, metric: np.ndarray, limit: float) -> Lesson:
        (rows, columns), row, column = self.cube.shape, point.row, point.column
        centre = self.cube.spectrum_at(row, column)
        if np.isnan(centre[0]):
            warning = "has no reading (glare or shadow), and was not used"
            marked = point.model_copy(update={"warning": warning})
            return Lesson(marked, np.empty((0, len(centre))), np.empty((0, 2), int))
        y, x = np.mgrid[
            max(row - _RADIUS, 0) : min(row + _RADIUS + 1, rows),
            max(column - _RADIUS, 0) : min(column + _RADIUS + 1, columns),
        ]
        near = np.hypot(y - row, x - column) <= _RADIUS
        around = self.cube.spectra[y[near], x[near]].astype(np.float64)
        alike = _lengths((around - centre) @ metric.T) <= limit
        return Lesson(point, around[alike], np.column_stack([y[near], x[near]])[alike])


def lessons_from(base: Model, cube: Cube, points: Sequence[TeachingPoint]) -> list[Lesson]:
    """One lesson for each point on this cube. Raises InputError for a point outside it or of no known tissue."""
    base = base_for(base, cube, points)
    picture, metric = Picture(cube), healthy_similarity.whitening(np.array(statistics_of(base).covariance))
    classes = base.card.classes
    named = [
        point.model_copy(update={"tissue": classes[label_of(point.tissue, classes)]}) for point in points
    ]
    return picture.lessons(named, metric)


def teach(base: Model, cube: Cube, lessons: Sequence[Lesson], *, sensor: Sensor | None = None) -> Model:
    """A new model for the patient in `cube`; `base` is untouched. Lessons may come from earlier frames.

    The model decides nothing on a picture unlike `cube`, and refuses any `sensor` but the one that took it.
    """
    used = [lesson for lesson in lessons if len(lesson.spectra)]
    if not used:
        raise InputError("no point lies on a pixel with a reading; point beside the glare")
    if len(lessons) > MAX_POINTS:
        raise InputError(f"there are {len(lessons)} points; the limit is {MAX_POINTS}")
    base = base_for(base, cube, [lesson.point for lesson in used])
    card, statistics = base.card, statistics_of(base)
    labels = [label_of(lesson.point.tissue, card.classes) for lesson in used]
    taught = np.searchsorted(card.labels, labels)
    untaught = [channel for channel in range(len(card.classes)) if channel not in taught]

    familiar = card.rules.novelty
    if familiar:
        tissues = [
            np.vstack([used[n].spectra for n in np.flatnonzero(taught == c)]).mean(axis=0)
            for c in set(taught)
        ]
        familiar = familiar.model_copy(update={"centres": familiar.centres + np.array(tissues).tolist()})
    usable = novelty.distances(cube.data, familiar) <= familiar.limit if familiar else cube.readable
    if not usable.any():
        raise InputError("nothing in the picture is like a trained or taught tissue")
    picture = Picture(cube, usable)
    mixture = _self_train(card, picture, used, np.array([*taught, *untaught]), statistics)

    owners = np.concatenate([taught, np.full(len(untaught), len(card.classes))])
    head = Linear(mixture.weights, mixture.biases, np.eye(len(card.classes) + bool(untaught))[:, owners])
    rules = _taught_rules(card, statistics, picture, used, labels)
    rules.novelty, rules.taught_sensor = familiar, sensor and TaughtSensor.of(sensor)
    points = _with_contradictions(lessons, statistics)
    changes = {"base_model": base.id, "points": points, "created": Provenance().created}
    # The base's accuracy says nothing about the taught model.
    card = card.model_copy(
        update={"rules": rules, "accuracy": None, "provenance": card.provenance.model_copy(update=changes)}
    )
    graph, engine = (
        (blend_graph(base.graph(), head), Blend(base.engine, head)) if untaught else (head.graph(), head)
    )
    return Model(serialise(graph, card), base.name, engine=engine)


def _taught_rules(
    card: ModelCard,
    statistics: TissueStatistics,
    picture: Picture,
    lessons: Sequence[Lesson],
    labels: Sequence[int],
) -> Rules:
    """A taught class is shown on the word of whoever taught it. The others keep the base model's evidence."""
    base, taught = card.rules, set(labels)
    harmless = taught.intersection(with_role(Role.HARMLESS, card.roles))
    critical = with_role(Role.CRITICAL, card.roles)
    withheld, similarity = {label: why for label, why in base.withheld.items() if label not in taught}, None
    if (reason := unstated_roles(card.classes, card.roles)) and taught != set(card.classes):
        withheld = dict.fromkeys(card.classes, f"teach every class, because {reason}")
    elif harmless and not (critical and taught.issuperset(critical)):
        if statistics.healthy_similarity_limit is None:
            reason = "training did not show how near it comes to what must not be missed; teach that too"
            withheld |= dict.fromkeys(harmless, reason)
        else:
            seeds = [
                one.spectra.mean(axis=0)
                for one, label in zip(lessons, labels, strict=True)
                if label in harmless
            ]
            similarity = healthy_similarity.describe(
                picture.spectra, picture.local, np.mean(seeds, axis=0), statistics.healthy_similarity_limit
            )
    withheld |= withheld_without_training(card)
    by_role = {Role.HARMLESS: _HARMLESS_ODDS, Role.CRITICAL: _CRITICAL_ODDS, Role.OTHER: EVEN_ODDS}
    odds = base.minimum_odds | {label: by_role[card.roles.get(label, Role.HARMLESS)] for label in taught}
    return Rules(
        minimum_odds={label: odds[label] for label in sorted(odds) if label not in withheld},
        merged_blood_odds=EVEN_ODDS if taught.intersection(merged_vessels(card)) else base.merged_blood_odds,
        withheld=withheld,
        untested=[label for label in base.untested if label not in taught],
        healthy_similarity=similarity,
        taught_picture=taught_picture.describe(
            picture.cube.data, picture.weights, np.array(statistics.covariance)
        ),
    )


def statistics_of(base: Model) -> TissueStatistics:
    """The training tissues' statistics, which teaching starts from. Raises InputError if it cannot be taught."""
    if base.taught:
        raise InputError(f"{base.name}: is taught already; teach its base model with all the points")
    if base.card.tissues is None:
        raise InputError(f"{base.name}: holds no tissue statistics, which teaching starts from")
    return base.card.tissues


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...b,...b->...", vectors, vectors)


def _log_priors(card: ModelCard, owners: np.ndarray, thin: np.ndarray) -> np.ndarray:
    """(components,) from each one's channel. A tissue's points share its prior, so more of them do not sway it."""
    labels = card.labels[owners].tolist()
    counts = np.bincount(owners)[owners]
    harmless, critical = (
        np.isin(labels, with_role(role, card.roles)) for role in (Role.HARMLESS, Role.CRITICAL)
    )
    # Many points also cover more kinds of spectra, among them some of the critical tissue's.
    surplus = np.maximum(counts / max(critical.sum(), 1), 1) ** (_SURPLUS_DISCOUNT * harmless)
    return np.log(np.where(thin, _VESSEL_PRIOR, 1) / counts / surplus)


def _mixture(
    means: np.ndarray, covariance: np.ndarray, log_priors: np.ndarray, sharpness: float = 1
) -> Linear:
    """Scores are taken about the middle, to keep the weights small."""
    metric, middle = healthy_similarity.whitening(covariance / sharpness), means.mean(axis=0)
    whitened = (means - middle) @ metric.T
    weights = whitened @ metric
    return Linear(weights, log_priors - weights @ middle - _lengths(whitened) / 2, np.eye(len(means)))


def _self_train(
    card: ModelCard,
    picture: Picture,
    lessons: Sequence[Lesson],
    owners: np.ndarray,
    statistics: TissueStatistics,
) -> Linear:
    """One component per lesson, then one per untaught tissue. `owners` holds each one's channel."""
    thin = np.array([is_vessel(card.classes[label]) for label in card.labels[owners].tolist()])
    log_priors, same_tissue = _log_priors(card, owners, thin), (owners[:, None] == owners).astype(np.float64)
    untaught = [statistics.means[label] for label in card.labels[owners[len(lessons) :]]]
    means = starts = np.array([*(lesson.spectra.mean(axis=0) for lesson in lessons), *untaught])
    seeds = np.vstack([lesson.spectra for lesson in lessons])
    seed_counts = np.array([len(lesson.spectra) for lesson in lessons] + [0] * len(untaught))
    at_stake = np.array([card.roles.get(label) != Role.OTHER for label in card.labels[owners].tolist()])
    prior = covariance = np.array(statistics.covariance)
    metric, data, weights = healthy_similarity.whitening(prior), picture.cube.data, picture.weights
    for _ in range(_ROUNDS):
        shares = _mixture(means, covariance, log_priors).probabilities(data)
        cortex = product(plane_of(shares, at_stake.astype(np.float32)), weights)
        unsmoothed, shares = picture.sample(shares), local_mean_at(shares, weights, SIGMA, picture.places)
        # Smoothing would hand thin vessels to the cortex, which would then learn to cover them.
        shares = np.where((unsmoothed @ thin > _SURE_VESSEL)[:, None], unsmoothed, shares)
        certain = shares @ same_tissue > _SURE
        components = (shares * certain).argmax(axis=1)
        sure = np.flatnonzero(certain[np.arange(len(certain)), components])
        spectra, components = picture.spectra[sure], components[sure]
        counts = np.bincount(components, minlength=len(means)) + 1
        sums = np.eye(len(means))[components].T @ spectra
        found = (sums + means) / counts[:, None]
        pull = np.minimum(counts, _PICTURE_WEIGHT)
        means = starts + (pull / (pull + seed_counts))[:, None] * (found - starts)
        residuals = spectra - found[components], seeds - means.repeat(seed_counts, axis=0)
        own = (sum(one.T @ one for one in residuals) + len(prior) * prior) / (
            len(spectra) + len(seeds) + len(prior)
        )
        level = np.trace(metric @ own @ metric.T) / len(prior)
        tissue_means = (same_tissue * counts) @ found / (same_tissue @ counts)[:, None]
        cortical = at_stake[components]
        offsets = local_mean_at(data, cortex, _NOISE_SIGMA, picture.places[sure[cortical]])
        offsets -= tissue_means[components[cortical]]
        offsets[np.isnan(offsets[:, 0])] = 0
        regional = offsets.T @ offsets / (len(offsets) + 1)
        covariance = (
            _OWN_COVARIANCE * own + (1 - _OWN_COVARIANCE) * level * prior + _REGIONAL_WEIGHT * regional
        )
    return _mixture(means, covariance, log_priors, _SHARPNESS)


def _with_contradictions(lessons: Sequence[Lesson], statistics: TissueStatistics) -> list[TeachingPoint]:
    """Mark a point that is nearer to another tissue's point than its own noise, or than to its fellows."""
    points = [lesson.point for lesson in lessons]
    used = [number for number, lesson in enumerate(lessons) if len(lesson.spectra)]
    metric = healthy_similarity.whitening(np.array(statistics.covariance))
    whitened = [lessons[number].spectra @ metric.T for number in used]
    means, counts = np.array([w.mean(axis=0) for w in whitened]), np.array([len(w) for w in whitened])
    noise = sum(_lengths(w - w.mean(axis=0)).sum() for w in whitened) / max(counts.sum() - len(used), 1)
    gaps = _lengths(means[:, None] - means) + np.diag(np.full(len(used), np.inf))
    tissues = np.array([points[number].tissue for number in used])
    for place, number in enumerate(used):
        fellows, others = (
            np.where(same, gaps[place], np.inf)
            for same in (tissues == tissues[place], tissues != tissues[place])
        )
        rival = int(others.argmin())
        same_spectrum = (
            others[rival] <= 1.5 * noise * (1 / counts[place] + 1 / counts[rival])
            and min(counts[place], counts[rival]) >= 8
        )
        if same_spectrum or others[rival] == 0 or 2 * others[rival] < fellows.min() < np.inf:
            other = points[used[rival]]
            warning = (
                f"looks like the {other.tissue} point at ({other.row}, {other.column}); one may be wrong"
            )
            points[number] = points[number].model_copy(update={"warning": warning})
    return points
