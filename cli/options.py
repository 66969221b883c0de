"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..core.choices import Device, Palette

if TYPE_CHECKING:
    from ..camera.sensor import Sensor

CAMERA, TRAINING = "Camera", "Training"

SensorFile = Annotated[
    Path | None, Option("--sensor", help="An imec calibration XML, or a CSV.", rich_help_panel=CAMERA)
]
White = Annotated[Path | None, Option(help="Frames, or a cube, of the white target.", rich_help_panel=CAMERA)]
Dark = Annotated[
    Path | None, Option(help="Frames, or a cube, with the lens covered.", rich_help_panel=CAMERA)
]
Matrix = Annotated[str | None, Option(help="Which of the sensor file's matrices.", rich_help_panel=CAMERA)]
MosaicOrigin = Annotated[
    str | None,
    Option("--origin", metavar="ROW,COLUMN", help="Where the mosaic starts.", rich_help_panel=CAMERA),
]
BitDepth = Annotated[int | None, Option(help="Bits per raw value.", rich_help_panel=CAMERA)]

ModelFile = Annotated[Path, Option("--model", help="An ONNX model made by `cortimap train`.")]
Plain = Annotated[bool, Option("--plain", help="The paper's result: no smoothing, nothing undecided.")]
MergeBlood = Annotated[bool, Option("--merge-blood", help="Show vein and artery as one class.")]
Where = Annotated[Device, Option("--device", help="auto takes a GPU that gives the CPU's results.")]
Colours = Annotated[Palette, Option("--palette", help="The map's colours.")]

Data = Annotated[list[Path], Argument(help="SLIM Brain files or folders, manifests, or case folders.")]
Classes = Annotated[Path | None, Option(help="A CSV of code,name,role for the manifest's label images.")]
Seed = Annotated[int, Option(min=0, max=2**31, rich_help_panel=TRAINING)]
Folds = Annotated[
    int | None,
    Option(
        min=0,
        help="Groups of patients to hold out in turn, to test which tissues may be shown.",
        rich_help_panel=TRAINING,
    ),
]
MaxPixels = Annotated[
    int, Option(min=100, help="Thin the SVM's and the forest's data to this.", rich_help_panel=TRAINING)
]
Steps = Annotated[int | None, Option(min=1, help="A network's optimiser steps.", rich_help_panel=TRAINING)]
Balance = Annotated[
    float,
    Option(
        min=0, max=1, help="Networks see classes as they come (0) or equally (1).", rich_help_panel=TRAINING
    ),
]
Checkpoints = Annotated[
    Path | None,
    Option(help="A folder in which networks save progress, and resume from.", rich_help_panel=TRAINING),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run the folds on this Dask cluster.")]


def open_sensor(
    path: Path | None, matrix: str | None, origin: str | None = None, bit_depth: int | None = None
) -> "Sensor | None":
    """The sensor that these options describe, or None without --sensor."""
    from ..camera.formats.sensors import parse_origin, read_sensor

    return (
        read_sensor(path, matrix=matrix, origin=parse_origin(origin), bit_depth=bit_depth) if path else None
    )
