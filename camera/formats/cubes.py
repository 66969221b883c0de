"""Cube files and their wavelengths: NumPy, MATLAB, ENVI and multi-band TIFF."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...core.errors import InputError, reading, size_text
from ...core.files import check_array_size, check_version, read_limited, replacing, write_json, write_whole
from ..cube import Cube
from ..wavelengths import SLIM_BRAIN_NM
from .arrays import File, mat_shapes, npy_bytes, read_mat

FORMAT_VERSION = 1
WRITTEN_SUFFIXES = (".npy", ".mat", ".hdr", ".tif", ".tiff")
SLIM_BRAIN_CUBE = "preProcessedImage"
_WAVELENGTH_KEYS = ("wavelengths_nm", "wavelengths", "wavelength")
_ENVI_DATA_SUFFIXES = ("", ".raw", ".img", ".dat", ".bin", ".bil", ".bip", ".bsq", ".hyspex", ".sli")


@dataclass(frozen=True, eq=False)
class StoredCube:
    """A cube's values as its file has them, (rows, columns, bands)."""

    values: np.ndarray
    wavelengths: np.ndarray | None

    def __post_init__(self) -> None:
        if self.wavelengths is None:
            return
        if len(self.wavelengths) != self.values.shape[2]:
            raise InputError(f"has {self.values.shape[2]} bands but {len(self.wavelengths)} wavelengths")
        if not np.all(np.isfinite(self.wavelengths) & (self.wavelengths > 0)):
            raise InputError("has wavelengths that are not positive numbers")

    def normalised(self) -> Cube:
        return Cube.from_spectra(self.values, self.wavelengths)


def _nanometres(values: Any) -> np.ndarray:
    wavelengths = np.array(values, np.float64).ravel()
    return wavelengths * 1000 if wavelengths.max() < 20 else wavelengths  # No camera sees 20 nm: micrometres.


