"""CLARA's second stage: a pretrained image network on the wavelet picture (sections 3.4 and 4 of its paper).

At the paper's learning rate of 5e-7 a new last layer would need very many steps. So that layer is first fitted
alone, on the pretrained features, and the paper's fine-tuning goes on from there.
"""

import logging
import warnings
from typing import Any

import cv2
import numpy as np
import torch
from onnx import compose, numpy_helper
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from ....core.errors import InputError, in_brief
from ....core.progress import tracked
from ....models.onnx_file import OPSET, GraphWriter
from ....spectra.card import ACTIVATION, IMAGE
from ....spectra.wavelet import MAX_POINTS, SIDE, VOICES, Wavelet, network_input
from ...networks.export import folded_weights
from ...networks.seeding import seeded, training_device
from ..recipe import SpectraRecipe
from ..training_set import Stage, TrainingSet
from .signal import augmented_batches, train_adam

_BATCH, _MICRO_BATCH, _LEARNING_RATE, _DROPOUT = 64, 16, 5e-7, 0.2
_CROP, _NOISE = 0.02, 0.1
_HEAD_IMAGES = 512
_HEAD_C = 0.04


def wavelet_for(points: int) -> Wavelet:
    """Return the transform for spectra of this length, with the scales and frequencies that ssqueezepy chooses."""
    from ssqueezepy import ssq_cwt

    if not 32 <= points <= MAX_POINTS:
        raise InputError(f"the spectra have {points} points; CLARA takes 32 to {MAX_POINTS} (see --points)")
    _, _, frequencies, scales, *_ = ssq_cwt(np.ones(points, np.float32), "gmw", scales="log", nv=VOICES)
    return Wavelet(
        points=points,
        smallest_scale=scales[0],
        scales=len(scales),
        lowest_frequency=frequencies.min(),
        highest_frequency=frequencies.max(),
    )


class Features(nn.Module):
    """Any image network of the transformers library whose last state is (images, channels, rows, columns)."""

    def __init__(self, name: str) -> None:
        super().__init__()
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self.backbone = transformers.AutoModel.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False
            )
            shape = self.eval()(torch.zeros(1, 3, SIDE, SIDE)).shape
        except Exception as error:
            reason = in_brief(error)
            raise InputError(f"{name}: not an image network with safetensors weights ({reason})") from error
        if len(shape) != 4:
            raise InputError(f"{name}: gives no feature map; expected a convolutional network")
        self.channels = shape[1]

    def forward(self, image: Tensor) -> Tensor:
        """Return the (images, channels, rows, columns) feature maps of (images, 3, 224, 224)."""
        return self.backbone(
            pixel_values=image.contiguous(memory_format=torch.channels_last)
        ).last_hidden_state


def augmented_image(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return a (224, 224, 3) picture as a (3, 224, 224) input, randomly cropped, sharpened and with noise."""
    top, bottom, left, right = random.integers(0, round(_CROP * SIDE) + 1, 4)
    image = cv2.resize(image[top : SIDE - bottom, left : SIDE - right].astype(np.float32), (SIDE, SIDE))
    soft = cv2.blur(image, (3, 3))
    planes = network_input(soft + random.uniform(0.5, 2) * (image - soft))
    return planes + _NOISE * random.standard_normal(planes.shape, np.float32)


def fit_image(dataset: TrainingSet, recipe: SpectraRecipe) -> Stage:
    """Return the fitted second stage, whose graph also gives the class activation maps."""
    wavelet, random = wavelet_for(dataset.values.shape[1]), np.random.default_rng(recipe.seed)
    with seeded(recipe.seed):
        features = Features(recipe.backbone)
        pooled = nn.Sequential(features, nn.AdaptiveAvgPool2d(1), nn.Flatten()).to(training_device())
        head = _fit_head(pooled, features.channels, wavelet, dataset, random)
        batches = (
            (np.array([augmented_image(wavelet.image(row), random) for row in values]), targets)
            for values, targets in augmented_batches(dataset, _BATCH, recipe.image_steps, random)
        )
        # The backbone stays in evaluation mode: new batch statistics would undo the fitted head.
        network = nn.Sequential(pooled, nn.Dropout(_DROPOUT), head)
        train_adam(
            network,
            tracked(batches, "Training on pictures", recipe.image_steps),
            _LEARNING_RATE,
            _MICRO_BATCH,
        )
        backbone = _exported(features)

    def write(graph: GraphWriter) -> str:
        """The last layer, applied before the pooling, gives the class activation maps."""
        graph.nodes += backbone.node
        graph.constants |= {tensor.name: numpy_helper.to_array(tensor) for tensor in backbone.initializer}
        weights, biases = folded_weights(head)
        graph.add("Conv", backbone.output[0].name, weights[..., None, None], biases, name=ACTIVATION)
        return graph.add("Softmax", graph.add("Flatten", graph.add("GlobalAveragePool", ACTIVATION)))

    return Stage(write, {"backbone": recipe.backbone, "image_steps": recipe.image_steps}, wavelet)


def _fit_head(
    pooled: nn.Module, size: int, wavelet: Wavelet, dataset: TrainingSet, random: np.random.Generator
) -> nn.Linear:
    per_class = _HEAD_IMAGES // dataset.classes
    rows = np.concatenate(
        [random.permutation(np.flatnonzero(dataset.targets == c))[:per_class] for c in range(dataset.classes)]
    )
    parts, table = np.array_split(rows, -(-len(rows) // _MICRO_BATCH)), []
    with torch.no_grad():
        for part in tracked(parts, "Looking at pictures", len(parts)):
            images = np.array([network_input(wavelet.image(values)) for values in dataset.values[part]])
            table.append(pooled(torch.from_numpy(images).to(training_device())).double().cpu().numpy())
    seen = np.vstack(table)
    mean, spread = seen.mean(axis=0), seen.std(axis=0) + seen.std(axis=0).mean() + 1e-12
    model = LogisticRegression(C=_HEAD_C, class_weight="balanced", max_iter=1000)
    model.fit((seen - mean) / spread, dataset.targets[rows])
    signs = np.array([[-0.5], [0.5]]) if dataset.classes == 2 else np.eye(dataset.classes)
    weights = signs @ model.coef_ / spread
    head = nn.Linear(size, dataset.classes)
    head.load_state_dict(
        {"weight": Tensor(weights), "bias": Tensor(signs @ model.intercept_ - weights @ mean)}
    )
    return head


def _exported(features: Features) -> Any:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):  # They report on operators that we do not use.
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program: Any = torch.onnx.export(
            features,
            (torch.zeros(1, 3, SIDE, SIDE),),
            input_names=[IMAGE],
            opset_version=OPSET,
            verbose=False,
        )
    return compose.add_prefix_graph(program.model_proto.graph, "backbone/", rename_inputs=False)
