"""Whole commands, start-up included, at a usual size and at ten times that."""

import os
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import psutil

from tests.support import CORTIMAP, eventually

from .common import (
    CAMERA_OPTIONS,
    DATA,
    FRAMES,
    clicks_on,
    cortimap,
    print_race,
    print_table,
    python,
    run_parts,
    seconds,
)
from .live import serving

PEERS = Path(__file__).with_name("peers.py")


def frames_folder(folder: Path, count: int) -> Path:
    """Uncompressed, as a camera's software writes them."""
    import tifffile

    (frames := folder / f"frames-{count}").mkdir(exist_ok=True)
    for number in range(count):
        if not (path := frames / f"{number}.tif").exists():
            if number < 30:
                tifffile.imwrite(path, tifffile.imread(FRAMES[number % len(FRAMES)]))
            else:
                os.link(frames / f"{number % 30}.tif", path)
    return frames


def classify(folder: Path) -> None:
    frames, model, out = frames_folder(folder, 500), folder / "svm.onnx", folder / "maps"
    options = "--model", model, *CAMERA_OPTIONS, "--no-figure", "--out", out  # The peer draws none either.
    command = partial(cortimap, "classify", frames, *options)
    peer = {
        "NumPy and OpenCV": min(
            seconds(partial(python, PEERS, "classify", model, frames, out)) for _ in range(2)
        )
    }
    rows = [
        (
            f"`classify{flag}`, 500 frames",
            {"ours": min(seconds(partial(command, *flag.split())) for _ in range(2))} | peer,
        )
        for flag in (" --plain", "")
    ]
    print_race("Folders", rows, "s")


def evaluate(folder: Path) -> None:
    rows = []
    for protocol in ("unseen-patient", "within-patient"):
        for kind in ("svm", "forest"):
            ours = partial(
                cortimap,
                "evaluate",
                DATA / "brain",
                "--kind",
                kind,
                "--protocol",
                protocol,
                "--out",
                folder / "report",
            )
            times = {
                "ours": seconds(ours),
                "scikit-learn": seconds(partial(python, "-W", "ignore", PEERS, "evaluate", kind, protocol)),
            }
            rows.append((f"`evaluate`, {kind}, {protocol}", times))
    print_race("Evaluation", rows, "s")


def measured(*arguments: object) -> str:
    start, process, peak = (
        time.perf_counter(),
        psutil.Popen([CORTIMAP, *map(str, arguments)], stdout=subprocess.DEVNULL),
        0,
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0, arguments
    return f"{time.perf_counter() - start:.1f} s, {peak / 1e6:,.0f} MB"


def breadth(folder: Path) -> None:
    columns, svm, out = [], folder / "svm.onnx", folder / "out"
    for scale in (1, 10):
        cohort, recording, clicks, table = (
            folder / f"{scale}-{name}" for name in ("cohort", "r.mcap", "clicks.csv", "t.csv")
        )
        cortimap("simulate", "--out", cohort, "--patients", 4 * scale)
        with serving(folder, "svm", 56, "--record", recording) as server:
            eventually(
                lambda server=server, scale=scale: server.state["recording"]["frames"] >= 140 * scale, 120
            )
        clicks.write_text(
            "\n".join(
                [
                    "row,column,tissue",
                    *(f"{r},{c},{t}" for r, c, t in (clicks_on(FRAMES[0]) * 4)[: 6 * scale]),
                ]
            )
        )
        colon = DATA / "spectra" / "sets" / "raman-mouse-colon.npz"
        copies = [shutil.copyfile(colon, folder / f"colon-{number}.npz") for number in range(scale)]
        cortimap("spectra", "convert", *copies, "--out", table)
        commands = {
            "`--help`": ["--help"],
            "`classify`, 50 frames": [
                "classify",
                frames_folder(folder, 50 * scale),
                "--model",
                svm,
                *CAMERA_OPTIONS,
                "--out",
                out,
            ],
            "`train`, SVM, 4 patients": ["train", cohort, "--kind", "svm", "--out", out / "m.onnx"],
            "`evaluate --model`, 4 patients": ["evaluate", cohort, "--model", out / "m.onnx", "--out", out],
            "`teach`, 6 points": [
                "teach",
                FRAMES[0],
                "--model",
                svm,
                "--clicks",
                clicks,
                *CAMERA_OPTIONS,
                "--out",
                out / "t.onnx",
            ],
            "`replay`, 140 frames (10 s at 14 frames/s)": ["replay", recording, "--out", out],
            "`export` to MP4, 140 frames": ["export", recording, "--out", out / "v.mp4"],
            "`spectra convert`, 753 spectra": ["spectra", "convert", table, "--out", out / "t.csv"],
            "`spectra train`, PCA and LDA": [
                "spectra",
                "train",
                table,
                "--kind",
                "pca-lda",
                "--out",
                out / "s.onnx",
            ],
            "`spectra predict`": ["spectra", "predict", table, "--model", out / "s.onnx"],
        }
        columns.append({name: measured(*command) for name, command in commands.items()})
    print_table(
        "Time and peak memory",
        ["Command", "As named", "Ten times the input"],
        [[n, c, columns[1][n]] for n, c in columns[0].items()],
    )


if __name__ == "__main__":
    run_parts(__doc__, [classify, evaluate, breadth])
