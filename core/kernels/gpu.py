"""Arrays that may live on a GPU. A function given one runs there, and leaves its result there.

Nothing here imports CUDA until an array is sent to it.
"""

import weakref
from typing import Any

import numpy as np

Array = Any  # A NumPy array, or one of Numba's device arrays.

_copies: dict[int, Array] = {}


def cuda() -> Any:
    from numba import cuda

    return cuda


def on_gpu(array: object) -> bool:
    return hasattr(array, "copy_to_host")


def empty_on_same_device(array: Array, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    return cuda().device_array(shape, dtype) if on_gpu(array) else np.empty(shape, dtype)


def to_gpu(array: Array) -> Array:
    return array if on_gpu(array) else cuda().to_device(np.ascontiguousarray(array))


def resident(array: np.ndarray, copy: Array = None) -> Array:
    """The GPU's copy of an array that never changes, such as weights. It is sent once, and freed with it."""
    if id(array) not in _copies:
        _copies[id(array)] = to_gpu(array) if copy is None else copy
        weakref.finalize(array, _copies.pop, id(array))
    return _copies[id(array)]


def to_host(array: Array) -> np.ndarray:
    if not on_gpu(array):
        return array
    host = array.copy_to_host()
    resident(host, array)  # A later kernel need not send it back.
    return host
