"""What TFLite's operators mean."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gatescope.graph.structure import DTYPES, Graph, Operator
from gatescope.layers import Activation, Function, Tensor
from gatescope.layers.activation import RELU, RELU1, RELU6, SIGMOID, TANH
from gatescope.recognition import meanings
from gatescope.recognition.activations import peel_affine
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.from_tflite.idioms import IDIOMS, is_wide_product, pointwise
from gatescope.recognition.listing import Meaning, Values
from gatescope.recognition.meanings import (
    Formula,
    activation,
    elementwise,
    integers,
    items,
    of_known,
    reshaped,
    shape_of,
)
from gatescope.recognition.polynomial import is_about
from gatescope.recognition.wires import UntraceableError, Value, Wires

_FUSED = {1: RELU, 2: RELU1, 3: RELU6, 4: TANH}
MAX_LIST_LENGTH = 2**20


def meaning_of(operator: Operator, subgraph: Graph) -> Meaning | None:
    if not operator.outputs:
        return None
    if operator.name in _SPLITTING:
        return lambda circuit, operands: _SPLITTING[operator.name](circuit, operator, *operands)
    formula = _formula(operator, subgraph)
    if formula is None:
        return None

    def meaning(circuit: Circuit, operands: Values) -> Values:
        result = formula(circuit, *operands)
        fused = operator.option("fusedActivationFunction")
        return [circuit.activate(_FUSED[fused], result) if fused else result]

    return meaning


def _formula(operator: Operator, subgraph: Graph) -> Formula | None:
    if operator.name == "CAST":
        return lambda circuit, x: _cast(circuit, operator, subgraph, x)
    if operator.name == "MINIMUM" and any(subgraph.operands[t].format for t in operator.outputs):
        return _integer_minimum
    if operator.name == "CONV_2D" and is_wide_product(subgraph, operator):
        return pointwise
    if with_options := _WITH_OPTIONS.get(operator.name):
        return lambda circuit, *operands: with_options(circuit, operator, *operands)
    return _PLAIN.get(operator.label)


def _cast(circuit: Circuit, operator: Operator, subgraph: Graph, x: Value) -> Value:
    before, after = (subgraph.operands[t[0]].type for t in (operator.inputs, operator.outputs))
    return meanings.converted(circuit, x, DTYPES[after], before == after)


def _integer_minimum(circuit: Circuit, x: Value, bound: Value) -> Value:
    """The converter cuts a hard sigmoid's bound of 1 down to the range that calibration saw."""
    if isinstance(x, Wires) and isinstance(bound, Wires) and bound.is_constant and bound.size == 1:
        is_centred = is_about(peel_affine(circuit, x.ids.reshape(1, -1))[1], 0.5)
        if is_centred and 0.5 < circuit.known(bound).item() < 1:
            return circuit.apply("minimum", x, 1.0)
    return circuit.apply("minimum", x, bound)


def _dequantize(circuit: Circuit, x: Value) -> Value:
    if not (isinstance(x, Wires) and x.is_constant):
        return circuit.apply("copy", x)
    # Float16 weights stay as they are stored. Integer ones are just a way to store floats here.
    is_coded = circuit.constants.stored(x.ids.reshape(1, -1)[:, :1]).quantization is not None
    return circuit.constants.add(Tensor(circuit.known(x))) if is_coded else x


def _fully_connected(
    circuit: Circuit, operator: Operator, x: Value, weights: Value, bias: Value | None = None
) -> Value:
    if operator.option("weightsFormat"):
        raise UntraceableError
    rows = x if operator.option("keepNumDims") else reshaped(circuit, x, (-1, shape_of(weights)[1]))
    product = circuit.product(rows, weights)
    return product if bias is None else circuit.apply("add", product, bias)


def _batch_matmul(circuit: Circuit, operator: Operator, x: Value, matrix: Value) -> Value:
    x, matrix = (
        circuit.move(lambda ids: ids.swapaxes(-1, -2), value) if operator.option(flag) else value
        for value, flag in ((x, "adjX"), (matrix, "adjY"))
    )
    return meanings.matrix_product(circuit, x, matrix)


