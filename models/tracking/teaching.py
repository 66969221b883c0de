"""A patient's teaching, whose points may come from frames that lie hours apart."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ...camera.cube import Cube
from ...camera.sensor import Sensor
from ...core.errors import InputError
from ..model import Model
from ..rules import TeachingPoint
from ..teaching.blank import base_for
from ..teaching.learning import Lesson, lessons_from, teach
from .motion import Motion
from .points import PlacedPoints, TaughtPoint, carried, misfit
from .texture import texture_of

STALE = 0.3  # The misfit from which the points are taught again.


@dataclass(frozen=True, eq=False)
class Teaching:
    """The model for `cube`, the frame of the newest point, with the earlier points as they were then."""

    base: Model
    sensor: Sensor | None
    points: tuple[TaughtPoint, ...]
    cube: Cube
    lessons: list[Lesson] = field(init=False)
    model: Model = field(init=False)

    def __post_init__(self) -> None:
        newest = self.points[-1]
        lessons = [point.lesson for point in self.points]
        object.__setattr__(self, "base", base_for(self.base, self.cube, [one.point for one in lessons]))
        if any(point.texture is not newest.texture for point in self.points):
            lessons = _current(self.base, self.points, self.cube, newest.field)
        object.__setattr__(self, "lessons", lessons)
        object.__setattr__(self, "model", self.renewed(self.cube, lessons))

    @classmethod
    def of(
        cls, base: Model, cube: Cube, points: Sequence[TeachingPoint], sensor: Sensor | None = None
    ) -> Self:
        """From points on one frame."""
        return cls(base, sensor, new_points(base, (), cube, points), cube)

    def renewed(self, cube: Cube, lessons: Sequence[Lesson]) -> Model:
        """The model for a later frame, from the points as they are in it."""
        return teach(self.base, cube, lessons, sensor=self.sensor)


def new_points(
    base: Model, earlier: Sequence[TaughtPoint], cube: Cube, points: Sequence[TeachingPoint]
) -> tuple[TaughtPoint, ...]:
    """Points on this cube, to follow the earlier ones. Raises InputError for a point with no reading."""
    base = base_for(base, cube, [*(point.lesson.point for point in earlier), *points])
    lessons, texture = lessons_from(base, cube, points), texture_of(cube.brightness)
    for lesson in lessons:
        if not len(lesson.spectra):
            raise InputError(f"the point ({lesson.point.row}, {lesson.point.column}) {lesson.point.warning}")
    change = earlier[-1].field if earlier else np.zeros(cube.bands + 1)
    if earlier and (motion := Motion().follow(cube.brightness, 0)).pose:
        change = PlacedPoints(base, earlier, motion).read(cube, motion, change).field
    return tuple(TaughtPoint.of(lesson, cube, texture, change) for lesson in lessons)


def _current(base: Model, points: Sequence[TaughtPoint], cube: Cube, change: np.ndarray) -> list[Lesson]:
    """The lessons as taught if they still fit this cube, and else as they are in it."""
    taught = [point.lesson for point in points]
    if (motion := Motion().follow(cube.brightness, 0)).pose is None:
        return [carried(point, change) for point in points]
    placed = PlacedPoints(base, points, motion)
    reading = placed.read(cube, motion, change)
    return (
        taught
        if misfit(placed.summary(reading.lessons), placed.summary(taught), placed.noise) < STALE
        else reading.lessons
    )
