from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options
from .camera import open_camera
from .output import print_notes, refuse_overwriting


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
    refuse_overwriting(out, frame, white, dark)
    camera = open_camera(sensor, white, dark, matrix, origin, bit_depth)
    result = camera.cube(frame, plain=plain, full=full)
    result.save(out, reflectance=reflectance, mat73=mat73)
    print(f"{out}: {result!r}")
    print_notes(camera.notes)
