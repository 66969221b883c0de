"""The LLVM code behind the longer instructions of `simd`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

LANES = 16
_HALF = LANES // 2
CACHE_LINE = 64
GROUP = 5  # Five sums fill AVX2's registers and hide the latency of its multiply-adds.

INT: Any = ir.IntType(32)
FLOATS: Any = ir.VectorType(ir.FloatType(), LANES)
INTS: Any = ir.VectorType(INT, LANES)


def integers(values: Any) -> Any:
    return ir.Constant(ir.VectorType(INT, len(values)), list(values))


def repeat(builder: Any, value: Any, count: int = LANES) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, INT(0))
    return builder.shuffle_vector(first, first, integers([0] * count))


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def has_avx512(context: Any) -> bool:
    return "+avx512bw" in context.codegen().magic_tuple()[2]


class Span:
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
        self.masked = self.room is not None and has_avx512(context)  # Elsewhere, masks are slow.

    def _masked(self, operation: str, result: Any, start: int, width: int, before: Any, after: Any) -> Any:
        """LLVM's masked load or store of `width` values from `start`, with its arguments around the address."""
        builder, lanes = self.builder, [min(lane, self.count) for lane in range(start, start + width)]
        room = builder.trunc(self.room, INT)
        room = builder.select(builder.icmp_signed("<", room, INT(self.count)), room, INT(self.count))
        mask = builder.icmp_signed("<", integers(lanes), repeat(builder, room, width))
        kind = f"v{width}{'f' if self.dtype == types.float32 else 'i'}{self.dtype.bitwidth}"
        address = builder.gep(self.first, [INT(start)])
        return call(
            builder, f"llvm.masked.{operation}.{kind}.p0", result, *before, address, INT(1), mask, *after
        )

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
        """The values, as vectors of `width`. Only with masks may the last reach beyond `count`."""
        vector: Any = ir.VectorType(self.element, width)
        starts = range(0, self.count, width)
        if self.masked:
            return [self._masked("load", vector, start, width, [], [vector(None)]) for start in starts]
        address, cut = self._address()
        self._copy_if(cut, address, self.first, clear=True)
        places = (self.builder.gep(address, [INT(start)]) for start in starts)
        return [
            self.builder.load(self.builder.bitcast(place, vector.as_pointer()), align=1) for place in places
        ]

    def load_interleaved(self, count: int) -> list[Any]:
        """The values as floats, dealt out to `count` vectors."""
        builder = self.builder
        if self.masked:
            wholes = self.load(2 * LANES)
            dealt = [_every_nth_of_wide(builder, wholes, count, phase) for phase in range(count)]
        else:
            halves = self.load(_HALF)
            dealt = [
                builder.shuffle_vector(
                    _every_nth(builder, halves[:count], phase),
                    _every_nth(builder, halves[count:], phase),
                    integers(range(LANES)),
                )
                for phase in range(count)
            ]
        return [self.to_floats(vector) for vector in dealt]

    def store(self, values: Any) -> None:
        if self.masked:
            self._masked("store", ir.VoidType(), 0, self.count, [values], [])
            return
        address, cut = self._address()
        self.builder.store(values, self.builder.bitcast(address, values.type.as_pointer()), align=1)
        self._copy_if(cut, self.first, address)

    def to_floats(self, values: Any) -> Any:
        return values if self.dtype == types.float32 else self.builder.uitofp(values, FLOATS)


def prefetch_line(builder: Any, address: Any, nearness: int) -> None:
    """Into the first cache with a nearness of 3, and into the second with 2."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT(0), INT(nearness), INT(1))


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


def _every_nth_of_wide(builder: Any, parts: list[Any], count: int, phase: int) -> Any:
    """As `_every_nth`, for AVX-512: one of its shuffles takes any lanes of two whole registers."""
    width, merged = parts[0].type.count, parts[0]
    places = [divmod(phase + lane * count, width) for lane in range(LANES)]
    picks = [lane for _, lane in places]
    for number, part in enumerate(parts[1:], 1):
        picks = [
            width + lane if owner == number else pick
            for pick, (owner, lane) in zip(picks, places, strict=True)
        ]
        merged, picks = builder.shuffle_vector(merged, part, integers(picks + picks)), list(range(LANES))
    return builder.shuffle_vector(merged, merged, integers(picks))


def fused_multiply_add(builder: Any, *args: Any) -> Any:
    return call(builder, "llvm.fmuladd.v16f32", FLOATS, *args)


def sums_of_groups(builder: Any, weights: Any, inputs: Any, width: int, vectors: Any) -> list[Any]:
    """The outputs of the `width` groups of a packed matrix that start at `weights`."""
    size = cgutils.intp_t
    sums = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(width * GROUP)]
    with cgutils.for_range(builder, inputs) as loop:
        values = builder.load(builder.gep(vectors, [loop.index]), align=1)
        for output, total in enumerate(sums):
            line = builder.add(builder.mul(size(output // GROUP), inputs), loop.index)
            place = builder.add(builder.mul(line, size(GROUP)), size(output % GROUP))
            weight = repeat(builder, builder.load(builder.gep(weights, [place])))
            builder.store(fused_multiply_add(builder, values, weight, builder.load(total)), total)
    return [builder.load(total) for total in sums]
