"""Recognising a foreign linear model or forest, so that our kernels can run it."""

from collections.abc import Iterator

import numpy as np
import onnx

from ...models.engines.forest.graph import forest_graph
from ...models.engines.forest.layout import Tree
from ...models.engines.linear import Linear
from .graph import ForeignGraph, attributes_of

_PASSING = {"Identity", "Cast", "Flatten", "Reshape", "Constant"}
_AFFINE = _PASSING | {
    "Scaler",
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Neg",
    "MatMul",
    "Gemm",
    "Concat",
    "LinearClassifier",
    "BatchNormalization",
}


def candidates(foreign: ForeignGraph, membership: np.ndarray, bands: int) -> Iterator[onnx.GraphProto]:
    """Graphs of ours that may compute what this model of pixels does. The caller must check them."""
    if trees := _trees(foreign, membership):
        yield forest_graph(trees, bands=bands)
    if (scores := _affine_part(foreign)) is None:
        return
    # The scores of a flat spectrum, and of a step from it in each band.
    inputs = np.vstack([np.ones(bands), 1 + np.eye(bands)]).reshape(
        -1, *(size or bands for size in foreign.shape[1:])
    )
    flat, *stepped = scores.run(inputs).reshape(len(inputs), -1).astype(np.float64)
    weights = (stepped - flat).T
    if len(weights) == membership.shape[1]:
        for scale in (1, 0.5):  # The sigmoids of −s and s are the softmax of their halves.
            yield Linear(scale * weights, scale * (flat - weights.sum(axis=1)), membership).graph()


def _affine_part(foreign: ForeignGraph) -> ForeignGraph | None:
    """Up to the scores before they become probabilities, if no step on the way is other than affine."""
    nodes = foreign.model.graph.node
    ends = [node.input[0] for node in nodes if node.op_type in ("Softmax", "LogSoftmax")]
    ends += [node.output[1] for node in nodes if node.op_type == "LinearClassifier"]
    part = foreign.ending_at(ends[-1] if ends else foreign.output.name)
    for attribute in (attribute for node in part.model.graph.node for attribute in node.attribute):
        if attribute.name == "post_transform":
            attribute.s = b"NONE"
    return part if all(node.op_type in _AFFINE for node in part.model.graph.node) else None


def _trees(foreign: ForeignGraph, membership: np.ndarray) -> list[Tree] | None:
    steps = [node for node in foreign.model.graph.node if node.op_type not in _PASSING]
    if [node.op_type for node in steps] not in (
        ["TreeEnsembleClassifier"],
        ["Scaler", "TreeEnsembleClassifier"],
    ):
        return None
    given = {name: np.array(value) for name, value in attributes_of(steps[-1]).items()}
    if "nodes_values" not in given or "class_weights" not in given:
        return None
    tree, node, feature = (given[f"nodes_{name}"] for name in ("treeids", "nodeids", "featureids"))
    roots, split, thresholds = (
        np.flatnonzero(node == 0),
        given["nodes_modes"] != b"LEAF",
        given["nodes_values"],
    )
    if not np.array_equal(np.unique(tree), np.arange(len(roots))) or not np.array_equal(
        roots[tree] + node, np.arange(len(node))
    ):
        return None
    if len(steps) == 2:
        scaler = attributes_of(steps[0])
        scale, offset = (np.resize(scaler[name], feature.max() + 1)[feature] for name in ("scale", "offset"))
        thresholds = thresholds / scale + offset
    shares = np.zeros((len(node), membership.shape[1]))
    leaves = roots[given["class_treeids"]] + given["class_nodeids"]
    np.add.at(shares, (leaves, given["class_ids"]), given["class_weights"] * len(roots))
    if (
        shares.shape[1] == 2 and not given["class_ids"].any()
    ):  # Of two classes, only the second one's are stored.
        shares = np.column_stack([1 - shares[:, 0], shares[:, 0]]).clip(0, 1)
    left = np.where(split, given["nodes_truenodeids"], -1)
    columns = (
        left,
        given["nodes_falsenodeids"],
        feature,
        thresholds,
        (shares @ membership.T).astype(np.float32),
    )
    return [Tree(*parts) for parts in zip(*(np.split(column, roots[1:]) for column in columns), strict=True)]
