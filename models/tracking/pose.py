"""Where each pixel of a frame lies on the tissue.

Tissue coordinates are the (row, column) of the frame in which a view was first seen, moved to the middle of a
square of twice its size. A chart is an array that covers this square, at the cube's resolution or a coarser one.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

CELL = 16  # Cube pixels between the nodes at which motion is measured.
_INVERSION_ROUNDS = 5


class Matches(NamedTuple):
    """The same places in two frames, as (n, 2) rows and columns."""

    before: np.ndarray
    now: np.ndarray


@cache
def nodes(shape: tuple[int, int]) -> np.ndarray:
    """(rows, columns, 2): the centres of the cells that cover a picture, and of one ring of cells around it."""
    counts = [-(-size // CELL) + 2 for size in shape]
    return np.ascontiguousarray(np.moveaxis(np.indices(counts), 0, -1)) * CELL - (CELL + 1) / 2


def chart_side(shape: tuple[int, int]) -> int:
    return 2 * CELL * -(-max(shape) // CELL)


def blank_chart(shape: tuple[int, int], step: int, dtype: Any) -> np.ndarray:
    """For frames of this shape, with one value per `step` pixels. Unknown is NaN, or 0 among integers."""
    return np.full((chart_side(shape) // step,) * 2, _unknown(np.dtype(dtype)), dtype)


@dataclass(frozen=True, eq=False)
class Pose:
    """The pixel x shows the tissue at `affine`(x + `bend`(x))."""

    view: object  # Poses can be compared only if this is the same.
    shape: tuple[int, int]
    affine: np.ndarray  # (2, 3)
    bend: np.ndarray  # In pixels, at the nodes.
    recognised: np.ndarray  # Whether the cell of each node was seen to match.

    @classmethod
    def first(cls, shape: tuple[int, int]) -> Self:
        """Of the frame that opens a new view."""
        corner, grid = (chart_side(shape) - np.array(shape)) // 4 * 2, nodes(shape)
        return cls(object(), shape, np.c_[np.eye(2), corner], 0 * grid, np.ones(grid.shape[:2], bool))

    @property
    def zoom(self) -> float:
        """How much larger the tissue appears than in the view's first frame."""
        (a, b, _), (c, d, _) = self.affine.tolist()
        return (abs(a * d - b * c) + 1e-12) ** -0.5

    def to_tissue(self, points: np.ndarray) -> np.ndarray:
        """Points are (..., 2) rows and columns, here and below."""
        return (points + self._bend_at(points)) @ self.affine[:, :2].T + self.affine[:, 2]

    def to_frame(self, places: np.ndarray) -> np.ndarray:
        points = unbent = (places - self.affine[:, 2]) @ self._inverse
        for _ in range(_INVERSION_ROUNDS):
            points = unbent - self._bend_at(points)
        return points

    def contains(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(((points > -0.5) & (points < np.subtract(self.shape, 0.5))).all(axis=-1))

    def carry(self, points: np.ndarray, earlier: "Pose") -> np.ndarray | None:
        """Where points of an earlier frame lie in this one. None if the two share no view."""
        return self.to_frame(earlier.to_tissue(points)) if earlier.view is self.view else None

    def matches(self, earlier: "Pose") -> Matches | None:
        """The places that were recognised in both frames, and not only inferred from their neighbours."""
        before = nodes(earlier.shape)[earlier.recognised]
        if (now := self.carry(before, earlier)) is None:
            return None
        inside = self.contains(now) & earlier.contains(before)
        before, now = before[inside], now[inside]
        seen = self.recognised[*((now + 0.5) // CELL + 1).astype(int).T]
        return Matches(before[seen], now[seen])

    def steps(self, earlier: "Pose") -> np.ndarray:
        """(rows, columns, 2) pixels from each cell back to where its tissue lay in a recent frame of this view."""
        return (self._grid - earlier._grid)[1:-1, 1:-1] @ earlier._inverse

    def warp(self, picture: np.ndarray, earlier: "Pose") -> np.ndarray:
        """A picture of an earlier frame of the same view, with each place moved to where it lies now.

        It has the cube's size or a whole fraction of it. What that frame did not show is unknown.
        """
        step = earlier.shape[0] // len(picture)
        return _sample(picture, _maps(earlier.to_frame(self._grid), self.shape, step))

    def read(self, chart: np.ndarray) -> np.ndarray:
        """The part of a chart that is in view, on this frame's grid at the chart's resolution."""
        step = chart_side(self.shape) // len(chart)
        if step not in self._chart_maps:
            self._chart_maps[step] = _maps(self._grid, self.shape, step)
        return _sample(chart, self._chart_maps[step])

    def write(self, chart: np.ndarray, picture: np.ndarray, where: np.ndarray) -> np.ndarray:
        """A copy of the chart that holds `picture` at the places of the mask `where`."""
        if not where.any():
            return chart
        step, chart = chart_side(self.shape) // len(chart), chart.copy()
        left, top, width, height = np.multiply(cv2.boundingRect(where.view(np.uint8)), step)
        reach = self._grid[
            top // CELL : (top + height) // CELL + 3, left // CELL : (left + width) // CELL + 3
        ].reshape(-1, 2)
        start, stop = (
            np.clip([reach.min(axis=0), reach.max(axis=0)], 0, len(chart) * step).astype(int) // step
        )
        part = chart[start[0] : stop[0], start[1] : stop[1]]
        if part.size:
            shape = part.shape[0] * step, part.shape[1] * step
            maps = _maps(self.to_frame(nodes.__wrapped__(shape) + start * step), shape, step)
            np.copyto(part, _sample(picture, maps), where=_sample(where.view(np.uint8), maps).view(bool))
        return chart

    def copy(self, chart: np.ndarray, source: np.ndarray, where: np.ndarray) -> np.ndarray:
        """As `write`, but from another chart, which is not resampled."""
        if not where.any():
            return chart
        chosen = self.write(np.zeros(chart.shape, np.uint8), where.view(np.uint8), where)
        return cv2.copyTo(source, chosen, chart.copy())

    @cached_property
    def _grid(self) -> np.ndarray:
        return (nodes(self.shape) + self.bend) @ self.affine[:, :2].T + self.affine[:, 2]

    @cached_property
    def _inverse(self) -> np.ndarray:
        """Of the linear part, transposed."""
        (a, b, _), (c, d, _) = self.affine.tolist()
        return np.array([[d, -c], [-b, a]]) / (a * d - b * c)

    @cached_property
    def _chart_maps(self) -> dict[int, list[np.ndarray]]:
        return {}

    @cached_property
    def _bend32(self) -> np.ndarray:
        return self.bend.astype(np.float32)

    def _bend_at(self, points: np.ndarray) -> np.ndarray:
        if not points.size:
            return points
        at = ((points.reshape(1, -1, 2)[..., ::-1] + (CELL + 1) / 2) / CELL).astype(np.float32)
        bend = cv2.remap(self._bend32, at[..., 0], at[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return bend.reshape(points.shape)


def _unknown(dtype: np.dtype) -> float:
    return np.nan if dtype.kind == "f" else 0


def _maps(grid: np.ndarray, shape: tuple[int, int], step: int) -> list[np.ndarray]:
    """From coordinates at the nodes to OpenCV's x and y maps, both counted in pixels of size `step`."""
    grid, size = ((grid + 0.5) / step - 0.5).astype(np.float32), CELL // step
    inner = np.s_[size : size + shape[0] // step, size : size + shape[1] // step]
    return [cv2.resize(grid[..., axis], None, fx=size, fy=size)[inner] for axis in (1, 0)]


def _sample(picture: np.ndarray, maps: list[np.ndarray]) -> np.ndarray:
    method = cv2.INTER_LINEAR if picture.dtype.kind == "f" else cv2.INTER_NEAREST
    return cv2.remap(
        picture, maps[0], maps[1], method, None, cv2.BORDER_CONSTANT, (_unknown(picture.dtype),) * 4
    )
