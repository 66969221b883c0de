"""Labelled data and recordings, as arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..camera.calibration.calibration import Calibration
from ..camera.formats.sensors import read_sensor
from ..camera.recording.reader import Recording
from ..camera.sensor import PAPER_FRAME_SHAPE
from ..core.errors import InputError
from ..core.tissue import BLOOD, BRAIN_CLASSES
from ..models.card import ModelCard
from ..models.maps.mapping import merged_vessels
from ..models.recorded import recorded_model
from ..training.datasets.cohort import Cohort
from ..training.datasets.discovery import read_cohort
from .cubes import Cube, FilePath


@dataclass(frozen=True, eq=False, repr=False)
class LabelledData:
    """Labelled captures. Its arrays have one row for each labelled pixel; iterating gives whole pictures."""

    cohort: Cohort

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = [(one.spectra, one.truth) for one in (capture.load() for capture in self.cohort.captures)]
        patients = np.repeat(
            [capture.patient for capture in self.cohort.captures], [len(truth) for _, truth in parts]
        )
        spectra, labels = map(np.concatenate, zip(*parts, strict=True))
        return spectra, labels.astype(np.int64), patients

    @property
    def spectra(self) -> np.ndarray:
        """float32 (pixels, bands) of RMS 1: what a model is given."""
        return self._table[0]

    @property
    def labels(self) -> np.ndarray:
        """int64 (pixels,) keys of `classes`."""
        return self._table[1]

    @property
    def patients(self) -> np.ndarray:
        """(pixels,) patient IDs: the groups that cross-validation must keep apart."""
        return self._table[2]

    @property
    def classes(self) -> dict[int, str]:
        return self.cohort.classes

    @property
    def wavelengths(self) -> np.ndarray | None:
        """(bands,) in nm, if the files state them."""
        return self.cohort.wavelengths

    def __iter__(self) -> Iterator[tuple[str, Cube, np.ndarray]]:
        """Each capture's patient, cube and (rows, columns) labels, of which 0 is unlabelled."""
        for capture in self.cohort.captures:
            cube, labels = capture.load()
            yield capture.patient, Cube.of(cube), labels

    def __repr__(self) -> str:
        cohort = self.cohort
        return f"{cohort.bands} bands, {cohort.counts.sum():,} pixels of {len(cohort.patients)} patient(s)"


Data = FilePath | Sequence[FilePath] | LabelledData


def read_labelled(
    data: Data,
    *,
    sensor: FilePath | None = None,
    matrix: str | None = None,
    classes: FilePath | None = None,
    plain: bool = False,
) -> LabelledData:
    """SLIM Brain files or folders, manifests or case folders. With a `sensor`, on the bands that they share with it.

    `classes` is a CSV of code,name,role. With `plain`, raw frames become cubes as in the paper.
    """
    if isinstance(data, LabelledData):
        return data
    if not (paths := [Path(path) for path in ([data] if isinstance(data, str | PathLike) else data)]):
        raise InputError("no data is given")
    described = None if sensor is None else read_sensor(Path(sensor), matrix=matrix)
    return LabelledData(
        read_cohort(paths, sensor=described, class_table=Path(classes) if classes else None, stacked=plain)
    )


def simulate(
    folder: FilePath, *, patients: int = 8, frame_shape: tuple[int, int] = PAPER_FRAME_SHAPE
) -> Path:
    """Write simulated, labelled frames with their sensor and references. Returns the folder."""
    from ..camera.simulation.cohort import write_cohort

    write_cohort(Path(folder), patients=patients, frame_shape=frame_shape)
    return Path(folder)


@dataclass(frozen=True, eq=False)
class RecordedFrame:
    number: int
    seconds: float  # Since the first frame.
    pixels: np.ndarray  # Raw (rows, columns).
    labels: np.ndarray | None  # The map that was made of it, if any.
    classes: dict[int, str]  # Of that map.
    withheld: str | None  # Why that map was not shown.
    calibration: Calibration | None
    layers: dict[str, np.ndarray]  # What was stored beside the labels, such as "saturation-change".

    @property
    def cube(self) -> Cube:
        """Under the references that were in force. Raises InputError if there were none."""
        if self.calibration is None:
            raise InputError(f"frame {self.number} was recorded without references")
        return Cube.of(self.calibration.to_cube(self.pixels), self.calibration)


def read_recording(path: FilePath) -> Iterator[RecordedFrame]:
    """Each frame of a recording with its map, read one at a time. A damaged one raises InputError."""
    with Recording(Path(path)) as recording:
        model = lru_cache(2)(lambda name: recorded_model(recording, name))
        for index, seconds in enumerate(recording.frame_seconds.tolist()):
            (header, pixels), (made, labels) = recording.frame(index), recording.map_of(index) or (None, None)
            yield RecordedFrame(
                header.number,
                seconds,
                pixels.copy(),
                labels,
                _classes(model(made.model).card, made.display) if made else {},
                made and made.withheld,
                recording.calibration(header.calibration),
                recording.layers_of(index),
            )


def _classes(card: ModelCard, display: dict[str, Any]) -> dict[int, str]:
    merged = display.get("merge_blood") and merged_vessels(card)
    return card.classes | ({BLOOD: BRAIN_CLASSES[BLOOD]} if merged else {})
