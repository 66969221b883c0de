"""An ONNX model that was made elsewhere, given the card and the rules of one of ours."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from ..core.choices import BandAxis
from ..core.errors import InputError, naming, reading
from ..core.tissue import label_of
from ..models.card import Provenance
from ..models.model import Model
from .datasets.cohort import Cohort, patient_key
from .foreign.convert import converted, probabilities_of, trial_picture
from .foreign.graph import ForeignGraph
from .foreign.layouts import layout_of
from .held_out import HeldOutModel
from .pixel_models import pixel_table
from .statistics import tissue_statistics
from .train import described, with_rules

_PIXELS = 4000
_CONVINCING, _CLEARLY_BETTER = 0.6, 0.15  # In mean sensitivity.


def import_model(
    source: Path | onnx.ModelProto,
    cohort: Cohort,
    *,
    trained_on: Sequence[str] = (),
    outputs: Sequence[str] | None = None,
    band_axis: BandAxis | None = None,
    logits: bool = False,
) -> Model:
    """The model, with the cohort's classes and statistics. Only patients outside `trained_on` give evidence."""
    trained = _trained_patients(trained_on, cohort)
    name = source.stem if isinstance(source, Path) else "imported"
    with reading(source if isinstance(source, Path) else name, "ONNX model"):
        foreign = ForeignGraph.of(onnx.load(source, "protobuf") if isinstance(source, Path) else source)
        layout = layout_of(foreign, cohort.bands, band_axis)
        picture = trial_picture(pixel_table(cohort, _PIXELS, 0)[0])
        shares = probabilities_of(foreign, layout, picture, logits=logits)
        stated = _stated_labels(outputs or foreign.labels, cohort.classes)
        labels = stated or list(cohort.classes)
        if len(labels) != shares.shape[2]:
            raise InputError(
                f"has {shares.shape[2]} outputs, for the classes {', '.join(cohort.names[n] for n in labels)}; "
                "name each output's class with --outputs"
            )
        membership = np.equal.outer(list(cohort.classes), labels).astype(np.float32)
        fitted = converted(foreign, layout, membership, picture, shares @ membership.T, logits=logits)
    simulated = any(capture.simulated for capture in cohort.captures)
    tested = [patient for patient in cohort.patients if trained_on and patient not in trained]
    settings = fitted.settings | {"outputs": [cohort.names[label] for label in labels], "tested_on": tested}
    provenance = Provenance(patients=list(trained_on), simulated=simulated, settings=settings)
    model, novelty = described(fitted, cohort, "imported", provenance, name)
    if not outputs:
        with naming(source if isinstance(source, Path) else name):
            _check_order(model, cohort, labels)
    if not trained_on:
        reason = "it is not known which patients trained the model; import it with --trained-on"
        return with_rules(model, novelty, cohort, [], untested_because=reason)
    seen = [capture for capture in cohort.captures if capture.patient in trained]
    unseen = [capture for capture in cohort.captures if capture.patient not in trained]
    held_out = (
        [HeldOutModel(model, tissue_statistics(cohort.only(seen))[1] if seen else novelty, unseen)]
        if unseen
        else []
    )
    return with_rules(
        model, novelty, cohort, held_out, untested_because="every patient in the data trained the model"
    )


def _trained_patients(given: Sequence[str], cohort: Cohort) -> list[str]:
    """The cohort's patients among those given. One under another spelling would pass for a new patient."""

    def numbers(patient: str) -> list[int]:
        return [int(digits) for digits in re.findall(r"\d+", patient)]

    keys, known = {patient_key(patient) for patient in given}, set(map(patient_key, cohort.patients))
    trained = [patient for patient in cohort.patients if patient_key(patient) in keys]
    for name in (name for name in given if patient_key(name) not in known):
        for patient in (patient for patient in cohort.patients if patient not in trained):
            if numbers(patient) and numbers(name)[: len(numbers(patient))] == numbers(patient):
                raise InputError(
                    f"{name} trained the model and is not in the data, but {patient} is; are they one patient?"
                )
    return trained


def _stated_labels(stated: Sequence[int] | Sequence[str] | None, classes: dict[int, str]) -> list[int] | None:
    """Each output's label. None where the file only counts its outputs, or has codes of its own."""
    if stated and all(isinstance(name, str) for name in stated):
        return [label_of(str(name), classes) for name in stated]
    return [int(label) for label in stated] if stated and set(stated) <= set(classes) else None


def _check_order(model: Model, cohort: Cohort, labels: list[int]) -> None:
    """Refuse outputs that fit the data far better in another order: they could paint tumour as healthy."""
    from scipy.optimize import linear_sum_assignment  # Every training command would wait for this import.

    channels = np.searchsorted(model.card.labels, labels)
    confusion = np.zeros((256, len(labels)))
    for capture in cohort.captures[:: -(-len(cohort.captures) // 4)]:
        cube, truth = capture.load()
        found = model.engine.probabilities(cube.data).swapaxes(1, 2)[truth > 0][:, channels].argmax(axis=1)
        np.add.at(confusion, (truth[truth > 0], found), 1)
    present = confusion[labels].sum(axis=1, keepdims=True)
    shares = confusion[labels] / np.maximum(present, 1)
    rows, columns = linear_sum_assignment(shares, maximize=True)
    best, now = np.array([shares[rows, columns].sum(), shares.trace()]) / max(np.count_nonzero(present), 1)
    if best >= _CONVINCING and best - now >= _CLEARLY_BETTER:
        order = ",".join(cohort.names[labels[row]] for row in columns.argsort())
        raise InputError(f"its outputs fit the data better as {order}; state their order with --outputs")
