"""Reading a file that holds raw frames or a cube, whichever it is."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from defusedxml.ElementTree import fromstring

from ...core.errors import InputError, reading, size_text
from ...core.files import MAX_ARRAY_VALUES, MAX_FRAME_VALUES, check_array_size, read_limited, visible_files
from ..cube import Cube
from ..sensor import PAPER_FRAME_SHAPE
from .arrays import File, Upload, format_of, open_tiff, read_npy, read_png
from .cubes import read_mat_cube
from .envi import envi_header, read_envi
from .stored_cube import StoredCube, cube_by_wavelengths, sidecar_wavelengths
from .tiff import full_size_pages, tiff_cube, tiff_wavelengths

SUFFIXES = (".tif", ".tiff", ".png", ".npy", ".raw", ".bin", ".mat", ".hdr")
# What Specim's programs call a cube's references, and then Headwall's and the HELICoiD database.
_REFERENCE_NAMES = (("WHITEREF_{}", "DARKREF_{}"), ("whiteReference", "darkReference"))
_NO_SCAN = re.compile(r"(?i)(white|dark)(ref_.*|reference)|gtmap")
MAX_REFLECTANCE = 2  # Fractions below this are no counts.

T = TypeVar("T")


class _Expected(NamedTuple):
    """What decides whether three dimensions are a stack of frames or a cube, where the file does not."""

    frame_shape: tuple[int, ...] | None
    frames: bool | None  # None: either.

    def is_frame(self, page: np.ndarray) -> bool:
        if self.frames is not None:
            return self.frames
        return page.shape in (self.frame_shape, PAPER_FRAME_SHAPE) or _shows_mosaic(page)


def image_files(path: Path) -> list[Path]:
    """The file itself, or a folder's frames and cubes. An ENVI pair counts once, and a cube's references not."""
    if not path.is_dir():
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        return [path]
    files = [file for file in visible_files(path) if file.suffix.lower() in SUFFIXES]
    files = [f for f in files if f.suffix.lower() not in (".raw", ".bin") or envi_header(f) is None]
    files = [f for f in files if f.suffix.lower() != ".hdr" or not _NO_SCAN.fullmatch(f.name.split(".")[0])]
    if not files:
        raise InputError(f"{path}: holds no frames or cubes; expected {', '.join(SUFFIXES)} files")
    return files


def references_beside(path: Path) -> tuple[Path, Path] | None:
    """The headers of the white and the dark that a camera's program saved beside this ENVI cube."""
    if (header := envi_header(path)) is None or _NO_SCAN.fullmatch(header.name.split(".")[0]):
        return None
    present = {file.name.lower(): file for file in visible_files(path.parent)}
    for names in _REFERENCE_NAMES:
        white, dark = (present.get(f"{name.format(header.stem)}.hdr".lower()) for name in names)
        if white and dark:
            return white, dark
    return None


def read_images(
    file: File, *, raw_shape: tuple[int, ...] | None = None, limit: int = MAX_ARRAY_VALUES
) -> Iterator[np.ndarray | StoredCube]:
    """Yield the file's raw (rows, columns) frames one by one, or its cube. `raw_shape` is that of frames."""
    return _read(file, _Expected(raw_shape, None), limit)


def read_frames(file: File, *, raw_shape: tuple[int, ...] | None = None) -> Iterator[np.ndarray]:
    """Yield (rows, columns) of uint8 or uint16. A headerless file needs `raw_shape`."""
    for image in _read(file, _Expected(raw_shape, True), MAX_ARRAY_VALUES):
        if isinstance(image, StoredCube):
            raise InputError(f"{file}: holds a {size_text(image.values.shape)} cube; expected a raw frame")
        yield image


def read_image(
    file: File, *, raw_shape: tuple[int, ...] | None = None, limit: int = MAX_ARRAY_VALUES
) -> np.ndarray | StoredCube:
    """The one frame or cube in a file."""
    return only_image(file, read_images(file, raw_shape=raw_shape, limit=limit))


def read_cube(file: File) -> StoredCube:
    if isinstance(image := next(_read(file, _Expected(None, False), MAX_ARRAY_VALUES)), StoredCube):
        return image
    raise InputError(f"{file}: holds a raw frame; expected a cube")


def holds_cube(path: Path, *, unless_stack: bool) -> bool:
    """With `unless_stack`, only a file that states wavelengths counts. A headerless one holds a frame."""
    with reading(path, "frame or cube"):
        if format_of(path) is None and envi_header(path) is None:
            return False
    return isinstance(next(_read(path, _Expected(None, unless_stack or None), MAX_ARRAY_VALUES)), StoredCube)


def only_image(file: File, images: Iterator[T]) -> T:
    first = next(images)
    if next(images, None) is not None:
        raise InputError(f"{file}: holds several frames; expected one")
    return first


def prepared(image: np.ndarray | StoredCube) -> np.ndarray | Cube:
    """A frame as it is, or a cube normalised."""
    return image.normalised() if isinstance(image, StoredCube) else image


def _read(file: File, expected: _Expected, limit: int) -> Iterator[np.ndarray | StoredCube]:
    with reading(file, "frame or cube"):
        match format_of(file):
            case "tiff":
                yield from _read_tiff(file, expected, limit)
            case "png":
                yield as_frame(read_png(file, min(limit, MAX_FRAME_VALUES)))
            case "npy":
                array = read_npy(file, limit)
                if array.ndim != 3 or _is_grey_picture(array):
                    yield as_frame(array, copy=not isinstance(file, Upload))
                else:
                    yield from _frames_or_cube(
                        cube_by_wavelengths(array, sidecar_wavelengths(file)), expected
                    )
            case "mat":
                yield from _frames_or_cube(read_mat_cube(file, limit), expected)
            case _ if isinstance(file, Path) and envi_header(file):
                yield from _frames_or_cube(read_envi(file), expected)
            case _:
                yield _read_headerless(file, expected.frame_shape)


