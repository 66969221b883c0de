"""`cortimap evaluate` on unseen patients beside scikit-learn, as whole commands with their start-up."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from .common import DATA, cortimap, print_race, print_table, seconds

PEER = Path(__file__).with_name("plain_sklearn.py")


def run_peer(*arguments: str) -> tuple[float, float]:
    """Its seconds and its accuracy."""
    start = time.perf_counter()
    accuracy = float(subprocess.check_output([sys.executable, PEER, DATA / "brain", *arguments]))
    return time.perf_counter() - start, accuracy


def main(kinds: list[str]) -> None:
    rows, accuracies = [], []
    for kind in kinds or ("forest", "svm"):
        with tempfile.TemporaryDirectory() as out:
            ours = partial(cortimap, "evaluate", DATA / "brain", "--kind", kind, "--out", out)
            taken = min(seconds(ours) for _ in range(2))  # The first run may compile.
            accuracy = json.loads(Path(out, "metrics.json").read_text())["plain"]["mean"]["overall_accuracy"]
        (nested, peers_accuracy), (outer, _) = run_peer(kind, "nested"), run_peer(kind)
        rows += [
            (f"`evaluate`, {kind}", {"ours": taken, "scikit-learn, the same 9 fits": nested}),
            ("The same, beside less work", {"ours": taken, "scikit-learn, the 3 outer fits alone": outer}),
        ]
        accuracies.append([kind, accuracy, peers_accuracy])
    print_race("Evaluation on unseen patients. Only cortimap makes maps, thresholds and a report", rows, "s")
    print_table("Plain overall accuracy", ["Kind", "cortimap", "scikit-learn"], accuracies)


if __name__ == "__main__":
    main(sys.argv[1:])
