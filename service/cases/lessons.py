"""The points taught in one case. Each keeps the cube that the surgeon saw, on disk, for undo and for a restart."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from ...camera.cube import Cube
from ...camera.formats.arrays import npy_bytes, read_npy
from ...camera.formats.cubes import StoredCube, write_cube
from ...camera.formats.images import read_image
from ...camera.frame import Origin
from ...camera.sensor import Sensor
from ...core.errors import InputError, reading
from ...core.files import content_id, read_versioned, write_whole
from ...models.maps.mapping import CalibratedModel
from ...models.model import Model
from ...models.rules import TeachingPoint
from ...models.tracking.points import TaughtPoint
from ...models.tracking.teaching import Teaching, new_points
from ..data_folder import new_name
from ..faults import ConflictError

FORMAT_VERSION = 1
_POINTS_FILE = "points.json"
_BRIGHTNESS = ".brightness.npy"
_LOST = "lost its stored picture, and is not used: teach it again"


class _Entry(BaseModel):
    point: TeachingPoint
    cube: str
    cube_id: str | None = None  # To notice damage. The first release stored none.
    brightness_id: str | None = None  # Nor the brightness, by which the point is found again.


class _Saved(BaseModel):
    format_version: int = FORMAT_VERSION
    origin: Origin | None = None
    sensor: Sensor | None = None  # That the taught model is bound to.
    entries: list[_Entry] = []


@dataclass(frozen=True, eq=False)
class Lessons:
    """Never changed: each step gives a new value, and is on disk before it counts."""

    folder: Path
    base: Model
    saved: _Saved
    taught: tuple[TaughtPoint | None, ...] = ()  # For each entry. None if its cube is lost.
    teaching: Teaching | None = None

    @classmethod
    def open(cls, case_folder: Path, base: Model, lose: Callable[[InputError], None]) -> Self:
        """Teach `base` whatever the case holds. `lose` is told of each damaged file, whose points are set aside."""
        folder, saved = case_folder / "teaching", _Saved()
        if (path := folder / _POINTS_FILE).exists():
            try:
                saved = read_versioned(path, _Saved, FORMAT_VERSION, "teaching file")
            except InputError as error:
                lose(error)
        empty, taught = cls(folder, base, saved), ()
        for _, group in itertools.groupby(saved.entries, lambda entry: entry.cube):
            entries = list(group)
            try:
                cube = empty._cube(entries[0])
            except InputError as error:
                lose(error)
                taught += (None,) * len(entries)
            else:
                taught += new_points(base, _present(taught), cube, [entry.point for entry in entries])
        return empty._taught(saved, taught)

    @property
    def model(self) -> Model | None:
        return self.teaching and self.teaching.model

    @property
    def trackable(self) -> bool:
        used = self._used(self.saved, self.taught)
        return bool(used and used[-1].brightness_id)

    @property
    def points(self) -> list[TeachingPoint]:
        judged = iter(self.model.card.provenance.points if self.model else ())
        return [
            next(judged) if point else entry.point.model_copy(update={"warning": _LOST})
            for entry, point in zip(self.saved.entries, self.taught, strict=True)
        ]

    def adding(
        self, points: Sequence[TeachingPoint], cube: Cube, origin: Origin, sensor: Sensor | None
    ) -> Self:
        if self.saved.entries and origin != self.saved.origin:
            raise ConflictError(
                f"the earlier points were taught on {self.saved.origin} frames; clear them first"
            )
        path = self.folder / f"{new_name()}.npy"
        try:
            with ThreadPoolExecutor(1) as disk:  # The cube is saved while the model is fitted.
                saving = disk.submit(_save_cube, path, cube)
                new = new_points(self.base, _present(self.taught), cube, points)
                teaching = Teaching(self.base, sensor, _present(self.taught + new), cube)
            cube_id, brightness_id = saving.result()
        except (InputError, OSError):
            for part in self.folder.glob(f"{path.stem}.*"):
                part.unlink()
            raise
        entries = [
            _Entry(point=point.lesson.point, cube=path.name, cube_id=cube_id, brightness_id=brightness_id)
            for point in new
        ]
        saved = _Saved(origin=origin, sensor=sensor, entries=self.saved.entries + entries)
        return replace(self, saved=saved, taught=self.taught + new, teaching=teaching)._stored()

    def undone(self) -> Self:
        if not self.taught:
            raise ConflictError("there is no point to undo")
        saved = self.saved.model_copy(update={"entries": self.saved.entries[:-1]})
        return self._taught(saved, self.taught[:-1])._stored()

    def cleared(self) -> Self:
        cleared = self._taught(_Saved(), ())._stored()
        for path in self.folder.iterdir():
            if path.name != _POINTS_FILE:
                path.unlink()
        return cleared

    def _cube(self, entry: _Entry) -> Cube:
        stored = read_image(path := self.folder / Path(entry.cube).name)
        if not isinstance(stored, StoredCube):
            raise InputError(f"{path}: is not a cube")
        # Not normalised again, so that an undo gives back the very same model.
        data = np.array(stored.values.transpose(0, 2, 1), np.float32, order="C")
        if entry.cube_id not in (None, content_id(data.data)):
            raise InputError(f"{path}: the taught cube is damaged")
        brightness = np.ones_like(data[:, 0])
        if entry.brightness_id:
            with reading(path := path.with_suffix(_BRIGHTNESS), "taught picture"):
                brightness = np.array(read_npy(path), np.float32, order="C")
                if content_id(brightness.data) != entry.brightness_id:
                    raise InputError("the taught picture is damaged")
        return CalibratedModel(self.base).cube_of(Cube(data, brightness, stored.wavelengths))

    @staticmethod
    def _used(saved: _Saved, taught: Sequence[TaughtPoint | None]) -> list[_Entry]:
        return [entry for entry, point in zip(saved.entries, taught, strict=True) if point]

    def _taught(self, saved: _Saved, taught: tuple[TaughtPoint | None, ...]) -> Self:
        teaching = None
        if used := self._used(saved, taught):
            teaching = Teaching(self.base, saved.sensor, _present(taught), self._cube(used[-1]))
        return replace(self, saved=saved, taught=taught, teaching=teaching)

    def _stored(self) -> Self:
        write_whole(self.folder / _POINTS_FILE, self.saved.model_dump_json().encode())
        return self


def _save_cube(path: Path, cube: Cube) -> tuple[str, str]:
    """Returns the identities of its spectra and of its brightness."""
    write_cube(path, cube, durable=True)
    write_whole(path.with_suffix(_BRIGHTNESS), npy_bytes(cube.brightness))
    return content_id(cube.data.data), content_id(cube.brightness.data)


def _present(taught: Sequence[TaughtPoint | None]) -> tuple[TaughtPoint, ...]:
    return tuple(point for point in taught if point)