def _frames_or_cube(cube: StoredCube, expected: _Expected) -> Iterator[np.ndarray | StoredCube]:
    values = cube.values
    stack = values if len(values) < values.shape[2] else np.moveaxis(values, 2, 0)
    if values.shape[2] == 1:
        yield as_frame(values[..., 0], copy=True)
    elif cube.wavelengths is None and (
        expected.frames
        or (expected.frames is None and stack.shape[1:] in (expected.frame_shape, PAPER_FRAME_SHAPE))
    ):
        yield from (as_frame(page, copy=True) for page in stack)
    else:
        yield cube


def as_frame(array: np.ndarray, *, copy: bool = False) -> np.ndarray:
    """Raw counts as contiguous (rows, columns) of uint8 or uint16. Averaged counts are rounded."""
    if _is_grey_picture(array):
        array = array[..., 0]
    if array.ndim != 2:
        raise InputError(f"holds a {size_text(array.shape)} array; expected one channel, or three equal ones")
    check_array_size(array.shape, MAX_FRAME_VALUES)
    if array.dtype.kind != "u" or array.dtype.itemsize > 2:
        low, high, counts = array.min(), array.max(), np.rint(array) if array.dtype.kind == "f" else array
        fractions = high < MAX_REFLECTANCE and not np.array_equal(array, counts)
        if fractions or not -0.5 <= low <= high < 2**16 - 0.5:
            raise InputError(
                f"holds {array.dtype} values from {low:g} to {high:g}; expected raw counts between 0 and 65535"
            )
        array = counts
    dtype = np.uint8 if array.dtype == np.uint8 else np.uint16
    return np.array(array, dtype, order="C") if copy else np.require(array, dtype, ["C", "A", "E"])


def _is_grey_picture(array: np.ndarray) -> bool:
    """Grey with an opaque alpha, or three equal colours."""
    if array.ndim != 3 or array.dtype.kind != "u" or array.shape[2] not in (2, 3, 4):
        return False
    if array.shape[2] == 2:
        return array[..., 1].min() == np.iinfo(array.dtype).max
    return np.array_equal(array[..., 0], array[..., 1]) and np.array_equal(array[..., 0], array[..., 2])


def _shows_mosaic(page: np.ndarray) -> bool:
    """Whether pixels are more like those a block away than like their neighbours."""
    if min(page.shape) < 10:
        return False
    rows = page[:: len(page) // 32 + 1].astype(np.float32)
    near, *far = (np.abs(rows[:, step:] - rows[:, :-step]).mean() for step in range(1, 6))
    return bool(min(far) < 0.7 * near)


def _read_tiff(file: File, expected: _Expected, limit: int) -> Iterator[np.ndarray | StoredCube]:
    def pixels_of(page: Any) -> np.ndarray:
        check_array_size(page.shape, min(limit, MAX_FRAME_VALUES))
        return np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()

    with open_tiff(file) as tiff:
        pages = full_size_pages(tiff)
        first, several = pages[0], len(pages) > 1
        wavelengths = tiff_wavelengths(file, tiff) if several or first.samplesperpixel > 1 else None
        if first.samplesperpixel <= 4 and wavelengths is None:
            pixels = pixels_of(first)
            photograph = (first.photometric.name, first.axes, pixels.shape[-1]) == ("RGB", "YXS", 3)
            if pixels.ndim == 2:
                frames = not several or expected.is_frame(pixels)
            else:  # `as_frame` refuses a photograph.
                frames = _is_grey_picture(pixels) or (photograph and pixels.dtype.kind == "u")
            if frames:
                yield as_frame(pixels)
                yield from (as_frame(pixels_of(page)) for page in pages[1:])
                return
        yield from _frames_or_cube(tiff_cube(tiff, wavelengths, limit), expected)


def _imec_layout(file: File) -> tuple[tuple[int, int], np.dtype] | None:
    """The (rows, columns) and type that imec's programs state in `<name>.xml`."""
    if not isinstance(file, Path) or not (sidecar := file.with_name(f"{file.name}.xml")).is_file():
        return None
    stated = next(fromstring(read_limited(sidecar, 2**20).rstrip(b"\0")).iter("data_format"), None)
    if stated is None:
        return None
    kind = "f" if stated.get("data_type", "").lower() in ("float", "double") else "u"
    shape = int(stated.attrib["nr_rows"]), int(stated.attrib["nr_cols"])
    check_array_size(shape, MAX_FRAME_VALUES)
    return shape, np.dtype(f"<{kind}{int(stated.attrib['byte_depth'])}")


def _read_headerless(file: File, shape: tuple[int, ...] | None) -> np.ndarray:
    expected = "expected TIFF, PNG, .npy, MATLAB, ENVI or a headerless frame"
    if isinstance(file, Path) and file.suffix.lower() not in (".raw", ".bin", ""):
        raise InputError(f"has unknown content; {expected} (.raw, .bin)")
    types = [np.dtype("u1"), np.dtype("<u2")]
    if layout := _imec_layout(file):
        shape, types = layout[0], [layout[1]]
    if shape is None:
        raise InputError(f"has no header, and no sensor gives its size; {expected}")
    sizes = {shape[0] * shape[1] * dtype.itemsize: dtype for dtype in types}
    with file.open("rb") as stream:
        if (size := stream.seek(0, 2)) not in sizes:
            fitting = " or ".join(f"{count:,}" for count in sizes)
            raise InputError(f"has {size:,} bytes and no header; {expected} of {fitting} bytes")
        stream.seek(0)
        return as_frame(np.frombuffer(stream.read(), sizes[size]).reshape(shape))
