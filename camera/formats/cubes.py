"""Writing cubes as NumPy, MATLAB, ENVI and multi-band TIFF, and reading MATLAB's."""

from pathlib import Path

import numpy as np
import tifffile

from ...core.errors import InputError, size_text
from ...core.files import replacing, write_json
from ..cube import Cube
from ..wavelengths import SLIM_BRAIN_NM
from .arrays import File, mat_shapes, read_mat
from .envi import write_envi
from .stored_cube import (
    FORMAT_VERSION,
    WAVELENGTH_KEYS,
    StoredCube,
    cube_by_wavelengths,
    nanometres,
    sidecar_wavelengths,
)

WRITTEN_SUFFIXES = (".npy", ".mat", ".hdr", ".tif", ".tiff")
SLIM_BRAIN_CUBE = "preProcessedImage"


def read_mat_cube(file: File, limit: int) -> StoredCube:
    """The file's one array of three dimensions, of at most `limit` values."""
    shapes = mat_shapes(file)
    cubes = [name for name, shape in shapes.items() if len(shape) == 3]
    cubes = [name for name in cubes if name in (SLIM_BRAIN_CUBE, "cube")] or cubes
    if len(cubes) != 1:
        found = ", ".join(f"{name} {size_text(shape)}" for name, shape in shapes.items())
        raise InputError(f"holds {found or 'no arrays'}; expected one with three dimensions")
    listed = [name for name in shapes if name.lower() in WAVELENGTH_KEYS][:1]
    values, *stated = read_mat(file, cubes + listed, limit)
    wavelengths = nanometres(stated[0]) if stated else sidecar_wavelengths(file)
    if wavelengths is None and cubes == [SLIM_BRAIN_CUBE] and values.shape[2] == len(SLIM_BRAIN_NM):
        wavelengths = SLIM_BRAIN_NM
    return cube_by_wavelengths(values, wavelengths)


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
            with replacing(path, durable=durable) as scratch, scratch.open("wb") as file:
                np.save(file, values, allow_pickle=False)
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
            write_envi(path, values, wavelengths, durable)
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
