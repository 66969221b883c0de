"""How a foreign graph wants its pixels, and the nodes that hand them to it from a cube."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

from ...core.choices import BandAxis
from ...core.errors import InputError
from ...models.onnx_file import INPUT, OUTPUT, GraphWriter, image_graph
from .graph import ForeignGraph

_MULTIPLES = (1, 2, 4, 8, 16, 32, 64)
_PATCH_GROWTH = 8  # A guess at how much wider than a patch its network's layers are.


class Layout(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def context(self) -> int | None:
        """How many pixels away it looks, if that is known."""
        ...

    @property
    def width(self) -> int:
        """Roughly its values per pixel."""
        ...

    def run(self, foreign: ForeignGraph, spectra: np.ndarray) -> np.ndarray:
        """(rows, columns, outputs) from (rows, columns, bands), with NumPy around the graph alone."""
        ...

    def before(self, writer: GraphWriter) -> str:
        """Write the nodes from our input to its, and return the last one's name."""
        ...

    def after(self, writer: GraphWriter, scores: str) -> str:
        """Write the nodes from its output to (1, rows, columns, outputs)."""
        ...


@dataclass(frozen=True)
class Patches:
    """One row of scores for each pixel, from the patch around it. A pixel alone is a patch of 1×1."""

    shape: tuple[int, ...]  # Of one input.
    size: tuple[int, int] = (1, 1)
    bands_first: bool = True

    @property
    def name(self) -> str:
        return "pixels" if self.size == (1, 1) else "patches of {}×{}".format(*self.size)

    @property
    def context(self) -> int:
        return max(self.size) // 2

    @property
    def width(self) -> int:
        return _PATCH_GROWTH * math.prod(self.shape)

    def run(self, foreign: ForeignGraph, spectra: np.ndarray) -> np.ndarray:
        padded = np.pad(spectra, [*self._margins, (0, 0)], "edge")
        patches = sliding_window_view(padded, self.size, (0, 1))
        patches = patches if self.bands_first else np.moveaxis(patches, 2, -1)
        scores = foreign.run(patches.reshape(-1, *self.shape))
        if len(scores) != (count := math.prod(spectra.shape[:2])) or scores.size != count * max(
            scores.shape[1:], default=0
        ):
            raise InputError(
                f"gives {scores.shape} for {count} {self.name}; expected one row of classes for each"
            )
        return scores.reshape(*spectra.shape[:2], -1)

    def before(self, writer: GraphWriter) -> str:
        (top, bottom), (left, right) = self._margins
        values = writer.add("Pad", INPUT, np.array([0, 0, top, left, 0, 0, bottom, right]), mode="edge")
        for axis, place, side in ((2, 2, self.size[0]), (3, 4, self.size[1])):
            length = writer.add("Gather", writer.add("Shape", INPUT), np.array(axis))
            starts = writer.add(
                "Unsqueeze", writer.add("Range", np.array(0), length, np.array(1)), np.array([1])
            )
            values = writer.add("Gather", values, writer.add("Add", starts, np.arange(side)), axis=place)
        # From (1, bands, rows, down, columns, across).
        values = writer.add(
            "Transpose", values, perm=[0, 2, 4, *((1, 3, 5) if self.bands_first else (3, 5, 1))]
        )
        return writer.add("Reshape", values, np.array([-1, *self.shape]))

    def after(self, writer: GraphWriter, scores: str) -> str:
        shape = writer.add(
            "Concat", np.array([1]), writer.add("Shape", INPUT, start=2), np.array([-1]), axis=0
        )
        return writer.add("Reshape", scores, shape)

    @property
    def _margins(self) -> list[tuple[int, int]]:
        return [(side // 2, (side - 1) // 2) for side in self.size]


@dataclass(frozen=True)
class Image:
    """Fully convolutional: scores for every pixel of a picture."""

    bands_first: bool
    margin: int  # The pixels that it loses on each side.
    multiple: int  # That the picture's sides must be of, as for a U-Net.

    name = "whole pictures"
    context = None
    width = 64

    def run(self, foreign: ForeignGraph, spectra: np.ndarray) -> np.ndarray:
        rows, columns, _ = spectra.shape
        margins = [(self.margin, self.margin + -side % self.multiple) for side in (rows, columns)]
        padded = np.pad(spectra, [*margins, (0, 0)], "edge")
        return _scores_of_picture(foreign, padded, self.bands_first)[:rows, :columns]

    def before(self, writer: GraphWriter) -> str:
        short = writer.add(
            "Mod", writer.add("Neg", writer.add("Shape", INPUT, start=2)), np.array(self.multiple)
        )
        starts, ends = (
            np.array([0, 0, self.margin, self.margin, 0, 0]),
            writer.add("Add", short, np.array(self.margin)),
        )
        values = writer.add("Pad", INPUT, writer.add("Concat", starts, ends, axis=0), mode="edge")
        return values if self.bands_first else writer.add("Transpose", values, perm=[0, 2, 3, 1])

    def after(self, writer: GraphWriter, scores: str) -> str:
        scores = writer.add("Transpose", scores, perm=[0, 2, 3, 1]) if self.bands_first else scores
        return writer.add(
            "Slice", scores, np.array([0, 0]), writer.add("Shape", INPUT, start=2), np.array([1, 2])
        )


def layout_of(foreign: ForeignGraph, bands: int, band_axis: BandAxis | None) -> Layout:
    """The layout that the graph's shapes imply. Raises InputError if none fits, or if it needs `band_axis`."""
    declared = foreign.shape[1:]
    sizes = [size for size in declared if size != 1]
    takes = f"takes ({', '.join(str(size or 'any') for size in foreign.shape)})"
    if sizes in ([bands], [None]):
        return Patches(tuple(size or bands for size in declared))
    ends = {BandAxis.FIRST: sizes[0], BandAxis.LAST: sizes[-1]} if len(sizes) == 3 else {}
    fitting = [axis for axis in ends if ends[axis] == bands] or [axis for axis in ends if ends[axis] is None]
    if not (fitting := [axis for axis in fitting if band_axis in (None, axis)]):
        raise InputError(f"{takes}; expected pixels, patches or pictures with the data's {bands} bands")
    if len(fitting) > 1:
        raise InputError(
            f"{takes}, where the {bands} bands may come first or last; say which with --band-axis"
        )
    first = fitting == [BandAxis.FIRST]
    rows, columns = sizes[1:] if first else sizes[:2]
    trial = foreign.run(np.ones([size or 64 for size in (1, *_with_bands(declared, bands, first))]))
    if trial.size > max(trial.shape):
        return _image_layout(foreign, bands, first)
    if rows is None or columns is None:
        raise InputError(f"{takes} and gives one row for each; export it with the size of its patches fixed")
    return Patches(tuple(size or bands for size in declared), (rows, columns), first)


def _with_bands(declared: tuple[int | None, ...], bands: int, first: bool) -> list[int | None]:
    axes = [axis for axis, size in enumerate(declared) if size != 1]
    return [bands if axis == axes[0 if first else -1] else size for axis, size in enumerate(declared)]


def _scores_of_picture(foreign: ForeignGraph, spectra: np.ndarray, bands_first: bool) -> np.ndarray:
    if bands_first:
        return np.moveaxis(foreign.run(np.moveaxis(spectra, 2, 0)[None])[0], 0, -1)
    return foreign.run(spectra[None])[0]


def _image_layout(foreign: ForeignGraph, bands: int, bands_first: bool) -> Image:
    """Found by trying pictures whose sides are odd multiples of each power of two."""
    for multiple in _MULTIPLES:
        lost = set()
        for sides in ((64 + multiple, 64 + 3 * multiple), (64 + 3 * multiple, 64 + multiple)):
            try:
                scores = _scores_of_picture(foreign, np.ones((*sides, bands)), bands_first)
                lost.update(np.subtract(sides, scores.shape[:2]).tolist())
            except InputError:
                lost.add(-1)
        if len(lost) == 1 and (border := lost.pop()) >= 0 and border % (2 * multiple) == 0:
            return Image(bands_first, border // 2, multiple)
    raise InputError(
        "does not give one result for each pixel of a picture of any size; export it with dynamic sizes"
    )


def wrapped(
    foreign: ForeignGraph, layout: Layout, membership: np.ndarray, *, bands: int, logits: bool
) -> onnx.GraphProto:
    """Our kind of graph around it. `membership` is (classes, its outputs), of 1 or 0."""
    writer = GraphWriter()
    writer.add(
        "Cast", layout.before(writer), name=foreign.input.name, to=foreign.input.type.tensor_type.elem_type
    )
    writer.nodes.extend(foreign.model.graph.node)
    scores = layout.after(writer, writer.add("Cast", foreign.output.name, to=onnx.TensorProto.FLOAT))
    shares = writer.add("Softmax", scores, axis=3) if logits else scores
    writer.add("Transpose", writer.add("MatMul", shares, membership.T), name=OUTPUT, perm=[0, 3, 1, 2])
    graph = image_graph(writer.nodes, writer.constants, bands=bands, classes=len(membership))
    graph.initializer.extend(foreign.model.graph.initializer)
    return graph
