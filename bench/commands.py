"""Whole commands, start-up included, at a usual size and at ten times that."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil
import tifffile

from tests.support import CORTIMAP, eventually

from . import patient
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
from .film import film_in
from .live import serving, teach

PEERS = Path(__file__).with_name("peers.py")


def frames_folder(folder: Path, count: int) -> Path:
    """Of the film, uncompressed, as a camera's software writes them."""
    (frames := folder / f"frames-{count}").mkdir(exist_ok=True)
    film = np.load(film_in(folder), "r")
    for number in range(count):
        if not (first := folder / f"frame-{number % len(film)}.tif").exists():
            tifffile.imwrite(first, film[number % len(film)])
        if not (path := frames / f"{number}.tif").exists():
            os.link(first, path)
    return frames


def boards_folder(folder: Path, count: int) -> Path:
    """Raw frames of a tilted chessboard."""
    (frames := folder / f"boards-{count}").mkdir(exist_ok=True)
    random, lens = np.random.default_rng(0), np.array([(5000, 0, 1024), (0, 5000, 544), (0, 0, 1)])
    board = np.kron(np.indices((6, 9)).sum(axis=0) % 2, np.ones((100, 100))).astype(np.uint16) * 700 + 100
    for number in range(count):
        spin = 2.4 * number
        turn = cv2.Rodrigues(np.array((0.5 * np.cos(spin), 0.5 * np.sin(spin), 0)))[0]
        place = np.array((random.uniform(-300, 300), random.uniform(-50, 50), 4500)) - turn @ (450, 300, 0)
        frame = cv2.warpPerspective(board, lens @ np.c_[turn[:, :2], place], (2048, 1088), borderValue=800)
        tifffile.imwrite(frames / f"{number}.tif", frame)
    return frames


def classify(folder: Path) -> None:
    frames, model, out = frames_folder(folder, 500), folder / "svm.onnx", folder / "maps"
    options = "--model", model, *CAMERA_OPTIONS, "--no-figure", "--out", out  # The peer draws none either.

    def best(command: Callable[[], None]) -> float:
        """Into a new folder each time: replacing a file makes some file systems write it out at once."""
        times = []
        for _ in range(2):
            times.append(seconds(command))
            shutil.rmtree(out)
        return min(times)

    peer = {"NumPy and OpenCV, plain maps": best(partial(python, PEERS, "classify", model, frames, out))}
    rows = [
        (
            f"`classify{flag}`, 500 frames",
            {"ours": best(partial(cortimap, "classify", frames, *options, *flag.split()))} | peer,
        )
        for flag in (" --plain", "")
    ]
    print_race("Folders", rows, "s")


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
        with serving(folder, "svm", 100, "--record", recording) as server:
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
    print_sizes(*columns)


def features(folder: Path) -> None:
    columns, out = [], folder / "features"
    with serving(folder, "svm", 14) as server:
        teach(server)
        server.ready().ok("PUT", "/v1/registration/points", patient.pairs(6))
        snapshot = next(server.data.rglob(server.ok("POST", "/v1/snapshots")["name"]))
    frame = frames_folder(folder, 1) / "0.tif"
    for scale in (1, 10):
        cortimap("simulate", "--out", cohort := folder / f"{scale}-few", "--patients", 1 + scale)
        frames, scan = frames_folder(folder, 10 * scale), patient.plan_in(folder, scale)
        maps = "classify", frames, "--model", folder / "svm.onnx", *CAMERA_OPTIONS
        commands = {
            "`classify --probabilities --pixel-mm`, 10 frames": [*maps, "--probabilities", "--pixel-mm", 0.3],
            "`perfusion`, 10 frames": ["perfusion", frame, frames, *CAMERA_OPTIONS],
            "`lens`, 6 frames": ["lens", boards_folder(folder, 6 * scale)],
            "`import`, 2 patients": ["import", foreign_model(folder), "--data", cohort],
            "`export` into a scan of 256×256×176": ["export", snapshot, "--reference", scan],
        }
        suffixes = "", "", ".json", ".onnx", ".nii.gz"
        columns.append(
            {
                name: measured(*command, "--out", out.with_suffix(suffix))
                for (name, command), suffix in zip(commands.items(), suffixes, strict=True)
            }
        )
    for flags in ("", " --full"):
        cube = "cube", frame, *flags.split(), *CAMERA_OPTIONS, "--out", out.with_suffix(".npy")
        columns[0][f"`cube{flags}`"] = measured(*cube)
    print_sizes(*columns)


def foreign_model(folder: Path) -> Path:
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression

    spectra = np.random.default_rng(0).random((500, 25), np.float32)
    estimator = LogisticRegression().fit(spectra, np.arange(500) % 5 + 1)
    (path := folder / "foreign.onnx").write_bytes(to_onnx(estimator, spectra[:1]).SerializeToString())
    return path


def print_sizes(usual: dict[str, str], tenfold: dict[str, str]) -> None:
    rows = [[name, figures, tenfold.get(name)] for name, figures in usual.items()]
    print_table("Time and peak memory", ["Command", "As named", "Ten times the input"], rows)


if __name__ == "__main__":
    run_parts(__doc__, [classify, breadth, features])
