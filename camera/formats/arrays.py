"""Arrays in TIFF, PNG, NumPy and MATLAB files. Each is sized from its header before it is decoded."""

import io
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import tifffile
from PIL.PngImagePlugin import PngImageFile

from ...core.errors import InputError
from ...core.files import MAX_ARRAY_VALUES, MAX_FRAME_VALUES, check_array_size

_MAGIC = {b"\x89PNG": "png", b"\x93NUMPY": "npy", b"MATLAB": "mat"}
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# What tifffile would log about a damaged file, we raise.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Upload:
    """A file's content, held in memory."""

    content: bytes
    name: str = "the upload"

    def open(self, _mode: str) -> BinaryIO:
        return io.BytesIO(self.content)

    def __str__(self) -> str:
        return self.name


File = Path | Upload


def format_of(file: File) -> str | None:
    """One of tiff, png, npy and mat, by content."""
    with file.open("rb") as stream:
        start = stream.read(8)
    if start.startswith(_TIFF_STARTS):
        return "tiff"
    return next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)


@contextmanager
def open_tiff(file: File) -> Iterator[tifffile.TiffFile]:
    with file.open("rb") as stream, tifffile.TiffFile(stream) as tiff:
        # tifffile ends the page list quietly where a file is cut, so look for the closing zero.
        last = tiff.pages[-1]
        stream.seek(tiff.pages.next_page_offset or 0)
        closed = stream.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)
        ends = np.add(last.dataoffsets, last.databytecounts)
        if not closed or ends.max() > tiff.filehandle.size:
            raise InputError(f"is cut off after {tiff.filehandle.size:,} bytes")
        yield tiff


def tiff_bytes(pixels: np.ndarray, description: str | None = None, *, deflate: bool = False) -> bytes:
    buffer = io.BytesIO()
    packing: Any = (
        {"compression": "zlib", "compressionargs": {"level": 1}, "predictor": True} if deflate else {}
    )
    tifffile.imwrite(buffer, pixels, description=description, metadata=None, maxworkers=1, **packing)
    return buffer.getvalue()


def read_png(file: File, limit: int = MAX_ARRAY_VALUES) -> np.ndarray:
    """(rows, columns) or (rows, columns, channels). A palette image gives its indices, as label maps mean them."""
    with file.open("rb") as stream, PngImageFile(stream) as image:
        check_array_size((image.height, image.width, len(image.getbands())), limit)
        if image.mode == "P":
            return np.array(image)
        stream.seek(0)
        return imagecodecs.png_decode(stream.read())  # Pillow would cut 16-bit colour to 8 bits.


def read_npy(file: File, limit: int = MAX_ARRAY_VALUES, *, kinds: str = "buif") -> np.ndarray:
    """The array, read-only and not yet loaded. One with fewer than three dimensions has a frame's limit."""
    with file.open("rb") as stream:
        version = np.lib.format.read_magic(stream)
        formats = np.lib.format
        header = formats.read_array_header_1_0 if version == (1, 0) else formats.read_array_header_2_0
        shape, fortran, dtype = header(stream)
        if dtype.kind not in kinds:
            raise InputError(f"holds {dtype} values; expected numbers{' or text' * ('U' in kinds)}")
        check_array_size(
            shape, min(limit, MAX_FRAME_VALUES) if sum(size > 1 for size in shape) < 3 else limit
        )
        start, needed = stream.tell(), math.prod(shape) * dtype.itemsize
        if (size := stream.seek(0, io.SEEK_END) - start) < needed:
            raise InputError(f"is cut off: it has {size:,} bytes of values, and its header needs {needed:,}")
        if isinstance(file, Upload):
            values = np.frombuffer(file.content, dtype, math.prod(shape), start)
            return values.reshape(shape, order="F" if fortran else "C")
    return np.load(file, mmap_mode="r", allow_pickle=False)


def npy_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


@contextmanager
def _open_mat73(stream: BinaryIO) -> Iterator[dict[str, Any] | None]:
    """The numeric variables of a version 7.3 file, which is HDF5; None for older files."""
    if not stream.read(10).startswith(b"MATLAB 7.3"):
        stream.seek(0)
        yield None
        return
    import h5py

    with h5py.File(stream) as hdf:
        # Links, external storage and virtual datasets could reach other files.
        items: Any = {
            name: hdf[name] for name in hdf if isinstance(hdf.get(name, getlink=True), h5py.HardLink)
        }
        yield {
            name: item
            for name, item in items.items()
            if isinstance(item, h5py.Dataset) and item.dtype.kind in "buif"
            if not item.external and not item.is_virtual
        }


def mat_shapes(file: File) -> dict[str, tuple[int, ...]]:
    """The shape of each numeric variable in a MATLAB file."""
    from scipy.io import whosmat

    with file.open("rb") as stream, _open_mat73(stream) as variables:
        if variables is not None:
            return {name: item.shape[::-1] for name, item in variables.items()}
        numeric = ("double", "single", "int", "uint", "logical")
        return {name: shape for name, shape, kind in whosmat(stream) if kind.startswith(numeric)}


def read_mat(file: File, names: Sequence[str], limit: int = MAX_ARRAY_VALUES) -> list[np.ndarray]:
    """These variables, in MATLAB's order of axes. Each may hold up to `limit` values."""
    from scipy.io import loadmat

    shapes = mat_shapes(file)
    for name in names:
        if name not in shapes:
            raise InputError(f"has the variables {', '.join(shapes) or 'none'}; expected {name}")
        check_array_size(shapes[name], limit)
    with file.open("rb") as stream, _open_mat73(stream) as variables:
        if variables is not None:
            return [variables[name][()].T for name in names]
        loaded = loadmat(stream, variable_names=names)
        return [loaded[name] for name in names]