def _listed_wavelengths(fields: dict[str, Any]) -> np.ndarray | None:
    check_version(fields.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
    return next((_nanometres(fields[key]) for key in _WAVELENGTH_KEYS if fields.get(key)), None)


def sidecar_cube(file: File, values: np.ndarray) -> StoredCube:
    """A cube whose wavelengths, if any, are in `<stem>.json`."""
    if isinstance(file, Path) and (sidecar := file.with_suffix(".json")).is_file():
        with reading(sidecar.name, "JSON object"):
            return StoredCube(values, _listed_wavelengths(json.loads(read_limited(sidecar, 2**20))))
    return StoredCube(values, None)


def tiff_cube(file: File, values: np.ndarray, description: str) -> StoredCube:
    wavelengths = _listed_wavelengths(json.loads(description)) if description.startswith('{"') else None
    return sidecar_cube(file, values) if wavelengths is None else StoredCube(values, wavelengths)


def read_mat_cube(file: File, limit: int) -> StoredCube:
    shapes = mat_shapes(file)
    cubes = [name for name, shape in shapes.items() if len(shape) == 3]
    cubes = [name for name in cubes if name in (SLIM_BRAIN_CUBE, "cube")] or cubes
    if len(cubes) != 1:
        found = ", ".join(f"{name} {size_text(shape)}" for name, shape in shapes.items())
        raise InputError(f"holds {found or 'no arrays'}; expected one with three dimensions")
    listed = [name for name in shapes if name.lower() in _WAVELENGTH_KEYS][:1]
    values, *wavelengths = read_mat(file, cubes + listed, limit)
    if wavelengths:
        return StoredCube(values, _nanometres(wavelengths[0]))
    cube = sidecar_cube(file, values)
    if cube.wavelengths is None and cubes == [SLIM_BRAIN_CUBE] and values.shape[2] == len(SLIM_BRAIN_NM):
        return StoredCube(values, SLIM_BRAIN_NM)
    return cube


def _beside(path: Path, stems: tuple[str, ...], suffixes: tuple[str, ...]) -> Path | None:
    names = (stem + case for stem in stems for suffix in suffixes for case in (suffix, suffix.upper()))
    return next((path.with_name(name) for name in names if path.with_name(name).is_file()), None)


def envi_header(path: Path) -> Path | None:
    return path if path.suffix.lower() == ".hdr" else _beside(path, (path.name, path.stem), (".hdr",))


def read_envi(path: Path) -> StoredCube:
    """`path` is the header or the data file."""
    from spectral.io import envi

    header_path = envi_header(path)
    data = path if header_path != path else _beside(path, (path.stem,), _ENVI_DATA_SUFFIXES)
    if data is None:
        raise InputError(f"has no data file beside it; expected {path.stem} or {path.stem}.raw")
    with warnings.catch_warnings(action="ignore"):  # It warns as it lower-cases the keys.
        header: dict[str, Any] = envi.read_envi_header(str(header_path))
    if missing := [
        key for key in ("lines", "samples", "bands", "data type", "interleave") if key not in header
    ]:
        raise InputError(f"the header lacks {', '.join(missing)}")
    # We map the data ourselves: spectral reads "Bip" as BSQ, and insists on a byte order.
    axes = {"bsq": "brc", "bil": "rbc", "bip": "rcb"}.get(header["interleave"].lower())
    dtype = np.dtype(envi.envi_to_dtype.get(header["data type"], "V"))
    if axes is None or dtype.kind not in "uif":
        found = f"interleave {header['interleave']} and data type {header['data type']}"
        raise InputError(f"has {found}; expected bsq, bil or bip, and real numbers")
    dtype = dtype.newbyteorder(">" if int(header.get("byte order", 0)) else "<")
    sizes = {"r": int(header["lines"]), "c": int(header["samples"]), "b": int(header["bands"])}
    shape, offset = tuple(sizes[axis] for axis in axes), int(header.get("header offset", 0))
    check_array_size(shape)
    if (size := data.stat().st_size) < (needed := offset + dtype.itemsize * np.prod(shape)):
        raise InputError(f"{data.name} is cut off: it has {size:,} bytes, and the header needs {needed:,}")
    values = np.memmap(data, dtype, "r", offset, shape).transpose([axes.index(axis) for axis in "rcb"])
    if "data ignore value" in header:
        values = np.where(values == float(header["data ignore value"]), np.float32(np.nan), values)
    if (scale := float(header.get("reflectance scale factor", 1))) != 1:
        values = values / np.float32(scale)
    listed = [word for word in header.get("wavelength", []) if word]
    return StoredCube(values, _nanometres(listed) if listed else None)


def write_cube(
    path: Path, cube: Cube, *, mat73: bool = False, reflectance: bool = False, durable: bool = False
) -> None:
    """Write in the format that the suffix names. `.hdr` is ENVI, with its data in `<stem>.raw`.

    `reflectance` leaves out the normalisation. `durable` makes it survive a power cut.
    """
    values = np.ascontiguousarray(cube.spectra * cube.brightness[..., None] if reflectance else cube.spectra)
    wavelengths = [] if cube.wavelengths is None else cube.wavelengths.tolist()
    fields = {"format_version": FORMAT_VERSION, "wavelengths_nm": wavelengths}
    match path.suffix.lower():
        case ".npy":
            write_json(path.with_suffix(".json"), fields, durable=durable)
            write_whole(path, npy_bytes(values), durable=durable)
        case ".tif" | ".tiff":
            with replacing(path, durable=durable) as scratch:
                tifffile.imwrite(
                    scratch, values, photometric="minisblack", planarconfig="contig", metadata=fields
                )
        case ".mat":
            variables = {"cube": values} | (
                {"wavelengths_nm": np.array([wavelengths])} if wavelengths else {}
            )
            with replacing(path, durable=durable) as scratch:
                (_write_mat73 if mat73 else _write_mat5)(scratch, variables)
        case ".hdr":
            _write_envi(path, values, wavelengths, durable)
        case _:
            raise InputError(f"{path}: unknown cube format; expected one of {', '.join(WRITTEN_SUFFIXES)}")


def _write_mat5(path: Path, variables: dict[str, np.ndarray]) -> None:
    from scipy.io import savemat

    savemat(path, variables)


def _write_mat73(path: Path, variables: dict[str, np.ndarray]) -> None:
    import h5py

    with h5py.File(path, "w", userblock_size=512) as hdf:
        for name, array in variables.items():
            matlab_class = "single" if array.dtype == np.float32 else "double"
            hdf.create_dataset(name, data=array.T).attrs["MATLAB_class"] = np.bytes_(matlab_class)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\x00\x02IM")


def _write_envi(path: Path, values: np.ndarray, wavelengths: list[float], durable: bool) -> None:
    from spectral.io import envi

    header = dict(zip(("lines", "samples", "bands"), values.shape, strict=True))
    header |= {"header offset": 0, "data type": 4, "interleave": "bip", "byte order": 0}
    listed = {"wavelength units": "nm", "wavelength": wavelengths} if wavelengths else {}
    write_whole(path.with_suffix(".raw"), values.astype("<f4").tobytes(), durable=durable)
    with replacing(path, durable=durable) as scratch:
        envi.write_envi_header(str(scratch), header | listed)
