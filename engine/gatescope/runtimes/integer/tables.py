"""Each runtime's integer sigmoid and tanh, evaluated once for all 65,536 int16 inputs.

A table's first entry is for -32768. Results are Q0.15.
"""

import math
from functools import cache

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.kernels.integer.fixed_point import (
    INT16_MAX,
    INT16_MIN,
    shift_ties_away,
    shift_ties_up,
)
from gatescope.layers import Array

_CODES = np.arange(INT16_MIN, INT16_MAX + 1)
_NON_POSITIVE = _CODES[: 1 - INT16_MIN]

#: exp(-2**power) in Q0.15.
_EXP_OF_POWER = {-2: 25520, -1: 19875, 0: 12055, 1: 4435, 2: 600, 3: 11, 4: 0}

#: TFLite Micro's sigmoid knots that lie one above the rounded true value.
_RAISED_KNOTS = np.r_[
    4, 8, 12, 14:18, 19:23, 25, 27:32, 33:36, 37, 39:42, 43:47, 49, 50, 54, 62:65,
    66, 82, 86, 93, 100, 103, 112, 116, 135, 255,
]  # fmt: skip


def _saturate(x: Array) -> Array:
    return np.clip(x, INT16_MIN, INT16_MAX)


def _product(a: Array | int, b: Array | int) -> Array:
    """The Q0.15 product, ties up: Arm's SQRDMULH on 16 bits."""
    return _saturate(shift_ties_up(a * b, 15))


def _exp(a: Array, integer_bits: int) -> Array:
    """gemmlowp's exp(a) for a <= 0: a series on [-1/4, 0), times a factor for each higher bit."""
    fraction_bits = 15 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    remainder = a % quarter - quarter
    x = (remainder << integer_bits) + 4096  # the distance from -1/8
    square = _product(x, x)
    higher = shift_ties_away(_product(square, square), 2) + _product(square, x)
    series = x + shift_ties_away(_product(higher, 10923) + square, 1)  # 10923 is 1/3
    result = _saturate(28918 + _product(28918, series))  # 28918 is exp(-1/8)
    for power, factor in _EXP_OF_POWER.items():
        if power < integer_bits:
            has_bit = (remainder - a) & (1 << (fraction_bits + power))
            result = np.where(has_bit, _product(result, factor), result)
    result[a < -32 << fraction_bits] = 0
    result[a == 0] = INT16_MAX
    return result


def _two_over_one_plus(y: Array) -> Array:
    """2 / (1 + y) in Q2.13, for y in Q0.15, by three Newton steps."""
    half_divisor = (y + 32768) >> 1
    x = 23130 + _product(half_divisor, -15420)  # 48/17 - 32/17 * half_divisor
    for _ in range(3):
        x = x + _saturate(4 * _product(x, 8192 - _product(half_divisor, x)))
    return x


def _whole_table(below: Array, at_zero: int, above: Array) -> Array:
    """Join two halves that were both computed over `_NON_POSITIVE`."""
    return np.concatenate([below[:-1], [at_zero], above[-2:0:-1]]).astype(np.int16)


@cache
def gemmlowp_sigmoid() -> Array:
    """LiteRT's and NNAPI's sigmoid of Q3.12."""
    upper = _saturate(2 * _two_over_one_plus(_exp(_NON_POSITIVE, 3)))
    return _whole_table(INT16_MAX - upper, 1 << 14, upper)


@cache
def gemmlowp_tanh(integer_bits: int) -> Array:
    """LiteRT's and NNAPI's tanh of a number with 0 to 6 integer bits."""
    # Reading the codes with one more integer bit doubles them: tanh x = 2 / (1 + exp(-2x)) - 1.
    upper = _saturate(4 * (_two_over_one_plus(_exp(_NON_POSITIVE, integer_bits + 1)) - 8192))
    return _whole_table(-upper, 0, upper)


def _interpolate(position: Array, fraction_bits: int) -> Array:
    """sigmoid(|position| / 24) in Q0.16, scaled up by the position's fraction bits."""
    knots = np.round(65536 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64)
    knots[_RAISED_KNOTS] += 1
    knot, fraction = np.divmod(np.abs(position), 1 << fraction_bits)
    left, right = knots.take(knot, mode="clip"), knots.take(knot + 1, mode="clip")
    value: Array = (left << fraction_bits) + fraction * (right - left)
    return value


def _sigmoid_at(position: Array) -> Array:
    """Of an input in units of 1/12288. Past the last knot it stays one code short of 1."""
    value = np.where(np.abs(position) >> 9 < 255, _interpolate(position, 9), INT16_MAX << 10)
    return (np.where(position >= 0, value + 512, (1 << 25) - value + 511) >> 10).astype(np.int16)


def _tanh_at(position: Array) -> Array:
    value = _interpolate(position, 8) - (1 << 23)
    table: Array = np.where(position >= 0, value + 128, 127 - value) >> 8
    return table.astype(np.int16)


@cache
def micro_sigmoid() -> Array:
    """TFLite Micro's sigmoid of Q3.12."""
    return _sigmoid_at(3 * _CODES)


@cache
def micro_tanh(exponent: int) -> Array:
    """TFLite Micro's tanh of codes with scale 2**exponent."""
    left = exponent + 12
    return _tanh_at(3 * _CODES << left if left >= 0 else shift_ties_up(3 * _CODES, -left))


def built_in(operator: str, scale: float) -> Array:
    """The int16 "LOGISTIC" or "TANH" operator, at the scales where both runtimes interpolate."""
    special = (-12,) if operator == "LOGISTIC" else (-12, -11)
    ratio, shift = scale * 12288, 0
    if ratio > INT16_MAX or any(abs(math.log2(scale) - power) < 1e-3 for power in special):
        raise UnsupportedError(f"runtimes compute {operator} differently at the scale {scale:g}")
    while ratio <= INT16_MAX / 2 and shift <= 30:
        ratio, shift = 2 * ratio, shift + 1
    position = shift_ties_up(_CODES * int(ratio), shift)
    return _sigmoid_at(position) if operator == "LOGISTIC" else _tanh_at(position)


def magnitudes() -> Array:
    """The int16 ABS operator."""
    return _saturate(np.abs(_CODES)).astype(np.int16)


@cache
def unchanged() -> Array:
    return _CODES.astype(np.int16)
