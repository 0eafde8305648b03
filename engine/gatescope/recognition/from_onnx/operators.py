"""What ONNX's operators mean. Older opsets have attributes where newer ones have inputs."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from gatescope.formats.onnx.operators import ACTIVATIONS
from gatescope.graph.structure import Operator
from gatescope.layers import Activation, Array
from gatescope.recognition import meanings
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.listing import Meaning, Values
from gatescope.recognition.meanings import (
    Formula,
    Operand,
    elementwise,
    integers,
    items,
    of_known,
    reshaped,
    shape_of,
)
from gatescope.recognition.wires import UntraceableError, Value, Wires

Attributes = Mapping[str, Any]


def meaning_of(operator: Operator) -> Meaning | None:
    name, given = "" if operator.source.domain else operator.name, vars(operator.options)
    if name == "Split":
        return lambda c, operands: _split(c, given, len(operator.outputs), *operands)
    if name in _WITH_ATTRIBUTES:
        return lambda circuit, operands: [_WITH_ATTRIBUTES[name](circuit, given, *operands)]
    formula = _activation(name, given) if name in _ACTIVATIONS else _PLAIN.get(name)
    return formula and (lambda circuit, operands: [formula(circuit, *operands)])


def _activation(operator: str, given: Attributes) -> Formula:
    function, defaults = ACTIVATIONS[operator]
    values = (
        given.get(name, value) for name, value in zip(("alpha", "beta"), defaults, strict=False)
    )
    return meanings.activation(Activation(function, *values))


def _listed(circuit: Circuit, given: Attributes, name: str, operand: Operand) -> list[int] | None:
    return given.get(name) if operand is None else integers(circuit, operand)


def _gemm(circuit: Circuit, given: Attributes, x: Value, w: Value, bias: Operand = None) -> Value:
    def scaled(value: Value, factor: float) -> Value:
        return value if factor == 1 else circuit.apply("multiply", value, factor)

    x = circuit.move(np.transpose, x) if given.get("transA") else x
    w = w if given.get("transB") else circuit.move(np.transpose, w)
    product = scaled(circuit.product(x, w), given.get("alpha", 1))
    if bias is None:
        return product
    return circuit.apply("add", product, scaled(bias, given.get("beta", 1)))


def _clip(
    circuit: Circuit, given: Attributes, x: Value, low: Operand = None, high: Operand = None
) -> Value:
    for kind, operand, name in (("maximum", low, "min"), ("minimum", high, "max")):
        if (bound := given.get(name) if operand is None else operand) is not None:
            x = circuit.apply(kind, x, bound)
    return x


def _layer_norm(
    circuit: Circuit, given: Attributes, x: Value, gain: Value, bias: Operand = None
) -> Value:
    rank = len(shape_of(x))
    axes = range(given.get("axis", -1) % rank, rank)
    normal = meanings.normalized(circuit, x, axes, given.get("epsilon", 1e-5))
    scaled = circuit.apply("multiply", normal, gain)
    return scaled if bias is None else circuit.apply("add", scaled, bias)


def _reduction(reduce: Callable[[Circuit, Value, list[int], bool], Value]) -> Formula:
    def formula(circuit: Circuit, given: Attributes, x: Value, axes: Operand = None) -> Value:
        named = _listed(circuit, given, "axes", axes)
        if not named:
            raise UntraceableError
        return reduce(circuit, x, named, bool(given.get("keepdims", 1)))

    return formula


def _reshape(circuit: Circuit, given: Attributes, x: Value, shape: Value) -> Value:
    sizes = enumerate(integers(circuit, shape))
    return reshaped(
        circuit, x, [s if s or given.get("allowzero") else shape_of(x)[k] for k, s in sizes]
    )


def _squeeze(circuit: Circuit, given: Attributes, x: Value, axes: Operand = None) -> Value:
    named = _listed(circuit, given, "axes", axes)
    return circuit.move(lambda ids: ids.squeeze(tuple(named) if named else None), x)


def _unsqueeze(circuit: Circuit, given: Attributes, x: Value, axes: Operand = None) -> Value:
    named = _listed(circuit, given, "axes", axes) or []
    return circuit.move(lambda ids: np.expand_dims(ids, named), x)


def _slice(circuit: Circuit, given: Attributes, x: Value, *bounds: Operand) -> Value:
    named = zip(("starts", "ends", "axes", "steps"), (*bounds, *[None] * 4), strict=False)
    starts, ends, axes, steps = (_listed(circuit, given, *pair) or [] for pair in named)
    index = [slice(None)] * len(shape_of(x))
    for k, (start, end) in enumerate(zip(starts, ends, strict=True)):
        index[axes[k] if axes else k] = slice(start, end, steps[k] if steps else 1)
    return circuit.move(lambda ids: ids[tuple(index)], x)


def _split(
    circuit: Circuit, given: Attributes, count: int, x: Operand, sizes: Operand = None
) -> Values:
    axis = given.get("axis", 0)
    length = shape_of(x)[axis]
    share = math.ceil(length / count)
    even = [min(share, length - k * share) for k in range(count)]
    return meanings.split(circuit, x, _listed(circuit, given, "split", sizes) or even, axis)


def _scatter_elements(
    circuit: Circuit, given: Attributes, x: Value, indices: Value, update: Value
) -> Value:
    if given.get("reduction", b"none") != b"none":
        raise UntraceableError
    index: list[Array] = list(np.indices(shape_of(indices), sparse=True))
    index[given.get("axis", 0)] = circuit.known(indices)
    return meanings.overwritten(circuit, x, tuple(index), update)


def _scatter(circuit: Circuit, given: Attributes, x: Value, indices: Value, update: Value) -> Value:
    if given.get("reduction", b"none") != b"none":
        raise UntraceableError
    index = tuple(np.moveaxis(circuit.known(indices), -1, 0))
    return meanings.overwritten(circuit, x, index, update)


def _filled(circuit: Circuit, given: Attributes, shape: Value) -> Value:
    one = numpy_helper.to_array(given["value"]).reshape(()) if "value" in given else np.zeros(())
    value = circuit.wires(one) if one.dtype.kind == "f" else one
    return meanings.broadcast(circuit, value, integers(circuit, shape))


def _cast(circuit: Circuit, given: Attributes, x: Value) -> Value:
    dtype = helper.tensor_dtype_to_np_dtype(given["to"])
    if isinstance(x, Wires) and dtype == np.float32:
        return circuit.apply("copy", x)
    return meanings.converted(circuit, x, dtype, is_same=False)


def _constant(circuit: Circuit, given: Attributes) -> Value:
    (value,) = given.values()
    numbers = np.asarray(value)
    return circuit.wires(numbers) if numbers.dtype.kind == "f" else numbers.astype(np.int64)


def _reverse(circuit: Circuit, given: Attributes, x: Value, lengths: Value) -> Value:
    axis = given.get("time_axis", 0)
    if set(integers(circuit, lengths)) != {shape_of(x)[axis]}:
        raise UntraceableError
    return circuit.move(lambda ids: np.flip(ids, axis), x)


def _insert(circuit: Circuit, tensors: Value, item: Value, position: Operand = None) -> Value:
    changed = list(items(tensors))
    changed.insert(len(changed) if position is None else integers(circuit, position)[0], item)
    return tuple(changed)


def _to_sequence(circuit: Circuit, given: Attributes, x: Value, sizes: Operand = None) -> Value:
    axis = given.get("axis", 0)
    if sizes is None and not given.get("keepdims", 1):
        return meanings.unstacked(circuit, x, axis)
    length, shares = shape_of(x)[axis], [1] if sizes is None else integers(circuit, sizes)
    if sizes is None or not shape_of(sizes):
        shares = [min(shares[0], length - start) for start in range(0, length, shares[0])]
    return tuple(meanings.split(circuit, x, shares, axis))


def _from_sequence(circuit: Circuit, given: Attributes, tensors: Value) -> Value:
    join = meanings.stacked if given.get("new_axis") else meanings.joined
    return join(circuit, items(tensors), given["axis"])


#: The activations whose parameters default alike as nodes and inside recurrent operators.
_ACTIVATIONS = frozenset(ACTIVATIONS) - {"Affine", "ScaledTanh", "ThresholdedRelu"}

_PLAIN: dict[str, Formula] = {
    "Identity": meanings.unchanged,
    "Add": elementwise("add"),
    "Sum": meanings.total,
    "Sub": elementwise("subtract"),
    "Mul": elementwise("multiply"),
    "Div": meanings.divide,
    "Neg": meanings.negate,
    "Min": elementwise("minimum"),
    "Max": elementwise("maximum"),
    "Abs": elementwise("abs"),
    "Exp": elementwise("exp"),
    "Log": elementwise("log"),
    "Sqrt": elementwise("sqrt"),
    "Reciprocal": elementwise("reciprocal"),
    "Pow": meanings.power,
    "Where": meanings.select,
    "MatMul": meanings.matrix_product,
    "Expand": lambda c, x, shape: meanings.broadcast(c, x, integers(c, shape)),
    "Tile": meanings.tiled,
    "Range": meanings.counted,
    "Size": lambda c, x: np.asarray(math.prod(shape_of(x))),
    "Less": of_known(np.less),
    "LessOrEqual": of_known(np.less_equal),
    "Greater": of_known(np.greater),
    "GreaterOrEqual": of_known(np.greater_equal),
    "Equal": of_known(np.equal),
    "And": of_known(np.logical_and),
    "Not": lambda c, x: (
        np.asarray(~x) if isinstance(x, np.ndarray) else c.apply("subtract", 1.0, x)
    ),
    "SequenceEmpty": lambda c: (),
    "SequenceConstruct": lambda c, *tensors: tensors,
    "SequenceInsert": _insert,
    "SequenceAt": meanings.item_at,
    "SequenceLength": lambda c, tensors: np.asarray(len(items(tensors))),
}

_WITH_ATTRIBUTES: dict[str, Formula] = {
    "Gemm": _gemm,
    "Clip": _clip,
    "LayerNormalization": _layer_norm,
    "ReduceMean": _reduction(Circuit.mean),
    "ReduceSum": _reduction(meanings.summed),
    "Reshape": _reshape,
    "Flatten": lambda c, a, x: reshaped(c, x, (math.prod(shape_of(x)[: a.get("axis", 1)]), -1)),
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda c, a, x: c.move(lambda ids: ids.transpose(a.get("perm")), x),
    "Concat": lambda c, a, *parts: meanings.joined(c, parts, a["axis"]),
    "Slice": _slice,
    "Gather": lambda c, a, x, indices: meanings.taken(c, x, c.known(indices), a.get("axis", 0)),
    "ScatterElements": _scatter_elements,
    "ReverseSequence": _reverse,
    "ScatterND": _scatter,
    "Shape": lambda c, a, x: np.asarray(shape_of(x)[a.get("start") : a.get("end")], np.int64),
    "ConstantOfShape": _filled,
    "Constant": _constant,
    "Cast": _cast,
    "SplitToSequence": _to_sequence,
    "ConcatFromSequence": _from_sequence,
}
