from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..core.errors import InputError, naming, size_text
from . import options
from .output import refuse_overwriting


def cube(
    frame: Annotated[Path, Argument(help="A raw frame, or a cube to convert.")],
    out: Annotated[Path, Option(help="The cube: .npy, .mat, .hdr (ENVI) or .tif.")],
    sensor: options.SensorFile = None,
    white: options.White = None,
    dark: options.Dark = None,
    matrix: options.Matrix = None,
    origin: options.MosaicOrigin = None,
    bit_depth: options.BitDepth = None,
    plain: Annotated[
        bool, Option("--plain", help="The paper's cube: stack each block's cells, unaligned.")
    ] = False,
    reflectance: Annotated[bool, Option("--reflectance", help="Leave out the normalisation.")] = False,
    full: Annotated[bool, Option("--full", help="One spectrum per sensor pixel.")] = False,
    mat73: Annotated[bool, Option("--mat73", help="Write .mat as version 7.3, not 5.")] = False,
) -> None:
    """Turn a raw frame into a calibrated, normalised cube, with every band aligned to one place."""
    from ..camera.cube import Cube
    from ..camera.formats.cubes import write_cube
    from ..camera.formats.images import prepared, read_image

    if plain and full:
        raise InputError("--plain and --full exclude each other: the paper's cube has one spectrum per block")
    refuse_overwriting(out, frame, white, dark)
    calibration = options.open_calibration(
        options.open_sensor(sensor, matrix, origin, bit_depth), white, dark
    )
    result = prepared(read_image(frame, raw_shape=calibration.frame_shape if calibration else None))
    if not isinstance(result, Cube):
        with naming(frame):
            if calibration is None:
                raise InputError("is a raw frame, which needs --sensor, --white and --dark")
            result = calibration.to_full_cube(result) if full else calibration.to_cube(result, stacked=plain)
    elif full:
        raise InputError(f"{frame}: is a cube already; --full needs a raw frame")
    write_cube(out, result, mat73=mat73, reflectance=reflectance)
    print(f"{out}: {size_text(result.spectra.shape)}, {1 - result.readable.mean():.1%} with no reading")
