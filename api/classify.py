"""Maps of many files, written to a folder."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ..camera.formats.arrays import npy_bytes
from ..camera.formats.images import prepared, read_images
from ..camera.frame import Origin
from ..core.choices import Palette
from ..core.errors import InputError, naming
from ..core.files import write_whole
from ..core.kernels.parallel import thread_count, work_alone
from ..models.engines.compute import Compute
from ..models.maps.colours import png_bytes
from ..models.maps.mapping import CalibratedModel, Display, map_image
from ..models.maps.summary import MapSummary

_MAX_THREADS = 8  # More would only queue for the GIL.


def classify_files(
    files: Sequence[Path],
    calibrated_model: CalibratedModel,
    display: Display,
    palette: Palette,
    out: Path,
    compute: Compute,
) -> Iterator[list[MapSummary] | InputError]:
    """For each file its maps' summaries, or why it failed. Pages are numbered `<stem>-0001` and so on."""
    _check_names(files, out)

    def attempt(file: Path) -> list[MapSummary] | InputError:
        try:
            return list(_classify_file(file, calibrated_model, display, palette, out, compute))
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


def _classify_file(
    file: Path,
    calibrated_model: CalibratedModel,
    display: Display,
    palette: Palette,
    out: Path,
    compute: Compute,
) -> Iterator[MapSummary]:
    images = read_images(
        file, raw_shape=calibrated_model.calibration.frame_shape if calibrated_model.calibration else None
    )
    first_two = list(itertools.islice(images, 2))
    for page, image in enumerate(itertools.chain(first_two, images), 1):
        stem = file.stem if len(first_two) == 1 else f"{file.stem}-{page:04d}"
        with naming(file):
            tissue_map = map_image(calibrated_model, prepared(image), display, compute=compute)
        summary = MapSummary.of(
            tissue_map, calibrated_model, display, from_frame=isinstance(image, np.ndarray)
        )
        picture = tissue_map.picture(palette, Origin.SIMULATED if summary.simulated else None)
        write_whole(out / f"{stem}.labels.npy", npy_bytes(tissue_map.labels), durable=False)
        write_whole(out / f"{stem}.map.png", png_bytes(picture), durable=False)
        write_whole(out / f"{stem}.json", summary.model_dump_json(indent=2).encode(), durable=False)
        yield summary
