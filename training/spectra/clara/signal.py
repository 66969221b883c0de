"""CLARA's first stage, the 1D CNN (section 3.2 of its paper), and the ANN that it is compared with."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import nn

from ....core.progress import tracked
from ....models.onnx_file import SPECTRUM, GraphWriter
from ...networks.export import folded_weights
from ...networks.seeding import seeded, training_device
from ...networks.step import training_step
from ..recipe import SpectraRecipe
from ..training_set import Stage, TrainingSet

MAX_SHIFT = 5  # Points.
NOISE = 0.01  # Of the highest peak. The paper gives no figure.
_DENSE = (1024, 256, 128)
_BATCH, _LEARNING_RATE, _WEIGHT_DECAY = 32, 1e-4, 0.01


def augmented_batches(
    dataset: TrainingSet, size: int, steps: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield `steps` batches of (size, points) spectra and their (size,) targets.

    As in section 4.1, every class is equally likely, and each spectrum is shifted and gets noise.
    """
    chances, points = (
        1 / np.bincount(dataset.targets)[dataset.targets] / dataset.classes,
        dataset.values.shape[1],
    )
    for rows in random.choice(len(chances), (steps, size), p=chances):
        places = np.arange(points) + random.integers(-MAX_SHIFT, MAX_SHIFT + 1, (size, 1))
        values = dataset.values[rows[:, None], places.clip(0, points - 1)]
        values += (
            NOISE
            * np.abs(values).max(axis=1, keepdims=True)
            * random.standard_normal(values.shape, np.float32)
        )
        yield values, dataset.targets[rows]


def train_adam(
    network: nn.Module, batches: Iterable[tuple[np.ndarray, np.ndarray]], rate: float, micro_batch: int
) -> None:
    """Train `network` in place as in section 4.2, and leave it on the CPU in evaluation mode."""
    optimiser = torch.optim.Adam(
        network.to(training_device()).parameters(), rate, weight_decay=_WEIGHT_DECAY, fused=True
    )
    for inputs, targets in batches:
        training_step(network, optimiser, inputs, targets, micro_batch)
    network.cpu().eval()


def fit_signal(dataset: TrainingSet, recipe: SpectraRecipe, *, convolution: bool) -> Stage:
    """Return the fitted 1D CNN, or without `convolution` the ANN."""
    with seeded(recipe.seed):
        front = nn.Sequential(nn.Unflatten(1, (1, -1)))
        if convolution:
            front.extend([nn.Conv1d(1, 4, 6), nn.MaxPool1d(3, 3), nn.ReLU()])
        sizes = front(torch.from_numpy(dataset.values[:1])).numel(), *_DENSE
        blocks = [
            nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU())
            for a, b in zip(sizes, _DENSE, strict=False)
        ]
        last = nn.Linear(_DENSE[-1], dataset.classes)
        batches = augmented_batches(dataset, _BATCH, recipe.steps, np.random.default_rng(recipe.seed))
        network = nn.Sequential(front, nn.Flatten(), *blocks, last)
        train_adam(network, tracked(batches, "Training on spectra", recipe.steps), _LEARNING_RATE, _BATCH)

    def write(graph: GraphWriter) -> str:
        tensor = SPECTRUM
        if convolution:
            tensor = graph.add(
                "Conv", graph.add("Unsqueeze", tensor, np.array([1])), *folded_weights(front[1])
            )
            tensor = graph.add(
                "Flatten", graph.add("Relu", graph.add("MaxPool", tensor, kernel_shape=[3], strides=[3]))
            )
        for block in blocks:
            tensor = graph.add(
                "Relu", graph.add("Gemm", tensor, *folded_weights(block[0], block[1]), transB=1)
            )
        return graph.add("Softmax", graph.add("Gemm", tensor, *folded_weights(last), transB=1))

    return Stage(write, {"steps": recipe.steps})
