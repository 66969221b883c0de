"""One frame's work, beside its peers, on real spectra. With a GPU, that is timed too."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.formats.images import read_image
from cortimap.camera.formats.sensors import read_sensor
from cortimap.core.choices import Device, Kind
from cortimap.models.engines.compute import Compute
from cortimap.models.maps.mapping import DEFAULT, PLAIN, CalibratedModel, map_image, map_on
from cortimap.models.model import Model
from cortimap.models.rules import TeachingPoint
from cortimap.models.tracking.follower import Follower
from cortimap.models.tracking.renewal import at_once
from cortimap.models.tracking.teaching import Teaching
from cortimap.training.datasets.discovery import read_cohort
from cortimap.training.recipe import Recipe
from cortimap.training.train import train

from .common import CAPTURES, DATA, FRAMES, clicks_on, print_race, print_table, race, run_parts
from .film import film_in
from .numpy_map import NumpyAlignedChain, NumpyMap
from .peers import THREADS, NumpyChain, NumpySvm

CALIBRATION = Calibration.from_files(
    read_sensor(CAPTURES / "sensor.csv"), CAPTURES / "white.tif", CAPTURES / "dark.tif"
)
RAW: list[Any] = [read_image(path) for path in FRAMES]
CUBE = CALIBRATION.to_cube(RAW[0], stacked=True)  # These frames were rebuilt from stacked cubes.
PIXELS = CUBE.brightness.size


def on_frames(work: Callable[[np.ndarray], object]) -> Callable[[], object]:
    """Frames take turns, so that none stays in a cache that a camera's would not be in."""
    frames = cycle([frame.copy() for frame in RAW * 4])
    return lambda: work(next(frames))


def following(base: Model, film: np.ndarray, points: list[TeachingPoint]) -> Callable[[], np.ndarray]:
    """Default settings, as the service runs them at 170 frames/s. Each call gives the next frame's labels."""
    teaching = Teaching.of(base, CALIBRATION.to_cube(film[0]), points) if points else None
    model = CalibratedModel(teaching.model if teaching else base, CALIBRATION)
    follower, frames = Follower(at_once), enumerate(cycle(film))

    def next_map() -> np.ndarray:
        number, frame = next(frames)
        return follower.map(model, teaching, model.cube_of(frame), number / 170, DEFAULT).map.labels

    return next_map


def linear(folder: Path) -> None:
    model, film = Model.load(folder / "svm.onnx"), np.load(film_in(folder))
    points = [TeachingPoint(row=r, column=c, tissue=t) for r, c, t in clicks_on(FRAMES[0])]
    first = CALIBRATION.to_cube(film[0])
    (taught := folder / "taught.onnx").write_bytes(Teaching.of(model, first, points).model.content)
    ours, peer, frames = following(model, film, points), NumpyMap(taught), cycle(film)
    same = [np.mean(ours() == peer(frame)) for frame in film][-1]
    times = race(
        {
            "stacked": on_frames(partial(CALIBRATION.to_cube, stacked=True)),
            "NumPy": on_frames(NumpyChain()),
            "aligned": on_frames(CALIBRATION.to_cube),
            "NumPy and OpenCV, aligned": on_frames(NumpyAlignedChain()),
            "plain": on_frames(partial(map_image, CalibratedModel(model, CALIBRATION), display=PLAIN)),
            "NumPy's SVM": on_frames(NumpySvm(folder / "svm.onnx")),
            "taught": ours,
            "NumPy and OpenCV": lambda: peer(next(frames)),
            "untaught": following(model, film, []),
            "healthy": following(model, film, points[:3]),
            "teaching": lambda: Teaching.of(model, first, points),
        }
    )
    rows = {
        "Frame to stacked cube": ("stacked", "NumPy"),
        "Frame to aligned cube": ("aligned", "NumPy and OpenCV, aligned"),
        "Frame to labels, SVM, `--plain`": ("plain", "NumPy's SVM"),
        "Frame to default map, aligned, tracked and taught 15 points": ("taught", "NumPy and OpenCV"),
        "The same, untaught": ("untaught",),
        "The same, taught healthy alone": ("healthy",),
        "Teaching 15 points": ("teaching",),
    }
    print_race(
        "The chain and linear models", [(work, {n: times[n] for n in names}) for work, names in rows.items()]
    )
    print(
        f"\nThe taught map takes {times['taught'] / times['plain']:.1f}× the plain labels' time, and "
        f"{times['taught'] / times['stacked']:.1f}× the stacked cube's. The peer has {same:.1%} of its labels."
    )


def limits(folder: Path) -> None:
    """How far the kernels are from what this machine can multiply and move."""
    square, block = np.ones((1500, 1500), np.float32), np.ones(2**26, np.uint8)
    svm = Model.load(folder / "svm.onnx")
    threadpool_limits(THREADS, "blas")
    times = race(
        {
            "multiply": lambda: square @ square,
            "move": partial(np.copyto, np.empty_like(block), block),
            "Chain": on_frames(partial(CALIBRATION.to_cube, stacked=True)),
            "Linear model": partial(svm.engine.probabilities, CUBE.data),
        }
    )
    per_ms, bytes_per_ms = 1500**3 / times["multiply"], 2 * block.size / times["move"]
    work = {"Chain": (25 * 27, 25 * (2 + 4 + 4)), "Linear model": (25 * 5 + 25, 4 * (25 + 5))}
    rows = [
        [name, times[name], PIXELS * sums / per_ms, PIXELS * moved / bytes_per_ms]
        for name, (sums, moved) in work.items()
    ]
    title = f"Limits: {per_ms / 1e6:.0f} billion multiply-adds and {bytes_per_ms / 1e6:.0f} GB (one thread) a second"
    print_table(title, ["Kernel", "Takes (ms)", "Its arithmetic alone", "Its bytes alone"], rows)


def gpu(folder: Path) -> None:
    compute = Compute(Device.AUTO)
    if compute.device == Device.CUDA:
        models = [Model.load(folder / f"{kind}.onnx") for kind in ("svm", "forest")]
        models.append(train(read_cohort([DATA / "brain"]), Recipe(Kind.CNN3D, steps=2)))
        races = [
            {
                device: on_frames(partial(map_on, device, CalibratedModel(model, CALIBRATION), display=PLAIN))
                for device in (Device.CUDA, Device.CPU)
            }
            for model in models
        ]
        print_race(
            f"Frame to labels on {compute}",
            [(m.card.kind, race(r, rounds=2)) for m, r in zip(models, races, strict=True)],
        )
    else:
        print(f"\nNo GPU is timed: {compute.reason}")


if __name__ == "__main__":
    run_parts(__doc__, [linear, limits, gpu])
