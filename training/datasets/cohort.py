"""Labelled captures. Each is read only when it is needed, so a cohort can be larger than memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...camera.cube import Cube
from ...camera.sensor import Sensor
from ...camera.wavelengths import covered, describe_bands, shared_bands
from ...core.errors import InputError, naming, size_text
from ...core.tissue import UNLABELLED, Roles, brain_roles


def patient_key(patient: str) -> str:
    """The ID without regard to case or spacing: one patient under two spellings would be tested on themselves."""
    return " ".join(patient.casefold().split())


class Labelled(NamedTuple):
    cube: Cube
    labels: np.ndarray  # uint8 (rows, columns); 0 is unlabelled.

    @property
    def spectra(self) -> np.ndarray:
        """(labelled pixels, bands), in row order."""
        return self.cube.spectra[self.labels != UNLABELLED]

    @property
    def truth(self) -> np.ndarray:
        """(labelled pixels,) labels, in row order."""
        return self.labels[self.labels != UNLABELLED]


@dataclass(frozen=True, eq=False)
class Capture:
    name: str
    patient: str
    file: Path
    read: Callable[[], Labelled]
    classes: dict[int, str]  # What its label values can mean.
    simulated: bool = False
    wavelengths: np.ndarray | None = None  # To resample to.
    chosen: np.ndarray | None = None  # Which of its labelled pixels count, in row order. None: all.
    counts: np.ndarray | None = None  # Labelled pixels by label, once surveyed.
    stated_roles: Roles = field(default_factory=dict)  # Those that its class table gives.

    def load(self) -> Labelled:
        """The cube and its labels, less those on pixels with no reading."""
        cube, labels = self.read()
        with naming(self.file):
            if labels.shape != cube.shape:
                raise InputError(
                    f"its cube is {size_text(cube.shape)}; its labels are {size_text(labels.shape)}"
                )
            cube = cube if self.wavelengths is None else cube.resampled(self.wavelengths)
        labels = labels * cube.readable
        if self.chosen is not None:
            labels[labels != UNLABELLED] *= self.chosen
        return Labelled(cube, labels)

    def keeping(self, chosen: np.ndarray, truth: np.ndarray) -> "Capture":
        """The capture with fewer labels. `chosen` and `truth` cover the pixels that count now."""
        if self.chosen is not None:
            narrowed = self.chosen.copy()
            narrowed[self.chosen] = chosen
        else:
            narrowed = chosen
        return replace(self, chosen=narrowed, counts=np.bincount(truth[chosen], minlength=256))


@dataclass(frozen=True, eq=False)
class Cohort:
    captures: list[Capture]
    names: dict[int, str]
    known_roles: Roles
    bands: int
    wavelengths: np.ndarray | None
    spatial: bool
    sparse: bool  # Some capture has readings only where it has labels.

    @classmethod
    def survey(cls, captures: Sequence[Capture], *, sensor: Sensor | None = None) -> "Cohort":
        """Read each capture once, to find faults early. With a `sensor`, use the bands shared with it."""
        names: dict[int, str] = {}
        roles: Roles = {}
        spellings: dict[str, str] = {}
        surveyed, grids, spatial, sparse = [], [], True, False
        for capture in captures:
            if any(other.name == capture.name for other in surveyed):
                raise InputError(f"{capture.file}: the capture {capture.name} is given twice")
            cube, labels = capture.load()
            counts = np.bincount(labels[labels != UNLABELLED], minlength=256)
            if not counts.any():
                raise InputError(f"{capture.file}: has no labelled pixel with a reading")
            for label in np.flatnonzero(counts).tolist():
                if names.setdefault(label, name := capture.classes[label]) != name:
                    raise InputError(
                        f"{capture.file}: label {label} is {name}; in earlier data it is {names[label]}"
                    )
                if (role := capture.stated_roles.get(label)) and roles.setdefault(label, role) != role:
                    raise InputError(
                        f"{capture.file}: {name} is {role}; in earlier data it is {roles[label]}"
                    )
            patient = spellings.setdefault(patient_key(capture.patient), capture.patient)
            surveyed.append(replace(capture, patient=patient, counts=counts))
            grids.append((capture, cube.bands, cube.wavelengths))
            spatial &= cube.spatial
            sparse |= bool(counts.sum() == np.count_nonzero(cube.readable) < labels.size)
        bands, wavelengths = _common_bands(grids, sensor)
        return cls(
            [replace(c, wavelengths=wavelengths) for c in surveyed],
            names,
            brain_roles(names) | roles,
            bands,
            wavelengths,
            spatial,
            sparse,
        )

    @property
    def patients(self) -> list[str]:
        """Their IDs, in the order of the captures."""
        return list(dict.fromkeys(capture.patient for capture in self.captures))

    @property
    def counts(self) -> np.ndarray:
        """(256,) labelled pixels, by label."""
        return np.sum([capture.counts for capture in self.captures if capture.counts is not None], axis=0)

    @property
    def classes(self) -> dict[int, str]:
        """The names of the classes that have labelled pixels, by ascending label."""
        return {label: self.names[label] for label in np.flatnonzero(self.counts).tolist()}

    @property
    def roles(self) -> Roles:
        """The role of each of `classes` that has one."""
        return {label: self.known_roles[label] for label in self.classes if label in self.known_roles}

    def only(self, captures: Sequence[Capture]) -> "Cohort":
        """The cohort of some of these captures."""
        return replace(self, captures=list(captures))


def _common_bands(
    grids: list[tuple[Capture, int, np.ndarray | None]], sensor: Sensor | None
) -> tuple[int, np.ndarray | None]:
    known = [wavelengths for _, _, wavelengths in grids if wavelengths is not None]
    wanted = known[0] if known else None
    if sensor is not None:
        if len(known) < len(grids):
            lacking = next(capture for capture, _, wavelengths in grids if wavelengths is None)
            raise InputError(
                f"{lacking.file}: has no wavelengths, so it cannot be resampled to {sensor.name}"
            )
        wanted = sensor.wavelengths
        for wavelengths in known:
            wanted = shared_bands(wavelengths, wanted)
    bands = grids[0][1] if wanted is None else len(wanted)
    for capture, count, wavelengths in grids:
        if wavelengths is None and count != bands:
            raise InputError(
                f"{capture.file}: has {count} bands and no wavelengths; the other data has {bands}"
            )
        if wavelengths is not None and wanted is not None and not covered(wavelengths, wanted).all():
            raise InputError(
                f"{capture.file}: has {describe_bands(wavelengths)}; the other data has {describe_bands(wanted)}. "
                "Train on the shared range with --sensor"
            )
    return bands, wanted
