"""Functions applied to tensors in a Functional model, as in `x + y` or `x[:, -1]`.

Some releases of Keras 3 also spell out their masks with them. Each function's Python parameters
are the arguments that it reproduces; a call with any other is refused.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.activations import activate, rectify
from gatescope.formats.keras.builder import Builder, KerasTensor, LayerCall, tensors_in
from gatescope.formats.keras.version import Version

Operand = KerasTensor | float | list[Any]

#: What describes the operation as a layer, and is no argument of its function.
_NOT_ARGUMENTS = ("name", "trainable", "function", "autocast")
#: Keras's and TensorFlow's other names for the parameters below.
_SYNONYMS = {
    **dict.fromkeys(("x1", "xs", "a", "t", "input", "input_tensor", "tensor", "values"), "x"),
    **dict.fromkeys(("features", "logits"), "x"),
    **dict.fromkeys(("x2", "b"), "y"),
    **dict.fromkeys(("x_min", "clip_value_min"), "lowest"),
    **dict.fromkeys(("x_max", "clip_value_max"), "highest"),
    **dict.fromkeys(("slice_spec", "key"), "index"),
    "negative_slope": "alpha",
    "newshape": "shape",
    "axes": "perm",
}


def operation(b: Builder, call: LayerCall) -> KerasTensor:
    function = call.config.get("function", call.spec.kind)
    name = function.rsplit(".", 1)[-1].lower().replace("_", "").removeprefix("reduce")
    if name not in _FUNCTIONS:
        raise UnsupportedError(f"the function '{function}' is not supported")
    compute, args = _FUNCTIONS[name], list(call.args)
    if name in ("concat", "concatenate") and call.spec.version.major == 2:
        args = [args]  # Keras 2 lists the parts of the first argument one by one
    # The dtype among the settings is a layer's policy, except where it is what the function makes.
    settings = {k: v for k, v in call.config.items() if k != "dtype" or name == "cast"}
    parameters = inspect.signature(compute).parameters
    keywords = {}
    for key, value in (settings | call.kwargs).items():
        if key in _NOT_ARGUMENTS or value is None:
            continue
        if _SYNONYMS.get(key, key) not in parameters:
            raise UnsupportedError(f"the argument '{key}' is not supported")
        keywords[_SYNONYMS.get(key, key)] = value
    return compute(b, *args, **keywords)


def _operand(operand: Operand) -> Any:
    if isinstance(operand, KerasTensor):
        return operand.name
    if isinstance(operand, str | dict) or tensors_in(operand):
        raise UnsupportedError("its operands must be tensors or numbers")
    return np.asarray(operand, np.float32)


def _rank(*operands: Operand) -> int:
    return max(o.rank if isinstance(o, KerasTensor) else np.ndim(o) for o in operands)


def _binary(operator: str, b: Builder, x: Operand, y: Operand) -> KerasTensor:
    return KerasTensor(b.op(operator, _operand(x), _operand(y)), _rank(x, y))


def _compared(operator: str, b: Builder, x: Operand, y: Operand) -> KerasTensor:
    return KerasTensor(b.to_float(_binary(operator, b, x, y).name), _rank(x, y))


def _not_equal(b: Builder, x: Operand, y: Operand) -> KerasTensor:
    return KerasTensor(b.differs(_operand(x), _operand(y)), _rank(x, y))


def _unary(operator: str, b: Builder, x: KerasTensor) -> KerasTensor:
    return KerasTensor(b.op(operator, x.name), x.rank)


def _activation(name: str, b: Builder, x: KerasTensor) -> KerasTensor:
    return KerasTensor(activate(b, x.name, name, Version(3)), x.rank)


def _relu(
    b: Builder,
    x: KerasTensor,
    alpha: float = 0.0,
    max_value: float | None = None,
    threshold: float = 0.0,
) -> KerasTensor:
    return KerasTensor(rectify(b, x.name, alpha, max_value, threshold), x.rank)


def _sloped(operator: str, default: float) -> Callable[..., KerasTensor]:
    def compute(b: Builder, x: KerasTensor, alpha: float = default) -> KerasTensor:
        return KerasTensor(b.op(operator, x.name, alpha=float(alpha)), x.rank)

    return compute


def _gelu(b: Builder, x: KerasTensor, approximate: bool = False) -> KerasTensor:
    if not approximate:
        return _activation("gelu", b, x)
    factor = b.op("Add", b.op("Mul", b.op("Mul", x.name, x.name), 0.044715), 1.0)
    inner = b.op("Mul", b.op("Mul", x.name, factor), math.sqrt(2 / math.pi))
    share = b.op("Mul", b.op("Add", b.op("Tanh", inner), 1.0), 0.5)
    return KerasTensor(b.op("Mul", x.name, share), x.rank)


def _softmax(operator: str, b: Builder, x: KerasTensor, axis: int = -1) -> KerasTensor:
    return KerasTensor(b.op(operator, x.name, axis=int(axis)), x.rank)


def _clip(b: Builder, x: KerasTensor, lowest: Operand, highest: Operand) -> KerasTensor:
    return _binary("Max", b, _binary("Min", b, x, highest), lowest)


def _listed(axis: int | list[int]) -> list[int]:
    return axis if isinstance(axis, list) else [axis]


def _reduced(
    how: str,
    b: Builder,
    x: KerasTensor,
    axis: int | list[int] | None = None,
    keepdims: bool = False,
    initial: float | None = None,
) -> KerasTensor:
    if axis is None or any(each % x.rank == 0 for each in _listed(axis)):
        raise UnsupportedError("it reduces along the batch axis")
    axes = _listed(axis)
    y = KerasTensor(b.reduce(how, x.name, axes, keepdims), x.rank - len(axes) * (not keepdims))
    return y if initial is None else _binary(how, b, y, initial)


def _truth(
    how: str, b: Builder, x: KerasTensor, axis: Any = None, keepdims: bool = False
) -> KerasTensor:
    return _reduced(how, b, _not_equal(b, x, 0.0), axis, keepdims)


def _logical(operator: str, b: Builder, x: Operand, y: Operand) -> KerasTensor:
    return _binary(operator, b, _not_equal(b, x, 0.0), _not_equal(b, y, 0.0))


def _cast(b: Builder, x: KerasTensor, dtype: str) -> KerasTensor:
    if dtype not in ("bool", "float32"):
        raise UnsupportedError(f"a cast to {dtype} is not supported")
    return _not_equal(b, x, 0.0) if dtype == "bool" else replace(x, mask=None)


def _filled(value: float, b: Builder, x: KerasTensor, dtype: Any = None) -> KerasTensor:
    """Zero and one are the same in every dtype."""
    return KerasTensor(b.op("Mul", b.ones_like(x.name), value), x.rank)


def _expanded(b: Builder, x: KerasTensor, axis: int | list[int]) -> KerasTensor:
    return KerasTensor(b.unsqueeze(x.name, *_listed(axis)), x.rank + len(_listed(axis)))


def _squeezed(b: Builder, x: KerasTensor, axis: int | list[int] | None = None) -> KerasTensor:
    if axis is None:
        raise UnsupportedError("without an axis, its result depends on the size of the batch")
    axes = _listed(axis)
    return KerasTensor(b.op("Squeeze", x.name, b.integers(axes)), x.rank - len(axes))


def _reshaped(b: Builder, x: KerasTensor, shape: list[int]) -> KerasTensor:
    if tensors_in(shape):
        raise UnsupportedError("a computed shape is not supported")
    return KerasTensor(b.op("Reshape", x.name, b.integers(shape)), len(shape))


def _transposed(
    b: Builder, x: KerasTensor, perm: list[int] | None = None, conjugate: bool = False
) -> KerasTensor:
    """A real number is its own conjugate."""
    order = [axis % x.rank for axis in perm or range(x.rank)[::-1]]
    return KerasTensor(b.op("Transpose", x.name, perm=order), x.rank)


def _joined(b: Builder, x: list[KerasTensor], axis: int = 0) -> KerasTensor:
    if axis % x[0].rank == 0:
        raise UnsupportedError("it joins along the batch axis")
    return KerasTensor(b.op("Concat", *map(_operand, x), axis=axis), x[0].rank)


def _indexed(b: Builder, x: KerasTensor, index: Any) -> KerasTensor:
    entries = index if isinstance(index, list) else [index]
    name, rank, axis = x.name, x.rank, 0
    for place, entry in enumerate(entries):
        described = entry if isinstance(entry, dict) else {}
        bounds = described.get("config", described)
        if entry is None:
            name, rank, axis = b.unsqueeze(name, axis), rank + 1, axis + 1
        elif described.get("class_name") == "__ellipsis__":
            axis = rank - sum(later is not None for later in entries[place + 1 :])
        elif "stop" in bounds and not any(map(tensors_in, bounds.values())):
            start, stop, step = bounds["start"], bounds["stop"], bounds["step"] or 1
            if (start, stop, step) != (None, None, 1):
                name = b.slice(name, _off_batch(axis), start, stop, step)
            axis += 1
        elif isinstance(entry, int):
            name, rank = b.pick(name, _off_batch(axis), entry), rank - 1
        else:
            raise UnsupportedError("only numbers and slices are supported as indices")
    return KerasTensor(name, rank)


def _off_batch(axis: int) -> int:
    if axis == 0:
        raise UnsupportedError("it picks rows of the batch")
    return axis


#: By Keras 3's class name or TensorFlow's function name, in lower case without underscores.
_FUNCTIONS: dict[str, Callable[..., KerasTensor]] = {
    "add": partial(_binary, "Add"),
    "subtract": partial(_binary, "Sub"),
    "multiply": partial(_binary, "Mul"),
    **dict.fromkeys(("divide", "truediv", "truedivide"), partial(_binary, "Div")),
    "maximum": partial(_binary, "Max"),
    "minimum": partial(_binary, "Min"),
    **{name.lower(): partial(_compared, name) for name in ("Equal", "Greater", "Less")},
    "notequal": _not_equal,
    "logicalor": partial(_logical, "Max"),
    "logicaland": partial(_logical, "Min"),
    **{name.lower(): partial(_unary, name) for name in ("Exp", "Log", "Sqrt", "Abs")},
    "absolute": partial(_unary, "Abs"),
    "negative": partial(_unary, "Neg"),
    "square": lambda b, x: _binary("Mul", b, x, x),
    **{
        name: partial(_activation, name)
        for name in ("tanh", "sigmoid", "relu6", "selu", "silu", "softplus", "softsign")
    },
    "relu": _relu,
    "leakyrelu": _sloped("LeakyRelu", 0.2),
    "elu": _sloped("Elu", 1.0),
    "gelu": _gelu,
    "softmax": partial(_softmax, "Softmax"),
    "logsoftmax": partial(_softmax, "LogSoftmax"),
    **dict.fromkeys(("clip", "clipbyvalue"), _clip),
    **{how.lower(): partial(_reduced, how) for how in ("Sum", "Mean", "Max", "Min")},
    "any": partial(_truth, "Max"),
    "all": partial(_truth, "Min"),
    "cast": _cast,
    "converttotensor": lambda b, x: KerasTensor(x.name, x.rank),
    "oneslike": partial(_filled, 1.0),
    "zeroslike": partial(_filled, 0.0),
    "expanddims": _expanded,
    "squeeze": _squeezed,
    "reshape": _reshaped,
    "transpose": _transposed,
    **dict.fromkeys(("concat", "concatenate"), _joined),
    "getitem": _indexed,
}
