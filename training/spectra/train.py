"""Labelled spectra to a model file."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.extmath import randomized_svd

from ...core.choices import SpectraKind
from ...core.errors import InputError, require_extra
from ...models.card import Provenance
from ...models.maps import novelty
from ...models.onnx_file import OUTPUT, SPECTRUM, GraphWriter, serialise
from ...models.rules import NoveltyRule
from ...spectra.card import ACTIVATION, IMAGE, SpectraCard
from ...spectra.grader import Grader, novelty_distances
from ...spectra.preparation import shapes_of
from ...spectra.wavelet import SIDE
from .classical.auto import choose, fit_chosen
from .classical.estimators import COMPONENTS, fit_classical, principal_components
from .recipe import SELU_KINDS, TORCH_KINDS, SpectraRecipe
from .samples import Samples
from .selu.search import fit_selu
from .training_set import Stage, TrainingSet

_NOVELTY_QUANTILE, _NOVELTY_MARGIN = 0.98, 1.25

Fit = Callable[[TrainingSet], Stage]


def train(samples: Samples, recipe: SpectraRecipe, rows: np.ndarray | None = None) -> Grader:
    """Return a model trained on those of `rows` that are not flagged; by default, on all such rows."""
    rows = samples.usable if rows is None else np.intersect1d(rows, samples.usable)
    preparation, fits = recipe.preparation(samples.resampling), _fits(recipe)
    resampled = np.empty((0, preparation.points))
    if len(rows):  # What the preparation learns, it learns from these rows alone.
        preparation = preparation.fitted(scans := samples.scans_of(rows))
        _, (resampled, flags) = preparation.resample(scans)
        rows, resampled = (each[[flag is None for flag in flags]] for each in (rows, resampled))
    labels, targets, counts = np.unique(samples.labels[rows], return_inverse=True, return_counts=True)
    if len(labels) < 2 or counts.min() < 2:
        found = ", ".join(f"{count} {samples.classes[n]}" for n, count in zip(labels, counts, strict=True))
        raise InputError(
            f"the usable training spectra are {found or 'none'}; "
            "expected two classes or more, with at least two in every one"
        )
    dataset, graph = TrainingSet(resampled, targets, samples.subjects[rows]), GraphWriter()
    if recipe.kind == SpectraKind.AUTO:
        preparation, choice = choose(dataset, preparation, recipe)
        fits = (partial(fit_chosen, choice, seed=recipe.seed),) * 2
    dataset = dataset._replace(values=preparation.finished(corrected := preparation.corrected(resampled)))
    pooled = np.zeros(len(labels), bool)
    if recipe.cascade or recipe.kind == SpectraKind.CLARA:
        pooled = (
            np.isin(labels, recipe.second_stage)
            if recipe.second_stage
            else _most_confused(dataset, recipe.seed)
        )
    stages = _write_stages(graph, dataset, pooled if pooled.sum() > 1 else pooled & False, *fits)
    card = SpectraCard(
        kind=recipe.kind,
        classes={label: samples.classes[label] for label in labels.tolist()},
        preparation=preparation,
        second_stage=labels[pooled].tolist() if pooled.sum() > 1 else [],
        wavelet=stages[-1].wavelet,
        novelty=_novelty_rule(dataset._replace(values=shapes_of(corrected)), recipe.seed),
        provenance=Provenance(
            patients=np.unique(dataset.subjects).tolist() if samples.has_subjects else [],
            samples=len(rows),
            settings={"seed": recipe.seed, "stages": [stage.settings for stage in stages]},
        ),
    )
    return Grader(serialise(_onnx_graph(graph, card), card), recipe.name)


def _fits(recipe: SpectraRecipe) -> tuple[Fit, Fit]:
    """For the first stage, or the only one, and for the second."""
    if recipe.kind not in TORCH_KINDS:
        fit = (
            partial(fit_selu, recipe=recipe)
            if recipe.kind in SELU_KINDS
            else partial(fit_classical, recipe.kind, seed=recipe.seed)
        )
        return fit, fit
    require_extra("clara" if recipe.kind == SpectraKind.CLARA else "networks", "torch")
    from .clara.signal import fit_signal

    fit = partial(fit_signal, recipe=recipe, convolution=recipe.kind != SpectraKind.ANN)
    if recipe.kind != SpectraKind.CLARA:
        return fit, fit
    for module in ("transformers", "ssqueezepy", "onnxscript"):
        require_extra("clara", module)
    from .clara.image import fit_image

    return fit, partial(fit_image, recipe=recipe)


def _write_stages(
    graph: GraphWriter, dataset: TrainingSet, pooled: np.ndarray, fit_first: Fit, fit_second: Fit
) -> list[Stage]:
    """A pooled class's probability is the pool's, from the first stage, times its own within the pool."""
    if not pooled.any() or pooled.all():
        stage = (fit_second if pooled.any() else fit_first)(dataset)
        graph.add("Identity", stage.write(graph), name=OUTPUT)
        return [stage]
    groups, within = np.where(pooled, 0, np.cumsum(~pooled)), np.cumsum(pooled) - 1
    inside = dataset.subset(pooled[dataset.targets])
    first = fit_first(dataset._replace(targets=groups[dataset.targets]))
    second = fit_second(inside._replace(targets=within[inside.targets]))
    shares = graph.add("Gemm", second.write(graph), np.eye(len(pooled))[pooled], 1.0 - pooled)
    graph.add("Mul", graph.add("Gather", first.write(graph), groups, axis=1), shares, name=OUTPUT)
    return [first, second]


def _most_confused(dataset: TrainingSet, seed: int) -> np.ndarray:
    """The two classes that PCA and LDA mistake for each other most, on held-out subjects."""
    confusion = np.zeros((dataset.classes, dataset.classes))
    for training, held_out in dataset.folds(5, seed):
        scores = principal_components(dataset.values[training], COMPONENTS, seed).transform(dataset.values)
        model = LinearDiscriminantAnalysis().fit(scores[training], dataset.targets[training])
        np.add.at(confusion, (dataset.targets[held_out], model.predict(scores[held_out])), 1)
    shares = confusion / np.bincount(dataset.targets)[:, None]
    pair = np.unravel_index(np.triu(1 + shares + shares.T, 1).argmax(), shares.shape)
    return np.isin(np.arange(dataset.classes), pair)


def _novelty_rule(dataset: TrainingSet, seed: int) -> NoveltyRule:
    """Wide enough for nearly all spectra of subjects that it has not seen."""

    def describe(part: TrainingSet) -> NoveltyRule:
        centres = np.array([part.values[part.targets == c].mean(axis=0) for c in range(dataset.classes)])
        offsets = part.values - centres[part.targets]
        _, lengths, axes = randomized_svd(offsets, min(novelty.AXES, offsets.shape[1] - 1), random_state=seed)
        total = np.square(offsets, dtype=np.float64).sum()
        return novelty.from_axes(axes, lengths**2 / len(offsets), total / len(offsets), centres)

    unseen = [
        novelty_distances(dataset.values[rest], describe(dataset.subset(rows)))
        for rows, rest in dataset.folds(3, seed)
    ]
    rule = describe(dataset)
    rule.limit = _NOVELTY_MARGIN * float(np.quantile(np.concatenate(unseen), _NOVELTY_QUANTILE))
    return rule


def _onnx_graph(graph: GraphWriter, card: SpectraCard) -> onnx.GraphProto:
    def tensor(name: str, *shape: int | str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(
            name, onnx.TensorProto.FLOAT, [1 if card.wavelet else "spectra", *shape]
        )

    inputs, outputs = [tensor(SPECTRUM, card.preparation.points)], [tensor(OUTPUT, len(card.classes))]
    if card.wavelet:
        inputs.append(tensor(IMAGE, 3, SIDE, SIDE))
        outputs.append(tensor(ACTIVATION, len(card.second_stage), "rows", "columns"))
    constants = [numpy_helper.from_array(values, name) for name, values in graph.constants.items()]
    return helper.make_graph(graph.nodes, "cortimap", inputs, outputs, constants)
