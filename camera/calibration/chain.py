"""From a raw frame to a cube: the paper's chain (Urbanos et al. 2021, section 2.4, equations 1–4), and alignment.

The kernels take 16 neighbouring pixels at a time. The references are stored in that same order, as 16-bit
integers, so that they stream from memory.

The paper stacks a block's cells as if they saw one place. Alignment estimates each cell at the block's centre:
brightness changes far faster than the spectrum does, so each cell is divided by the brightness around it, and only
these ratios are interpolated. A block with no reading lends nothing: its neighbours do without it.
"""

from typing import NamedTuple

import numpy as np

from ...core.kernels import simd
from ...core.kernels.gpu import Array
from ...core.kernels.parallel import inlined
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
from ...core.kernels.simd import Vector
from ...core.kernels.staged_kernel import RUN, Ring, Stage, StagedKernel, place_in

# The weight of each neighbouring block for the middle cell. Less lets fine detail pass as spectrum; more blurs.
_SMOOTHING = 0.27
# How far the spectrum is taken to change where brightness does, which keeps thin vessels from blurring.
_GUIDANCE = 0.7
_FLAT = 0.002  # Relative brightness that varies less than this, as a variance, guides nothing.
_PICTURE_SMOOTHING = 0.3
PEDESTAL = 0.03  # Reflectance added to both sides of a ratio, which keeps it tame in the dark.
NOTES = 2  # Planes that follow a pixel's calibrated cells: their mean, and the fault that `_fault` gives.


class Job(NamedTuple):
    """What the kernels read and fill."""

    frame: Array
    top: int
    left: int
    lines: np.ndarray  # Has one dimension per row of the mosaic pattern, which makes their number a constant.
    phases: np.ndarray  # Likewise per column.
    references: np.ndarray
    matrix: np.ndarray
    outside: np.ndarray  # For the columns from −1 on: 0 inside the picture, NaN outside.
    full_scale: float
    min_signal: float
    gain: float  # From reflectance to the levels of `separate`'s brightness.
    data: Array  # (rows, bands, columns)
    brightness: Array  # (rows, columns), but per sensor pixel and of uint8 for `separate`.
    peaks: Array  # (rows, columns): each block's largest raw value.


