"""Arrays in which no vector straddles two cache lines."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CACHE_LINE = 64


def aligned(*shape: int, dtype: Any = np.float32) -> NDArray[Any]:
    """An uninitialised array that starts on a cache line."""
    spare = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(spare.data))  # `spare.ctypes` is slow
    return np.ndarray(shape, dtype, spare, -address % _CACHE_LINE)


def aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    copy = aligned(*array.shape, dtype=array.dtype)
    copy[...] = array
    return copy
