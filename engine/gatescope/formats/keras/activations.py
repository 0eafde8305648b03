"""Keras's activation functions, inside cells and between layers."""

import math
from typing import Any

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.builder import Builder
from gatescope.formats.keras.version import Version
from gatescope.layers import Activation, Function
from gatescope.layers.activation import IDENTITY, RELU, RELU6, SIGMOID, TANH

LEAKY_SLOPE = 0.2
MASKED_SCORE = -1e9
IN_CELLS = {
    "linear": IDENTITY,
    "sigmoid": SIGMOID,
    "tanh": TANH,
    "relu": RELU,
    "relu6": RELU6,
    "hard_tanh": Activation(Function.CLAMP, -1.0, 1.0),
    "leaky_relu": Activation(Function.LEAKY_RELU, LEAKY_SLOPE),
    "elu": Activation(Function.ELU, 1.0),
    "softsign": Activation(Function.SOFTSIGN),
    "softplus": Activation(Function.SOFTPLUS),
}
PLAIN_OPERATORS = {
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "relu": "Relu",
    "elu": "Elu",
    "selu": "Selu",
    "softsign": "Softsign",
    "softplus": "Softplus",
    "exponential": "Exp",
    "softmax": "Softmax",
    "log_softmax": "LogSoftmax",
    "hard_silu": "HardSwish",
    "hard_swish": "HardSwish",
}


def _name(setting: Any) -> str:
    """A custom function is saved as a dictionary, and is never taken for a built-in one."""
    if isinstance(setting, dict):
        config = setting.get("config")
        return f"custom {config if isinstance(config, str) else setting.get('class_name')}"
    return str(setting or "linear")


def cell_activation(setting: Any, version: Version) -> Activation:
    name = _name(setting)
    if name == "hard_sigmoid":
        return Activation(Function.HARD_SIGMOID, version.hard_sigmoid_slope, 0.5)
    if name not in IN_CELLS:
        raise UnsupportedError(f"the activation '{name}' is not supported in a cell")
    return IN_CELLS[name]


def activate(b: Builder, x: str, setting: Any, version: Version) -> str:
    match name := _name(setting):
        case "linear":
            return x
        case "hard_sigmoid":
            return b.op("HardSigmoid", x, alpha=version.hard_sigmoid_slope, beta=0.5)
        case "relu6" | "hard_tanh":
            return b.op("Clip", x, IN_CELLS[name].alpha, IN_CELLS[name].beta)
        case "leaky_relu":
            return b.op("LeakyRelu", x, alpha=LEAKY_SLOPE)
        case "swish" | "silu":
            return b.op("Mul", x, b.op("Sigmoid", x))
        case "mish":
            return b.op("Mul", x, b.op("Tanh", b.op("Softplus", x)))
        case "gelu":
            share = b.op("Add", b.op("Erf", b.op("Div", x, math.sqrt(2))), 1.0)
            return b.op("Mul", b.op("Mul", x, 0.5), share)
    if name not in PLAIN_OPERATORS:
        raise UnsupportedError(f"the activation '{name}' is not supported")
    return b.op(PLAIN_OPERATORS[name], x)


def rectify(b: Builder, x: str, slope: float, highest: float | None, threshold: float) -> str:
    """Keras's ReLU with all its arguments."""
    if threshold:
        y = b.op("Mul", x, b.to_float(b.op("Greater", x, float(threshold))))
        y = y if highest is None else b.op("Clip", y, 0.0, float(highest))
        below = b.op("Relu", b.op("Sub", float(threshold), x))
        return b.op("Sub", y, b.op("Mul", below, float(slope))) if slope else y
    y = b.op("LeakyRelu", x, alpha=float(slope)) if slope else b.op("Relu", x)
    return y if highest is None else b.op("Min", y, float(highest))


def masked_softmax(b: Builder, x: str, axis: int, mask: str | None, zeroes: bool) -> str:
    """Where the mask allows nothing, the shares are equal, or with `zeroes` all zero."""
    if mask is None:
        return b.op("Softmax", x, axis=axis)
    y = b.op("Softmax", b.op("Where", b.op("Greater", mask, 0.5), x, MASKED_SCORE), axis=axis)
    return b.op("Mul", y, mask) if zeroes else y
