"""Vector instructions on sets of pixels, for the forest kernel.

A set is a row of SET_LANES uint16: bit b of lane l stands for pixel b × SET_LANES + l of a block.
Arrays are C-contiguous, and each instruction takes an array followed by the row that it means.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.cpython.unsafe import numbers

from .parallel import instruction
from .simd import LANES, repeat, vector_type

trailing_zeros: Any = numbers.trailing_zeros

SET_LANES = 16
SET_BITS = 16
BLOCK = SET_LANES * SET_BITS

_SHORT: Any = ir.IntType(16)
_LONG: Any = ir.IntType(64)
_SET: Any = ir.VectorType(_SHORT, SET_LANES)


def _vectors(context: Any, builder: Any, kind: Any, array: Any, vector: Any = _SET) -> Any:
    return builder.bitcast(context.make_array(kind)(context, builder, array).data, vector.as_pointer())


def _gather_bits(builder: Any, masks: list[Any]) -> Any:
    """Bit b from mask b, whose lanes are all ones or all zeros."""
    bits = _SET(None)
    for bit, mask in enumerate(masks):
        bits = builder.or_(bits, builder.and_(mask, _SET([1 << bit] * SET_LANES)))
    return bits


@instruction
def split_set(
    _typing: Any, ranks: Any, band: Any, rank: Any, sets: Any, row: Any, parts: Any, to: Any
) -> Any:
    """Write the pixels whose rank is at most `rank` to row `to` of `parts`, and the others to the next row.

    `ranks` is (bands, BLOCK). Returns two bits that say which of the parts are not empty.
    """

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.gep(
            _vectors(context, builder, ranks, args[0]), [builder.mul(args[1], _LONG(SET_BITS))]
        )
        limit = repeat(builder, args[2], SET_LANES)
        rows = (builder.load(builder.gep(first, [_LONG(bit)]), align=1) for bit in range(SET_BITS))
        above = _gather_bits(
            builder, [builder.sext(builder.icmp_signed(">", row, limit), _SET) for row in rows]
        )
        whole = builder.load(builder.gep(_vectors(context, builder, sets, args[3]), [args[4]]), align=1)
        right = builder.and_(whole, above)
        target = builder.gep(_vectors(context, builder, parts, args[5]), [args[6]])
        occupied = _LONG(0)
        for side, part in enumerate([builder.xor(whole, right), right]):
            builder.store(part, builder.gep(target, [_LONG(side)]), align=1)
            bits = builder.bitcast(part, ir.IntType(BLOCK))
            flag = builder.zext(builder.icmp_unsigned("!=", bits, bits.type(0)), _LONG)
            occupied = builder.or_(occupied, builder.shl(flag, _LONG(side)))
        return occupied

    return types.uint64(ranks, types.uint64, types.int16, sets, types.uint64, parts, types.uint64), generate


@instruction
def merge_set(_typing: Any, sets: Any, row: Any, unions: Any, into: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        source = builder.gep(_vectors(context, builder, sets, args[0]), [args[1]])
        target = builder.gep(_vectors(context, builder, unions, args[2]), [args[3]])
        builder.store(
            builder.or_(builder.load(source, align=1), builder.load(target, align=1)), target, align=1
        )
        return context.get_dummy_value()

    return types.void(sets, types.uint64, unions, types.uint64), generate


@instruction
def members(_typing: Any, sets: Any, row: Any, first: Any) -> Any:
    """A vector for the 16 pixels from `first`: 1 for those in the set, else 0."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        shorts: Any = ir.VectorType(_SHORT, LANES)
        lane = builder.add(builder.mul(args[1], _LONG(SET_LANES)), builder.urem(args[2], _LONG(SET_LANES)))
        place = builder.gep(
            _vectors(context, builder, sets, args[0], shorts), [builder.udiv(lane, _LONG(LANES))]
        )
        bit = repeat(builder, builder.trunc(builder.udiv(args[2], _LONG(SET_LANES)), _SHORT))
        present = builder.and_(builder.lshr(builder.load(place, align=1), bit), shorts([1] * LANES))
        return builder.uitofp(present, ir.VectorType(ir.FloatType(), LANES))

    return vector_type(sets, types.uint64, types.uint64), generate