def _reshape(circuit: Circuit, operator: Operator, x: Value, shape: Value | None = None) -> Value:
    if shape is None:
        return reshaped(circuit, x, [int(size) for size in operator.option("newShape", ())])
    return reshaped(circuit, x, integers(circuit, shape))


def _squeeze(circuit: Circuit, operator: Operator, x: Value) -> Value:
    axes = operator.option("squeezeDims", None)
    named = tuple(int(axis) for axis in axes) if axes is not None and len(axes) else None
    return circuit.move(lambda ids: ids.squeeze(named), x)


def _gather(circuit: Circuit, operator: Operator, x: Value, indices: Value) -> Value:
    if operator.option("batchDims"):
        raise UntraceableError
    return meanings.taken(circuit, x, circuit.known(indices), operator.option("axis"))


def _slice(circuit: Circuit, x: Value, begin: Value, size: Value) -> Value:
    spans = zip(integers(circuit, begin), integers(circuit, size), strict=True)
    index = tuple(slice(start, None if count < 0 else start + count) for start, count in spans)
    return circuit.move(lambda ids: ids[index], x)


def _strided_slice(circuit: Circuit, operator: Operator, x: Value, *bounds: Value) -> Value:
    if operator.option("offset"):
        raise UntraceableError

    def entry(position: int, begin: int, end: int, stride: int) -> Any:
        def has(mask: str) -> bool:
            return bool(operator.option(mask) >> position & 1)

        if has("ellipsisMask") or has("newAxisMask"):
            return ... if has("ellipsisMask") else None
        if has("shrinkAxisMask"):
            return 0 if has("beginMask") else begin
        return slice(None if has("beginMask") else begin, None if has("endMask") else end, stride)

    spans = zip(*(integers(circuit, bound) for bound in bounds), strict=True)
    index = tuple(entry(position, *span) for position, span in enumerate(spans))
    return circuit.move(lambda ids: ids[index], x)


def _update_slice(circuit: Circuit, x: Value, update: Value, start: Value) -> Value:
    spans = zip(integers(circuit, start), shape_of(update), strict=True)
    index = tuple(slice(first, first + size) for first, size in spans)
    return meanings.overwritten(circuit, x, index, update)


def _select_rows(circuit: Circuit, condition: Value, x: Value, y: Value) -> Value:
    if len(shape := shape_of(condition)) == 1:
        condition = reshaped(circuit, condition, shape + (1,) * (len(shape_of(x)) - 1))
    return meanings.select(circuit, condition, x, y)


