"""Vectors of 16 floats for Numba kernels.

They compile to plain LLVM vectors, which LLVM maps onto AVX-512, AVX2 or NEON. Explicit vectors keep
sums in registers and in a fixed order, which the automatic vectoriser does not.

An index with one entry per axis addresses the 16 values that start there, cut off at the end of the
last axis: missing lanes load as 0 and are not stored. An index one entry short addresses a whole last
axis, which must be at least 16 long. Arrays must be C-contiguous, and indices not negative.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from .parallel import inlined, instruction, kernel
from .vector_code import (
    CACHE_LINE,
    FLOATS,
    GROUP,
    INT,
    INTS,
    LANES,
    Span,
    call,
    fused_multiply_add,
    has_avx512,
    integers,
    prefetch_line,
    repeat,
    sums_of_groups,
)

Vector = Any


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


vector_type = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return (
        value if kind == vector_type else repeat(builder, context.cast(builder, value, kind, types.float32))
    )


@instruction
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Load from an array of float32, uint8 or uint16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        span = Span(context, builder, signature, args, LANES)
        return span.to_floats(*span.load(LANES))

    return vector_type(array, index), generate


@instruction
def load_whole(_typing: Any, array: Any, start: Any) -> Any:
    """Load from a flat array that is known to hold 16 values from `start`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        values = builder.load(
            builder.bitcast(first, ir.VectorType(context.get_data_type(array.dtype), LANES).as_pointer()),
            align=1,
        )
        return values if array.dtype == types.float32 else builder.uitofp(values, FLOATS)

    return vector_type(array, types.intp), generate


@instruction
def from_lane(_typing: Any, first: Any, second: Any, lane: Any) -> Any:
    """The 16 values from `lane`, a constant, of two vectors laid end to end."""
    if not isinstance(lane, types.IntegerLiteral):
        return None

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.shuffle_vector(
            args[0], args[1], integers(range(lane.literal_value, lane.literal_value + LANES))
        )

    return vector_type(first, second, lane), generate


@inlined
def load_left(array: np.ndarray, start: int, stride: int) -> Vector:
    """As `load_whole`, one pixel to the left, where each run of 16 pixels lies `stride` after the last."""
    return from_lane(load_whole(array, start - stride), load_whole(array, start), 15)


@inlined
def load_right(array: np.ndarray, start: int, stride: int) -> Vector:
    """As `load_left`, one pixel to the right."""
    return from_lane(load_whole(array, start), load_whole(array, start + stride), 1)


