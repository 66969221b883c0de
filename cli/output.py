"""What commands print."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.progress import console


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


def print_accuracy(
    title: str, mean: dict[str, Any], worst: dict[str, Any], never_shown: Sequence[str] = ()
) -> None:
    """Print a tissue map's key figures, one a line, each with its worst patient."""
    from ..training.metrics import hollow_figure, key_metrics

    names = [name for name in key_metrics(mean) if mean[name] is not None]
    print(f"{title}:")
    for name in names:
        remark = hollow_figure(name, never_shown) or f"worst patient {worst[name]:.3f}"
        print(f"  {name.replace('_', ' '):{max(map(len, names))}} {mean[name]:.3f} ({remark})")


def refuse_overwriting(out: Path, *inputs: Path | None) -> None:
    """Raise InputError if `out` is one of the inputs."""
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out}: is one of the inputs; choose another --out")
