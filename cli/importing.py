from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..core.choices import BandAxis
from ..core.progress import showing_progress
from . import options
from .output import print_model, refuse_overwriting


def import_model(
    model: Annotated[
        Path, Argument(help="An ONNX model of pixels, patches or whole pictures, made elsewhere.")
    ],
    data: Annotated[list[Path], Option(help="Labelled data, as for `train`. More paths may follow it.")],
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    more_data: Annotated[list[Path] | None, Argument(hidden=True, metavar="")] = None,
    trained_on: Annotated[
        list[str] | None,
        Option(metavar="ID,ID,…", help="The patients who trained it. The data's others then test it."),
    ] = None,
    outputs: Annotated[
        str | None,
        Option(metavar="NAME,NAME,…", help="Each output's class, if not the data's in ascending order."),
    ] = None,
    band_axis: Annotated[
        BandAxis | None, Option(help="Where its input has the bands, if that is unclear.")
    ] = None,
    logits: Annotated[bool, Option("--logits", help="Its outputs still need a softmax.")] = False,
    sensor: options.SensorFile = None,
    matrix: options.Matrix = None,
    classes: options.Classes = None,
) -> None:
    """Make a model from elsewhere ready to be served, taught and evaluated. It must take spectra of RMS 1."""
    from ..api import training
    from ..api.data import read_labelled

    refuse_overwriting(out, *(data := [*data, *(more_data or ())]), sensor)
    patients = [name.strip() for names in trained_on or () for name in names.split(",") if name.strip()]
    with showing_progress():
        labelled = read_labelled(data, sensor=sensor, matrix=matrix, classes=classes)
        imported = training.import_model(
            model,
            labelled,
            trained_on=patients,
            outputs=outputs.split(",") if outputs else None,
            band_axis=band_axis,
            logits=logits,
        )
    imported.save(out)
    settings = imported.card.provenance.settings
    print(
        f"{out}: takes {settings['layout']}, gives {', '.join(settings['outputs'])}"
        f"; runs on {imported.file.engine.name}"
    )
    if tested := settings["tested_on"]:
        print(f"Taken as patients that it never saw: {', '.join(tested)}")
    print_model(imported.card)
