import pytest

from support import Server


@pytest.fixture(scope="module")
def still(tmp_path_factory, models, simulated, camera_options):
    """A service that replays one frame, shared by a module's tests."""
    source = simulated / "frames" / "simulated-1.tif"
    offered = ["--model", models / "svm.onnx", "--model", models / "forest.onnx"]
    server = Server(tmp_path_factory.mktemp("still"), *offered, *camera_options, "--source", source).ready()
    yield server
    server.stop()
