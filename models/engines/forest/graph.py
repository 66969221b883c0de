"""Random forests: writing and reading their ONNX graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import onnx
from onnx.helper import make_node

from ....core.kernels import simd
from ....core.kernels.gpu import Array, empty_on_same_device, on_gpu
from ....core.kernels.parallel import read_only
from ....core.kernels.pixel_kernel import PixelKernel, Tiles
from ...onnx_file import INPUT, OUTPUT, constants_of, image_graph
from ..engine import check_probabilities
from . import gpu_kernel
from .kernel import add_votes
from .layout import PackedTrees, Tree, fits_one_part, join, pack

_BEFORE = [
    make_node("Transpose", [INPUT], ["pixels"], perm=[0, 2, 3, 1]),
    make_node("Flatten", ["pixels"], ["table"], axis=3),
]
_AFTER = [
    make_node("Shape", ["pixels"], ["size"], end=3),
    make_node("Concat", ["size", "classes"], ["shape"], axis=0),
    make_node("Reshape", ["votes", "shape"], ["image"]),
    make_node("Transpose", ["image"], [OUTPUT], perm=[0, 3, 1, 2]),
]
_NODE_LISTS = ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids")
_TARGET_LISTS = ("treeids", "nodeids", "ids")
_ATTRIBUTES = {
    *(f"nodes_{name}" for name in (*_NODE_LISTS, "modes", "values")),
    *(f"target_{name}" for name in (*_TARGET_LISTS, "weights")),
    "n_targets",
    "aggregate_function",
}


def forest_graph(trees: Sequence[Tree], *, bands: int) -> onnx.GraphProto:
    """The graph that gives each pixel the mean of the trees' class shares."""
    classes = trees[0].shares.shape[1]
    nodes = [*_BEFORE, ensemble_node(trees, "table", "votes"), *_AFTER]
    return image_graph(nodes, {"classes": np.array([classes], np.int64)}, bands=bands, classes=classes)


