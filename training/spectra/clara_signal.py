"""CLARA's first stage, the 1D CNN (section 3.2 of its paper), and the ANN that it is compared with."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import nn

from ...core.progress import tracked
from ...models.onnx_file import SPECTRUM
from ..graphs import GraphWriter
from ..networks.export import folded
from ..networks.seeding import seeded, training_device
from .recipe import SpectraRecipe, Stage, Task

MAX_SHIFT = 5  # Points.
NOISE = 0.01  # Of the highest peak. The paper gives no figure.
_DENSE = (1024, 256, 128)
_BATCH, _LEARNING_RATE, _WEIGHT_DECAY = 32, 1e-4, 0.01


def augmented_batches(
    task: Task, size: int, steps: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Section 4.1: every class equally likely, each spectrum shifted and with noise."""
    chances, points = 1 / np.bincount(task.channels)[task.channels] / task.classes, task.values.shape[1]
    for rows in random.choice(len(chances), (steps, size), p=chances):
        places = np.arange(points) + random.integers(-MAX_SHIFT, MAX_SHIFT + 1, (size, 1))
        values = task.values[rows[:, None], places.clip(0, points - 1)]
        values += (
            NOISE
            * np.abs(values).max(axis=1, keepdims=True)
            * random.standard_normal(values.shape, np.float32)
        )
        yield values, task.channels[rows]


def descend(
    network: nn.Module, batches: Iterable[tuple[np.ndarray, np.ndarray]], rate: float, part: int
) -> None:
    """Section 4.2. A batch goes through in parts of `part`, to bound memory."""
    device = training_device()
    optimiser = torch.optim.Adam(
        network.to(device).parameters(), rate, weight_decay=_WEIGHT_DECAY, fused=True
    )
    for inputs, channels in batches:
        optimiser.zero_grad()
        for some, truth in zip(
            *(torch.from_numpy(a).to(device).split(part) for a in (inputs, channels)), strict=True
        ):
            (nn.functional.cross_entropy(network(some), truth, reduction="sum") / len(inputs)).backward()
        optimiser.step()
    network.cpu().eval()


def fit_signal(task: Task, recipe: SpectraRecipe, *, convolution: bool) -> Stage:
    with seeded(recipe.seed):
        front = nn.Sequential(nn.Unflatten(1, (1, -1)))
        if convolution:
            front.extend([nn.Conv1d(1, 4, 6), nn.MaxPool1d(3, 3), nn.ReLU()])
        sizes = front(torch.from_numpy(task.values[:1])).numel(), *_DENSE
        blocks = [
            nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU())
            for a, b in zip(sizes, _DENSE, strict=False)
        ]
        last = nn.Linear(_DENSE[-1], task.classes)
        batches = augmented_batches(task, _BATCH, recipe.steps, np.random.default_rng(recipe.seed))
        network = nn.Sequential(front, nn.Flatten(), *blocks, last)
        descend(network, tracked(batches, "Training on spectra", recipe.steps), _LEARNING_RATE, _BATCH)

    def write(graph: GraphWriter) -> str:
        tensor = SPECTRUM
        if convolution:
            tensor = graph.add("Conv", graph.add("Unsqueeze", tensor, np.array([1])), *folded(front[1]))
            tensor = graph.add(
                "Flatten", graph.add("Relu", graph.add("MaxPool", tensor, kernel_shape=[3], strides=[3]))
            )
        for block in blocks:
            tensor = graph.add("Relu", graph.add("Gemm", tensor, *folded(block[0], block[1]), transB=1))
        return graph.add("Softmax", graph.add("Gemm", tensor, *folded(last), transB=1))

    return Stage(write, {"steps": recipe.steps})