def _split(circuit: Circuit, operator: Operator, axis: Value, x: Value) -> Values:
    (along,), count = integers(circuit, axis), len(operator.outputs)
    return meanings.split(circuit, x, [shape_of(x)[along] // count] * count, along)


def _split_v(circuit: Circuit, operator: Operator, x: Value, sizes: Value, axis: Value) -> Values:
    (along,), given = integers(circuit, axis), integers(circuit, sizes)
    rest = shape_of(x)[along] - sum(size for size in given if size > 0)
    return meanings.split(circuit, x, [rest if size < 0 else size for size in given], along)


def _reserve(circuit: Circuit, shape: Value, length: Value) -> Value:
    (count,) = integers(circuit, length)
    if count > MAX_LIST_LENGTH:
        raise UntraceableError
    return (None,) * count


def _set_item(circuit: Circuit, tensors: Value, index: Value, item: Value) -> Value:
    changed = list(items(tensors))
    changed[integers(circuit, index)[0]] = item
    return tuple(changed)


def _zeros_like(circuit: Circuit, x: Value) -> Value:
    return np.zeros_like(x) if isinstance(x, np.ndarray) else circuit.wires(np.zeros(shape_of(x)))


_LISTS: dict[str, Formula] = {
    "TensorListReserve": _reserve,
    "TensorListFromTensor": lambda c, x, shape: meanings.unstacked(c, x),
    "TensorListGetItem": lambda c, tensors, index, *_: meanings.item_at(c, tensors, index),
    "TensorListSetItem": _set_item,
    "TensorListStack": lambda c, tensors, *_: meanings.stacked(c, items(tensors)),
    "TensorListLength": lambda c, tensors: np.asarray(len(items(tensors))),
}

_PLAIN: dict[str, Formula] = {
    "ADD": elementwise("add"),
    "ADD_N": meanings.total,
    "SUB": elementwise("subtract"),
    "MUL": elementwise("multiply"),
    "DIV": meanings.divide,
    "NEG": meanings.negate,
    "MINIMUM": elementwise("minimum"),
    "MAXIMUM": elementwise("maximum"),
    "ABS": elementwise("abs"),
    "EXP": elementwise("exp"),
    "LOG": elementwise("log"),
    "SQRT": elementwise("sqrt"),
    "RSQRT": meanings.inverse_root,
    "SQUARE": meanings.square,
    "POW": meanings.power,
    "SQUARED_DIFFERENCE": lambda c, x, y: meanings.square(c, c.apply("subtract", x, y)),
    "QUANTIZE": elementwise("copy"),
    "DEQUANTIZE": _dequantize,
    "SELECT": _select_rows,
    "SELECT_V2": meanings.select,
    "LOGISTIC": activation(SIGMOID),
    "TANH": activation(TANH),
    "RELU": activation(RELU),
    "RELU6": activation(RELU6),
    "RELU_N1_TO_1": activation(RELU1),
    "RELU_0_TO_1": activation(Activation(Function.CLAMP, 0.0, 1.0)),
    "ELU": activation(Activation(Function.ELU, 1.0)),
    "TRANSPOSE": lambda c, x, order: c.move(lambda ids: ids.transpose(integers(c, order)), x),
    "EXPAND_DIMS": lambda c, x, axis: c.move(lambda i: np.expand_dims(i, integers(c, axis)), x),
    "REVERSE_V2": lambda c, x, axes: c.move(lambda ids: np.flip(ids, (*integers(c, axes),)), x),
    "SLICE": _slice,
    "DYNAMIC_UPDATE_SLICE": _update_slice,
    "TILE": meanings.tiled,
    "BROADCAST_TO": lambda c, x, shape: meanings.broadcast(c, x, integers(c, shape)),
    "FILL": lambda c, shape, value: meanings.broadcast(c, value, integers(c, shape)),
    "ZEROS_LIKE": _zeros_like,
    "SHAPE": lambda c, x: np.asarray(shape_of(x), np.int32),
    "RANGE": meanings.counted,
    "LESS": of_known(np.less),
    "LESS_EQUAL": of_known(np.less_equal),
    "GREATER": of_known(np.greater),
    "GREATER_EQUAL": of_known(np.greater_equal),
    "EQUAL": of_known(np.equal),
    "NOT_EQUAL": of_known(np.not_equal),
    "LOGICAL_AND": of_known(np.logical_and),
    "LOGICAL_NOT": of_known(np.logical_not),
    "FLOOR_DIV": of_known(np.floor_divide),
    "FLOOR_MOD": of_known(np.mod),
    **_LISTS,
    **{f"Flex{name}": formula for name, formula in _LISTS.items()},
}

_WITH_OPTIONS: dict[str, Formula] = {
    **IDIOMS,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    "LEAKY_RELU": lambda c, o, x: c.activate(Activation(Function.LEAKY_RELU, o.option("alpha")), x),
    "MEAN": lambda c, o, x, axes: c.mean(x, integers(c, axes), o.option("keepDims")),
    "SUM": lambda c, o, x, axes: meanings.summed(c, x, integers(c, axes), o.option("keepDims")),
    "REDUCE_PROD": lambda c, o, x, axes: np.asarray(
        c.known(x).prod(tuple(integers(c, axes)), keepdims=bool(o.option("keepDims")))
    ),
    "RESHAPE": _reshape,
    "SQUEEZE": _squeeze,
    "GATHER": _gather,
    "STRIDED_SLICE": _strided_slice,
    "CONCATENATION": lambda c, o, *parts: meanings.joined(c, parts, o.option("axis")),
    "PACK": lambda c, o, *parts: meanings.stacked(c, parts, o.option("axis")),
}

_SPLITTING: dict[str, Callable[..., Values]] = {
    "SPLIT": _split,
    "SPLIT_V": _split_v,
    "UNPACK": lambda c, o, x: meanings.unstacked(c, x, o.option("axis")),
}