@instruction
def store(_typing: Any, array: Any, index: Any, values: Any) -> Any:
    """Store into an array of float32, or of unsigned integers that can hold the values."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        span = Span(context, builder, signature, args, LANES)
        lanes = args[2]
        if array.dtype != types.float32:
            lanes = builder.trunc(builder.fptosi(lanes, INTS), ir.VectorType(span.element, LANES))
        span.store(lanes)
        return context.get_dummy_value()

    return types.void(array, index, values), generate


@instruction
def store_whole(_typing: Any, array: Any, start: Any, values: Any) -> Any:
    """Store into a flat array of float32 that is known to have room for 16 values from `start`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        builder.store(args[2], builder.bitcast(first, FLOATS.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(array, types.intp, values), generate


@instruction
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line at `index`, which may lie past the array's end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(Span(context, builder, signature, args, LANES).first, cgutils.voidptr_t)
        prefetch_line(builder, address, nearness=3)
        return context.get_dummy_value()

    return types.void(array, index), generate


@instruction
def prefetch_rows(_typing: Any, arrays: Any, rows: Any, row: Any, count: Any, step: Any, steps: Any) -> Any:
    """Ask for one of `steps` equal parts of `count` rows from `row`, in each array that has so many `rows`.

    `arrays` is a tuple, which may hold other tuples and values. A picture's rows lie in one piece, but a kernel
    reads them in dozens of short runs, which is more than the processor can foresee.
    """

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        size, (rows, row, count, step, steps) = cgutils.intp_t, args[1:]

        def visit(kind: Any, value: Any) -> None:
            if isinstance(kind, types.BaseTuple):
                for part in zip(cast(Any, kind), cgutils.unpack_tuple(builder, value), strict=True):
                    visit(*part)
            elif isinstance(kind, types.Array) and kind.ndim in (2, 3):
                array = context.make_array(kind)(context, builder, value)
                length, stride = (
                    cgutils.unpack_tuple(builder, one)[0] for one in (array.shape, array.strides)
                )
                lines = builder.udiv(builder.mul(stride, count), builder.mul(steps, size(CACHE_LINE)))
                share = builder.mul(builder.add(lines, size(1)), size(CACHE_LINE))
                start = builder.add(builder.mul(row, stride), builder.mul(step, share))
                stop = builder.select(
                    builder.icmp_signed("==", length, rows), builder.add(start, share), start
                )
                data = builder.bitcast(array.data, cgutils.voidptr_t)
                with cgutils.for_range_slice(builder, start, stop, size(CACHE_LINE)) as (offset, _):
                    prefetch_line(builder, builder.gep(data, [offset]), nearness=2)

        visit(arrays, args[0])
        return context.get_dummy_value()

    return types.void(arrays, *[types.intp] * 5), generate


@instruction
def load_interleaved(_typing: Any, array: Any, index: Any, phases: Any) -> Any:
    """Load n×16 values and deal them out to n vectors; n is the length of the tuple `phases`."""
    count = len(phases)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        span = Span(context, builder, signature, args, count * LANES)
        vectors = span.load_interleaved(count)
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(vector_type, count)(array, index, phases), generate


@instruction
def store_interleaved(_typing: Any, array: Any, index: Any, tile: Any, phases: Any) -> Any:
    """The inverse of `load_interleaved`, from a tile's first n vectors into an array of unsigned integers."""
    count = len(phases)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        span = Span(context, builder, signature, args, count * LANES)
        first = context.make_array(tile)(context, builder, args[2]).data
        floats = builder.load(
            builder.bitcast(first, ir.VectorType(ir.FloatType(), span.count).as_pointer()), align=1
        )
        whole = builder.fptosi(floats, ir.VectorType(INT, span.count))
        values = builder.trunc(whole, ir.VectorType(span.element, span.count))
        order = [phase * LANES + lane for lane in range(LANES) for phase in range(count)]
        span.store(builder.shuffle_vector(values, values, integers(order)))
        return context.get_dummy_value()

    return types.void(array, index, tile, phases), generate


@instruction
def count_less(_typing: Any, values: Any, limit: Any) -> Any:
    """How many lanes are less than `limit`."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        less = builder.fcmp_ordered("<", args[0], repeat(builder, args[1]))
        return builder.ctpop(builder.zext(builder.bitcast(less, ir.IntType(LANES)), ir.IntType(64)))

    return types.int64(values, types.float32), generate


@instruction
def total(_typing: Any, values: Any) -> Any:
    """The sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        sums = args[0]
        while (count := sums.type.count) > 1:
            halves = range(count // 2), range(count // 2, count)
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, integers(half)) for half in halves))
        return builder.extract_element(sums, INT(0))

    return types.float32(values), generate


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """An operation on vectors, in which a number stands for 16 copies of itself."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return emit(builder, *(_as_vector(context, builder, *pair) for pair in zip(args, kinds, strict=True)))

    return vector_type(*kinds), generate


@instruction
def splat(_typing: Any, value: Any) -> Any:
    return _lanewise(lambda _builder, lanes: lanes, value)


@instruction
def multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    return _lanewise(fused_multiply_add, a, b, c)


@instruction
def sqrt(_typing: Any, a: Any) -> Any:
    return _lanewise(lambda builder, lanes: call(builder, "llvm.sqrt.v16f32", FLOATS, lanes), a)


@instruction
def if_less(_typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where a < b, else `otherwise`. A NaN is never less, nor greater."""

    def emit(builder: Any, left: Any, right: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _lanewise(emit, a, b, then, otherwise)


@instruction
def _power_of_two(_typing: Any, whole: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        exponent = builder.add(builder.fptosi(lanes, INTS), integers([127] * LANES))
        return builder.bitcast(builder.shl(exponent, integers([23] * LANES)), FLOATS)

    return _lanewise(emit, whole)


def _define_operator(python_operator: Any, opcode: str) -> None:
    @instruction
    def apply(_typing: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, *args: getattr(builder, opcode)(*args), a, b)

    @overload(python_operator)
    def _(a, b):  # noqa: ANN001, ANN202  Numba wants this signature equal to the lambda's.
        return (lambda a, b: apply(a, b)) if vector_type in (a, b) else None


for _operators, _opcode in [
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul, operator.imul), "fmul"),
    ((operator.truediv, operator.itruediv), "fdiv"),
]:
    for _operator in _operators:
        _define_operator(_operator, _opcode)


