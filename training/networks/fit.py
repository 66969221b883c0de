"""The training loop of both networks."""

import math
from typing import NamedTuple

import torch

from ...core.choices import Kind
from ...core.errors import InputError
from ...core.files import content_id
from ...core.progress import tracked
from ..datasets.cohort import Cohort
from ..pixel_models import pixel_table
from ..recipe import Fitted, Recipe
from .checkpoints import load_checkpoint, save_checkpoint
from .cnn3d import Cnn3d
from .cnn_live import CnnLive
from .export import PatchNetwork
from .patches import CONTEXT, PatchSampler
from .seeding import seeded, training_device
from .step import training_step

_ROUND_PATCHES = 8192
_MICRO_BATCH = 128
_WEIGHT_DECAY = 0.01
_PAPER_EPOCHS = 2


class _Hyperparameters(NamedTuple):
    network: type[PatchNetwork]
    batch: int
    learning_rate: float
    decays: bool
    jitter: float


_HYPERPARAMETERS = {
    Kind.CNN3D: _Hyperparameters(Cnn3d, 1024, 5e-5, decays=False, jitter=0),
    Kind.CNN_LIVE: _Hyperparameters(CnnLive, 256, 5e-3, decays=True, jitter=0.6),
}


def default_steps(cohort: Cohort, kind: Kind) -> int:
    """Return the number of optimiser steps when the user names none: for cnn3d, the paper's two epochs."""
    if kind == Kind.CNN3D:
        return math.ceil(_PAPER_EPOCHS * cohort.counts.sum() / _HYPERPARAMETERS[kind].batch)
    return max(480, 8 * len(cohort.captures))


def fit_network(cohort: Cohort, recipe: Recipe) -> Fitted:
    """Return the trained network's ONNX graph, with its settings and its context in pixels."""
    network, plan = train_network(cohort, recipe), _HYPERPARAMETERS[recipe.kind]
    settings = {
        "steps": recipe.steps or default_steps(cohort, recipe.kind),
        "batch": plan.batch,
        "learning_rate": plan.learning_rate,
        "balance": recipe.balance,
    }
    return Fitted(network.graph(), settings, CONTEXT, network.width)


def train_network(cohort: Cohort, recipe: Recipe) -> PatchNetwork:
    """Return the trained network, on the CPU and in evaluation mode. It resumes from the recipe's checkpoints."""
    if not cohort.spatial:
        raise InputError(f"{recipe.kind} looks at neighbours, so each pixel table needs its SNAPgt label map")
    plan, steps = _HYPERPARAMETERS[recipe.kind], recipe.steps or default_steps(cohort, recipe.kind)
    spectra, labels = pixel_table(cohort, 20_000, recipe.seed)
    sampler = PatchSampler(cohort, balance=recipe.balance, jitter=plan.jitter, seed=recipe.seed)
    device = training_device()
    per_round = _ROUND_PATCHES // plan.batch
    # Named after all that shapes the run, so that a checkpoint never resumes another one.
    run = content_id(
        spectra.tobytes(),
        labels.tobytes(),
        repr((recipe.seed, recipe.balance, plan.decays and steps)).encode(),
    )
    saved = (
        [
            recipe.checkpoints / f"{recipe.kind}-{run}-{n * per_round}.npz"
            for n in range(steps // per_round + 1)
        ]
        if recipe.checkpoints
        else []
    )
    done = max((rounds for rounds, path in enumerate(saved) if path.exists()), default=0)
    with seeded(recipe.seed):
        network = plan.network(spectra.mean(axis=0), spectra.std(axis=0) + 1e-6, len(cohort.classes)).to(
            device
        )
        optimiser = torch.optim.AdamW(network.parameters(), plan.learning_rate, weight_decay=_WEIGHT_DECAY)
        if done:
            load_checkpoint(saved[done], network, optimiser)
        rounds = range(done, math.ceil(steps / per_round))
        for round_ in tracked(rounds, f"Training {recipe.kind}", len(rounds)):
            torch.manual_seed(recipe.seed * 100_003 + round_)
            first = round_ * per_round
            batches = sampler.batches(round_, min(per_round, steps - first), plan.batch)
            for step, (patches, targets) in enumerate(batches, first):
                if plan.decays:
                    optimiser.param_groups[0]["lr"] = (
                        plan.learning_rate * (1 + math.cos(math.pi * step / steps)) / 2
                    )
                training_step(network, optimiser, patches.transpose(0, 3, 1, 2), targets, _MICRO_BATCH)
            if round_ + 1 < len(saved):
                save_checkpoint(saved[round_ + 1], network, optimiser)
                if round_ > done:
                    saved[round_].unlink()
    return network.cpu().eval()
