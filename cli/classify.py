from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..core.choices import Device, Palette
from ..core.errors import InputError
from ..core.progress import showing_progress, tracked
from . import options
from .output import report_error


def classify(
    inputs: Annotated[list[Path], Argument(help="Frames, cubes, or folders of them.")],
    model: options.ModelFile,
    out: Annotated[Path, Option(help="The folder for labels, colour maps and summaries.")],
    plain: options.Plain = False,
    merge_blood: options.MergeBlood = False,
    palette: options.Colours = Palette.ACCESSIBLE,
    device: options.Where = Device.AUTO,
    sensor: options.SensorFile = None,
    white: options.White = None,
    dark: options.Dark = None,
    matrix: options.Matrix = None,
    origin: options.MosaicOrigin = None,
    bit_depth: options.BitDepth = None,
) -> None:
    """Make a tissue map of each frame or cube. A bad file is reported, and the others are still done."""
    from ..api.classify import classify_files
    from ..camera.formats.images import image_files
    from ..models.engines.compute import Compute
    from ..models.maps.mapping import CalibratedModel, Display
    from ..models.model import Model
    from ..models.self_test import verify_device

    files = list(dict.fromkeys(file for path in inputs for file in image_files(path)))
    calibration = options.open_calibration(
        options.open_sensor(sensor, matrix, origin, bit_depth), white, dark
    )
    calibrated_model = CalibratedModel(Model.load(model), calibration)
    verify_device(compute := Compute(device), calibrated_model.model)
    results = classify_files(
        files,
        calibrated_model,
        Display(plain=plain, merge_blood=merge_blood),
        palette,
        out,
        compute,
    )
    maps, failures, notes = 0, 0, {}
    with showing_progress():
        for result in tracked(results, "Classifying", len(files)):
            if isinstance(result, InputError):
                report_error(result)
                failures += 1
            else:
                maps += len(result)
                notes |= dict.fromkeys(note for summary in result for note in summary.notes)
    if maps:
        print(
            f"{out}: {maps} map(s), made on {compute.device}", *(f"note: {note}" for note in notes), sep="\n"
        )
    if failures:
        raise Exit(2)
