"""Labelled spectra: from tables that carry their labels, or from instrument files and a label sheet."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ...core.errors import InputError
from ...core.progress import tracked
from ...spectra.formats.cells import MISSING
from ...spectra.formats.files import find_files
from ...spectra.formats.label_sheet import LABEL_SHEET, find_sheet, match_rows
from ...spectra.preparation import Preparation, Resampled, replicates
from ...spectra.spectrum import Spectrum

_MAX_CLASSES = 254
_TIME_OF_DAY = re.compile(r"[T ]+\d\d?:\d\d.*")


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows on one axis. A row is one spectrum, or the median of a sample's scans."""

    classes: dict[int, str]
    resampling: Preparation  # The axis, the technique, and whether replicates are joined.
    scans: list[list[Spectrum]]  # What each row was made from.
    names: np.ndarray
    labels: np.ndarray
    subjects: np.ndarray  # A row without one is its own.
    has_subjects: bool
    resampled: Resampled

    @classmethod
    def of(cls, spectra: Sequence[Spectrum], resampling: Preparation, known: Sequence[str] = ()) -> Self:
        """Return the spectra resampled, with labels from 1. `known` are a model's classes, which need not all occur."""
        rows, resampled = resampling.resample(spectra)
        scans = replicates(spectra) if resampling.median else [[number] for number in range(len(spectra))]
        spellings = _spellings([*known, *(row.label for row in rows)])
        names = np.unique(list(spellings.values()))
        labels = names.searchsorted([spellings[_key(row.label)] for row in rows])
        if not 2 <= len(names) <= _MAX_CLASSES:
            raise InputError(f"the data has {len(names)} class(es); expected 2 to {_MAX_CLASSES}")
        if known and (other := next((name for name in names.tolist() if name not in known), None)):
            raise InputError(
                f"the data has the class {other}; the model's are {', '.join(known)} (see --merge)"
            )
        return cls(
            dict(enumerate(names.tolist(), 1)),
            resampling,
            [[spectra[number] for number in numbers] for numbers in scans],
            np.array([row.name for row in rows]),
            labels + 1,
            np.array([row.subject or row.sample or row.name for row in rows]),
            all(row.subject for row in rows),
            resampled,
        )

    @property
    def usable(self) -> np.ndarray:
        """The indices of the rows without a flag, which may be trained on."""
        return np.flatnonzero([flag is None for flag in self.resampled.flags])

    def scans_of(self, rows: np.ndarray) -> list[Spectrum]:
        """Return the measured spectra that these rows were made from."""
        return [scan for row in rows for scan in self.scans[row]]

    def prepared(self, preparation: Preparation) -> np.ndarray:
        """Return all (rows, points) values, prepared with what they themselves teach: to describe, not to score."""
        scans = self.scans_of(np.arange(len(self.labels)))
        preparation = preparation.fitted(scans)
        return preparation.apply(preparation.resample(scans)[1].values)

    def circumstance(self, field: str) -> np.ndarray:
        """Return each row's instrument, site or date, in one spelling; "" where it has none."""
        texts = [getattr(scans[0], field) for scans in self.scans]
        texts = [_TIME_OF_DAY.sub("", text) for text in texts] if field == "date" else texts
        spellings = _spellings(texts)
        return np.array([spellings[_key(text)] for text in texts])

    def subjects_of(self, label: int) -> np.ndarray:
        """Return the sorted names of the subjects who have a spectrum with this label."""
        return np.unique(self.subjects[self.labels == label])

    def label_of(self, name: str) -> int:
        """Return the label of the class with this name, ignoring case and spacing."""
        for label, known in self.classes.items():
            if _key(known) == _key(name):
                return label
        raise InputError(f"unknown class {name!r}; expected one of {', '.join(self.classes.values())}")


def read_labelled(
    data: Sequence[Path],
    sheet: Path | None,
    *,
    merged: Sequence[Sequence[str]] = (),
    transmittance: bool = False,
) -> tuple[list[Spectrum], set[Path]]:
    """Return the spectra, and the files that a label sheet leaves out. `merged` lists classes that count as one."""
    files = find_files(data, sheet)
    sheeted = {entry.file.parent for entry in files if entry.fields is not None}
    sheeted |= {path for path in data if path.is_dir() and (sheet or find_sheet(path))}
    unlisted = {e.file for e in files if e.fields is None and e.file.parent in sheeted} - set(data)
    wanted = [entry for entry in files if entry.file not in unlisted]
    spectra = [
        s
        for entry in tracked(wanted, "Reading", len(wanted))
        for s in entry.read(transmittance=transmittance)
    ]
    if sheet and not any(path.is_dir() for path in data):
        named = defaultdict(list)
        for spectrum in spectra:
            named[spectrum.name.casefold()].append(spectrum)
        spectra = [
            replace(spectrum, **fields) for spectrum, fields in match_rows(sheet, named, data[0]).items()
        ]
    if lacking := next((s for s in spectra if _key(s.label) in MISSING), None):
        raise InputError(
            f"{lacking.name}: its label is {lacking.label or 'missing'}; "
            f"expected one from a label column, a {LABEL_SHEET} in the folder, or --labels"
        )
    if any(s.subject for s in spectra) and (lacking := next((s for s in spectra if not s.subject), None)):
        raise InputError(f"{lacking.name}: has no subject, though other spectra have")
    labels, subjects = (_spellings([getattr(s, name) for s in spectra]) for name in ("label", "subject"))
    for group in merged:
        if unknown := [name for name in group if _key(name) not in labels]:
            raise InputError(f"cannot merge {unknown[0]!r}; the classes are {', '.join(labels.values())}")
        labels |= dict.fromkeys(map(_key, group), "+".join(labels[_key(name)] for name in group))
    return [
        replace(s, label=labels[_key(s.label)], subject=subjects[_key(s.subject)]) for s in spectra
    ], unlisted


def _key(text: str) -> str:
    """Neither may "P1" and "p1" pass for two subjects, nor "1" and "1.0" for two classes."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", " ".join(text.casefold().split()))


def _spellings(texts: list[str]) -> dict[str, str]:
    return {_key(text): text for text in reversed(texts)}
