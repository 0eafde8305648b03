"""Functions applied to tensors in a Functional model, as in `x + y` or `x[:, -1]`.

Some releases of Keras 3 also spell out their masks with them.
"""

from typing import Any

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.builder import Builder, KerasTensor, LayerCall

#: By Keras 3's class name or TensorFlow's function name, in lower case without underscores.
BINARY = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "maximum": "Max",
    "minimum": "Min",
    **dict.fromkeys(("divide", "truediv", "truedivide"), "Div"),
    "logicalor": "Max",
    "logicaland": "Min",
}
UNARY = {"tanh": "Tanh", "sigmoid": "Sigmoid", "relu": "Relu", "exp": "Exp", "abs": "Abs"}
REDUCTIONS = {"sum": "Sum", "mean": "Mean", "max": "Max", "min": "Min", "any": "Max", "all": "Min"}


def operation(b: Builder, call: LayerCall) -> KerasTensor:
    function = call.config.get("function", call.spec.kind)
    name = function.rsplit(".", 1)[-1].lower().replace("_", "").removeprefix("reduce")
    if name in BINARY or name == "notequal":
        return _binary(b, name, [*call.args, *filter(_is_operand, call.kwargs.values())])
    x, settings = call.x, call.config | call.kwargs
    if name in UNARY:
        return KerasTensor(b.op(UNARY[name], x.name), x.rank)
    if name in REDUCTIONS and settings.get("axis") is not None:
        axes = settings["axis"] if isinstance(settings["axis"], list) else [settings["axis"]]
        keep = bool(settings.get("keepdims"))
        return KerasTensor(
            b.reduce(REDUCTIONS[name], x.name, axes, keep), x.rank - len(axes) * (not keep)
        )
    if name == "expanddims":
        return KerasTensor(b.unsqueeze(x.name, settings["axis"]), x.rank + 1)
    if name in ("oneslike", "zeroslike"):
        return KerasTensor(b.op("Mul", b.ones_like(x.name), float(name == "oneslike")), x.rank)
    if name in ("concatenate", "concat"):
        joined = (value.name for value in call.inputs)
        return KerasTensor(b.op("Concat", *joined, axis=settings["axis"]), x.rank)
    if name == "getitem":
        return _indexed(b, x, settings["slice_spec"] if "slice_spec" in settings else call.args[1])
    raise UnsupportedError(f"the function '{function}' is not supported")


def _is_operand(argument: Any) -> bool:
    return isinstance(argument, KerasTensor | int | float)


def _binary(b: Builder, name: str, operands: list[Any]) -> KerasTensor:
    if len(operands) != 2 or not all(map(_is_operand, operands)):
        raise UnsupportedError("its operands must be tensors or numbers")
    left, right = (o.name if isinstance(o, KerasTensor) else o for o in operands)
    y = b.differs(left, right) if name == "notequal" else b.op(BINARY[name], left, right)
    return KerasTensor(y, max(o.rank for o in operands if isinstance(o, KerasTensor)))


def _indexed(b: Builder, x: KerasTensor, index: Any) -> KerasTensor:
    name, rank, axis = x.name, x.rank, 0
    for entry in index if isinstance(index, list) else [index]:
        bounds = entry.get("config", entry) if isinstance(entry, dict) else {}
        if isinstance(entry, int):
            name, rank = b.pick(name, axis, entry), rank - 1
        elif "stop" in bounds and not any(
            isinstance(bound, KerasTensor) for bound in bounds.values()
        ):
            name = b.slice(name, axis, bounds["start"], bounds["stop"], bounds["step"] or 1)
            axis += 1
        else:
            raise UnsupportedError("only numbers and slices are supported as indices")
    return KerasTensor(name, rank)
