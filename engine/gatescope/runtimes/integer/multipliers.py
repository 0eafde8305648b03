"""Turns real ratios into the integer multipliers and shifts that runtimes apply."""

import math

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.kernels.integer.fixed_point import INT16_MAX, Rescale

ZERO = Rescale(0, 0, 31, 0)


def _split(ratio: float) -> tuple[int, int]:
    """A Q0.31 mantissa in [0.5, 1) and a power of two. Ratios below 2**-32 become zero."""
    if not 0 <= ratio < 2.0**30:
        raise UnsupportedError(
            f"the layer's scales call for a multiplier of {ratio:g}, "
            "which integer arithmetic cannot represent"
        )
    fraction, exponent = math.frexp(ratio)
    mantissa = math.floor(fraction * 2**31 + 0.5)
    if mantissa == 1 << 31:
        mantissa, exponent = 1 << 30, exponent + 1
    return (mantissa, exponent) if exponent >= -31 else (0, 0)


def multiplier(ratio: float) -> Rescale:
    """TFLite's MultiplyByQuantizedMultiplier for 32-bit accumulators, which rounds twice."""
    mantissa, exponent = _split(ratio)
    return Rescale(mantissa, max(exponent, 0), 31, max(-exponent, 0))


def rounded_once(by: Rescale) -> Rescale:
    """The same ratio as one 64-bit product and one rounding, with ties going up."""
    return by._replace(left=0, product_shift=by.product_shift + by.right - by.left, right=0)


def wide_multiplier(ratio: float) -> Rescale:
    """The multiplier for 64-bit accumulators: a Q0.15 mantissa, and one rounding."""
    mantissa, exponent = _split(ratio)
    if exponent >= 15:
        raise UnsupportedError(f"a multiplier of {ratio:g} is too large for 64-bit accumulators")
    return Rescale(min((mantissa + (1 << 15)) >> 16, INT16_MAX), 0, 15 - exponent, 0, 64)


def power_of_two(right: int, product_shift: int = 0) -> Rescale:
    """Rounding shifts alone."""
    return Rescale(1, 0, product_shift, right)


def float32_ratio(first: float, second: float, divisor: float) -> float:
    """first * second / divisor, rounded to float32 after each operation."""
    with np.errstate(all="ignore"):
        return float(np.float32(first) * np.float32(second) / np.float32(divisor))


def ratio_of(rescale: Rescale) -> float:
    return math.ldexp(rescale.mantissa, rescale.left - rescale.product_shift - rescale.right)
