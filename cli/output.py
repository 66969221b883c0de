"""What commands print."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..core.progress import console

if TYPE_CHECKING:
    from ..models.card import ModelCard


def report_error(error: Exception) -> None:
    """Print the error as one line, on standard error."""
    named = isinstance(error, OSError) and error.filename
    console.print(
        f"error: {error.filename}: {error.strerror}"
        if named and isinstance(error, OSError)
        else f"error: {error}"
    )


def print_metrics(title: str, metrics: Mapping[str, Any], names: Sequence[str]) -> None:
    """Print those of the named figures that have a value, on one line."""
    figures = (
        f"{name.replace('_', ' ')} {metrics[name]:.3f}" for name in names if metrics.get(name) is not None
    )
    print(f"{title}: {', '.join(figures)}")


def print_model(card: "ModelCard") -> None:
    """Print a model's accuracy, and which classes it never shows."""
    from ..models.maps.summary import evidence_notes
    from ..training.metrics import accuracy_lines

    if accuracy := card.accuracy:
        shown = accuracy_lines(
            "On unseen patients, as shown", accuracy.shown, accuracy.worst, accuracy.never_shown
        )
        print(
            *shown,
            *accuracy_lines("On unseen patients, plain", accuracy.plain, accuracy.worst_plain),
            sep="\n",
        )
    print_notes(evidence_notes(card))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {note}")


def refuse_overwriting(out: Path, *inputs: Path | None) -> None:
    """Raise InputError if `out` is one of the inputs."""
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out}: is one of the inputs; choose another --out")
