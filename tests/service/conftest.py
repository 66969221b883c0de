import pytest

from cortimap.models.model import Model
from support import Server
from theatre import Theatre, write_views


@pytest.fixture(scope="module")
def still(tmp_path_factory, models, simulated, camera_options):
    """A service that replays one frame, shared by a module's tests."""
    source = simulated / "frames" / "simulated-1.tif"
    offered = ["--model", models / "svm.onnx", "--model", models / "forest.onnx"]
    server = Server(tmp_path_factory.mktemp("still"), *offered, *camera_options, "--source", source).ready()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def views(tmp_path_factory):
    return write_views(tmp_path_factory.mktemp("views"))


@pytest.fixture(scope="session")
def theatre_models(tmp_path_factory, models):
    """unmarked.onnx, and other.onnx, which is another model that a camera accepts."""
    folder, model = tmp_path_factory.mktemp("theatre-models"), Model.load(models / "unmarked.onnx")
    other = model.with_card(provenance=model.card.provenance.model_copy(update={"samples": 1}))
    for name, one in (("unmarked", model), ("other", other)):
        (folder / f"{name}.onnx").write_bytes(one.content)
    return folder


@pytest.fixture
def theatre(tmp_path, views, theatre_models):
    theatre = Theatre(tmp_path, views, theatre_models)
    yield theatre
    theatre.stop()
