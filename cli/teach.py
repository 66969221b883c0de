from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..core.errors import InputError, naming, reading
from . import options
from .output import refuse_overwriting


def teach(
    image: Annotated[Path, Argument(metavar="INPUT", help="A frame or cube of this patient.")],
    model: options.ModelFile,
    clicks: Annotated[Path, Option(help="A CSV of row,column,tissue.")],
    out: Annotated[Path, Option(help="The taught model to write.")],
    sensor: options.SensorFile = None,
    white: options.White = None,
    dark: options.Dark = None,
    matrix: options.Matrix = None,
    origin: options.MosaicOrigin = None,
    bit_depth: options.BitDepth = None,
) -> None:
    """Adapt a model to one patient, from a few points of known tissue."""
    from ..camera.cube import Cube
    from ..camera.formats.images import prepared, read_image
    from ..core.files import write_whole
    from ..core.tables import read_records, whole_number
    from ..models.maps.mapping import CalibratedModel
    from ..models.maps.summary import evidence_notes
    from ..models.model import Model
    from ..models.rules import TeachingPoint
    from ..models.teaching import learning as teaching

    refuse_overwriting(out, model, image, clicks)
    with reading(clicks, "table of clicks"):
        points = [
            TeachingPoint(
                row=whole_number(click, "row"),
                column=whole_number(click, "column"),
                tissue=click.fields["tissue"],
            )
            for click in read_records(clicks, ["row", "column", "tissue"])
        ]
        if not points:
            raise InputError("holds no clicks")
    calibration = options.open_calibration(
        options.open_sensor(sensor, matrix, origin, bit_depth), white, dark
    )
    calibrated_model = CalibratedModel(Model.load(model), calibration)
    teaching.statistics_of(calibrated_model.model)
    given = prepared(read_image(image, raw_shape=calibration.frame_shape if calibration else None))
    with naming(image):
        cube = calibrated_model.cube_of(given)
    with naming(clicks):
        lessons = teaching.lessons_from(calibrated_model.model, cube, points)
        taken_with = calibration.sensor if calibration and not isinstance(given, Cube) else None
        taught = teaching.teach(calibrated_model.model, cube, lessons, sensor=taken_with)
    write_whole(out, taught.content)
    print(f"{out}: taught with {len(points)} point(s), for this patient only")
    for note in evidence_notes(taught.card):
        print(f"note: {note}")
    for point in taught.card.provenance.points:
        if point.warning:
            print(f"warning: the {point.tissue} point at ({point.row}, {point.column}) {point.warning}")
