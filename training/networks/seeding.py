"""Where and how torch runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_one_at_a_time = threading.Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Torch's seed is global, and one run already uses every core."""
    with _one_at_a_time:
        torch.manual_seed(seed)
        yield


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