def ensemble_node(trees: Sequence[Tree], table: str, votes: str) -> onnx.NodeProto:
    """From (samples, features) to the trees' mean (samples, classes)."""
    whole = join(trees)
    tree_ids = np.repeat(np.arange(len(trees)), [len(tree.left) for tree in trees])
    node_ids = np.concatenate([np.arange(len(tree.left)) for tree in trees])
    split, classes = whole.left >= 0, whole.shares.shape[1]
    # Rounding up would send the float32 just above a threshold the wrong way.
    nearest = whole.threshold.astype(np.float32)
    thresholds = np.where(nearest > whole.threshold, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    leaves, targets = np.nonzero(whole.shares * ~split[:, None])
    ensemble = make_node("TreeEnsembleRegressor", [table], [votes], domain="ai.onnx.ml")
    # Filled directly: make_node would check the type of every number.
    node_lists = tree_ids, node_ids, whole.feature * split, whole.left * split, whole.right * split
    for prefix, names, lists in [
        ("nodes", _NODE_LISTS, node_lists),
        ("target", _TARGET_LISTS, (tree_ids[leaves], node_ids[leaves], targets)),
    ]:
        for name, values in zip(names, lists, strict=True):
            ensemble.attribute.add(name=f"{prefix}_{name}", type="INTS", ints=values.tolist())
    modes = [b"BRANCH_LEQ" if is_split else b"LEAF" for is_split in split.tolist()]
    ensemble.attribute.add(name="nodes_modes", type="STRINGS", strings=modes)
    ensemble.attribute.add(name="nodes_values", type="FLOATS", floats=(thresholds * split).tolist())
    ensemble.attribute.add(
        name="target_weights", type="FLOATS", floats=whole.shares[leaves, targets].tolist()
    )
    ensemble.attribute.add(name="n_targets", type="INT", i=classes)
    ensemble.attribute.add(name="aggregate_function", type="STRING", s=b"AVERAGE")
    return ensemble


def read_trees(graph: onnx.GraphProto) -> list[Tree] | None:
    """None unless the graph is a well-formed forest as `forest_graph` writes them."""
    steps = list(graph.node)
    if steps[:2] != _BEFORE or steps[3:] != _AFTER:
        return None
    ensemble = steps[2]
    given = {attribute.name: attribute for attribute in ensemble.attribute}
    wiring = ensemble.domain, ensemble.op_type, list(ensemble.input), list(ensemble.output), set(given)
    if wiring != ("ai.onnx.ml", "TreeEnsembleRegressor", ["table"], ["votes"], _ATTRIBUTES):
        return None
    classes, modes = given["n_targets"].i, given["nodes_modes"].strings[:]
    if given["aggregate_function"].s != b"AVERAGE" or not set(modes) <= {b"BRANCH_LEQ", b"LEAF"}:
        return None
    count = constants_of(graph)["classes"]
    if count.tolist() != [classes] or count.dtype != np.int64 or not 0 < classes < 255:
        return None
    tree, node, feature, left, right = (np.array(given[f"nodes_{name}"].ints) for name in _NODE_LISTS)
    leaf_tree, leaf_node, target = (np.array(given[f"target_{name}"].ints) for name in _TARGET_LISTS)
    thresholds = np.array(given["nodes_values"].floats, np.float32)
    split = np.fromiter(map(b"BRANCH_LEQ".__eq__, modes), bool, len(modes))
    roots, index = np.flatnonzero(node == 0), np.arange(len(node))
    children = np.stack([left, right])[:, split] + roots[tree[split]]
    # The kernel checks no bounds, so every node must be reached once, after its parent.
    if not (
        np.array_equal(roots[tree] + node, index)
        and np.all((children > index[split]) & (tree[children] == tree[split]))
        and np.array_equal(np.bincount(children.ravel(), minlength=len(node)), node != 0)
        and np.all((feature >= 0) & (feature < _bands(graph)) & np.isfinite(thresholds))
        and min(leaf_tree.min(), leaf_node.min(), target.min()) >= 0
    ):
        return None
    shares = np.zeros((len(node), classes), np.float32)
    np.add.at(shares, (roots[leaf_tree] + leaf_node, target), np.array(given["target_weights"].floats, "f4"))
    check_probabilities(shares[~split])
    columns = np.where(split, left, -1), right, feature, thresholds, shares
    return [Tree(*parts) for parts in zip(*(np.split(column, roots[1:]) for column in columns), strict=True)]


def _bands(graph: onnx.GraphProto) -> int:
    return graph.input[0].type.tensor_type.shape.dim[1].dim_value


@dataclass(frozen=True, eq=False)
class Forest:
    parts: list[PackedTrees]
    shape: tuple[int, int]

    name = "compiled forest kernel"

    @classmethod
    def from_graph(cls, graph: onnx.GraphProto) -> Self | None:
        """The engine for a graph that `forest_graph` made, or None for any other."""
        trees = read_trees(graph)
        if trees is None or not all(fits_one_part([tree]) for tree in trees):
            return None
        return cls(pack(trees, _bands(graph)), (_bands(graph), trees[0].shares.shape[1]))

    def probabilities(self, data: Array) -> Array:
        shape = data.shape[0], self.shape[1], data.shape[2]
        votes = empty_on_same_device(data, shape)
        for packed in self.parts:
            if on_gpu(data):
                gpu_kernel.add_votes(shape, data, *packed[:5], packed is self.parts[0], votes, tile=shape[1])
            else:
                add_votes(packed, read_only(data), packed is self.parts[0], votes)
        _to_shares(shape, data, sum(len(packed.roots) for packed in self.parts), votes)
        return votes


@PixelKernel
def _to_shares(row: int, column: int, _: Tiles, data: Array, trees: int, votes: Array) -> None:
    count = simd.if_less(simd.load(data, (row, 0, column)), np.inf, trees, np.nan)
    for label in range(votes.shape[1]):
        simd.store(votes, (row, label, column), simd.load(votes, (row, label, column)) / count)
