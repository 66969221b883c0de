from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.errors import InputError
from . import options

NewFolder = Annotated[Path, Option(help="A new or empty folder.")]


def simulate(
    out: NewFolder,
    patients: Annotated[int, Option(min=1)] = 5,
    variation: Annotated[
        float, Option(min=0, max=3, help="How much patients differ; 0.3 is an easy cohort.")
    ] = 1.0,
    seed: options.Seed = 0,
) -> None:
    """Write labelled frames of simulated patients, for trying the other commands."""
    from ..camera.simulation.cohort import write_cohort

    _refuse_unless_empty(out)
    print(write_cohort(out, patients=patients, seed=seed, variation=variation))


def simulate_spectra(out: NewFolder, seed: options.Seed = 0) -> None:
    """Write made-up Raman samples, for trying the other commands."""
    from ..spectra.simulation import write_samples

    _refuse_unless_empty(out)
    write_samples(out, seed)
    print(f"{out / 'labelled'}: samples to train on\n{out / 'new'}: samples to grade")


def _refuse_unless_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty; expected a new folder")
