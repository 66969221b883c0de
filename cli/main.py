"""The `cortimap` command."""

import atexit
import gc
import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from ..core.errors import InputError
from . import (
    classify,
    cube,
    demo,
    doctor,
    evaluate,
    export,
    importing,
    info,
    lens,
    perfusion,
    replay,
    serve,
    simulate,
    spectra,
    teach,
    train,
)
from .output import report_error

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for command in (
    demo.demo,
    cube.cube,
    train.train,
    classify.classify,
    teach.teach,
    perfusion.perfusion,
    evaluate.evaluate,
    serve.serve,
    replay.replay,
    export.export,
    lens.lens,
    doctor.doctor,
    info.info,
    simulate.simulate,
):
    app.command()(command)
app.command("import")(importing.import_model)
app.add_typer(spectra.app, name="spectra")


@app.callback(invoke_without_command=True)
def _options(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Live tissue maps from a snapshot hyperspectral camera. Research software, not a certified device."""
    if show_version:
        print(version("cortimap"))
        raise typer.Exit


def main() -> None:
    # Searching the libraries' objects for cycles, as they load and again at exit, takes a third of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name must not be lost to a terminal that cannot show it.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, OSError) as error:
        report_error(error)
        sys.exit(2)
