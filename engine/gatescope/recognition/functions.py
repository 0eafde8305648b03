"""Elementwise functions in NumPy, so that opening a model needs no compiled kernel."""

from collections.abc import Callable

import numpy as np

from gatescope.layers import Activation, Array, Function

ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "copy": np.copy,  # the same real value, perhaps in another number format
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "reciprocal": np.reciprocal,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "select": np.where,
}

_ACTIVATIONS: dict[Function, Callable[[Array, float, float], Array]] = {
    Function.IDENTITY: lambda x, a, b: x,
    Function.SIGMOID: lambda x, a, b: 0.5 + 0.5 * np.tanh(0.5 * x),
    Function.TANH: lambda x, a, b: np.tanh(x),
    Function.RELU: lambda x, a, b: np.maximum(x, 0),
    Function.CLAMP: lambda x, a, b: np.clip(x, a, b),
    Function.HARD_SIGMOID: lambda x, a, b: np.clip(a * x + b, 0, 1),
    Function.AFFINE: lambda x, a, b: a * x + b,
    Function.LEAKY_RELU: lambda x, a, b: np.where(x < 0, a * x, x),
    Function.THRESHOLDED_RELU: lambda x, a, b: np.where(x > a, x, 0),
    Function.ELU: lambda x, a, b: np.where(x < 0, a * np.expm1(np.minimum(x, 0)), x),
    Function.SOFTSIGN: lambda x, a, b: x / (1 + np.abs(x)),
    Function.SOFTPLUS: lambda x, a, b: np.logaddexp(0, x),
}


def activate(activation: Activation, x: Array) -> Array:
    return _ACTIVATIONS[activation.function](x, activation.alpha, activation.beta)
