from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..core.errors import InputError, naming
from ..core.progress import showing_progress, tracked
from . import options
from .output import refuse_overwriting


def lens(
    frames: Annotated[
        list[Path], Argument(help="Raw frames of a printed chessboard, tilted in many ways; or folders.")
    ],
    out: Annotated[Path, Option(help="The lens file, for `serve --lens`.")],
    sensor: options.SensorFile = None,
    matrix: options.Matrix = None,
    origin: options.MosaicOrigin = None,
) -> None:
    """Measure the lens's focal length and distortion. Without --sensor, frames are 5×5 mosaics."""
    from ..camera.formats.images import image_files, read_frames
    from ..camera.formats.sensors import parse_origin
    from ..camera.sensor import Sensor
    from ..navigation.fitting.board import GOOD_COVERAGE, find_corners, fit_lens, grey_picture
    from ..navigation.formats.lenses import write_lens

    mosaic = options.open_sensor(sensor, matrix, origin) or Sensor(
        name="5×5",
        wavelengths_nm=[800],
        coefficients=[[1] * 25],
        pattern=(5, 5),
        origin=parse_origin(origin) or (0, 0),
    )
    files = [file for path in frames for file in image_files(path)]
    refuse_overwriting(out, *files)
    found, shape = [], None
    with showing_progress():
        for file in tracked(files, "Finding the board", len(files)):
            for frame in read_frames(file, raw_shape=mosaic.default_frame_shape):
                with naming(file):
                    picture = grey_picture(mosaic, frame)
                    if shape not in (None, picture.shape):
                        raise InputError("has another size than the frames before it")
                shape = picture.shape
                found.append(find_corners(picture))
    fit = fit_lens([view for view in found if view], shape or (0, 0))
    write_lens(out, fit.lens, frames=fit.views, residual_px=fit.residual_px)
    print(
        f"{out}: focal length {fit.lens.focal_px[0]:.0f} cube pixels ± {fit.focal_deviation:.1%}, "
        f"residual {fit.residual_px:.2f} pixels, from {fit.views} of {len(found)} frames"
    )
    if fit.coverage < GOOD_COVERAGE:
        print(f"The board covered only {fit.coverage:.0%} of the picture; the distortion beyond is a guess.")
