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
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from .parallel import inlined, instruction, kernel

LANES = 16
_HALF = LANES // 2

Vector = Any

_INT: Any = ir.IntType(32)
_FLOATS: Any = ir.VectorType(ir.FloatType(), LANES)
_INTS: Any = ir.VectorType(_INT, LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


vector_type = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def integers(values: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(values)), list(values))


def repeat(builder: Any, value: Any, count: int = LANES) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, _INT(0))
    return builder.shuffle_vector(first, first, integers([0] * count))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return (
        value if kind == vector_type else repeat(builder, context.cast(builder, value, kind, types.float32))
    )


class _Span:
    """`count` neighbouring values of an array, given the (array, index) that open a call."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any, count: int) -> None:
        kind, index_kind = signature.args[:2]
        if kind.layout != "C":
            raise TypeError(f"vectors need a C-contiguous array, not {kind}")
        array = context.make_array(kind)(context, builder, args[0])
        parts = zip(cgutils.unpack_tuple(builder, args[1]), index_kind, strict=True)
        index = [context.cast(builder, value, part, types.intp) for value, part in parts]
        self.room = None
        if len(index) == kind.ndim:
            length = cgutils.unpack_tuple(builder, array.shape)[-1]
            self.room = builder.sub(length, index[-1])
        else:
            index.append(context.get_constant(types.intp, 0))
        self.builder, self.count, self.dtype = builder, count, kind.dtype
        self.element = context.get_data_type(kind.dtype)
        self.first = cgutils.get_item_pointer(context, builder, kind, array, index)

    def _address(self) -> tuple[Any, Any]:
        """Where the values lie, and whether that is a spare buffer because the axis ends too soon."""
        if self.room is None:
            return self.first, cgutils.false_bit
        spare = cgutils.alloca_once(self.builder, self.element, self.count)
        cut = self.builder.icmp_signed("<", self.room, self.room.type(self.count))
        return self.builder.select(cut, spare, self.first), cut

    def _copy_if(self, cut: Any, target: Any, source: Any, *, clear: bool = False) -> None:
        if self.room is None:
            return
        size = self.dtype.bitwidth // 8
        with cgutils.if_unlikely(self.builder, cut):
            if clear:
                cgutils.memset(self.builder, target, self.room.type(self.count * size), 0)
            cgutils.raw_memcpy(self.builder, target, source, self.room, size)

    def load(self, width: int) -> list[Any]:
        """The values, as vectors of `width`."""
        address, cut = self._address()
        self._copy_if(cut, address, self.first, clear=True)
        pointer = ir.VectorType(self.element, width).as_pointer()
        starts = (self.builder.gep(address, [_INT(start)]) for start in range(0, self.count, width))
        return [self.builder.load(self.builder.bitcast(start, pointer), align=1) for start in starts]

    def store(self, values: Any) -> None:
        address, cut = self._address()
        self.builder.store(values, self.builder.bitcast(address, values.type.as_pointer()), align=1)
        self._copy_if(cut, self.first, address)

    def to_floats(self, values: Any) -> Any:
        return values if self.dtype == types.float32 else self.builder.uitofp(values, _FLOATS)


@instruction
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Load from an array of float32, uint8 or uint16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        span = _Span(context, builder, signature, args, LANES)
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
        return values if array.dtype == types.float32 else builder.uitofp(values, _FLOATS)

    return vector_type(array, types.intp), generate


@instruction
def _from_lane(_typing: Any, first: Any, second: Any, lane: Any) -> Any:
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
    return _from_lane(load_whole(array, start - stride), load_whole(array, start), 15)


@inlined
def load_right(array: np.ndarray, start: int, stride: int) -> Vector:
    """As `load_left`, one pixel to the right."""
    return _from_lane(load_whole(array, start), load_whole(array, start + stride), 1)


@instruction
def store(_typing: Any, array: Any, index: Any, values: Any) -> Any:
    """Store into an array of float32, or of unsigned integers that can hold the values."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        span = _Span(context, builder, signature, args, LANES)
        lanes = args[2]
        if array.dtype != types.float32:
            lanes = builder.trunc(builder.fptosi(lanes, _INTS), ir.VectorType(span.element, LANES))
        span.store(lanes)
        return context.get_dummy_value()

    return types.void(array, index, values), generate


