"""The FTIR paper's five networks: their genes (its table 1), their layers and their graph.

Its "90% dropout" is read as keeping 90%, which is what the SELU paper that it cites recommends.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ....core.choices import SpectraKind
from ....models.onnx_file import SPECTRUM, GraphWriter
from ..training_set import TrainingSet
from .kernel import LAYER, forward, layer_weights, train_adagrad

KEEP = 0.9
_DEPTHS = {SpectraKind.FNN2: 2, SpectraKind.FNN4: 4, SpectraKind.FNN8: 8}


class Genes(NamedTuple):
    """The defaults are the medians that the paper's search found for FNN2, the RNN and the CNN.

    It reports none for `epsilon` and `partitions`.
    """

    epochs: int = 241
    learning_rate: float = 3.95e-3
    partitions: int = 33
    recurrent_neurons: int = 24
    convolutions: int = 2
    filter_size: int = 8
    stride: int = 4
    first_kernels: int = 8
    neurons: int = 17
    epsilon: float = 1e-6


MEDIANS = {
    SpectraKind.FNN2: Genes(),
    SpectraKind.FNN4: Genes(230, 2.17e-3, neurons=19),
    SpectraKind.FNN8: Genes(218, 1.75e-3, neurons=18),
    SpectraKind.RNN: Genes(202, 1.43e-3, neurons=21),
    SpectraKind.FTIR_CNN: Genes(205, 1.07e-3, neurons=18),
}


def gene_names(kind: SpectraKind) -> tuple[str, ...]:
    """Return the names of the genes that this kind uses, in the order of the chromosome."""
    own = {
        SpectraKind.RNN: ("partitions", "recurrent_neurons"),
        SpectraKind.FTIR_CNN: ("convolutions", "filter_size", "stride", "first_kernels"),
    }
    return "epochs", "learning_rate", *own.get(kind, ()), "neurons", "epsilon"


def build_layers(kind: SpectraKind, genes: Genes, points: int, classes: int) -> tuple[np.ndarray, int]:
    """Return the (layers,) LAYER records, and the number of weights. A convolution that no longer fits is left out."""
    layers, positions, channels, offset = [], points, 1, 0

    def add(
        size: int, stride: int, outputs: int, *, start: int = 0, recurrent: bool = False, keep: float = 1
    ) -> None:
        nonlocal positions, channels, offset
        positions = (positions - start - size) // stride + 1
        layers.append((start, size, stride, positions, channels, outputs, offset, recurrent, keep))
        offset += (size * channels + 1 + recurrent * outputs) * outputs
        channels = outputs

    if kind == SpectraKind.RNN:
        size = max(points // genes.partitions, 1)
        add(size, size, genes.recurrent_neurons, recurrent=True)
        add(1, 1, genes.neurons, start=positions - 1, keep=KEEP)
    else:
        for number in range(genes.convolutions if kind == SpectraKind.FTIR_CNN else 0):
            if genes.filter_size <= positions:
                add(genes.filter_size, genes.stride, genes.first_kernels << number)
        for _ in range(_DEPTHS.get(kind, 1)):
            add(positions, 1, genes.neurons, keep=KEEP)
    add(1, 1, classes)
    return np.array(layers, LAYER), offset


@dataclass(frozen=True, eq=False)
class Network:
    layers: np.ndarray
    weights: np.ndarray

    @classmethod
    def untrained(cls, layers: np.ndarray, size: int, random: np.random.Generator) -> Self:
        """Return a network with Gaussian weights of variance 1 / inputs, as SELU needs, and zero biases."""
        weights = np.zeros(size, np.float32)
        for layer in layers:
            matrix, _, recurrent = layer_weights(layer, weights)
            for part in (matrix, recurrent):
                part[:] = random.normal(0, 1 / math.sqrt(len(matrix) + len(recurrent)), part.shape)
        return cls(layers, weights)

    @classmethod
    def trained(cls, kind: SpectraKind, genes: Genes, dataset: TrainingSet, seed: int) -> Self:
        """Return the network that `genes` describe, after their epochs of AdaGrad on `dataset`."""
        random = np.random.default_rng(seed)
        network = cls.untrained(*build_layers(kind, genes, dataset.values.shape[1], dataset.classes), random)
        orders = random.permuted(np.tile(np.arange(len(dataset.values)), (genes.epochs, 1)), axis=1)
        train_adagrad(
            network.layers,
            network.weights,
            dataset.values,
            dataset.targets,
            orders,
            genes.learning_rate,
            genes.epsilon,
            random,
        )
        return network

    def scores(self, spectra: np.ndarray) -> np.ndarray:
        """Return the (spectra, classes) logits of (spectra, points), without dropout."""
        batches = np.array_split(spectra, -(-len(spectra) // 256))
        unused = np.random.default_rng(0)
        return np.vstack(
            [forward(self.layers, self.weights, batch, False, unused)[-1][1][0] for batch in batches]
        )

    def write(self, graph: GraphWriter) -> str:
        """Add the nodes to `graph`, and return the name of the (spectra, classes) probabilities.

        Tensors are (spectra, channels, positions), so every layer is a convolution.
        """
        tensor = graph.add("Unsqueeze", SPECTRUM, np.array([1]))
        for number, layer in enumerate(self.layers):
            matrix, biases, recurrent = layer_weights(layer, self.weights)
            filters = matrix.reshape(layer["size"], layer["channels"], -1).transpose(2, 1, 0)
            tensor = graph.add("Conv", tensor, filters, biases, strides=[int(layer["stride"])])
            if layer["recurrent"]:  # Unrolled, because ONNX's RNN has no SELU. The last state goes on.
                steps = [
                    graph.add("Gather", tensor, np.array([step]), axis=2) for step in range(layer["windows"])
                ]
                tensor = steps[0]
                for step in steps[1:]:
                    tensor = graph.add(
                        "Add", step, graph.add("MatMul", recurrent.T, graph.add("Selu", tensor))
                    )
            if number < len(self.layers) - 1:
                tensor = graph.add("Selu", tensor)
        return graph.add("Softmax", graph.add("Flatten", tensor))
