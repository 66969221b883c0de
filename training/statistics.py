"""What a model remembers about its training tissue: for the novelty rule, teaching and the console."""

from collections import defaultdict

import numpy as np

from ..core.tissue import Role, with_role
from ..models.maps import healthy_similarity, novelty
from ..models.rules import NoveltyRule, TeachingPoint, TissueStatistics
from ..models.teaching.learning import Picture
from .datasets.cohort import Cohort, Labelled

_SIMILARITY_CAPTURES = 12
_SIMILARITY_DRAWS = 8
_SIMILARITY_POINTS = 3
_CRITICAL_ADMITTED = 0.05


def tissue_statistics(cohort: Cohort) -> tuple[TissueStatistics, NoveltyRule]:
    """The tissues' statistics, and a novelty rule without its limit. Each capture weighs the same."""
    means, variances, covariances, parts = defaultdict(list), defaultdict(list), [], []
    for capture in cohort.captures:
        labelled = capture.load()
        spectra, truth = labelled.spectra.astype(np.float64), labelled.truth
        for label in np.unique(truth).tolist():
            own = spectra[truth == label]
            means[label].append(own.mean(axis=0))
            variances[label].append(own.var(axis=0))
            spectra[truth == label] -= means[label][-1]
            parts.append((label, means[label][-1], len(own) / len(truth)))
        covariances.append(spectra.T @ spectra / len(spectra))
    centres = {label: np.mean(means[label], axis=0) for label in sorted(means)}
    within = np.mean(covariances, axis=0) + 1e-9 * np.eye(cohort.bands)
    between = sum(
        share * np.outer(mean - centres[label], mean - centres[label]) for label, mean, share in parts
    )
    statistics = TissueStatistics(
        means={label: centre.tolist() for label, centre in centres.items()},
        spreads={
            label: np.sqrt(np.mean(variances[label], 0) + np.var(means[label], 0)).tolist()
            for label in centres
        },
        covariance=within.tolist(),
    )
    return statistics, novelty.describe(
        within + between / len(cohort.captures), np.array(list(centres.values()))
    )


def healthy_similarity_limit(cohort: Cohort, statistics: TissueStatistics, seed: int) -> float | None:
    """The least squared distance at which critical tissue lay from points on its capture's harmless tissue.

    None if no capture has both.
    """
    harmless, critical = (with_role(role, cohort.roles) for role in (Role.HARMLESS, Role.CRITICAL))
    if not cohort.spatial:
        return None
    random, metric = (
        np.random.default_rng(seed),
        healthy_similarity.whitening(np.array(statistics.covariance)),
    )
    usable = [
        c
        for c in cohort.captures
        if c.counts is not None and c.counts[harmless].any() and c.counts[critical].any()
    ]
    chosen = random.permutation(len(usable))[:_SIMILARITY_CAPTURES]
    limits = [
        _nearest_critical(usable[number].load(), harmless, critical, metric, random) for number in chosen
    ]
    return min(limits, default=None)


def _nearest_critical(
    labelled: Labelled,
    harmless: list[int],
    critical: list[int],
    metric: np.ndarray,
    random: np.random.Generator,
) -> float:
    picture, cortex = Picture(labelled.cube), np.isin(labelled.labels, harmless + critical).astype(np.float32)
    places, found = np.argwhere(np.isin(labelled.labels, harmless)), []
    for _ in range(_SIMILARITY_DRAWS):
        points = [
            TeachingPoint(row=y, column=x, tissue="healthy")
            for y, x in random.choice(places, _SIMILARITY_POINTS)
        ]
        centre = np.mean([lesson.spectra.mean(axis=0) for lesson in picture.lessons(points, metric)], axis=0)
        rule = healthy_similarity.describe(picture.spectra, picture.local, centre, 0)
        found.append(
            healthy_similarity.distances(labelled.cube.data, cortex, rule)[np.isin(labelled.labels, critical)]
        )
    return float(np.nanquantile(found, _CRITICAL_ADMITTED))