def pack_references(dark: np.ndarray, span: np.ndarray) -> np.ndarray:
    """(rows, columns, cells) of dark and white − dark, in the order (rows, runs, cells, dark or span, 16).

    A span of 0 marks a cell that cannot be calibrated.
    """
    rows, columns, cells = dark.shape
    runs = -(-columns // RUN)
    padded = np.zeros((2, rows, runs * RUN, cells), np.uint16)
    padded[0, :, :columns], padded[1, :, :columns] = dark, span
    return padded.reshape(2, rows, runs, RUN, cells).transpose(1, 2, 4, 0, 3).flatten()


@inlined
def calibrate(signal: Vector, span: Vector) -> Vector:
    """Equation 1, given signal = I − D and span = W − D. A span of 0 spoils the pixel, as it should."""
    return signal / span


@inlined
def correct(matrix: np.ndarray, calibrated: np.ndarray, corrected: np.ndarray) -> None:
    """Equation 2."""
    simd.matrix_product(matrix, calibrated, corrected)


@inlined
def root_mean_square(corrected: np.ndarray, bands: int) -> Vector:
    """Equation 3."""
    return simd.sqrt(simd.sum_of_squares(corrected, bands) / bands)


@inlined
def normalise(corrected: np.ndarray, rms: Vector, data: np.ndarray, row: int, column: int) -> None:
    """Equation 4."""
    scale = 1.0 / rms
    for band in range(data.shape[1]):
        simd.store(data, (row, band, column), simd.load(corrected, (band,)) * scale)


@inlined
def _cell_count(job: Job) -> int:
    return job.lines.ndim * job.phases.ndim


@inlined
def _first_reference(row: int, column: int, job: Job) -> int:
    runs = (job.data.shape[2] + RUN - 1) // RUN
    return (row * runs + column // RUN) * _cell_count(job) * 2 * RUN + column % RUN


@inlined
def _line_start(row: int, column: int, line: int, job: Job) -> tuple[int, int]:
    """Where a row of a block's cells starts in the frame. The next vector's is asked for too."""
    width = job.phases.ndim
    top, left = job.top + row * job.lines.ndim + line, job.left + column * width
    for ahead in range(RUN * width, 2 * RUN * width, 2 * RUN):
        simd.prefetch(job.frame, (top, left + ahead))
    return top, left


@inlined
def _signal_and_span(raw: Vector, first: int, cell: int, job: Job) -> tuple[Vector, Vector]:
    dark = simd.load_whole(job.references, first + cell * 2 * RUN)
    simd.prefetch(job.references, (first + (cell + _cell_count(job)) * 2 * RUN,))
    return raw - dark, simd.load_whole(job.references, first + (cell * 2 + 1) * RUN)


@inlined
def _fault(peak: Vector, total: Vector, job: Job) -> Vector:
    """NaN for a block that is saturated or too dark, else 0."""
    saturated = simd.if_less(peak, job.full_scale, 0.0, np.nan)
    return simd.if_less(total, job.min_signal * _cell_count(job), np.nan, saturated)


@inlined
def _finish(row: int, column: int, tiles: Tiles, fault: Vector, job: Job) -> Vector:
    """Equations 2–4 on the first tile. Returns the brightness."""
    calibrated, corrected, _ = tiles
    correct(job.matrix, calibrated, corrected)
    rms = root_mean_square(corrected, job.data.shape[1])
    rms = simd.if_less(rms, np.inf, rms, 0.0)
    normalise(corrected, simd.if_less(0.0, rms, rms + fault, np.nan), job.data, row, column)
    return rms


@PixelKernel
def stack(row: int, column: int, tiles: Tiles, job: Job) -> None:
    """The paper's cube."""
    width, first = job.phases.ndim, _first_reference(row, column, job)
    peak = total = simd.splat(0.0)
    for line in range(job.lines.ndim):
        raw = simd.load_interleaved(job.frame, _line_start(row, column, line, job), job.phases.shape)
        for phase in range(width):
            signal, span = _signal_and_span(raw[phase], first, line * width + phase, job)
            simd.store(tiles[0], (line * width + phase,), calibrate(signal, span))
            peak = simd.maximum(peak, raw[phase])
            total += signal
    simd.store(job.peaks, (row, column), peak)
    simd.store(job.brightness, (row, column), _finish(row, column, tiles, _fault(peak, total, job), job))


@inlined
def _place(ring: Ring, row: int, column: int, job: Job) -> int:
    """`place_in`, where a row outside the picture stands for the nearest."""
    return place_in(ring, min(max(row, 0), job.data.shape[0] - 1), column, _cell_count(job) + NOTES)


class _Line(NamedTuple):
    """One row or column of a block's cells in a ring, and the same of the two blocks beside it."""

    across: bool
    before: int
    own: int
    after: int
    step: int  # From cell to cell.
    fault_before: Vector
    fault_after: Vector


@inlined
def _notes(cells: Ring, row: int, column: int, job: Job) -> tuple[int, int]:
    """Where a block's mean lies, and its fault."""
    mean = _place(cells, row, column, job) + _cell_count(job) * RUN
    return mean, mean + RUN


@inlined
def _down(ring: Ring, cells: Ring, row: int, column: int, job: Job) -> _Line:
    """The first column of a block's cells."""
    return _Line(
        False,
        _place(ring, row - 1, column, job),
        _place(ring, row, column, job),
        _place(ring, row + 1, column, job),
        job.phases.ndim * RUN,
        simd.load_whole(cells.values, _notes(cells, row - 1, column, job)[1]) + (0.0 if row else np.nan),
        simd.load_whole(cells.values, _notes(cells, row + 1, column, job)[1])
        + (0.0 if row + 1 < job.data.shape[0] else np.nan),
    )


@inlined
def _across(ring: Ring, cells: Ring, row: int, column: int, job: Job) -> _Line:
    """The first row of a block's cells."""
    own, stride = _place(ring, row, column, job), (_cell_count(job) + NOTES) * RUN
    fault = _notes(cells, row, column, job)[1]
    left = simd.load_left(cells.values, fault, stride) + simd.load_whole(job.outside, column)
    right = simd.load_right(cells.values, fault, stride) + simd.load_whole(job.outside, column + 2)
    return _Line(True, own - stride, own, own + stride, RUN, left, right)


@inlined
def _neighbours(ring: Ring, line: _Line, offset: int) -> tuple[Vector, Vector, Vector]:
    """One cell of three blocks. The middle one's stands in for one that has no reading or lies outside."""
    own, stride = simd.load_whole(ring.values, line.own + offset), line.after - line.own
    if line.across:
        before = simd.load_left(ring.values, line.own + offset, stride)
        after = simd.load_right(ring.values, line.own + offset, stride)
    else:
        before, after = (
            simd.load_whole(ring.values, line.before + offset),
            simd.load_whole(ring.values, line.after + offset),
        )
    return (
        simd.if_less(line.fault_before, 1.0, before, own),
        own,
        simd.if_less(line.fault_after, 1.0, after, own),
    )


@inlined
def _moving_sum(ring: Ring, line: _Line, first: int, count: int, sums: np.ndarray) -> None:
    """The sum over one period of the mosaic around each of a line's cells, in which the spectrum cancels."""
    rising = simd.load_whole(ring.values, line.own + first)
    for cell in range(1, count):
        rising += simd.load_whole(ring.values, line.own + first + cell * line.step)
    # An even period has no middle, so its window ends in two half cells.
    share, falling = 1.0 if count % 2 else 0.5, rising
    simd.store(sums, (count // 2,), rising)
    for cell in range(count // 2):
        _, own, after = _neighbours(ring, line, first + cell * line.step)
        simd.store(sums, (count - count // 2 + cell,), simd.multiply_add(after - own, share, rising))
        rising += after - own
        before, own, _ = _neighbours(ring, line, first + (count - 1 - cell) * line.step)
        simd.store(sums, (count // 2 - 1 - cell,), simd.multiply_add(before - own, share, falling))
        falling += before - own


@inlined
def _contrasts(cells: Ring, line: _Line, job: Job) -> tuple[Vector, Vector]:
    """How much brighter the blocks before and after are, relatively. `line` lies in `cells`."""
    before, own, after = _neighbours(cells, line, _cell_count(job) * RUN)
    scale = 1.0 / (own + PEDESTAL)
    return (before - own) * scale, (after - own) * scale


@inlined
def _weights(line: _Line, contrasts: tuple[Vector, Vector], cell: int, count: int) -> tuple[Vector, Vector]:
    """What the blocks before and after weigh in the estimate of a line's cell at the block's centre.

    A quadratic spline blurs all cells alike. A guided filter (He et al. 2013) then moves the weight towards blocks
    as bright as this one.
    """
    before, after = contrasts
    distance = ((count - 1) / 2 - cell) / count
    side = distance * distance / 2 + _SMOOTHING
    # A lone neighbour weighs for two, as detail would otherwise pass as spectrum at the border and beside glare.
    first = simd.if_less(line.fault_after, 1.0, side - distance / 2, 2 * side)
    first = simd.if_less(line.fault_before, 1.0, first, 0.0)
    last = 2 * side - first
    early, late = before * first, after * last
    mean = early + late
    spread = simd.multiply_add(early, before - mean, simd.multiply_add(late, after - mean, _FLAT))
    pull = mean * _GUIDANCE / spread
    return simd.multiply_add(pull, mean - before, 1.0) * first, simd.multiply_add(
        pull, mean - after, 1.0
    ) * last


@inlined
def _blended(ring: Ring, line: _Line, offset: int, weights: tuple[Vector, Vector]) -> Vector:
    before, own, after = _neighbours(ring, line, offset)
    partial = simd.multiply_add(before, weights[0], own * (1.0 - weights[0] - weights[1]))
    return simd.multiply_add(after, weights[1], partial)


@PixelKernel
def _calibrate_cells(
    row: int, column: int, _: Tiles, cells: Ring, _passing: Ring, _ratios: Ring, job: Job
) -> None:
    height, width, first = job.lines.ndim, job.phases.ndim, _first_reference(row, column, job)
    target = _place(cells, row, column, job)
    peak = total = level = simd.splat(0.0)
    weakest = simd.splat(np.inf)
    for line in range(height):
        raw = simd.load_interleaved(job.frame, _line_start(row, column, line, job), job.phases.shape)
        for phase in range(width):
            signal, span = _signal_and_span(raw[phase], first, line * width + phase, job)
            value = calibrate(signal, span)
            simd.store_whole(cells.values, target + (line * width + phase) * RUN, value + PEDESTAL)
            peak, weakest = simd.maximum(peak, raw[phase]), simd.minimum(weakest, span)
            total += signal
            level += value
    simd.store(job.peaks, (row, column), peak)
    # A dead cell's white differs from its dark by noise, which need not be 0.
    mean, fault = _notes(cells, row, column, job)
    simd.store_whole(
        cells.values, mean, simd.if_less(weakest, job.min_signal, 0.0, level * (1 / (height * width)))
    )
    simd.store_whole(
        cells.values, fault, simd.if_less(weakest, job.min_signal, np.nan, _fault(peak, total, job))
    )


@PixelKernel
def _sum_down(
    row: int, column: int, tiles: Tiles, cells: Ring, passing: Ring, _ratios: Ring, job: Job
) -> None:
    height, width = job.lines.ndim, job.phases.ndim
    source, target = _down(cells, cells, row, column, job), _place(passing, row, column, job)
    for phase in range(width):
        _moving_sum(cells, source, phase * RUN, height, tiles[0])
        for line in range(height):
            simd.store_whole(
                passing.values, target + (line * width + phase) * RUN, simd.load(tiles[0], (line,))
            )


@PixelKernel
def _divide_by_sum(
    row: int, column: int, tiles: Tiles, cells: Ring, passing: Ring, ratios: Ring, job: Job
) -> None:
    height, width, sums = job.lines.ndim, job.phases.ndim, _across(passing, cells, row, column, job)
    source, target = _place(cells, row, column, job), _place(ratios, row, column, job)
    for line in range(height):
        _moving_sum(passing, sums, line * width * RUN, width, tiles[0])
        for phase in range(width):
            cell, around = (
                (line * width + phase) * RUN,
                simd.maximum(PEDESTAL, simd.load(tiles[0], (phase,))),
            )
            simd.store_whole(
                ratios.values, target + cell, simd.load_whole(cells.values, source + cell) / around
            )


@PixelKernel
def _centre_down(row: int, column: int, _: Tiles, cells: Ring, passing: Ring, ratios: Ring, job: Job) -> None:
    height, width = job.lines.ndim, job.phases.ndim
    source, target = _down(ratios, cells, row, column, job), _place(passing, row, column, job)
    contrasts = _contrasts(cells, _down(cells, cells, row, column, job), job)
    for line in range(height):
        weights = _weights(source, contrasts, line, height)
        for phase in range(width):
            cell = (line * width + phase) * RUN
            simd.store_whole(passing.values, target + cell, _blended(ratios, source, cell, weights))


@PixelKernel
def _centre_across(
    row: int, column: int, tiles: Tiles, cells: Ring, passing: Ring, _ratios: Ring, job: Job
) -> None:
    height, width, source = job.lines.ndim, job.phases.ndim, _across(passing, cells, row, column, job)
    notes = _notes(cells, row, column, job)
    level, fault = simd.load_whole(cells.values, notes[0]), simd.load_whole(cells.values, notes[1])
    block_sum = (level + PEDESTAL) * (height * width)
    contrasts = _contrasts(cells, _across(cells, cells, row, column, job), job)
    for phase in range(width):
        weights = _weights(source, contrasts, phase, width)
        for line in range(height):
            centred = _blended(passing, source, (line * width + phase) * RUN, weights)
            simd.store(tiles[0], (line * width + phase,), simd.multiply_add(centred, block_sum, -PEDESTAL))
    rms = _finish(row, column, tiles, fault, job)
    simd.store(job.brightness, (row, column), simd.if_less(fault, 1.0, rms, simd.maximum(level, 0.0)))


@PixelKernel
def _blur_down(row: int, column: int, _: Tiles, cells: Ring, passing: Ring, ratios: Ring, job: Job) -> None:
    source, target = _down(ratios, cells, row, column, job), _place(passing, row, column, job)
    weight = simd.splat(_PICTURE_SMOOTHING)
    for cell in range(_cell_count(job)):
        simd.store_whole(
            passing.values, target + cell * RUN, _blended(ratios, source, cell * RUN, (weight, weight))
        )


@PixelKernel
def _divide_by_ratio(
    row: int, column: int, tiles: Tiles, cells: Ring, passing: Ring, _ratios: Ring, job: Job
) -> None:
    height, width, source = job.lines.ndim, job.phases.ndim, _across(passing, cells, row, column, job)
    spectrum, bands, levels = tiles
    own, weight = _place(cells, row, column, job), simd.splat(_PICTURE_SMOOTHING)
    for line in range(height):
        for phase in range(width):
            cell = line * width + phase
            ratio = _blended(passing, source, cell * RUN, (weight, weight))
            simd.store(spectrum, (cell,), ratio)
            total = simd.load_whole(cells.values, own + cell * RUN) / ratio
            level = simd.multiply_add(total, job.gain / (height * width), 0.5 - PEDESTAL * job.gain)
            simd.store(levels, (phase,), simd.minimum(simd.maximum(level, 0.0), 255.0))
        simd.store_interleaved(
            job.brightness, (row * height + line, column * width), levels, job.phases.shape
        )
    correct(job.matrix, spectrum, bands)
    notes = _notes(cells, row, column, job)
    dilution = PEDESTAL / simd.maximum(simd.load_whole(cells.values, notes[0]), PEDESTAL)
    for band in range(job.data.shape[1]):
        colour = simd.load(bands, (band,)) * (height * width)
        colour = simd.multiply_add(colour - 1.0, dilution, colour)
        simd.store(
            job.data,
            (row, band, column),
            simd.if_less(simd.load_whole(cells.values, notes[1]), 1.0, colour, 1.0),
        )


def _after_ratios(down: PixelKernel, across: PixelKernel) -> StagedKernel:
    return StagedKernel(
        Stage(_calibrate_cells, lead=2, lag=0),
        Stage(_sum_down, lead=1, lag=0),
        Stage(_divide_by_sum, lead=1, lag=1),
        Stage(down, lead=0, lag=2),  # It overwrites the sums, once the stage before has left them behind.
        Stage(across, lead=0, lag=3),
        depths=(4, 1, 4),
    )


align = _after_ratios(_centre_down, _centre_across)
# Each cell over its smooth ratio is the brightness at that sensor pixel. `data` gets the bands relative to it.
separate = _after_ratios(_blur_down, _divide_by_ratio)
