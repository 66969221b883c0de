import json
import os
import re
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from cortimap.camera.simulation import cohort
from support import ROOT, succeed

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def examples(page, languages="sh|python"):
    return re.findall(rf"```({languages})\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.S)


def run_against(server, page):
    """Runs a page's examples as its reader would, and returns what they print."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"URL": str(server.ready().base_url), "PATH": path}
    return "".join(
        subprocess.check_output(
            ["sh", "-ec", text] if language == "sh" else [sys.executable, "-c", text],
            env=environment,
            text=True,
            timeout=300,
        )
        for language, text in examples(page)
    )


def run_commands(text):
    """Runs lines that start with `cortimap` in this process, which saves starting each."""
    return "".join(succeed(*shlex.split(line.removeprefix("cortimap "))) for line in text.splitlines())


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


# At one frame a second, a map stays fresh for two, however busy the machine is.
def test_the_integrators_examples_run(serve, models, program):
    program("curl")
    server = serve("--model", models / "svm.onnx", "--source", "simulator", "--fps", 1)
    Path("cortimap-data").symlink_to(server.data)
    printed = run_against(server, "integration")
    assert 1 < float(re.search(r"SIMULATED: ([\d.]+)% tumour", printed)[1]) < 6
    assert '{"label":2,"tissue":"tumour"' in printed
    assert re.search(r"\b0 of [1-9]\d* maps differ", printed)
    assert np.load("labels.npy").shape == cv2.imread("map.png").shape[:2] == (217, 409)
    assert '"error_mm"' in run_against(server, "navigation")
    assert Path("dicom.zip").stat().st_size


def test_the_researchers_example_runs(monkeypatch):
    (_, training), (_, clicks), (_, teaching) = examples("research", "sh|csv")
    with monkeypatch.context() as patch:  # Full frames would take four times as long to train on.
        patch.setattr(cohort, "write_cohort", partial(cohort.write_cohort, frame_shape=(200, 300)))
        assert "healthy stays undecided until taught" in run_commands(training)
    Path("clicks.csv").write_text(clicks)
    assert "warning" not in run_commands(teaching)
    truth = cv2.imread("new/labels/simulated-1.png", cv2.IMREAD_GRAYSCALE)
    before, after = (np.load(f"{folder}/cube.labels.npy") for folder in ("untaught", "taught"))
    assert np.mean(before[truth == 1] == 255) > 0.9
    assert np.mean((after == truth)[truth > 0]) > 0.9
    assert json.loads(Path("taught/cube.json").read_text())["regions"][0]["area_mm2"]
    assert Path("taught/cube.figure.png").exists()


def test_the_spectroscopists_example_runs():
    ((_, commands),) = examples("spectra")
    verdicts = re.findall(r"(?m)^simulated-(\S+): ([a-z ]*[a-z])", run_commands(commands))
    assert verdicts == [("a", "benign"), ("b", "high grade"), ("not-tissue", "no grade")]
    assert len(list(Path("reasons").glob("*.png"))) == 2


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name}: {target}"
            assert not anchor or anchor in anchors(file), f"{page.name}: {target}#{anchor}"


def test_every_hazard_names_a_test_that_exists():
    written = {
        name
        for path in ROOT.glob("tests/**/*.py")
        for name in re.findall(r"def (test_\w+)", path.read_text())
    }
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs" / "safety.md").read_text()))
    assert named
    assert not named - written
