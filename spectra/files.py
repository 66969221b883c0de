"""Reading a file of spectra, whichever kind it is."""

import io
import zipfile
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from ..camera.array_files import File, Upload, read_npy
from ..core.errors import InputError, reading
from ..core.files import read_limited, visible_files
from .instruments import reader_for
from .spectrum import MAX_VALUES, Spectrum, spectra_on
from .tables import field_of, read_table

MAX_BYTES = 512 * 2**20
LABEL_SHEET = "labels.csv"


def spectra_files(path: Path) -> list[Path]:
    """The file itself, or a folder's files but for its label sheet."""
    if not path.is_dir():
        return [path]
    if not (files := [file for file in visible_files(path) if file.name.lower() != LABEL_SHEET]):
        raise InputError(f"{path}: holds no files")
    return files


def read_spectra(file: File, *, transmittance: bool = False) -> list[Spectrum]:
    """`transmittance` is for files that do not say so themselves. Unnamed spectra take the file's name."""
    with reading(file, "file of spectra"):
        content = file.content if isinstance(file, Upload) else read_limited(file, MAX_BYTES)
        instrument = reader_for(content)
        spectra = (instrument or (_read_npz if content.startswith(b"PK\3\4") else read_table))(content)
        if not spectra:
            raise InputError("holds no spectra")
    if transmittance and not instrument:
        spectra = [spectrum.as_absorbance() for spectrum in spectra]
    # OPUS numbers replicate scans in the suffix. A labelled table's rows are different samples.
    sample = "" if any(s.name or s.label or s.subject for s in spectra) else PurePath(file.name).stem
    names = [file.name] if len(spectra) == 1 else [f"{file.name}#{n + 1}" for n in range(len(spectra))]
    return [
        replace(
            spectrum, name=spectrum.name or name, sample=spectrum.sample or sample or spectrum.name or name
        )
        for spectrum, name in zip(spectra, names, strict=True)
    ]


def _read_npz(content: bytes) -> list[Spectrum]:
    """`X` and `wavenumber`, and any of `name`, `label`, `subject` or `group`, and `sample`."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > MAX_BYTES:
            raise InputError(f"unpacks to {size:,} bytes; the limit is {MAX_BYTES:,}")
        members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
        axis = next((members[key] for key in ("wavenumber", "wavenumbers") if key in members), None)
        if axis is None or "x" not in members:
            raise InputError(f"holds {', '.join(members) or 'nothing':.200}; expected X and wavenumber")
        arrays = (read_npy(Upload(archive.read(name)), MAX_VALUES) for name in (axis, members["x"]))
        spectra = spectra_on(*arrays)
        for key, name in members.items():
            if field := field_of(key):
                texts = read_npy(Upload(archive.read(name)), kinds="USbuif")
                if texts.shape != (len(spectra),):
                    raise InputError(f"has {texts.size:,} entries in {key}, but {len(spectra):,} spectra")
                pairs = zip(spectra, texts.astype(np.str_).tolist(), strict=True)
                spectra = [replace(spectrum, **{field: text.strip()}) for spectrum, text in pairs]
    return spectra
