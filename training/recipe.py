"""What to train, and what a trainer hands back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from ..core.choices import BALANCE, MAX_PIXELS, Kind
from ..models.engines.engine import Engine
from ..models.onnx_file import OPSETS


@dataclass(frozen=True)
class Recipe:
    kind: Kind = Kind.SVM
    seed: int = 0
    tune: bool = False
    folds: int | None = None  # Groups of patients held out in turn, to set the rules. None: the kind's own.
    max_pixels: int = MAX_PIXELS  # For the SVM and the forest.
    setting: float | None = None  # The SVM's C, or the forest's depth. None: the paper's.
    steps: int | None = None
    balance: float = BALANCE  # 0 samples classes as they come, 1 equally.
    checkpoints: Path | None = None
    best_of_folds: bool = False  # Keep the best of the 25 models of the paper's double cross-validation.
    estimator: Any = None  # A scikit-learn classifier, which takes the SVM's place.
    for_a_file: bool = (
        True  # If not, an estimator is not converted nor an export checked: it is for scoring only.
    )

    def __str__(self) -> str:
        return str(self.kind) if self.estimator is None else type(self.estimator).__name__

    @property
    def held_out_folds(self) -> int:
        """The number of groups of patients that are held out in turn; under 2, none is."""
        # Each fold is one more training run, which for the paper's network takes long.
        return {Kind.CNN3D: 2, Kind.CNN_LIVE: 3}.get(self.kind, 5) if self.folds is None else self.folds


class Fitted(NamedTuple):
    graph: onnx.GraphProto
    settings: dict[str, Any]
    context: int | None = 0
    width: int = 64
    opsets: dict[str, int] = OPSETS
    engine: Engine | None = None  # Runs in the graph's place.
