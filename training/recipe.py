"""What to train, and what a trainer hands back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from ..core.choices import Kind


@dataclass(frozen=True)
class Recipe:
    kind: Kind
    seed: int = 0
    tune: bool = False
    folds: int | None = None  # Groups of patients held out in turn, to earn the rules. None: the kind's own.
    max_pixels: int = 200_000  # For the SVM and the forest.
    setting: float | None = None  # The SVM's C, or the forest's depth. None: the paper's.
    steps: int | None = None
    balance: float = 0.5  # 0 samples classes as they come, 1 equally.
    checkpoints: Path | None = None

    @property
    def held_out_folds(self) -> int:
        # Each fold is one more training run, which for the paper's network takes long.
        return {Kind.CNN3D: 0, Kind.CNN_LIVE: 3}.get(self.kind, 5) if self.folds is None else self.folds


class Fitted(NamedTuple):
    graph: onnx.GraphProto
    settings: dict[str, Any]
    context: int = 0
    width: int = 64
