import os
import re
import shutil
import subprocess
import sys

import pytest

from support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize(
    ("page", "count", "files"),
    [("integration", 3, ["map.png", "labels.npy"]), ("navigation", 3, ["dicom.zip"])],
)
def test_the_examples_run(serve, models, simulated, camera_options, program, tmp_path, page, count, files):
    program("curl")
    frame = shutil.copy(simulated / "frames" / "simulated-1.tif", tmp_path / "frame.tif")
    # At one frame a second, a map stays fresh for two, however busy the machine is.
    server = serve("--model", models / "svm.onnx", *camera_options, "--source", frame, "--fps", 1)
    examples = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.S)
    assert len(examples) == count
    for language, text in examples:
        command = ["sh", "-ec", text] if language == "sh" else [sys.executable, "-c", text]
        subprocess.run(
            command, check=True, cwd=tmp_path, env=os.environ | {"URL": str(server.ready().base_url)}
        )
    assert all((tmp_path / name).stat().st_size for name in files)


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
            if anchor:
                assert re.search(rf"(?im)^#+ {anchor.replace('-', ' ')}$", (page.parent / target).read_text())


def test_every_hazard_names_a_test_that_exists():
    written = {
        name
        for path in ROOT.glob("tests/**/*.py")
        for name in re.findall(r"def (test_\w+)", path.read_text())
    }
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs" / "safety.md").read_text()))
    assert named
    assert not named - written
