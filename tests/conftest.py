import os
import shutil

import pytest
from hypothesis import settings

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.formats.sensors import read_sensor
from cortimap.camera.simulation.cohort import write_cohort
from cortimap.camera.simulation.scene import Scene, simulated_sensor
from cortimap.core.choices import Kind
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.recipe import Recipe
from cortimap.training.train import train
from support import SHARED, SMALL_FRAME, Server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the fault suite at full length")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI allows no skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    if not SHARED.exists():
        pytest.skip("the real data is not beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def program():
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def real_calibration(shared):
    folder = shared / "captures"
    return Calibration.from_files(
        read_sensor(folder / "sensor.csv"), folder / "white.tif", folder / "dark.tif"
    )


@pytest.fixture(scope="session")
def brain(shared):
    return read_cohort([shared / "brain"])


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A folder with four small, easy patients."""
    folder = tmp_path_factory.mktemp("cohort")
    write_cohort(folder, patients=4, variation=0.3, frame_shape=SMALL_FRAME)
    return folder


@pytest.fixture(scope="session")
def cohort(simulated):
    return read_cohort([simulated])


@pytest.fixture(scope="session")
def large_cohort(tmp_path_factory):
    """Enough tiny patients for healthy tissue to be shown untaught."""
    folder = tmp_path_factory.mktemp("large-cohort")
    return read_cohort([write_cohort(folder, patients=24, variation=0.5, frame_shape=(200, 300))])


@pytest.fixture(scope="session")
def svm(large_cohort):
    return train(large_cohort, Recipe(Kind.SVM, max_pixels=8000, folds=3))


@pytest.fixture(scope="session")
def forest(large_cohort):
    return train(large_cohort, Recipe(Kind.FOREST, max_pixels=2000, folds=2))


@pytest.fixture(scope="session")
def small_svm(cohort):
    """Trained on too few patients to show healthy tissue untaught."""
    return train(cohort, Recipe(Kind.SVM, max_pixels=8000))


@pytest.fixture(scope="session")
def models(tmp_path_factory, svm, forest):
    """A folder with svm.onnx, forest.onnx, and unmarked.onnx, which hides that it is simulated."""
    folder = tmp_path_factory.mktemp("models")
    unmarked = svm.with_card(provenance=svm.card.provenance.model_copy(update={"simulated": False}))
    for name, model in {"svm": svm, "forest": forest, "unmarked": unmarked}.items():
        (folder / f"{name}.onnx").write_bytes(model.content)
    return folder


@pytest.fixture
def scene():
    """A patient whom no model has seen."""
    return Scene(simulated_sensor(), 77, frame_shape=SMALL_FRAME, variation=0.3)


@pytest.fixture
def calibration(scene):
    return Calibration(scene.sensor, scene.reference("white"), scene.reference("dark"))


@pytest.fixture(scope="session")
def camera_options(simulated):
    return [
        "--sensor",
        simulated / "sensor.csv",
        "--white",
        simulated / "white.tif",
        "--dark",
        simulated / "dark.tif",
    ]


@pytest.fixture
def serve(tmp_path):
    """Starts real services that share one data folder, and stops them afterwards."""
    servers = []

    def start(*options, **keywords):
        servers.append(Server(tmp_path, *options, **keywords))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def serve_simulator(serve, models, camera_options):
    def start(*options, **keywords):
        offered = ["--model", models / "svm.onnx", "--model", models / "forest.onnx"]
        return serve(*offered, *camera_options, "--source", "simulator", *options, **keywords).ready()

    return start
