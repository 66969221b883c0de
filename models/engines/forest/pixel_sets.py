"""Vector instructions on sets of pixels.

A set has one bit for each of a block's 512 pixels. It has the size of a vector, and is loaded and stored as one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.cpython.unsafe import numbers

from ....core.kernels.parallel import instruction
from ....core.kernels.simd import vector_type
from ....core.kernels.vector_code import FLOATS, INT, INTS, LANES, call, integers, repeat

WORD_BITS = 32
BLOCK = WORD_BITS * LANES

trailing_zeros: Any = numbers.trailing_zeros

_COMPRESS = "llvm.experimental.vector.compress.v16i32"
_MASK: Any = ir.VectorType(ir.IntType(1), LANES)
_BITS: Any = ir.IntType(LANES)


def _bitwise(opcode: str) -> Any:
    @instruction
    def apply(_typing: Any, a: Any, b: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            words = getattr(builder, opcode)(*(builder.bitcast(value, INTS) for value in args))
            return builder.bitcast(words, args[0].type)

        return vector_type(a, b), generate

    return apply


in_both, in_either, in_one = _bitwise("and_"), _bitwise("or_"), _bitwise("xor")


@instruction
def everyone(_typing: Any) -> Any:
    """The set of all the block's pixels."""
    return vector_type(), lambda _context, builder, *_: builder.bitcast(integers([-1] * LANES), FLOATS)


@instruction
def having_bit(_typing: Any, ranks: Any, start: Any, bit: Any) -> Any:
    """One word of a set: which of the 32 uint16 from the flat index `start` have this bit."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        shorts: Any = ir.VectorType(_BITS, WORD_BITS)
        first = builder.gep(context.make_array(ranks)(context, builder, args[0]).data, [args[1]])
        values = builder.load(builder.bitcast(first, shorts.as_pointer()), align=2)
        wanted = repeat(builder, builder.shl(_BITS(1), builder.trunc(args[2], _BITS)), WORD_BITS)
        return builder.bitcast(builder.icmp_unsigned("!=", builder.and_(values, wanted), shorts(None)), INT)

    return types.uint32(ranks, types.int64, types.int64), generate


@instruction
def occupancy(_typing: Any, pixels: Any) -> Any:
    """A number that is 0 only for the empty set. LLVM would turn a plain yes or no into a branch."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        used = builder.icmp_unsigned("!=", builder.bitcast(args[0], INTS), INTS(None))
        return builder.bitcast(used, _BITS)

    return types.uint16(pixels), generate


@instruction
def members(_typing: Any, bits: Any) -> Any:
    """16 bits of a set as a vector of ones and zeros."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.uitofp(builder.bitcast(args[0], _MASK), FLOATS)

    return vector_type(types.uint16), generate


def _lister(comparison: str) -> Callable[..., Any]:
    @instruction
    def append(_typing: Any, children: Any, occupancies: Any, first: Any, slots: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            def vector_at(array: int, start: Any) -> Any:
                data = context.make_array(signature.args[array])(context, builder, args[array]).data
                kind = ir.VectorType(context.get_data_type(signature.args[array].dtype), LANES)
                return builder.bitcast(builder.gep(data, [start]), kind.as_pointer())

            nodes, used = (builder.load(vector_at(array, args[2]), align=1) for array in (0, 1))
            chosen = builder.and_(
                builder.icmp_signed(comparison, nodes, INTS(None)),
                builder.icmp_unsigned("!=", used, used.type(None)),
            )
            numbers = builder.add(repeat(builder, builder.trunc(args[2], INT)), integers(range(LANES)))
            listed = call(builder, _COMPRESS, INTS, numbers, chosen, INTS(ir.Undefined))
            builder.store(listed, vector_at(3, args[4]), align=1)
            added = builder.ctpop(builder.zext(builder.bitcast(chosen, _BITS), args[4].type))
            return builder.add(args[4], added)

        return types.int64(children, occupancies, types.int64, slots, types.int64), generate

    return append


# (children, occupancies, first, slots, count) looks at the 16 slots from `first`. Those that are occupied, and wait at
# a split, or at a leaf, are appended to the `count` in `slots`, which needs room for 16 more. It returns the new count.
list_splits, list_leaves = _lister(">="), _lister("<")
