"""Clamps and rescales on vectors of int32 lanes, each with the `Saturation` that it met."""

import numpy as np

from gatescope.kernels.integer.fixed_point import (
    INT32_MIN,
    Integers,
    Rescale,
    rescale,
    shift_ties_away,
    shift_ties_up,
)
from gatescope.kernels.integer.layout import STRIDE, Bounds
from gatescope.layers.signals import Saturation
from gatescope.simd import Memory, Vector
from gatescope.simd import ops as v

_LIFT = 1 << 62  # more than any product of an int32 and a mantissa


def load_codes(row: Memory, unit: Vector) -> Vector:
    return v.load(row, unit, STRIDE).astype(np.int32)


def event_where(happened: Vector, event: Integers) -> Vector:
    return v.select(happened, v.broadcast(event, np.int32, STRIDE), 0)


def cut(x: Vector, bounds: Bounds) -> tuple[Vector, Vector]:
    inside = v.clamp(x, bounds.low, bounds.high)
    return inside, event_where(inside != x, bounds.event)


def narrowed(x: Vector) -> tuple[Vector, Vector]:
    """int64 lanes cast to int32, and where that wrapped."""
    beyond = ((x - INT32_MIN).astype(np.uint64) >> 32).astype(np.int32)
    return x.astype(np.int32), event_where(beyond != 0, Saturation.WRAP)


def scale_down(x: Vector, by: Rescale, away: Integers = -1) -> Vector:
    """`fixed_point.rescale` without its left shift, in the 32-bit lanes that every processor has.

    Few processors extend the sign in a 64-bit shift, so the product is lifted above zero for it.
    """
    product = x.astype(np.int64) * v.broadcast(by.mantissa, np.int32, STRIDE).astype(np.int64)
    lifted = shift_ties_up(product.astype(np.uint64) + _LIFT, by.product_shift).astype(np.int32)
    high = lifted - v.broadcast(_LIFT >> by.product_shift, np.int64, STRIDE).astype(np.int32)
    scaled: Vector = shift_ties_away(high, by.right, away)
    return scaled


def scale(x: Vector, by: Rescale, away: Integers = -1) -> tuple[Vector, Vector]:
    """The rescale of a 32-bit accumulator, and where the accumulator wrapped."""
    operand, wrapped = narrowed(x.astype(np.int64) << by.left)
    return scale_down(operand, by, away), wrapped


def scale_wide(x: Vector, by: Rescale, away: Integers = -1) -> tuple[Vector, Vector]:
    scaled, overflowed = rescale(x, by, away)
    return scaled.astype(np.int32), event_where(overflowed, Saturation.WRAP)
