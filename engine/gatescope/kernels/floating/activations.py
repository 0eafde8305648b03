"""Activation functions on float32 lanes. All of them turn NaN and infinity into NaN."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from gatescope.layers.activation import Function
from gatescope.simd import Operand, Variable, Vector, when
from gatescope.simd import ops as v

#: Adding this leaves a float32's nearest integer, plus the exponent bias, in its low bits.
_ROUNDER = 1.5 * 2**23 + 127
#: (2^r - 1) / r on [-1/2, 1/2], as the first five Chebyshev terms of its Taylor series.
_EXCESS_SERIES = (
    Polynomial([math.log(2) ** n / math.factorial(n) for n in range(1, 10)])
    .convert(kind=Chebyshev, domain=[-0.5, 0.5])
    .truncate(5)
    .convert(kind=Polynomial)
    .coef[::-1]
    .tolist()
)
_ATANH_SERIES = [1 / n for n in range(13, 0, -2)]
_HALF_LARGEST = 65504.0


def _polynomial(coefficients: Sequence[float], x: Vector) -> Vector:
    result = v.fma(x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        result = v.fma(result, x, coefficient)
    return result


def _exponential(x: Vector, factor: float) -> tuple[Vector, Vector, Vector]:
    """exp(factor * x) = power + power * rest * series, where power is 2^n and |rest| <= 1/2."""
    exponent = v.clamp(x * (factor / math.log(2)), -120, 120)
    shifted = exponent + _ROUNDER
    rest = exponent - (shifted - _ROUNDER)
    power = v.reinterpret(v.reinterpret(shifted, np.int32) << 23, np.float32)
    return power, power * rest, _polynomial(_EXCESS_SERIES, rest)


def _exp_plus(x: Vector, factor: float, addend: float) -> Vector:
    """exp(factor * x) + addend, with nothing lost when the two nearly cancel."""
    power, scaled, series = _exponential(x, factor)
    return v.fma(scaled, series, power + addend)


def unless_broken(x: Vector, result: Operand) -> Vector:
    """`result` where x is finite, else NaN: a squashed infinity would pass for a number."""
    return v.fma(x, 0, result)


def sigmoid(x: Vector) -> Vector:
    return unless_broken(x, 1) / _exp_plus(x, -1, 1)


def tanh(x: Vector) -> Vector:
    grown = _exp_plus(x, 2, -1)
    return grown / (grown + unless_broken(x, 2))


def _softplus(x: Vector) -> Vector:
    """max(x, 0) + log(1 + e), with e = exp(-|x|) and log(1 + e) = 2 atanh(e / (2 + e))."""
    small = _exp_plus(v.absolute(x), -1, 0)
    ratio = small / (2 + small)
    return v.maximum(x, 0) + 2 * ratio * _polynomial(_ATANH_SERIES, ratio * ratio)


_OTHER_FUNCTIONS: dict[Function, Callable[[Vector, Vector, Vector], Vector]] = {
    Function.IDENTITY: lambda x, alpha, beta: x,
    Function.RELU: lambda x, alpha, beta: v.maximum(x, 0),
    Function.CLAMP: v.clamp,
    Function.HARD_SIGMOID: lambda x, alpha, beta: v.clamp(alpha * x + beta, 0, 1),
    Function.SIGN_BIT: lambda x, alpha, beta: (x < 0).astype(np.float32),
    Function.AFFINE: lambda x, alpha, beta: alpha * x + beta,
    Function.LEAKY_RELU: lambda x, alpha, beta: v.select(x < 0, alpha * x, x),
    Function.THRESHOLDED_RELU: lambda x, alpha, beta: v.select(x > alpha, x, 0),
    Function.SCALED_TANH: lambda x, alpha, beta: alpha * tanh(beta * x),
    Function.ELU: lambda x, alpha, beta: v.select(x < 0, alpha * _exp_plus(x, 1, -1), x),
    Function.SOFTSIGN: lambda x, alpha, beta: x / (1 + v.absolute(x)),
    Function.SOFTPLUS: lambda x, alpha, beta: _softplus(x),
}


def other_function(x: Vector, function: Vector, alpha: Vector, beta: Vector) -> Vector:
    """Any `Function` but sigmoid and tanh."""
    result = Variable(x)
    for candidate, formula in _OTHER_FUNCTIONS.items():
        with when(function == candidate):
            result.value = formula(x, alpha, beta)
    return unless_broken(x, result.value)


def to_half(x: Vector) -> Vector:
    """The nearest float16, without needing a processor that has the type."""
    size = v.absolute(x)
    binade = v.reinterpret(v.reinterpret(size, np.int32) & 0x7F800000, np.float32)
    # Float32 has 13 more bits: adding 2^13 times the binade pushes exactly those out.
    pusher = v.clamp(binade, 2.0**-14, 2.0**16) * 2.0**13
    rounded = (size + pusher) - pusher
    return v.copy_sign(v.select(rounded > _HALF_LARGEST, math.inf, rounded), x)
