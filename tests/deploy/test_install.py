"""The product as users get it: outside the checkout, without the development tools."""

import subprocess
import sys

import pytest

from support import ROOT, Server, frames_of, without_write_override

COLD_START_S = 400  # Every kernel is compiled, in the time that the other tests leave.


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


def demo_finds_tumour(environment, folder, *prefix):
    command = (*prefix, environment / "bin" / "cortimap", "demo")
    server = Server(folder, command=command, environment={"HOME": str(folder), "XDG_CACHE_HOME": str(folder)})
    try:
        # At a low priority a map can be stale by the time it is asked for, so look at a stream of them.
        with server.ready(COLD_START_S).websocket() as stream:
            packet = next(packet for packet in frames_of(stream) if "labels" in packet["planes"])
        assert packet["source"] == "SIMULATED"
        assert server.get("/console/main.js").is_success
        return (packet["first"] == 2).mean() > 0.01  # Untaught, it shows little of that.
    finally:
        server.stop()


def test_the_demo_runs_from_a_wheel_in_a_read_only_folder(installed, tmp_path):
    subprocess.run(["chmod", "-R", "a-w", installed], check=True)
    try:
        assert demo_finds_tumour(installed, tmp_path, *without_write_override())
    finally:
        subprocess.run(["chmod", "-R", "u+w", installed], check=True)
    assert not list(installed.rglob("*.nbi"))
    assert not list(installed.glob("lib/*/site-packages/torch"))


def test_a_git_url_installs_the_same_files_as_the_wheel(installed):
    def files():
        return {
            path
            for path in installed.glob("lib/*/site-packages/cortimap/**/*")
            if "__pycache__" not in path.parts
        }

    from_wheel = files()
    options = "--force-reinstall", "--no-deps", "--no-compile"
    subprocess.run([installed / "bin" / "pip", "install", *options, f"git+{ROOT.as_uri()}"], check=True)
    assert files() == from_wheel
    assert any(path.name == "main.js" for path in from_wheel)
    subprocess.run([installed / "bin" / "cortimap", "--help"], check=True)
