import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.choices import Kind
from ..core.progress import showing_progress

_PATIENTS = 8


def demo(
    port: int = 8000,
    data: Annotated[
        Path | None, Option(help="Keep cases and recordings here. By default nothing is kept.")
    ] = None,
) -> None:
    """Simulate a few patients, train on them, and serve live maps of a new one."""
    from ..camera.simulation.cohort import write_cohort
    from ..core.errors import validated
    from ..core.files import write_whole
    from ..service import server
    from ..service.settings import SIMULATOR, Settings
    from ..training.datasets.discovery import read_cohort
    from ..training.recipe import Recipe
    from ..training.train import train

    with tempfile.TemporaryDirectory(prefix="cortimap-demo-") as name:
        folder = Path(name)
        model = folder / "simulated-svm.onnx"
        settings = validated(
            Settings, {"model": [model], "source": SIMULATOR, "port": port, "data": data or folder / "data"}
        )
        print(
            f"Simulating {_PATIENTS} patients and training on them. The first run also compiles the kernels.",
            flush=True,
        )
        with showing_progress():
            cohort = read_cohort([write_cohort(folder / "cohort", patients=_PATIENTS)])
            write_whole(model, train(cohort, Recipe(Kind.SVM, max_pixels=20_000)).content)
        server.serve(
            settings,
            lambda address: print(f"The SIMULATED demo is at {address} (Ctrl-C stops it)", flush=True),
        )
