"""The product as users get it: outside the checkout, without the development tools."""

import subprocess
import sys

import pytest

from support import ROOT, Server, frames_of, without_write_override


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A new environment, filled from the offline bundle alone."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["make", "bundle", f"BUNDLE={folder}/bundle"], cwd=ROOT, check=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    offline = ["--isolated", "--no-index", "--no-compile", "--find-links", folder / "bundle"]
    subprocess.run(
        [folder / "env/bin/pip", "install", *offline, "cortimap[camera,dicom,spectra]"], check=True
    )
    return folder / "env"


def demo_shows_tumour(environment, folder, *prefix):
    command = (*prefix, environment / "bin" / "cortimap", "demo")
    server = Server(folder, command=command, environment={"HOME": str(folder), "XDG_CACHE_HOME": str(folder)})
    try:
        # At a low priority a map can be stale by the time it is asked for, so look at a stream of them.
        with server.ready().websocket() as stream:
            packet = next(packet for packet in frames_of(stream) if "labels" in packet["planes"])
        assert packet["source"] == "SIMULATED"
        assert server.get("/console/main.js").is_success
        return (packet["labels"] == 2).mean() > 0.01
    finally:
        server.stop()


def test_the_demo_runs_from_a_wheel_in_a_read_only_folder(installed, tmp_path):
    subprocess.run(["chmod", "-R", "a-w", installed], check=True)
    try:
        assert demo_shows_tumour(installed, tmp_path, *without_write_override())
    finally:
        subprocess.run(["chmod", "-R", "u+w", installed], check=True)
    assert not list(installed.rglob("*.nbi"))
    assert not list(installed.glob("lib/*/site-packages/torch"))


def test_the_demo_runs_from_a_git_url(installed, tmp_path):
    pip = [installed / "bin" / "pip", "install", "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}"]
    subprocess.run(pip, check=True)
    assert demo_shows_tumour(installed, tmp_path)
