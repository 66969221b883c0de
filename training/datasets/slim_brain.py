"""The files of the SLIM Brain database: pixel tables, label maps and cubes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from ...camera.cube import Cube
from ...camera.formats.arrays import read_mat
from ...camera.formats.cubes import SLIM_BRAIN_CUBE
from ...camera.wavelengths import SLIM_BRAIN_NM
from ...core import tissue
from ...core.errors import InputError, reading, size_text
from .cohort import Capture, Labelled

_ID = r"ID(?P<patient>\d+)C(?P<capture>\d+)"
_PARTS = {"table": rf"{_ID}_dataset\.mat", "map": rf"SNAPgt{_ID}.*\.mat", "cube": rf"SNAPimages{_ID}.*\.mat"}
_CODES = {
    0: tissue.UNLABELLED,
    **dict.fromkeys(range(100, 200), tissue.HEALTHY),
    **dict.fromkeys(range(200, 300), tissue.TUMOUR),
    **dict.fromkeys((300, 301, 303, 310), tissue.VENOUS),
    302: tissue.ARTERIAL,
    **dict.fromkeys((320, 321, 322), tissue.DURA),
    **dict.fromkeys((330, 331), tissue.BONE),
    **dict.fromkeys(range(400, 500), tissue.BACKGROUND),
}


def _identify(path: Path) -> tuple[str, str] | None:
    """The capture's name, with four digits for the patient however many the file has, and the file's part."""
    for part, pattern in _PARTS.items():
        if match := re.fullmatch(pattern, path.name, re.IGNORECASE):
            return f"ID{int(match['patient']):04d}C{int(match['capture']):02d}", part
    return None


def _parts(files: Iterable[Path]) -> dict[str, dict[str, Path]]:
    """The files of each capture, by part. Those that are not given are found beside them, or in the usual folders."""
    found: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in files:
        if identity := _identify(path):
            name, part = identity
            if not found[name].setdefault(part, path).samefile(path):
                raise InputError(
                    f"{path}: the {part} of {name} is given twice; the other is {found[name][part]}"
                )
    nearby = {path.parent for parts in found.values() for path in parts.values()}
    nearby |= {
        folder.parent / usual
        for folder in nearby
        for usual in ("datasets", "GroundTruthMaps", "preProcessedImages")
    }
    for path in sorted(path for folder in nearby if folder.is_dir() for path in folder.iterdir()):
        if (identity := _identify(path)) and identity[0] in found:
            found[identity[0]].setdefault(identity[1], path)
    return found


def slim_brain_captures(files: Iterable[Path]) -> list[Capture]:
    """The labelled captures that these files belong to."""
    captures = []
    for name, parts in sorted(_parts(files).items()):
        if "cube" in parts and "map" in parts:
            file, read = parts["cube"], partial(_read_cube, parts["cube"], parts["map"])
        elif "table" in parts:
            file, read = parts["table"], partial(_read_table, parts["table"], parts.get("map"))
        elif "map" in parts:
            raise InputError(
                f"{parts['map']}: has no spectra; expected {name}_dataset.mat or a SNAPimages cube"
            )
        else:
            continue  # Much of the database is unlabelled.
        captures.append(Capture(name, name.split("C")[0], file, read, tissue.BRAIN_CLASSES))
    return captures


def _labels(codes: np.ndarray) -> np.ndarray:
    values, places = np.unique(codes, return_inverse=True)
    if unknown := [value for value in values.tolist() if value not in _CODES]:
        raise InputError(f"holds the label code {unknown[0]}; expected SLIM Brain's, such as 101 or 200")
    return np.array([_CODES[value] for value in values.tolist()], np.uint8)[places]


def _read_map(path: Path) -> np.ndarray:
    with reading(path, "SLIM Brain label map"):
        return _labels(*read_mat(path, ["groundTruthMap"]))


def _cube(spectra: np.ndarray, *, spatial: bool = True) -> Cube:
    if spectra.shape[-1] != len(SLIM_BRAIN_NM):
        raise InputError(
            f"holds {spectra.shape[-1]} bands; expected the snapshot camera's {len(SLIM_BRAIN_NM)}"
        )
    return Cube.from_spectra(spectra, SLIM_BRAIN_NM, spatial=spatial)


def _read_cube(path: Path, map_path: Path) -> Labelled:
    labels = _read_map(map_path)
    with reading(path, "SLIM Brain cube"):
        return Labelled(_cube(*read_mat(path, [SLIM_BRAIN_CUBE])), labels)


def _read_table(path: Path, map_path: Path | None) -> Labelled:
    """With its map, a table becomes a cube in which only the labelled pixels have a reading."""
    labels = None if map_path is None else _read_map(map_path)
    with reading(path, "SLIM Brain table"):
        spectra, codes = read_mat(path, ["data", "label"])
        truth = _labels(codes.ravel())
        if spectra.ndim != 2 or len(spectra) != len(truth):
            raise InputError(
                f"has {size_text(spectra.shape)} data; expected a row for each of {len(truth)} labels"
            )
        if labels is None:
            return Labelled(_cube(spectra[None], spatial=False), truth[None])
        columns, rows = np.nonzero(labels.T)
        if not np.array_equal(labels[rows, columns], truth):
            raise InputError(f"its {len(truth)} labels are not the {len(rows)} of {map_path}")
        cube = np.zeros((*labels.shape, spectra.shape[1]), np.float32)
        cube[rows, columns] = spectra
        return Labelled(_cube(cube), labels)


def is_label_map(path: Path) -> bool:
    """Whether the file is named as the database's label maps are."""
    return (identity := _identify(path)) is not None and identity[1] == "map"


def table_as_cube(path: Path) -> Cube | None:
    """A pixel table's spectra, in their places if its label map is near. None for any other file."""
    if (identity := _identify(path)) is None or identity[1] != "table":
        return None
    return _read_table(path, _parts([path.absolute()])[identity[0]].get("map")).cube
