"""Progress bars, on a terminal only."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")

console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
_bars = Progress(
    *Progress.get_default_columns(),
    MofNCompleteColumn(),
    console=console,
    transient=True,
    disable=not console.is_terminal,
)


@contextmanager
def showing_progress() -> Iterator[None]:
    with _bars:
        yield


def tracked(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Shown inside `showing_progress`. Any thread may call it."""
    task = _bars.add_task(description, total=total)
    try:
        for item in items:
            yield item
            _bars.advance(task)
    finally:
        _bars.remove_task(task)
