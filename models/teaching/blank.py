"""Teaching with no trained model: the classes come from the points, and the statistics from the picture."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import count

import numpy as np

from ...camera.cube import Cube
from ...core.errors import InputError
from ...core.tissue import (
    BLOOD,
    BRAIN_CLASSES,
    Role,
    Roles,
    brain_roles,
    canonical_name,
    find_label,
    label_names,
    with_role,
)
from ..card import BLANK, ModelCard, Provenance
from ..engines.linear import Linear
from ..maps import novelty
from ..maps.blur import local_mean
from ..maps.healthy_similarity import whitening
from ..model import Model
from ..onnx_file import serialise
from ..rules import Rules, TeachingPoint, TissueStatistics

_FROM_POINTS = "from-points"
_SAMPLE = 8000
_SIGMA = 3.0
_CALM_SHARE = 0.9  # Of the pixels. The others lie on a border between tissues.
_FAMILIAR = 12.0  # Times the median pixel's distance from its surroundings.
# Fixed, so that the blank model of one sensor keeps its identity, and a case can be resumed with it.
_PROVENANCE = Provenance(software="cortimap", created=datetime.fromtimestamp(0, UTC))


def blank_model(bands: int, wavelengths: np.ndarray | None, *, simulated: bool = False) -> Model:
    """A model that decides nothing until it is taught. It suggests the brain's tissues, and takes any others."""
    classes = {label: name for label, name in BRAIN_CLASSES.items() if label != BLOOD}
    nothing_is_familiar = novelty.describe(np.eye(bands), np.zeros((1, bands))).model_copy(
        update={"limit": -1}
    )
    card = ModelCard(
        kind=BLANK,
        classes=classes,
        roles=brain_roles(classes),
        bands=bands,
        wavelengths_nm=None if wavelengths is None else wavelengths.tolist(),
        provenance=_PROVENANCE.model_copy(update={"simulated": simulated}),
        rules=Rules(
            novelty=nothing_is_familiar, withheld=dict.fromkeys(classes, "there is no trained model")
        ),
    )
    return _indifferent(card, BLANK)


def base_for(base: Model, cube: Cube, points: Sequence[TeachingPoint]) -> Model:
    """`base` itself or, for a blank model, one with these points' classes and this picture's statistics."""
    if base.card.kind != BLANK or base.card.tissues:
        return base
    classes, roles = _classes_of(points)
    kind = _FROM_POINTS if len(classes) > 1 else BLANK
    if kind == BLANK:  # A model needs two classes.
        spare = next(label for label in BRAIN_CLASSES if label not in classes)
        classes[spare] = BRAIN_CLASSES[spare]
    mean, residuals = _mean_and_residuals(cube)
    covariance = residuals.T @ residuals / len(residuals) + 1e-9 * np.eye(cube.bands)
    rule = novelty.describe(covariance, np.zeros((1, cube.bands)))
    usual = np.median(novelty.distances(np.ascontiguousarray(residuals.T[None], np.float32), rule))
    # Teaching adds each tissue's centre. The one at zero is near no spectrum.
    rule.limit = _FAMILIAR * max(float(usual), 1)
    statistics = TissueStatistics(
        means={label: mean.tolist() for label in classes},
        spreads={label: np.sqrt(covariance.diagonal()).tolist() for label in classes},
        covariance=covariance.tolist(),
    )
    changes = {"kind": kind, "classes": dict(sorted(classes.items())), "roles": roles, "tissues": statistics}
    return _indifferent(base.card.model_copy(update=changes | {"rules": Rules(novelty=rule)}), base.name)


def withheld_without_training(card: ModelCard) -> dict[int, str]:
    """The classes that points alone give no ground to show, with the reason. A trained model has none."""
    if card.kind == BLANK:
        return dict.fromkeys(card.classes, "without a trained model, two tissues must be taught")
    if card.kind == _FROM_POINTS and not with_role(Role.CRITICAL, card.roles):
        reason = (
            "without a trained model, tumour must be taught too, or another tissue with the role critical"
        )
        return dict.fromkeys(with_role(Role.HARMLESS, card.roles), reason)
    return {}


def _classes_of(points: Sequence[TeachingPoint]) -> tuple[dict[int, str], Roles]:
    """The brain's tissues keep their labels. Others are numbered after them, as they are first taught."""
    classes, stated, spare_labels = {}, {}, count(max(BRAIN_CLASSES) + 1)
    for point in points:
        if not canonical_name(point.tissue) or find_label(point.tissue, label_names({})) is not None:
            raise InputError(f"a tissue cannot be named {point.tissue!r}")
        label = find_label(point.tissue, classes | BRAIN_CLASSES) or next(spare_labels)
        classes.setdefault(label, BRAIN_CLASSES.get(label, " ".join(point.tissue.split())))
        if point.role and stated.setdefault(label, point.role) != point.role:
            raise InputError(f"{classes[label]} is {point.role} at one point, and {stated[label]} at another")
    if not classes:
        raise InputError("there are no points to teach")
    return classes, brain_roles(classes) | stated


def _mean_and_residuals(cube: Cube) -> tuple[np.ndarray, np.ndarray]:
    """The (bands,) mean spectrum, and (pixels, bands) differences from the surroundings, within a tissue."""
    rows, columns = np.nonzero(cube.readable)
    if len(rows) < 2:
        raise InputError("the picture has no reading")
    step = max(1, len(rows) // _SAMPLE) | 1
    spectra, local = (
        values[rows[::step], :, columns[::step]].astype(np.float64)
        for values in (cube.data, local_mean(cube.data, cube.readable.astype(np.float32), _SIGMA))
    )
    residuals = spectra - local
    lengths = np.square(residuals @ whitening(residuals.T @ residuals).T).sum(axis=1)
    return spectra.mean(axis=0), residuals[lengths <= np.quantile(lengths, _CALM_SHARE)]


def _indifferent(card: ModelCard, name: str) -> Model:
    engine = Linear.indifferent(card.bands, len(card.classes))
    return Model(serialise(engine.graph(), card), name, engine=engine)