@inlined
def maximum(a: Vector, b: Vector) -> Vector:
    """The larger value, or `b` if either is NaN."""
    return if_less(b, a, a, b)


@inlined
def minimum(a: Vector, b: Vector) -> Vector:
    """The smaller value, or `b` if either is NaN."""
    return if_less(a, b, a, b)


_LOG2_E = math.log2(math.e)
_ROUNDER = 1.5 * 2**23  # Adding this to a float32 leaves no fraction.


@inlined
def exp(x: Vector) -> Vector:
    """eˣ for x ≤ 0, to about 1e-6 relative, and never below 2⁻⁴⁰ so that no product turns denormal."""
    power = maximum(-40.0, x * _LOG2_E)
    whole = (maximum(power, -40.0) + _ROUNDER) - _ROUNDER
    rest = (power - whole) * (1 / _LOG2_E)
    series = multiply_add(rest, 1 / 720, 1 / 120)
    series = multiply_add(series, rest, 1 / 24)
    series = multiply_add(series, rest, 1 / 6)
    series = multiply_add(series, rest, 1 / 2)
    series = multiply_add(series, rest, 1.0)
    return multiply_add(series, rest, 1.0) * _power_of_two(whole)


PADDING = GROUP  # Vectors that a packed matrix may write beyond its outputs.


def pack_matrix(matrix: np.ndarray) -> np.ndarray:
    """Lay out an (outputs, inputs) matrix for `matrix_product`, as (groups, inputs, 5) padded with zeros."""
    padded = np.pad(matrix, ((0, -len(matrix) % GROUP), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, GROUP, matrix.shape[1]).transpose(0, 2, 1), np.float32)


@kernel
def aligned_empty(length: int) -> np.ndarray:
    """So many float32 that start on a cache line: a vector across two lines costs twice as much."""
    spare = np.empty(length + LANES, np.float32)
    first = -(np.int64(spare.ctypes.data) // 4) % LANES
    return spare[first : first + length]


@kernel
def new_tile(vectors: int) -> np.ndarray:
    """Scratch space for so many vectors, with room for the padding of a packed matrix."""
    tile = aligned_empty((vectors + PADDING) * LANES).reshape(-1, LANES)
    tile[:] = 0
    return tile


@instruction
def matrix_product(_typing: Any, packed: Any, tile: Any, products: Any) -> Any:
    """products = matrix @ tile, for 16 pixels. Each sum is taken in the same order on every CPU."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        matrix, source, target = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, args, strict=True)
        )
        groups, inputs, _ = cgutils.unpack_tuple(builder, matrix.shape)
        vectors, results = (builder.bitcast(one.data, FLOATS.as_pointer()) for one in (source, target))
        size, start = cgutils.intp_t, cgutils.intp_t(0)
        # AVX-512 has the registers for several groups at once, and needs that many sums to keep busy.
        for width in (3, 2, 1) if has_avx512(context) else (1,):
            count = builder.sdiv(builder.sub(groups, start), size(width))
            if width == 3:  # Two pairs beat three and one.
                lone = builder.icmp_signed("==", builder.srem(builder.sub(groups, size(2)), size(3)), size(2))
                count = builder.sub(count, builder.zext(lone, size))
            stop = builder.add(start, builder.mul(count, size(width)))
            with cgutils.for_range_slice(builder, start, stop, size(width)) as (group, _):
                first = builder.mul(group, size(GROUP))
                weights = builder.gep(matrix.data, [builder.mul(first, inputs)])
                for output, product in enumerate(sums_of_groups(builder, weights, inputs, width, vectors)):
                    builder.store(product, builder.gep(results, [builder.add(first, size(output))]), align=1)
            start = stop
        return context.get_dummy_value()

    return types.void(packed, tile, products), generate


@inlined
def load_tile(data: np.ndarray, row: int, column: int, tile: np.ndarray) -> None:
    """Copy every channel of 16 pixels out of a (rows, channels, columns) array."""
    for channel in range(data.shape[1]):
        store(tile, (channel,), load(data, (row, channel, column)))


@inlined
def sum_of_squares(tile: np.ndarray, count: int) -> Vector:
    squares = splat(0.0)
    for channel in range(count):
        value = load(tile, (channel,))
        squares = multiply_add(value, value, squares)
    return squares
