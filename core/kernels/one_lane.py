"""The instructions of `simd` for a GPU, where a vector is one thread's single number."""

import math
from typing import Any

from numba import float32

LANES = 1
_RUN = 16  # Arrays keep the order that the CPU's vectors need.


def load(array: Any, index: Any) -> Any:
    return float32(array[index])


def load_whole(array: Any, start: Any) -> Any:
    return float32(array[start])


def load_left(array: Any, start: Any, stride: Any) -> Any:
    return array[start - 1 if start % _RUN else start - stride + _RUN - 1]


def load_right(array: Any, start: Any, stride: Any) -> Any:
    return array[start + 1 if (start + 1) % _RUN else start + stride - _RUN + 1]


def load_interleaved(array: Any, index: Any, _phases: Any) -> Any:
    return array[index[0], index[1] :]


def store(array: Any, index: Any, value: Any) -> None:
    array[index] = value


def store_whole(array: Any, start: Any, value: Any) -> None:
    array[start] = value


def store_interleaved(array: Any, index: Any, tile: Any, phases: Any) -> None:
    for phase in range(len(phases)):
        array[index[0], index[1] + phase] = tile[phase]


def prefetch(_array: Any, _index: Any) -> None:
    pass


def splat(value: Any) -> Any:
    return float32(value)


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    return float32(a) * float32(b) + float32(c)


def sqrt(value: Any) -> Any:
    return float32(math.sqrt(value))


def exp(value: Any) -> Any:
    return float32(math.exp(value))


def if_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return float32(then) if float32(a) < float32(b) else float32(otherwise)


def matrix_product(packed: Any, tile: Any, products: Any) -> None:
    groups, inputs, size = packed.shape
    for group in range(groups):
        for output in range(size):
            total = float32(0)
            for source in range(inputs):
                total += packed[group, source, output] * tile[source]
            products[group * size + output] = total
