"""How a model is trained, for `train` and `evaluate`."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from ..core.choices import BALANCE, MAX_PIXELS
from . import options


@dataclass(frozen=True)
class RecipeOptions:
    """Its fields are the Python interface's `TrainingOptions`."""

    tune: Annotated[
        bool,
        Option(
            help="Choose the SVM's C or the forest's depth by cross-validation; the paper does not.",
            rich_help_panel=options.TRAINING,
        ),
    ] = False
    folds: options.Folds = None
    max_pixels: options.MaxPixels = MAX_PIXELS
    steps: options.Steps = None
    balance: options.Balance = BALANCE
    checkpoints: options.Checkpoints = None
    seed: options.Seed = 0
