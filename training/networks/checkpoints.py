"""A training run's state as a plain `.npz` file. Torch's own format is a pickle."""

from pathlib import Path

import numpy as np
import torch

from ...core.errors import reading
from ...core.files import check_version, replacing

FORMAT_VERSION = 1


def save_checkpoint(path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
    """Write the network's and the optimiser's state to `path`, whole or not at all."""
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{number}/{name}": value for name, value in state.items()}
    arrays = {name: value.cpu().numpy() for name, value in tensors.items()}
    with replacing(path) as scratch:
        np.savez(scratch, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def load_checkpoint(path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
    """Restore the network and the optimiser in place from `path`."""
    with reading(path, "checkpoint"), np.load(path, allow_pickle=False) as arrays:
        check_version(int(arrays["format_version"]), FORMAT_VERSION)
        network.load_state_dict(
            {name: torch.from_numpy(arrays[f"network/{name}"]) for name in network.state_dict()}
        )
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key in arrays:
            if key.startswith("optimiser/"):
                _, number, name = key.split("/")
                state.setdefault(int(number), {})[name] = torch.from_numpy(arrays[key])
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
