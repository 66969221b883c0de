"""Scoring the maps that the product would show."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from ..core.tissue import UNLABELLED
from ..models.maps.mapping import DEFAULT, PLAIN, CalibratedModel, TissueMap, finish_map, map_image
from ..models.model import Model
from .datasets.cohort import Labelled
from .metrics import Tally

K = TypeVar("K")


def both_maps(model: Model, labelled: Labelled) -> tuple[TissueMap, TissueMap]:
    """The default map and the plain one, from one run of the graph."""
    plain = map_image(CalibratedModel(model), labelled.cube, PLAIN)
    return finish_map(model, plain.cube, plain.device_array, DEFAULT), plain


def tally_map(classes: dict[int, str], tissue_map: TissueMap, labels: np.ndarray) -> Tally:
    """The map's counts against (rows, columns) true `labels`, of which 0 is not scored."""
    scored = labels != UNLABELLED
    probabilities = dict(
        zip(tissue_map.classes, tissue_map.probabilities.transpose(1, 0, 2)[:, scored], strict=True)
    )
    return Tally.of(classes, labels[scored], tissue_map.labels[scored], probabilities)


def summed(tallies: Iterable[tuple[K, Tally]]) -> dict[K, Tally]:
    """The sum of the tallies under each key."""
    totals: dict[K, Tally] = {}
    for key, tally in tallies:
        totals[key] = totals[key] + tally if key in totals else tally
    return totals
