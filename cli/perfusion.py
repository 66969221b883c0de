import csv
import io
import itertools
import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..core.errors import InputError
from ..core.progress import showing_progress, tracked
from . import options
from .camera import open_camera
from .output import print_notes, report_error

_COLUMNS = "name", "seconds", "row", "column", "saturation_change", "blood_change"


def perfusion(
    baseline: Annotated[Path, Argument(help="The frame, cube or recording from before the change.")],
    inputs: Annotated[list[Path], Argument(help="Frames, cubes, recordings, or folders of frames.")],
    out: Annotated[Path, Option(help="The folder for the layers, figures and curves.")],
    at: Annotated[float, Option(min=0, metavar="SECONDS", help="The baseline's time in its recording.")] = 0,
    every: Annotated[int, Option(min=1, help="Take one frame in so many from recordings and stacks.")] = 1,
    region: Annotated[
        list[str] | None,
        Option(metavar="ROW,COLUMN", help="A place in the baseline, for curves.csv. It can be repeated."),
    ] = None,
    still: Annotated[bool, Option("--still", help="Nothing has moved: do not track.")] = False,
    figure: Annotated[bool, Option(help="Write a figure with the colour scales.")] = True,
    sensor: options.SensorFile = None,
    white: options.White = None,
    dark: options.Dark = None,
    matrix: options.Matrix = None,
    origin: options.MosaicOrigin = None,
    bit_depth: options.BitDepth = None,
) -> None:
    """Map the change in oxygen saturation and blood content since a baseline. A bad file does not stop the others."""
    from ..api.classify import files_to_classify
    from ..api.perfusion import PerfusionBaseline
    from ..core.files import write_whole

    camera = open_camera(sensor, white, dark, matrix, origin, bit_depth)
    files = files_to_classify(inputs, [path for path in (white, dark) if path])
    for one, other in itertools.pairwise(sorted(files, key=lambda file: file.stem.lower())):
        if one.stem.lower() == other.stem.lower():
            raise InputError(f"{other}: its results would overwrite those of {one}; expected different names")
    start = PerfusionBaseline(baseline, camera=camera, at=at, still=still)
    places, rows, failures = [_parse_place(text, start.cube.shape) for text in region or ()], [], 0
    with showing_progress():
        for file in tracked(files, "Comparing", len(files)):
            try:
                changes = start.follow(file, every=every)
                first_two, change = list(itertools.islice(changes, 2)), None
                for count, change in enumerate(itertools.chain(first_two, changes), 1):
                    stem = file.stem if len(first_two) == 1 else f"{file.stem}-{count:04d}"
                    change.save(out, stem, figure=figure)
                    for place in places:
                        values = (
                            "" if math.isnan(value) else round(value, 1) for value in change.region(*place)
                        )
                        rows.append([stem, change.seconds and round(change.seconds, 3), *place, *values])
                if change is None:
                    raise InputError(f"{file}: holds no frame with references")
                print(f"{file}{', its last frame' * (len(first_two) > 1)}: {change!r}")
            except InputError as error:
                report_error(error)
                failures += 1
    if rows:
        csv.writer(table := io.StringIO()).writerows([_COLUMNS, *rows])
        write_whole(out / "curves.csv", table.getvalue().encode(errors="surrogateescape"), durable=False)
    print_notes([*camera.notes, *start.notes])
    if failures:
        raise Exit(2)


def _parse_place(text: str, shape: tuple[int, int]) -> tuple[int, int]:
    row, _, column = (part.strip() for part in text.partition(","))
    if not (row.isdecimal() and column.isdecimal() and int(row) < shape[0] and int(column) < shape[1]):
        raise InputError(
            f"--region is {text!r}; expected ROW,COLUMN within the {shape[0]}×{shape[1]} baseline"
        )
    return int(row), int(column)
