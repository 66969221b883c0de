"""The points taught in one case. Each keeps the cube that the surgeon saw, on disk, for undo and for a restart."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from ...camera.cube import Cube
from ...camera.formats.cubes import StoredCube, write_cube
from ...camera.formats.images import read_image
from ...camera.frame import Origin
from ...camera.sensor import Sensor
from ...core.errors import InputError
from ...core.files import content_id, read_versioned, write_whole
from ...models.maps.mapping import CalibratedModel
from ...models.model import Model
from ...models.rules import TeachingPoint
from ...models.teaching.learning import Lesson, lessons_from, teach
from ..data_folder import new_name
from ..faults import ConflictError

FORMAT_VERSION = 1
_POINTS_FILE = "points.json"
_LOST = "lost its stored picture, and is not used: teach it again"


class _Entry(BaseModel):
    point: TeachingPoint
    cube: str
    cube_id: str | None = None  # To notice damage. The first release stored none.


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
    lessons: tuple[Lesson, ...] = ()
    model: Model | None = None

    @classmethod
    def open(cls, case_folder: Path, base: Model, lose: Callable[[InputError], None]) -> Self:
        """Teach `base` whatever the case holds. `lose` is told of each damaged file, whose points are set aside."""
        folder, saved = case_folder / "teaching", _Saved()
        if (path := folder / _POINTS_FILE).exists():
            try:
                saved = read_versioned(path, _Saved, FORMAT_VERSION, "teaching file")
            except InputError as error:
                lose(error)
        empty, lessons = cls(folder, base, saved), []
        for _, group in itertools.groupby(saved.entries, lambda entry: entry.cube):
            entries = list(group)
            try:
                cube = empty._cube(entries[0])
            except InputError as error:
                lose(error)
                nothing = np.empty((0, base.card.bands)), np.empty((0, 2), int)
                lessons += [
                    Lesson(entry.point.model_copy(update={"warning": _LOST}), *nothing) for entry in entries
                ]
            else:
                lessons += lessons_from(base, cube, [entry.point for entry in entries])
        return empty._taught(saved, lessons)

    @property
    def points(self) -> list[TeachingPoint]:
        return self.model.card.provenance.points if self.model else [lesson.point for lesson in self.lessons]

    def adding(
        self, points: Sequence[TeachingPoint], cube: Cube, origin: Origin, sensor: Sensor | None
    ) -> Self:
        if self.saved.entries and origin != self.saved.origin:
            raise ConflictError(
                f"the earlier points were taught on {self.saved.origin} frames; clear them first"
            )
        lessons = lessons_from(self.base, cube, points)
        for lesson in lessons:
            if not len(lesson.spectra):
                raise InputError(
                    f"the point ({lesson.point.row}, {lesson.point.column}) {lesson.point.warning}"
                )
        name, identity = f"{new_name()}.npy", content_id(cube.data.data)
        saved = _Saved(
            origin=origin,
            sensor=sensor,
            entries=[
                *self.saved.entries,
                *(_Entry(point=lesson.point, cube=name, cube_id=identity) for lesson in lessons),
            ],
        )
        result = self._taught(saved, [*self.lessons, *lessons], cube)
        write_cube(self.folder / name, cube, durable=True)
        return result._stored()

    def undone(self) -> Self:
        if not self.lessons:
            raise ConflictError("there is no point to undo")
        return self._taught(
            self.saved.model_copy(update={"entries": self.saved.entries[:-1]}), self.lessons[:-1]
        )._stored()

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
        return CalibratedModel(self.base).cube_of(Cube(data, np.ones_like(data[:, 0]), stored.wavelengths))

    def _taught(self, saved: _Saved, lessons: Sequence[Lesson], cube: Cube | None = None) -> Self:
        used = [entry for entry, lesson in zip(saved.entries, lessons, strict=True) if len(lesson.spectra)]
        model = teach(self.base, cube or self._cube(used[-1]), lessons, sensor=saved.sensor) if used else None
        return replace(self, saved=saved, lessons=tuple(lessons), model=model)

    def _stored(self) -> Self:
        write_whole(self.folder / _POINTS_FILE, self.saved.model_dump_json().encode())
        return self
