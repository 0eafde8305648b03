"""Activation functions and their derivatives, in NumPy. The kernels have vector forms."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from gatescope.layers.tensor import Array


class Function(IntEnum):
    """A kind of activation. `alpha` and `beta` mean what they do in ONNX, where it has the kind."""

    IDENTITY = 0
    SIGMOID = 1
    TANH = 2
    RELU = 3
    CLAMP = 4  # to [alpha, beta]: ReLU6 and ReLU-1-to-1
    HARD_SIGMOID = 5  # clamp(alpha * x + beta, 0, 1)
    SIGN_BIT = 6  # 1 below zero, else 0
    AFFINE = 7  # alpha * x + beta
    LEAKY_RELU = 8  # alpha * x below zero
    THRESHOLDED_RELU = 9  # x above alpha, else 0
    SCALED_TANH = 10  # alpha * tanh(beta * x)
    ELU = 11  # alpha * (exp(x) - 1) below zero
    SOFTSIGN = 12
    SOFTPLUS = 13


def _sigmoid(x: Array) -> Array:
    """Through tanh, which cannot overflow."""
    result: Array = 0.5 + 0.5 * np.tanh(0.5 * x)
    return result


def _sigmoid_slope(x: Array) -> Array:
    """It keeps its digits far out on the flat parts, where σ (1 - σ) would round to zero."""
    small = np.exp(-np.abs(x))
    slope: Array = small / (1 + small) ** 2
    return slope


_Formula = Callable[[Array, float, float], Array]
#: Each function of (x, alpha, beta), and its derivative by x.
_FORMULAS: dict[Function, tuple[_Formula, _Formula]] = {
    Function.IDENTITY: (lambda x, a, b: x, lambda x, a, b: np.ones_like(x)),
    Function.SIGMOID: (lambda x, a, b: _sigmoid(x), lambda x, a, b: _sigmoid_slope(x)),
    Function.TANH: (lambda x, a, b: np.tanh(x), lambda x, a, b: 4 * _sigmoid_slope(2 * x)),
    Function.RELU: (lambda x, a, b: np.maximum(x, 0), lambda x, a, b: x > 0),
    Function.CLAMP: (lambda x, a, b: np.clip(x, a, b), lambda x, a, b: (a < x) & (x < b)),
    Function.HARD_SIGMOID: (
        lambda x, a, b: np.clip(a * x + b, 0, 1),
        lambda x, a, b: a * (np.abs(a * x + b - 0.5) < 0.5),
    ),
    Function.SIGN_BIT: (lambda x, a, b: (x < 0).astype(x.dtype), lambda x, a, b: np.zeros_like(x)),
    Function.AFFINE: (lambda x, a, b: a * x + b, lambda x, a, b: np.full_like(x, a)),
    Function.LEAKY_RELU: (
        lambda x, a, b: np.where(x < 0, a * x, x),
        lambda x, a, b: np.where(x < 0, a, 1),
    ),
    Function.THRESHOLDED_RELU: (lambda x, a, b: np.where(x > a, x, 0), lambda x, a, b: x > a),
    Function.SCALED_TANH: (
        lambda x, a, b: a * np.tanh(b * x),
        lambda x, a, b: 4 * a * b * _sigmoid_slope(2 * b * x),
    ),
    Function.ELU: (
        lambda x, a, b: np.where(x < 0, a * np.expm1(np.minimum(x, 0)), x),
        lambda x, a, b: np.where(x < 0, a * np.exp(np.minimum(x, 0)), 1),
    ),
    Function.SOFTSIGN: (lambda x, a, b: x / (1 + np.abs(x)), lambda x, a, b: (1 + np.abs(x)) ** -2),
    Function.SOFTPLUS: (lambda x, a, b: np.logaddexp(0, x), lambda x, a, b: _sigmoid(x)),
}


@dataclass(frozen=True)
class Activation:
    """A function with its parameters. Calling it applies it to a float array."""

    function: Function
    alpha: float = 0.0
    beta: float = 0.0

    def __call__(self, x: Array) -> Array:
        return _FORMULAS[self.function][0](x, self.alpha, self.beta)

    def derivative(self, x: Array) -> Array:
        """The slope at x. Where a flat part begins it is zero, and a jump counts for nothing."""
        return _FORMULAS[self.function][1](x, self.alpha, self.beta).astype(x.dtype, copy=False)

    def __str__(self) -> str:
        name = self.function.name.lower().replace("_", " ")
        return f"{name}({self.alpha:g}, {self.beta:g})" if self.alpha or self.beta else name


IDENTITY = Activation(Function.IDENTITY)
SIGMOID = Activation(Function.SIGMOID)
TANH = Activation(Function.TANH)
RELU = Activation(Function.RELU)
RELU1 = Activation(Function.CLAMP, -1.0, 1.0)
RELU6 = Activation(Function.CLAMP, 0.0, 6.0)
SIGN_BIT = Activation(Function.SIGN_BIT)
