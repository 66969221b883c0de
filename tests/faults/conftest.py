import pytest


@pytest.fixture
def long(request):
    return request.config.getoption("--long")


@pytest.fixture
def replaying(serve, models, simulated, camera_options):
    """Starts services on one still frame, whose right labels are then always the same."""

    def start(*options, **keywords):
        offered = ["--model", models / "svm.onnx", "--model", models / "forest.onnx"]
        source = simulated / "frames" / "simulated-1.tif"
        return serve(*offered, *camera_options, "--source", source, *options, **keywords).ready()

    return start
