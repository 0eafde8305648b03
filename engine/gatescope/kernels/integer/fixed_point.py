"""Fixed-point primitives, on values held in 64 bits so that nothing overflows unasked.

They use nothing but operators. One definition therefore serves a traced kernel's vectors,
NumPy's int64 arrays and Python's integers.
"""

from ctypes import c_int64
from typing import Any, NamedTuple

#: A Python integer, an int64 array, or a vector of int64 lanes.
Integers = Any

INT16_MIN, INT16_MAX = -(1 << 15), (1 << 15) - 1
INT32_MIN, INT32_MAX = -(1 << 31), (1 << 31) - 1

#: Layer norm keeps this many fraction bits of the mean and of the normalized sums.
NORM_BITS = 10


class Rescale(NamedTuple):
    """Multiplication by the real number mantissa * 2**(left - product_shift - right).

    Every runtime's requantization is this chain: shift left, multiply, then round twice.
    """

    mantissa: Integers
    left: Integers
    product_shift: Integers  # the first rounding; ties go up
    right: Integers  # the second rounding; ties go away from zero
    operand_bits: Integers = 32  # the shifted operand wraps at this width


def _if_negative(x: Integers) -> Integers:
    """A mask: all ones below zero, else 0."""
    return x >> 31 >> 31  # in two steps, to suit int32 lanes as well


def wrap(x: Integers, bits: Integers) -> Integers:
    """Keep the low bits as a signed number, as a C cast does."""
    shifted = x << (64 - bits)
    if isinstance(shifted, int):  # Python's own integers never drop high bits
        shifted = c_int64(shifted).value
    return shifted >> (64 - bits)


def shift_ties_up(x: Integers, places: Integers) -> Integers:
    """x / 2**places to the nearest integer, ties toward +infinity, as Arm's SRSHL rounds."""
    return (x + ((1 << places) >> 1)) >> places


def shift_ties_away(x: Integers, places: Integers, away: Integers = -1) -> Integers:
    """x / 2**places to the nearest integer, ties away from zero: gemmlowp's RoundingDivideByPOT.

    Where `away` is 0 rather than -1, ties go up instead. Nothing overflows, even in int32.
    """
    mask = (1 << places) - 1
    threshold = (mask >> 1) - (_if_negative(x) & away)
    return (x >> places) - _if_negative(threshold - (x & mask))


def high_product(x: Integers, by: Rescale) -> tuple[Integers, Integers]:
    """A rescale up to its first rounding, and whether it overflowed on the way.

    With a Q0.31 mantissa this is Arm's SQRDMULH, which cannot saturate on a positive mantissa.
    """
    shifted = x << by.left
    operand = wrap(shifted, by.operand_bits)
    product = shift_ties_up(operand * by.mantissa, by.product_shift)
    result = wrap(product, 32)
    return result, (operand != shifted) | (result != product)


def rescale(x: Integers, by: Rescale, away: Integers = -1) -> tuple[Integers, Integers]:
    """x times the ratio, and whether it overflowed. For `away`, see `shift_ties_away`."""
    product, overflowed = high_product(x, by)
    return shift_ties_away(product, by.right, away), overflowed


def _q31_product(a: Integers, b: Integers) -> Integers:
    return shift_ties_up(a * b, 31)


def inverse_square_root(value: Integers) -> Rescale:
    """1 / sqrt(value), for 1 <= value < 2**31, by TFLite's five Newton steps in Q3.28."""
    is_one = _if_negative(value - 2)
    # Powers of four bring the value into [2**27, 2**29); each is one more shift of the result.
    excess = ~_if_negative(value - (1 << 29)) & 2
    value, right = value >> excess, 11 + (excess >> 1)
    for places in (16, 8, 4, 2):
        shortfall = _if_negative(value - (1 << (29 - places))) & places
        value, right = value << shortfall, right - (shortfall >> 1)
    half_value, root = shift_ties_away(value >> 1, 1), 1 << 28
    for _ in range(5):  # the root rises from 1 to below 2, so nothing overflows
        cube = _q31_product(_q31_product(root, root), root) << 6
        root = (_q31_product(3 << 27, root) - _q31_product(half_value, cube)) << 3
    root = _q31_product(root, 1518500250)  # sqrt(2) / 2
    deficit = _if_negative(right) & right
    mantissa = ((root << -deficit) & ~is_one) | (INT32_MAX & is_one)
    return Rescale(mantissa, 0, 31, right - deficit)


def norm_variance(squares: Integers, mean: Integers, reciprocal: Integers) -> Integers:
    """Layer norm's variance, from the sum of squares and a mean with `NORM_BITS` fraction bits.

    `reciprocal` is 2**20 // units, so the result is a little short unless that divides evenly.
    """
    return (squares * reciprocal - mean * mean) >> 2 * NORM_BITS
