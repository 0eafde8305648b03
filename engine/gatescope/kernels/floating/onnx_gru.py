"""The float32 GRU of ONNX Runtime on x86-64, rounding for rounding.

Models that feed a GRU's output through squares or norms turn one rounding into many, so matching
such a model needs the runtime's own order of additions and its own rational activations.
"""

from collections.abc import Callable, Sequence

import numpy as np

from gatescope.kernels.floating.activations import unless_broken
from gatescope.kernels.floating.arithmetic import Accumulation, Arithmetic, accumulate
from gatescope.kernels.floating.layout import PackedMatrix
from gatescope.layers.signals import UPDATE_GATE
from gatescope.simd import LANES, Memory, Number, Operand, Vector
from gatescope.simd import ops as v

#: x * odd(x²) / even(x²), highest power first.
_TANH_ODD = (
    *(-2.76076847742355e-16, 2.00018790482477e-13, -8.60467152213735e-11, 5.12229709037114e-08),
    *(1.48572235717979e-05, 6.37261928875436e-04, 4.89352455891786e-03),
)
_TANH_EVEN = (
    1.19825839466702e-06,
    1.18534705686654e-04,
    2.26843463243900e-03,
    4.89352518554385e-03,
)
_LOGISTIC_ODD = (
    *(4.37031012579801e-11, 1.15627324459942e-07, 6.08574864600143e-05, 8.51377133304701e-03),
    2.48287947061529e-01,
)
_LOGISTIC_EVEN = (
    *(6.10247389755681e-13, 5.76102136993427e-09, 6.29106785017040e-06, 1.70198817374094e-03),
    *(1.16817656904453e-01, 9.93151921023180e-01),
)

_MultiplyAdd = Callable[[Vector, Operand, Operand], Vector]


def _rounded_twice(a: Vector, b: Operand, c: Operand) -> Vector:
    return a * b + c


def _ratio(x: Vector, odd: Sequence[float], even: Sequence[float], step: _MultiplyAdd) -> Vector:
    def polynomial(coefficients: Sequence[float]) -> Vector:
        result = step(square, coefficients[0], coefficients[1])
        for coefficient in coefficients[2:]:
            result = step(square, result, coefficient)
        return result

    square = x * x
    return x * polynomial(odd) / polynomial(even)


def _tanh(x: Vector) -> Vector:
    return unless_broken(x, _ratio(v.clamp(x, -10, 10), _TANH_ODD, _TANH_EVEN, _rounded_twice))


def _logistic(x: Vector) -> Vector:
    centred = _ratio(v.clamp(x, -18, 18), _LOGISTIC_ODD, _LOGISTIC_EVEN, v.fma)
    return unless_broken(x, v.maximum(centred + 0.5, 0))


class OnnxGruArithmetic(Arithmetic):
    """ONNX Runtime's order: each product starts from zero, and the bias is added last."""

    adds_bias_last = True
    tanh = staticmethod(_tanh)

    def multiply(
        self, matrix: PackedMatrix, vectors: Memory, rows: Number, start: Memory, into: Memory
    ) -> None:
        def end(row: Number, column: Vector, product: Vector) -> None:
            v.store(into, (row, column), v.load(start, (row, column), LANES) + product)

        accumulate(matrix, vectors, rows, Accumulation(_zeros, v.fma, end))

    def multiply_input(
        self, matrix: PackedMatrix, vectors: Memory, rows: Vector, start: Memory, into: Memory
    ) -> None:
        def end(row: Number, column: Vector, product: Vector) -> None:
            v.store(into, (row, column), product)

        accumulate(matrix, vectors, rows, Accumulation(_zeros, v.fma, end))

    def sigmoid(self, x: Vector, gate: Number, row: Vector, unit: Vector) -> Vector:
        return _logistic(x) if gate == UPDATE_GATE else 0.5 * (1 + _tanh(0.5 * x))


def _zeros(row: Number, column: Vector) -> Vector:
    return v.broadcast(0, np.float32, LANES)
