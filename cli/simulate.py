from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.errors import InputError
from . import options


def simulate(
    out: Annotated[Path, Option(help="A new or empty folder.")],
    patients: Annotated[int, Option(min=1)] = 5,
    variation: Annotated[
        float, Option(min=0, max=3, help="How much patients differ; 0.3 is an easy cohort.")
    ] = 1.0,
    seed: options.Seed = 0,
) -> None:
    """Write labelled frames of simulated patients, for trying the other commands."""
    from ..camera.simulation.cohort import write_cohort

    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out}: is not empty; expected a new folder")
    print(write_cohort(out, patients=patients, seed=seed, variation=variation))
