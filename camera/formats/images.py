"""Reading a file that holds raw frames or a cube, whichever it is."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, reading, size_text
from ...core.files import MAX_ARRAY_VALUES, MAX_FRAME_VALUES, check_array_size, visible_files
from ..cube import Cube
from .arrays import File, Upload, format_of, open_tiff, read_npy, read_png
from .cubes import StoredCube, envi_header, read_envi, read_mat_cube, sidecar_cube, tiff_cube

SUFFIXES = (".tif", ".tiff", ".png", ".npy", ".raw", ".bin", ".mat", ".hdr")


def image_files(path: Path) -> list[Path]:
    """The file itself, or a folder's frames and cubes. An ENVI pair counts once, by its header."""
    if not path.is_dir():
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        return [path]
    files = [file for file in visible_files(path) if file.suffix.lower() in SUFFIXES]
    files = [f for f in files if f.suffix.lower() not in (".raw", ".bin") or envi_header(f) is None]
    if not files:
        raise InputError(f"{path}: holds no frames or cubes; expected {', '.join(SUFFIXES)} files")
    return files


def read_images(
    file: File, *, raw_shape: tuple[int, ...] | None = None, limit: int = MAX_ARRAY_VALUES
) -> Iterator[np.ndarray | StoredCube]:
    """Yield the file's raw frames one by one, or its cube. Headerless frames need `raw_shape`."""
    with reading(file, "frame or cube"):
        match format_of(file):
            case "tiff":
                yield from _read_tiff(file, limit)
            case "png":
                yield as_frame(read_png(file, min(limit, MAX_FRAME_VALUES)))
            case "npy":
                array = read_npy(file, limit)
                is_cube = array.ndim == 3 and not _is_grey_picture(array)
                yield (
                    sidecar_cube(file, array)
                    if is_cube
                    else as_frame(array if isinstance(file, Upload) else array.copy())
                )
            case "mat":
                yield read_mat_cube(file, limit)
            case _ if isinstance(file, Path) and envi_header(file):
                yield read_envi(file)
            case _:
                yield _read_headerless(file, raw_shape)


def read_frames(file: File, *, raw_shape: tuple[int, ...] | None = None) -> Iterator[np.ndarray]:
    for image in read_images(file, raw_shape=raw_shape):
        if isinstance(image, StoredCube):
            raise InputError(f"{file}: holds a {size_text(image.values.shape)} cube; expected a raw frame")
        yield image


def read_image(
    file: File, *, raw_shape: tuple[int, ...] | None = None, limit: int = MAX_ARRAY_VALUES
) -> np.ndarray | StoredCube:
    """The one frame or cube in a file."""
    images = read_images(file, raw_shape=raw_shape, limit=limit)
    first = next(images)
    if next(images, None) is not None:
        raise InputError(f"{file}: holds several frames; expected one")
    return first


def prepared(image: np.ndarray | StoredCube) -> np.ndarray | Cube:
    """A frame as it is, or a cube normalised."""
    return image.normalised() if isinstance(image, StoredCube) else image


def as_frame(array: np.ndarray) -> np.ndarray:
    """Raw counts as contiguous uint8 or uint16."""
    if _is_grey_picture(array):
        array = array[..., 0]
    if array.ndim != 2:
        raise InputError(f"holds a {size_text(array.shape)} array; expected one channel, or three equal ones")
    if array.dtype.kind != "u" or array.dtype.itemsize > 2:
        whole = array.dtype.kind in "ui" or bool(np.all(array == np.rint(array)))
        if not (whole and array.min() >= 0 and array.max() < 2**16):
            raise InputError(f"holds {array.dtype} values; expected raw counts between 0 and 65535")
    return np.require(array, np.uint8 if array.dtype == np.uint8 else np.uint16, ["C", "A", "E"])


def _is_grey_picture(array: np.ndarray) -> bool:
    if array.ndim != 3 or array.dtype.kind != "u" or array.shape[2] not in (3, 4):
        return False
    return np.array_equal(array[..., 0], array[..., 1]) and np.array_equal(array[..., 0], array[..., 2])


def _read_tiff(file: File, limit: int) -> Iterator[np.ndarray | StoredCube]:
    with open_tiff(file) as tiff:
        first: Any = tiff.pages.first
        if first.samplesperpixel > 1 and first.photometric.name != "RGB":
            check_array_size(first.shape, limit)
            yield tiff_cube(file, np.moveaxis(first.asarray(), first.axes.index("S"), -1), first.description)
        elif first.dtype.kind == "f" and len(tiff.pages) > 1:
            # Raw counts are integers, so pages of floats are a cube's bands.
            check_array_size(tiff.series[0].shape, limit)
            stack = tiff.asarray()
            yield tiff_cube(file, np.moveaxis(stack.reshape(-1, *first.shape), 0, -1), first.description)
        else:
            for page in tiff.pages:
                check_array_size(page.shape, min(limit, MAX_FRAME_VALUES))
                pixels = page.asarray()
                yield as_frame(np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels)


def _read_headerless(file: File, shape: tuple[int, ...] | None) -> np.ndarray:
    expected = "expected TIFF, PNG, .npy, MATLAB, ENVI or a headerless frame"
    if isinstance(file, Path) and file.suffix.lower() not in (".raw", ".bin", ""):
        raise InputError(f"has unknown content; {expected} (.raw, .bin)")
    if shape is None:
        raise InputError(f"has no header, and no sensor gives its size; {expected}")
    count = shape[0] * shape[1]
    with file.open("rb") as stream:
        size = stream.seek(0, 2)
        if size not in (count, 2 * count):
            raise InputError(
                f"has {size:,} bytes and no header; {expected} of {count:,} or {2 * count:,} bytes"
            )
        stream.seek(0)
        return as_frame(np.frombuffer(stream.read(), f"<u{size // count}").reshape(shape))
