"""Maps of many files, written to a folder."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ..camera.calibration.references import read_conditions
from ..camera.cube import Cube
from ..camera.formats.images import image_files
from ..core.errors import InputError, naming
from ..core.kernels.parallel import thread_count, work_alone
from ..models.maps.summary import MapSummary
from ..training.datasets.slim_brain import is_label_map, table_as_cube
from .cubes import Camera
from .maps import Classification

_MAX_THREADS = 8  # More would only queue for the GIL.


def files_to_classify(inputs: Sequence[Path], references: Sequence[Path]) -> list[Path]:
    """The named files, and those in the named folders that are neither references nor SLIM Brain's label maps."""

    def is_reference(file: Path) -> bool:
        if file.stem.lower() in ("white", "dark") or any(map(file.samefile, references)):
            return True
        try:
            return read_conditions(file).kind is not None
        except InputError:  # It is reported when its turn comes.
            return False

    files = [
        file
        for path in inputs
        for file in image_files(path)
        if file == path or not (is_label_map(file) or is_reference(file))
    ]
    if not files:
        raise InputError(f"{inputs[0]}: holds only references and labels; expected frames or cubes")
    return list(dict.fromkeys(files))


def classify_files(
    files: Sequence[Path], camera: Camera, out: Path, job: Callable[[np.ndarray | Cube, str], Classification]
) -> Iterator[list[MapSummary] | InputError]:
    """For each file its maps' summaries, or why it failed.

    `job` maps one image and saves it in `out` under a stem. Pages are numbered `<stem>-0001` and so on.
    """
    _check_names(files, out)

    def attempt(file: Path) -> list[MapSummary] | InputError:
        try:
            sparse = table_as_cube(file)
            images = camera.reader.read_all(file) if sparse is None else iter([sparse])
            first_two, summaries = list(itertools.islice(images, 2)), []
            for page, image in enumerate(itertools.chain(first_two, images), 1):
                with naming(file):
                    summaries.append(
                        job(image, file.stem if len(first_two) == 1 else f"{file.stem}-{page:04d}").summary
                    )
            return summaries
        except InputError as error:
            return error

    # With a file for each core, reading and writing run side by side too.
    threads = min(thread_count(), _MAX_THREADS)
    pool = ThreadPoolExecutor(
        threads, initializer=work_alone if len(files) >= threads == thread_count() else None
    )
    try:
        yield from pool.map(attempt, files)
    finally:
        pool.shutdown(cancel_futures=True)


def _check_names(files: Sequence[Path], out: Path) -> None:
    stems: dict[str, Path] = {}
    for file in files:
        if (other := stems.setdefault(file.stem.lower(), file)) != file:
            raise InputError(
                f"{file}: its results would overwrite those of {other}; expected different names"
            )
        sidecar = file.with_suffix(".json")
        if (
            sidecar.exists()
            and out.exists()
            and out.samefile(file.parent)
            and b'"shares"' not in sidecar.read_bytes()
        ):
            raise InputError(f"{file}: its results would overwrite {sidecar.name}; choose another --out")
