from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..core.choices import Device, Palette
from ..core.errors import InputError
from ..core.progress import showing_progress, tracked
from . import options
from .camera import open_camera
from .output import print_notes, report_error


def classify(
    inputs: Annotated[list[Path], Argument(help="Frames, cubes, or folders of them.")],
    model: options.ModelFile,
    out: Annotated[Path, Option(help="The folder for labels, colour maps, figures and summaries.")],
    plain: options.Plain = False,
    merge_blood: options.MergeBlood = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Also write each pixel's probabilities.")
    ] = False,
    pixel_mm: Annotated[
        float | None, Option(help="The width of one cube pixel, to measure in millimetres.")
    ] = None,
    figure: Annotated[
        bool, Option(help="Write a figure with a legend. It takes longer than the map.")
    ] = True,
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
    from ..api.classify import classify_files, files_to_classify
    from ..api.cubes import Image
    from ..api.maps import Classification, Model
    from ..models import model as model_file
    from ..models.engines.compute import Compute
    from ..models.maps.mapping import CalibratedModel
    from ..models.maps.regions import EvenScale
    from ..models.self_test import verify_device

    camera = open_camera(sensor, white, dark, matrix, origin, bit_depth)
    files = files_to_classify(inputs, [path for path in (white, dark) if path])
    opened = Model(model_file.Model.load(model), compute := Compute(device))
    # What is wrong for every file is said once.
    CalibratedModel(opened.file, camera.reader.calibration)
    if pixel_mm is not None:
        EvenScale(pixel_mm)
    verify_device(compute, opened.file)

    def job(image: Image, stem: str) -> Classification:
        result = opened.classify(
            image, camera=camera, plain=plain, merge_blood=merge_blood, pixel_mm=pixel_mm
        )
        result.save(out, stem, palette=palette, probabilities=probabilities, figure=figure)
        return result

    results = classify_files(files, camera, out, job)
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
        print(f"{out}: {maps} map(s), made on {compute.device}")
        print_notes([*camera.notes, *notes])
    if failures:
        raise Exit(2)
