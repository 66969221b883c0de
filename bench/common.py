"""What the measurements share."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from cortimap.core.tissue import BRAIN_CLASSES

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CAPTURES = DATA / "captures"
FRAMES = sorted(CAPTURES.glob("frames/*.tif"))
CAMERA_OPTIONS = [
    *("--sensor", CAPTURES / "sensor.csv", "--white", CAPTURES / "white.tif", "--dark", CAPTURES / "dark.tif")
]


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """In Markdown, ready for the docs."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (
            "–" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row
        )
        print(f"| {' | '.join(cells)} |", flush=True)


def print_race(title: str, rows: Sequence[tuple[str, Mapping[str, float]]], unit: str = "ms") -> None:
    """Each row's first time is ours. The ratio is to the fastest of the others."""
    table = []
    for work, times in rows:
        (_, ours), *peers = times.items()
        listed = ", ".join(
            f"{name} {time:,.3g}" if time < 1000 else f"{name} {time:,.0f}" for name, time in peers
        )
        ratio = f"{min(time for _, time in peers) / ours:.1f}×" if peers else None
        table.append([work, f"{ours:,.3g}" if ours < 1000 else f"{ours:,.0f}", listed or None, ratio])
    print_table(title, ["Work", f"cortimap ({unit})", f"Peers ({unit})", "Ratio"], table)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run_parts(description: str | None, parts: Sequence[Callable[[Path], None]]) -> None:
    """Those named on the command line, or all. They share a scratch folder with svm.onnx and forest.onnx."""
    known = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="|".join(known))
    chosen = [known[name] for name in parser.parse_args().parts or known]
    with tempfile.TemporaryDirectory() as name:
        for kind in ("svm", "forest"):
            cortimap("train", DATA / "brain", "--kind", kind, "--out", Path(name) / f"{kind}.onnx")
        for part in chosen:
            part(Path(name))


def cortimap(*arguments: object) -> None:
    python(Path(sys.executable).with_name("cortimap"), *arguments)


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def clicks_on(frame: Path) -> list[tuple[int, int, str]]:
    """Three labelled pixels of each tissue."""
    labels, random = cv2.imread(str(CAPTURES / "labels" / f"{frame.stem}.png"), 0), np.random.default_rng(0)
    places = {
        name: random.permutation(np.argwhere(labels == label))[:3] for label, name in BRAIN_CLASSES.items()
    }
    return [(row, column, name) for name, found in places.items() for row, column in found.tolist()]


def race(
    contenders: Mapping[str, Callable[[], object]], *, seconds: float = 0.3, rounds: int = 5
) -> dict[str, float]:
    """Mean milliseconds in each contender's best round. They take turns, so that all meet the machine's moods."""
    best = dict.fromkeys(contenders, np.inf)
    for work in contenders.values():
        work()
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(0.2)  # Lets the previous contender's spinning threads fall asleep.
            start, runs = time.perf_counter(), 0
            while (spent := time.perf_counter() - start) < seconds:
                work()
                runs += 1
            best[name] = min(best[name], 1000 * spent / runs)
    return best
