from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..core.errors import InputError, naming, reading
from . import options
from .camera import open_camera
from .output import print_notes, refuse_overwriting


def teach(
    image: Annotated[Path, Argument(metavar="INPUT", help="A frame or cube of this patient.")],
    clicks: Annotated[Path, Option(help="A CSV of row,column,tissue, and perhaps role.")],
    out: Annotated[Path, Option(help="The taught model to write.")],
    model: Annotated[
        Path | None, Option(help="The model to adapt. Without one, the points alone teach.")
    ] = None,
    sensor: options.SensorFile = None,
    white: options.White = None,
    dark: options.Dark = None,
    matrix: options.Matrix = None,
    origin: options.MosaicOrigin = None,
    bit_depth: options.BitDepth = None,
) -> None:
    """Make a model for one patient, from a few points of known tissue."""
    from ..api import maps
    from ..core.tables import read_records, whole_number
    from ..models.maps.summary import evidence_notes
    from ..models.teaching.learning import statistics_of

    refuse_overwriting(out, model, image, clicks)
    with reading(clicks, "table of clicks"):
        points: list[maps.Point] = [
            (
                whole_number(click, "row"),
                whole_number(click, "column"),
                click.fields["tissue"],
                click.fields.get("role", "").lower() or None,
            )
            for click in read_records(clicks, ["row", "column", "tissue"])
        ]
        if not points:
            raise InputError("holds no clicks")
    camera, base = (
        open_camera(sensor, white, dark, matrix, origin, bit_depth),
        model and maps.load_model(model),
    )
    if base:
        statistics_of(base.file)
    cube = camera.cube(image)
    with naming(clicks):
        taught = base.teach(cube, points) if base else maps.teach(cube, points)
    taught.save(out)
    print(f"{out}: taught with {len(points)} point(s), for this patient only")
    print_notes([*camera.notes, *evidence_notes(taught.card)])
    for point in taught.card.provenance.points:
        if point.warning:
            print(f"warning: the {point.tissue} point at ({point.row}, {point.column}) {point.warning}")
