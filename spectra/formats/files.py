"""Finding files of spectra, and reading one, whichever kind it is."""

import io
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from ...camera.formats.arrays import File, Upload, read_npy
from ...core.errors import InputError, reading
from ...core.files import read_limited, visible_files
from ..spectrum import MAX_VALUES, Spectrum, spectra_from_rows
from .cells import field_of
from .instruments import reader_for
from .label_sheet import LABEL_SHEET, Fields, find_sheet, listed_files
from .tables import read_table

MAX_BYTES = 512 * 2**20


class SpectraFile(NamedTuple):
    file: Path
    fields: Fields | None  # From a label sheet; None if it is not listed in one.
    place: str = ""  # Goes before its names, where files come from several folders.

    def read(self, *, transmittance: bool) -> list[Spectrum]:
        """Return the file's spectra, with the label sheet's fields in place of their own."""
        return [
            replace(
                s,
                **{"name": self.place + s.name, "sample": s.sample and self.place + s.sample}
                | (self.fields or {}),
            )
            for s in read_spectra(self.file, transmittance=transmittance)
        ]


def find_files(paths: Sequence[Path], sheet: Path | None = None) -> list[SpectraFile]:
    """Return the files that these files, folders and label sheets stand for. `sheet` replaces a folder's own."""
    found: dict[Path, Fields | None] = {}
    for path in paths:
        own = (sheet if path.is_dir() else None) or (find_sheet(path) if path.exists() else None)
        if own:
            found |= listed_files(own, path if path.is_dir() else path.parent)
        if path.is_dir():
            files = [file for file in visible_files(path) if not (own and file.samefile(own))]
            if not files and not own:
                raise InputError(
                    f"{path}: holds no files of its own; name its subfolders, or add a {LABEL_SHEET}"
                )
            found = found | {file: found.get(file) for file in files}
        elif not own:
            found.setdefault(path)
    apart = len({file.parent for file in found}) > 1
    return [SpectraFile(file, fields, f"{file.parent.as_posix()}/" * apart) for file, fields in found.items()]


def named_apart(by_file: Mapping[Path, Sequence[Spectrum]]) -> list[Spectrum]:
    """Return all files' spectra. A name that several files use, such as "scan 1", gets its file's name in front."""
    files_using = Counter(name for spectra in by_file.values() for name in {s.name for s in spectra})
    return [
        replace(s, name=f"{file.name}: {s.name}") if files_using[s.name] > 1 else s
        for file, spectra in by_file.items()
        for s in spectra
    ]


def read_spectra(file: File, *, transmittance: bool = False) -> list[Spectrum]:
    """Return a file's spectra, on rising wavenumbers in cm⁻¹. Unnamed ones take the file's name.

    `transmittance` is for tables that hold it and do not say so.
    """
    with reading(file, "file of spectra"):
        content = file.content if isinstance(file, Upload) else read_limited(file, MAX_BYTES)
        if instrument := reader_for(content):
            spectra = instrument(content)
        else:
            spectra = _read_npz(content) if content.startswith(b"PK\3\4") else read_table(content)
            spectra = [spectrum.as_absorbance() for spectrum in spectra] if transmittance else spectra
        if not spectra:
            raise InputError("holds no spectra")
    # OPUS numbers replicate scans in the suffix. A table's named or labelled rows are different samples.
    apart = any(s.label or s.subject or (s.name and not s.position) for s in spectra)
    sample = "" if apart else PurePath(file.name).stem
    names = [file.name] if len(spectra) == 1 else [f"{file.name}#{n + 1}" for n in range(len(spectra))]
    return [
        replace(s, name=s.name or name, sample=s.sample or sample)
        for s, name in zip(spectra, names, strict=True)
    ]


def _read_npz(content: bytes) -> list[Spectrum]:
    """`X` and `wavenumber`, and any array that is named as a column of a label sheet is."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > MAX_BYTES:
            raise InputError(f"unpacks to {size:,} bytes; the limit is {MAX_BYTES:,}")
        members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
        axis = next((members[key] for key in ("wavenumber", "wavenumbers") if key in members), None)
        if axis is None or "x" not in members:
            raise InputError(f"holds {', '.join(members) or 'nothing':.200}; expected X and wavenumber")
        arrays = (read_npy(Upload(archive.read(name)), MAX_VALUES) for name in (axis, members["x"]))
        spectra = spectra_from_rows(*arrays)
        for key, name in members.items():
            if field := field_of(key):
                texts = read_npy(Upload(archive.read(name)), kinds="USbuif")
                if texts.shape != (len(spectra),):
                    raise InputError(f"has {texts.size:,} entries in {key}, but {len(spectra):,} spectra")
                pairs = zip(spectra, texts.astype(np.str_).tolist(), strict=True)
                spectra = [replace(spectrum, **{field: text.strip()}) for spectrum, text in pairs]
    return spectra
