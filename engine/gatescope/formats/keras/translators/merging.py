"""Layers that join several tensors."""

from functools import partial, reduce
from string import ascii_lowercase

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.builder import Builder, KerasTensor, LayerCall, Translator
from gatescope.formats.keras.translators.pointwise import unit_length

OPERATORS = {
    "Add": "Add",
    "Subtract": "Sub",
    "Multiply": "Mul",
    "Average": "Add",
    "Maximum": "Max",
    "Minimum": "Min",
}


def _masks(call: LayerCall) -> list[str]:
    kept = call.spec.version.merged_mask != "none"
    return [mask for mask in call.masks if mask and kept]


def _joined_mask(b: Builder, call: LayerCall) -> str | None:
    masks = _masks(call)
    if call.spec.version.merged_mask == "all":
        return b.op("Min", *masks) if masks else None
    return b.op("Max", *masks) if len(masks) == len(call.inputs) else None


def _elementwise(b: Builder, call: LayerCall) -> KerasTensor:
    kind, rank = call.spec.kind, max(value.rank for value in call.inputs)
    operands = []
    for value in call.inputs:
        missing = range(1, 1 + rank - value.rank)  # Keras adds axes after the batch
        operands.append(KerasTensor(b.unsqueeze(value.name, *missing), rank) if missing else value)
    mask = _joined_mask(b, call)
    skips_masked = call.spec.version.merged_mask == "any"
    if skips_masked and kind == "Multiply":
        factors = (_where_real(b, value.name, value.mask, 1.0) for value in operands)
        y = _where_real(b, reduce(partial(b.op, "Mul"), factors), mask, 0.0)
    elif skips_masked and kind in ("Maximum", "Minimum"):
        y = reduce(partial(_extreme_of_real, b, OPERATORS[kind]), operands).name
    else:
        y = reduce(partial(b.op, OPERATORS[kind]), (value.name for value in operands))
    return KerasTensor(b.op("Div", y, len(operands)) if kind == "Average" else y, rank, mask)


def _extreme_of_real(b: Builder, operator: str, x: KerasTensor, y: KerasTensor) -> KerasTensor:
    """At a masked step, an operand takes the other's value."""
    right = _where_real(b, y.name, y.mask, x.name)
    left = _where_real(b, x.name, x.mask, right)
    mask = b.op("Max", x.mask, y.mask) if x.mask and y.mask else None
    return KerasTensor(b.op(operator, left, right), x.rank, mask)


def _where_real(b: Builder, x: str, mask: str | None, otherwise: str | float) -> str:
    if mask is None:
        return x
    return b.op("Where", b.op("Greater", b.unsqueeze(mask, -1), 0.0), x, otherwise)


def _concatenate(b: Builder, call: LayerCall) -> KerasTensor:
    inputs, rank = call.inputs, call.x.rank
    axis = call.config["axis"] % rank
    y = b.op("Concat", *(value.name for value in inputs), axis=axis)
    if axis == rank - 1 or not _masks(call):
        return KerasTensor(y, rank, _joined_mask(b, call))
    masks = [value.mask or b.ones_like(b.pick(value.name, -1, 0)) for value in inputs]
    return KerasTensor(y, rank, b.op("Concat", *masks, axis=axis))


def _dot(b: Builder, call: LayerCall) -> KerasTensor:
    """Contracts one axis of each input, row by row."""
    axes = np.broadcast_to(call.config["axes"], 2).tolist()
    letters = iter(ascii_lowercase[2:])
    terms, operands = [], []
    for value, axis in zip(call.inputs, axes, strict=True):
        if not (axis := axis % value.rank):
            raise UnsupportedError("it contracts the batch axis")
        terms.append(
            "a" + "".join("b" if k == axis else next(letters) for k in range(1, value.rank))
        )
        normalize = call.config.get("normalize")
        operands.append(unit_length(b, value.name, [axis]) if normalize else value.name)
    result = (terms[0] + terms[1][1:]).replace("b", "")
    y = b.op("Einsum", *operands, equation=f"{','.join(terms)}->{result}")
    return KerasTensor(y, len(result)) if len(result) > 1 else KerasTensor(b.unsqueeze(y, 1), 2)


TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys(OPERATORS, _elementwise),
    "Concatenate": _concatenate,
    "Dot": _dot,
}
