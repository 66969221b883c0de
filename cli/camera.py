"""The camera that a command's options describe."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..api.cubes import Camera


def open_camera(
    sensor: Path | None,
    white: Path | None,
    dark: Path | None,
    matrix: str | None,
    origin: str | None,
    bit_depth: int | None,
) -> "Camera":
    from ..api.cubes import Camera
    from ..camera.formats.sensors import parse_origin

    return Camera(sensor, white, dark, matrix=matrix, origin=parse_origin(origin), bit_depth=bit_depth)
