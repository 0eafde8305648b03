"""Checks on the values of an array, and their conversion to what a port takes."""

from collections.abc import Callable, Sequence

import numpy as np

from gatescope.data.limits import check_size
from gatescope.errors import DataError
from gatescope.graph.program import Port
from gatescope.layers import Array

_BLOCK = 2**20  # values
_FLOAT32_MAX = np.finfo(np.float32).max


def _refuse(array: Array, is_bad: Callable[[Array], Array], why: str) -> None:
    """Report the first bad value. Works in blocks, so a mapped file is never loaded whole."""
    seen = 0
    for block in np.nditer(array, ["external_loop", "buffered"], order="C", buffersize=_BLOCK):
        bad = is_bad(np.asarray(block))
        if bad.any():
            place = [int(i) for i in np.unravel_index(seen + int(bad.argmax()), array.shape)]
            value = str(array[tuple(place)]).replace("nan", "NaN").replace("inf", "infinity")
            raise DataError(f"the value at index {place} is {value}; {why}")
        seen += len(bad)


def check_numbers(array: Array) -> None:
    """Refuse anything but real numbers that float32 can hold."""
    if array.dtype.kind == "c":
        raise DataError("the values are complex; save their magnitudes, or both parts as features")
    if array.dtype.kind not in "biuf":
        raise DataError(f"the values are not numbers (their type is {array.dtype})")
    if array.size == 0:
        raise DataError(f"it holds no values (its shape is {list(array.shape)})")
    if array.dtype.kind == "f":
        _refuse(array, lambda x: ~(np.abs(x) <= _FLOAT32_MAX), "input must be finite in float32")


def integers_read(
    arrays: Sequence[Array], port: Port, codes: bool
) -> tuple[list[Array], list[str]]:
    """The arrays, as floats if their integers are real values and not codes; and a note on which.

    Integers of a quantized port's own type are codes. Others are real values if all of them lie
    within the port's real range.
    """
    others = [a for a in arrays if a.dtype.kind in "iu" and a.dtype != port.dtype and a.size]
    if port.quantization is None or codes or not others:
        return list(arrays), []
    low, high = port.quantization.real_range
    slack = port.quantization.scale / 2
    what = f"The {others[0].dtype} values for input '{port.name}' were read as"
    span = f"its range of {low:.4g} to {high:.4g}"
    if not all(low - slack <= a.min() and a.max() <= high + slack for a in others):
        return list(arrays), [f"{what} {port.dtype} codes, since some lie outside {span}."]
    check_size([sum(array.size for array in others)])
    real = [a if a.dtype == port.dtype else a.astype(np.float32) for a in arrays]
    return real, [f"{what} real values, since all lie within {span}; --codes reads them as codes."]


def convert(array: Array, port: Port, codes: bool = False) -> Array:
    """Real values as float32; codes and token ids in the port's own dtype."""
    check_numbers(array)
    quantized = port.quantization is not None
    real = port.dtype.kind == "f" or (quantized and array.dtype.kind not in "iu" and not codes)
    dtype = np.dtype(np.float32) if real else port.dtype
    if not real:
        _check_whole(array, port)
    if array.dtype != dtype:
        check_size(array.shape)
    return np.asarray(array, dtype)


def _check_whole(array: Array, port: Port) -> None:
    limits = (0, 1) if port.dtype.kind == "b" else _integer_limits(port)
    why = f"input '{port.name}' takes whole numbers from {limits[0]} to {limits[1]}"
    if port.quantization is not None:
        why += " as codes; for real values, save floats or scale them with --gain or --scaling"
    if array.dtype.kind == "f":
        _refuse(array, lambda x: x != np.trunc(x), why)
    if array.dtype.kind != "b":
        _refuse(array, lambda x: (x < limits[0]) | (x > limits[1]), why)


def _integer_limits(port: Port) -> tuple[int, int]:
    info = np.iinfo(port.dtype)
    return (0, min(port.indices - 1, info.max)) if port.indices else (info.min, info.max)
