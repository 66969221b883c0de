"""Telling what a recording lacks."""

from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from ..core.errors import InputError
from .output import report_error

if TYPE_CHECKING:
    from ..camera.recording.reader import Losses


def report_losses(path: Path, losses: "Losses") -> None:
    """Print them, and exit with 1 if the file is damaged."""
    if losses.never_recorded:
        print(f"note: {losses.never_recorded}")
    if losses.damage:
        report_error(InputError(f"{path}: is damaged, and has lost {'; '.join(losses.damage)}"))
        raise Exit(1)