@instruction
def store_whole(_typing: Any, array: Any, start: Any, values: Any) -> Any:
    """Store into a flat array of float32 that is known to have room for 16 values from `start`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        builder.store(args[2], builder.bitcast(first, _FLOATS.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(array, types.intp, values), generate


@instruction
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line at `index`, which may lie past the array's end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_Span(context, builder, signature, args, LANES).first, cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))
        return context.get_dummy_value()

    return types.void(array, index), generate


def _every_nth(builder: Any, parts: list[Any], phase: int) -> Any:
    """Values phase, phase + n, phase + 2n, … of n vectors laid end to end."""
    places = [divmod(phase + lane * len(parts), _HALF) for lane in range(_HALF)]
    # With n odd no two values share a lane, so they blend in place and one shuffle orders them.
    slots = [lane for _, lane in places] if len(parts) % 2 else list(range(_HALF))
    merged = parts[0].type(None)
    for number, part in enumerate(parts):
        picks = list(range(_HALF))
        for slot, (owner, lane) in zip(slots, places, strict=True):
            if owner == number:
                picks[slot] = _HALF + lane
        merged = builder.shuffle_vector(merged, part, integers(picks))
    return builder.shuffle_vector(merged, merged, integers(slots))


@instruction
def load_interleaved(_typing: Any, array: Any, index: Any, phases: Any) -> Any:
    """Load n×16 values and deal them out to n vectors; n is the length of the tuple `phases`."""
    count = len(phases)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        span = _Span(context, builder, signature, args, count * LANES)
        halves = span.load(_HALF)
        vectors = []
        for phase in range(count):
            low, high = _every_nth(builder, halves[:count], phase), _every_nth(builder, halves[count:], phase)
            vectors.append(span.to_floats(builder.shuffle_vector(low, high, integers(range(LANES)))))
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(vector_type, count)(array, index, phases), generate


@instruction
def store_interleaved(_typing: Any, array: Any, index: Any, tile: Any, phases: Any) -> Any:
    """The inverse of `load_interleaved`, from a tile's first n vectors into an array of unsigned integers."""
    count = len(phases)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        span = _Span(context, builder, signature, args, count * LANES)
        first = context.make_array(tile)(context, builder, args[2]).data
        floats = builder.load(
            builder.bitcast(first, ir.VectorType(ir.FloatType(), span.count).as_pointer()), align=1
        )
        whole = builder.fptosi(floats, ir.VectorType(_INT, span.count))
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
    return _lanewise(lambda builder, *args: _call(builder, "llvm.fmuladd.v16f32", _FLOATS, *args), a, b, c)


@instruction
def sqrt(_typing: Any, a: Any) -> Any:
    return _lanewise(lambda builder, lanes: _call(builder, "llvm.sqrt.v16f32", _FLOATS, lanes), a)


@instruction
def if_less(_typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where a < b, else `otherwise`. A NaN is never less, nor greater."""

    def emit(builder: Any, left: Any, right: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _lanewise(emit, a, b, then, otherwise)


@instruction
def _power_of_two(_typing: Any, whole: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        exponent = builder.add(builder.fptosi(lanes, _INTS), integers([127] * LANES))
        return builder.bitcast(builder.shl(exponent, integers([23] * LANES)), _FLOATS)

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


_GROUP = 5  # Five sums fill AVX2's registers and hide the latency of its multiply-adds.
PADDING = _GROUP  # Vectors that a packed matrix may write beyond its outputs.


def pack_matrix(matrix: np.ndarray) -> np.ndarray:
    """Lay out an (outputs, inputs) matrix for `matrix_product`, as (groups, inputs, 5) padded with zeros."""
    padded = np.pad(matrix, ((0, -len(matrix) % _GROUP), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, _GROUP, matrix.shape[1]).transpose(0, 2, 1), np.float32)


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


@inlined
def matrix_product(packed: np.ndarray, tile: np.ndarray, products: np.ndarray) -> None:
    """products = matrix @ tile, for 16 pixels."""
    for group in range(packed.shape[0]):
        a = b = c = d = e = splat(0.0)
        for source in range(packed.shape[1]):
            values = load(tile, (source,))
            a = multiply_add(values, packed[group, source, 0], a)
            b = multiply_add(values, packed[group, source, 1], b)
            c = multiply_add(values, packed[group, source, 2], c)
            d = multiply_add(values, packed[group, source, 3], d)
            e = multiply_add(values, packed[group, source, 4], e)
        store(products, (_GROUP * group,), a)
        store(products, (_GROUP * group + 1,), b)
        store(products, (_GROUP * group + 2,), c)
        store(products, (_GROUP * group + 3,), d)
        store(products, (_GROUP * group + 4,), e)


@inlined
def load_tile(data: np.ndarray, row: int, column: int, tile: np.ndarray) -> None:
    """Copy every channel of 16 pixels out of a (rows, channels, columns) array."""
    for channel in range(data.shape[1]):
        store(tile, (channel,), load(data, (row, channel, column)))
        prefetch(data, (row, channel, column + 3 * LANES))


@inlined
def sum_of_squares(tile: np.ndarray, count: int) -> Vector:
    total = splat(0.0)
    for channel in range(count):
        value = load(tile, (channel,))
        total = multiply_add(value, value, total)
    return total
