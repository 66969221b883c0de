"""Small matrix products whose sums never leave the registers.

A matrix is given as (flat float32 array, start, stride between its rows). No bound is checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ....core.kernels.parallel import instruction
from ....core.kernels.vector_code import FLOATS, LANES, call, has_avx512, repeat

_Cell = tuple[int, int]  # A row, and a vector along it.


def _parts(context: Any, rows: int, vectors: int) -> list[list[_Cell]]:
    """The cells that are summed together. AVX-512 has registers for 32 vectors; AVX2 and NEON have for 8."""
    cells = [(row, vector) for vector in range(vectors) for row in range(rows)]
    size = len(cells) if has_avx512(context) else 4 if rows % 6 else 6
    return [sorted(cells[first : first + size]) for first in range(0, len(cells), size)]


def _write_body(function: Any, parts: list[list[_Cell]]) -> None:
    """Its arguments are each matrix's address and stride, then the depth, and the floor if there is one."""
    builder: Any = ir.IRBuilder(function.append_basic_block())
    left, right, target = (function.args[first : first + 2] for first in (0, 2, 4))
    depth, *floor = function.args[6:]

    def address(matrix: Any, row: Any, column: Any) -> Any:
        row, column = (cgutils.intp_t(n) if isinstance(n, int) else n for n in (row, column))
        return builder.gep(builder.gep(matrix[0], [builder.mul(row, matrix[1])]), [column])

    def vector_at(matrix: Any, row: Any, vector: int) -> Any:
        return builder.bitcast(address(matrix, row, vector * LANES), FLOATS.as_pointer())

    def weight(row: int, column: Any) -> Any:
        return repeat(builder, builder.load(address(left, row, column)))

    for cells in parts:
        sums = [cgutils.alloca_once(builder, FLOATS) for _ in cells]
        for (row, _), total in zip(cells, sums, strict=True):
            builder.store(weight(row, depth) if floor else FLOATS(None), total)
        with cgutils.for_range(builder, depth) as loop:
            for (row, vector), total in zip(cells, sums, strict=True):
                values = builder.load(vector_at(right, loop.index, vector), align=4)
                terms = weight(row, loop.index), values, builder.load(total)
                builder.store(call(builder, "llvm.fmuladd.v16f32", FLOATS, *terms), total)
        for cell, total in zip(cells, sums, strict=True):
            value = builder.load(total)
            if floor:
                least = repeat(builder, floor[0])
                value = builder.select(builder.fcmp_ordered("<", value, least), least, value)
            builder.store(value, vector_at(target, *cell), align=4)
    builder.ret_void()


def block_product(rows: int, vectors: int) -> Any:
    """An instruction `(left, right, depth, target, floor)` that writes (rows, depth) @ (depth, 16 × vectors).

    Unless `floor` is None, `left` has one more column, of biases, and results below `floor` are raised to it.
    """

    @instruction
    def multiply(_typing: Any, left: Any, right: Any, depth: Any, target: Any, floor: Any) -> Any:
        biased = not isinstance(floor, types.NoneType)

        def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            arguments = []
            for kinds, matrix in ((left, args[0]), (right, args[1]), (target, args[3])):
                array, *numbers = cgutils.unpack_tuple(builder, matrix)
                start, stride = (context.cast(builder, numbers[n], kinds[n + 1], types.intp) for n in (0, 1))
                data = context.make_array(kinds[0])(context, builder, array).data
                arguments += [builder.gep(data, [start]), stride]
            arguments += [args[2], args[4]] if biased else [args[2]]
            kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
            function = cgutils.get_or_insert_function(
                builder.module, kind, f"product_{rows}_{vectors}_{biased}"
            )
            if not function.blocks:
                function.linkage = "internal"
                # Inside a large kernel, LLVM would spill the sums of a block that needs nearly every register.
                function.attributes.add("noinline" if rows * vectors > 16 else "alwaysinline")
                _write_body(function, _parts(context, rows, vectors))
            builder.call(function, arguments)
            return context.get_dummy_value()

        return types.void(left, right, types.intp, target, types.float32 if biased else floor), generate

    return multiply
