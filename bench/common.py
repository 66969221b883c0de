"""What the measurements share."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """In Markdown, ready for the docs."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (
            "–" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row
        )
        print(f"| {' | '.join(cells)} |", flush=True)


def race(
    contenders: Mapping[str, Callable[[], object]], *, seconds: float = 0.3, rounds: int = 5
) -> dict[str, float]:
    """Median milliseconds. The contenders take turns, so that a busy spell of the machine hits them all."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for work in contenders.values():
        work()
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(0.2)  # Lets the previous contender's spinning threads fall asleep.
            end = time.perf_counter() + seconds
            while (start := time.perf_counter()) < end:
                work()
                times[name].append(1000 * (time.perf_counter() - start))
    return {name: float(np.median(values)) for name, values in times.items()}
