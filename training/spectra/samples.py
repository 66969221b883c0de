"""Labelled spectra: from tables that carry their labels, or from instrument files and a label sheet."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Self

import numpy as np

from ...core.errors import InputError, naming, reading
from ...core.files import visible_files
from ...core.progress import tracked
from ...core.tables import MAX_TABLE_BYTES, from_text_cell, read_records, read_rows, to_number
from ...spectra.files import LABEL_SHEET, read_spectra, spectra_files
from ...spectra.preparation import Preparation, Resampled
from ...spectra.spectrum import MIN_POINTS, Spectrum
from ...spectra.tables import FIELDS, field_of

_MAX_CLASSES = 254
_COLUMNS = {alias: "file" if field == "name" else field for alias, field in FIELDS.items()}


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows on one axis. A row is one spectrum, or the median of a sample's scans."""

    classes: dict[int, str]
    frame: Preparation  # The axis, and whether replicates are joined.
    scans: list[list[Spectrum]]  # What each row was made from.
    names: np.ndarray
    labels: np.ndarray
    subjects: np.ndarray  # A row without one is its own.
    has_subjects: bool
    resampled: Resampled
    _prepared: dict[Preparation, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, spectra: Sequence[Spectrum], frame: Preparation) -> Self:
        rows, resampled = frame.resample(spectra)
        scans = defaultdict(list)
        for number, spectrum in enumerate(spectra):
            scans[(spectrum.sample, spectrum.label, spectrum.subject) if frame.median else number].append(
                spectrum
            )
        names, labels = np.unique([row.label for row in rows], return_inverse=True)
        if not 2 <= len(names) <= _MAX_CLASSES:
            raise InputError(f"the data has {len(names)} class(es); expected 2 to {_MAX_CLASSES}")
        return cls(
            dict(enumerate(names.tolist(), 1)),
            frame,
            list(scans.values()),
            np.array([row.name for row in rows]),
            labels + 1,
            np.array([row.subject or row.sample for row in rows]),
            all(row.subject for row in rows),
            resampled,
        )

    @property
    def usable(self) -> np.ndarray:
        """The rows that may be trained on."""
        return np.flatnonzero([flag is None for flag in self.resampled.flags])

    def prepared(self, preparation: Preparation) -> np.ndarray:
        """Every row, once for all folds: preparation looks at no other row, and at no label."""
        if preparation not in self._prepared:
            self._prepared[preparation] = preparation.apply(self.resampled.values)
        return self._prepared[preparation]

    def label_of(self, name: str) -> int:
        for label, known in self.classes.items():
            if known.casefold() == name.casefold():
                return label
        raise InputError(f"unknown class {name!r}; expected one of {', '.join(self.classes.values())}")


def read_labelled(
    data: Sequence[Path],
    sheet: Path | None,
    *,
    merged: Sequence[Sequence[str]] = (),
    transmittance: bool = False,
) -> list[Spectrum]:
    """`merged` lists groups of classes that count as one."""
    spectra = []
    for path in data:
        own = sheet or _sheet_of(path)
        spectra += _from_sheet(own, path, transmittance) if own else _from_tables(path, transmittance)
    if any(s.subject for s in spectra) and (lacking := next((s for s in spectra if not s.subject), None)):
        raise InputError(f"{lacking.name}: has no subject, though other spectra have")
    # "P1" and "p1" must not pass for two subjects.
    labels, subjects = (_spellings([getattr(s, name) for s in spectra]) for name in ("label", "subject"))
    for group in merged:
        if unknown := [name for name in group if name.casefold() not in labels]:
            raise InputError(f"cannot merge {unknown[0]!r}; the classes are {', '.join(labels.values())}")
        labels |= dict.fromkeys(map(str.casefold, group), "+".join(labels[n.casefold()] for n in group))
    return [
        replace(s, label=labels[s.label.casefold()], subject=subjects[s.subject.casefold()]) for s in spectra
    ]


def _spellings(texts: list[str]) -> dict[str, str]:
    return {text.casefold(): text for text in reversed(texts)}


def _sheet_of(path: Path) -> Path | None:
    """A folder's label sheet, or the file itself if it is one."""
    if path.is_dir():
        return next((file for file in visible_files(path) if file.name.lower() == LABEL_SHEET), None)
    with reading(path, "table"):
        if path.suffix.lower() not in (".csv", ".tsv") or path.stat().st_size > MAX_TABLE_BYTES:
            return None
        for row in read_rows(path)[:20]:
            if {"name", "label"} <= set(map(field_of, row.cells)):
                return path if sum(to_number(cell) is not None for cell in row.cells) < MIN_POINTS else None
    return None


def _from_tables(path: Path, transmittance: bool) -> list[Spectrum]:
    spectra = []
    for file in spectra_files(path):
        spectra += (found := read_spectra(file, transmittance=transmittance))
        if unlabelled := next((spectrum for spectrum in found if not spectrum.label), None):
            raise InputError(
                f"{file}: {unlabelled.name} has no label; expected a label column, "
                f"a {LABEL_SHEET} in the folder, or --labels"
            )
    return spectra


def _from_sheet(sheet: Path, path: Path, transmittance: bool) -> list[Spectrum]:
    """A row names a file, all files with one stem, or a spectrum of the table `path`."""
    with reading(sheet, "label sheet"):
        records = read_records(sheet, ["file", "label"], aliases=_COLUMNS)
    folder = sheet.parent if path == sheet else path
    sources: dict[str, list[Path | Spectrum]] = defaultdict(list)
    if folder.is_dir():
        for file in visible_files(folder, "**/*"):
            relative = file.relative_to(folder)
            for key in {relative.as_posix(), relative.with_suffix("").as_posix()}:
                sources[key.casefold()] += [file] * (file.resolve() != sheet.resolve())
    else:
        for spectrum in read_spectra(path, transmittance=transmittance):
            sources[spectrum.name.casefold()].append(spectrum)
    spectra, lines = [], {}
    for line, cells in tracked(records, "Reading", len(records)):
        fields = {
            key: from_text_cell(cells[key])
            for key in ("file", "label", "subject", "sample")
            if cells.get(key)
        }
        name = fields.pop("file", "")
        with naming(f"{sheet}: line {line}"):
            if not (found := sources[PureWindowsPath(name).as_posix().casefold()]):
                raise InputError(f"{name!r} is not in {folder}")
            if "label" not in fields:
                raise InputError(f"{name} has no label")
            for source in found:
                if lines.setdefault(source, line) != line:
                    raise InputError(f"{name} is listed in line {lines[source]} too")
        for source in found:
            read = (
                [source]
                if isinstance(source, Spectrum)
                else read_spectra(source, transmittance=transmittance)
            )
            spectra += [replace(spectrum, **fields) for spectrum in read]
    if not spectra:
        raise InputError(f"{sheet}: lists no files")
    return spectra
