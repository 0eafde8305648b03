"""How a runtime turns the scales of built-in int16 operators into integer arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass

from gatescope.kernels.integer.fixed_point import Rescale
from gatescope.layers import Runtime
from gatescope.layers.runtime import builds_of
from gatescope.runtimes.integer.multipliers import float32_ratio, multiplier, rounded_once


@dataclass(frozen=True)
class OperatorRules:
    """Where runtimes differ. On the operators that Gatescope writes, the last two never show."""

    elementwise: Callable[[float], Rescale] = multiplier  # the multiplier of ADD and MUL
    float32_ratios: bool = False  # MUL and RELU divide their scales in float32
    dense_ties_away: bool = False  # FULLY_CONNECTED, unlike CONV_2D, rounds ties away from zero

    def ratio(self, first: float, second: float, divisor: float) -> float:
        if self.float32_ratios:
            return float32_ratio(first, second, divisor)
        return first * second / divisor


RULES: dict[Runtime, OperatorRules] = {
    **dict.fromkeys(builds_of("litert"), OperatorRules(float32_ratios=True, dense_ties_away=True)),
    **dict.fromkeys(builds_of("tflm"), OperatorRules()),
    "cmsis-nn-single-rounding": OperatorRules(lambda ratio: rounded_once(multiplier(ratio))),
}
