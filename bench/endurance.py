"""Memory where it could grow: a large cohort, the paper's network, and a console left open for half an hour."""

import shutil
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from tests.support import launch_chromium

from .commands import measured
from .common import CAMERA_OPTIONS, DATA, FRAMES, cortimap, print_table, run_parts
from .live import serving


def networks(folder: Path) -> None:
    cohort, model = folder / "cohort", folder / "cnn3d.onnx"
    cortimap("simulate", "--out", cohort, "--patients", 200)
    cortimap("train", DATA / "brain", "--kind", "cnn3d", "--steps", 1, "--out", model)
    commands = {
        "`classify`, `cnn3d`": ["classify", FRAMES[0], "--model", model, *CAMERA_OPTIONS, "--out", folder],
        "`train`, `cnn-live`, 200 captures": [
            "train",
            cohort,
            "--kind",
            "cnn-live",
            "--folds",
            0,
            "--out",
            model,
        ],
        "`train`, `cnn3d`, 200 captures, 2 steps": [
            "train",
            cohort,
            "--kind",
            "cnn3d",
            "--steps",
            2,
            "--out",
            model,
        ],
    }
    print_table(
        "Networks",
        ["Command", "Time and peak memory"],
        [[name, measured(*c)] for name, c in commands.items()],
    )


def console(folder: Path) -> None:
    rows = []
    with serving(folder, "svm", 14) as server, sync_playwright() as playwright:
        page = launch_chromium(playwright, shutil.which("chromium")).new_page(
            viewport={"width": 1920, "height": 1080}
        )
        page.goto(str(server.base_url))
        tools = page.context.new_cdp_session(page)
        for minute in range(5, 31, 5):
            page.wait_for_timeout(300_000)
            tools.send("HeapProfiler.collectGarbage")
            browser = [
                child for child in psutil.Process().children(recursive=True) if "chrom" in child.name()
            ]
            sizes = (
                tools.send("Runtime.getHeapUsage")["usedSize"],
                sum(process.memory_full_info().pss for process in browser),
                psutil.Process(server.process.pid).memory_info().rss,
            )
            rows.append([minute, *(f"{size / 1e6:.1f}" for size in sizes)])
    print_table(
        "The console at 14 frames/s, in MB", ["Minute", "Script heap", "All of Chromium", "Service"], rows
    )


if __name__ == "__main__":
    run_parts(__doc__, [networks, console])
