"""Where and how torch runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_one_at_a_time = threading.Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, and keep other threads' runs out: the seed is global, and one run uses every core."""
    with _one_at_a_time:
        torch.manual_seed(seed)
        yield


def training_device() -> torch.device:
    """Return the GPU if torch has one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
