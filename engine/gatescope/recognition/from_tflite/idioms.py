"""Groups of int16 operators that portable files write for one piece of maths.

For tracing, each group becomes one made-up operator, so that the cell reads as it does in float.
"""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from gatescope.graph.structure import Graph, Operator
from gatescope.layers import Activation, Array, Cell, Function, Tensor
from gatescope.layers.cell import GATE_FORMAT
from gatescope.recognition import meanings
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.listing import NORMALIZE, PRODUCT_PAIR
from gatescope.recognition.wires import Value

_HARD_ADD = "ADD, clipped to 0 and 1"
_RELU = 1  # as a fused activation
#: A layer norm's curve must be this close to 1 / sqrt(variance), at the variances that it meets.
_CURVE_TOLERANCE, _VARIANCES = 0.01, np.linspace(0.25, 2, 15)


class _OtherOperatorError(Exception):
    """The operators are not the group that they were read as."""


def is_wide_product(graph: Graph, operator: Operator) -> bool:
    """Whether the operator multiplies the last axis of int16 codes by a constant matrix."""
    if operator.name not in ("CONV_2D", "FULLY_CONNECTED") or len(operator.reads) != 3:
        return False
    x, weights, bias = (graph.operands[tensor] for tensor in operator.inputs)
    is_pointwise = all(size == 1 for size in weights.shape[1:-1])
    is_dense = operator.option("strideH", 1) == operator.option("strideW", 1) == 1
    is_stored = weights.tensor is not None and bias.tensor is not None
    return x.type == "INT16" and is_pointwise and is_dense and is_stored


def folded(graph: Graph) -> Graph:
    """Operators keep their positions. Those that only served a group are left empty."""
    operators = tuple(_folded(graph, operator) for operator in graph.operators)
    if operators == graph.operators:
        return graph
    plain = replace(graph, operators=operators)
    ends = [
        *graph.outputs,
        *(t for operator in operators if not operator.outputs for t in operator.reads),
    ]
    idle = set(graph.ancestors(ends)) - set(plain.ancestors(ends))
    kept = (replace(o, inputs=(), outputs=()) if k in idle else o for k, o in enumerate(operators))
    return replace(graph, operators=tuple(kept))


def _folded(graph: Graph, operator: Operator) -> Operator:
    is_wide = all(graph.operands[tensor].type == "INT16" for tensor in operator.outputs)
    for read in _READERS.get(operator.name, ()) if is_wide and len(operator.reads) == 2 else ():
        try:
            return read(graph, operator)
        except _OtherOperatorError:
            continue
    return operator


def _require(condition: object) -> None:
    if not condition:
        raise _OtherOperatorError


def _source(graph: Graph, tensor: int) -> int:
    """The tensor before any change of scale."""
    while (operator := graph.producer(tensor)) and operator.name == "QUANTIZE" and operator.reads:
        if graph.producers.get(operator.reads[0], -1) >= graph.producers[tensor]:
            break
        tensor = operator.reads[0]
    return tensor


def _maker(graph: Graph, tensor: int, name: str, operands: int = 2) -> Operator:
    operator = graph.producer(_source(graph, tensor))
    if operator is None or operator.name != name or len(operator.reads) != operands:
        raise _OtherOperatorError
    return operator


def _product_pair(graph: Graph, add: Operator) -> Operator:
    """W x + b, and a second product of x that holds the rounding error of W."""
    first, second = (graph.producer(tensor) for tensor in add.inputs)
    if (
        first is None
        or second is None
        or not all(is_wide_product(graph, o) for o in (first, second))
    ):
        raise _OtherOperatorError
    _require(first.inputs[0] == second.inputs[0])
    _require(not any(each.option("fusedActivationFunction") for each in (add, first, second)))
    return Operator(PRODUCT_PAIR, (*first.inputs, *second.inputs[1:]), add.outputs)


def _hard_add(graph: Graph, add: Operator) -> Operator:
    """The end of a hard sigmoid: a ReLU is its lower clip, and the limit of Q0.15 its upper."""
    _require(add.option("fusedActivationFunction") == _RELU and graph.constant(add.inputs[1]))
    _require(graph.operands[add.outputs[0]].format == GATE_FORMAT)
    return Operator(_HARD_ADD, add.inputs, add.outputs)


def _normalization(graph: Graph, last: Operator) -> Operator:
    """The two stages of `IntegerDraft.normalized`, in its terms. Any positive k cancels."""
    u, gain = last.inputs
    variance, curve = _curve(graph, gain)
    _require(np.abs(curve(_VARIANCES) * np.sqrt(_VARIANCES) - 1).max() < _CURVE_TOLERANCE)
    d, k = _maker(graph, u, "MUL").inputs
    epsilon = Cell.norm_epsilon  # a file leaves out one that its formats cannot tell from zero
    if (total := graph.producer(variance)) is not None and total.name == "ADD":
        variance, floor = _maker(graph, variance, "ADD").inputs
        scaled, root = _maker(graph, _squared(graph, floor), "MUL").inputs
        stored = graph.constant(root)
        if scaled != k or stored is None or stored.data.size != 1:
            raise _OtherOperatorError
        epsilon = float(stored.real.item()) ** 2
    _require(_squared(graph, _averaged(graph, variance)) == u)
    _require(_maker(graph, _averaged(graph, _curve(graph, k)[0]), "ABS", 1).inputs == (d,))
    x, mean = _maker(graph, d, "SUB").inputs
    _require(_source(graph, _averaged(graph, mean)) == _source(graph, x))
    return Operator(
        NORMALIZE, (_averaged(graph, mean),), last.outputs, SimpleNamespace(epsilon=epsilon)
    )


def _squared(graph: Graph, tensor: int) -> int:
    first, second = _maker(graph, tensor, "MUL").inputs
    _require(first == second)
    return first


def _averaged(graph: Graph, tensor: int) -> int:
    """What the tensor is the mean of, over the last axis."""
    x = _maker(graph, tensor, "MEAN").inputs[0]
    _require(graph.operands[tensor].shape == (*graph.operands[x].shape[:-1], 1))
    return x


def _curve(graph: Graph, tensor: int) -> tuple[int, Callable[[Array], Array]]:
    """The argument of a sum of hinges, and the function that they make."""
    adding = _maker(graph, tensor, "CONV_2D", 3)
    opening = _maker(graph, adding.inputs[0], "CONV_2D", 3)
    _require(is_wide_product(graph, adding) and is_wide_product(graph, opening))
    _require([o.option("fusedActivationFunction") for o in (opening, adding)] == [_RELU, 0])
    stored = (graph.constant(each) for o in (opening, adding) for each in o.inputs[1:])
    slopes, knots, signs, level = (each.real.ravel() for each in stored if each is not None)
    _require(slopes.shape == knots.shape == signs.shape and level.size == 1)
    return opening.inputs[0], lambda x: np.maximum(np.outer(x, slopes) + knots, 0) @ signs + level


_READERS: dict[str, tuple[Callable[[Graph, Operator], Operator], ...]] = {
    "ADD": (_product_pair, _hard_add),
    "MUL": (_normalization,),
}


def pointwise(circuit: Circuit, x: Value, weights: Value, bias: Value) -> Value:
    """A wide product, whose weights may be those of a 1x1 convolution."""
    matrix = meanings.reshaped(circuit, weights, (meanings.shape_of(weights)[0], -1))
    return circuit.apply("add", circuit.product(x, matrix), bias)


def _both_products(circuit: Circuit, _: Operator, x: Value, *stored: Value) -> Value:
    weights, bias = (circuit.known(stored[k]) + circuit.known(stored[k + 2]) for k in (0, 1))
    return pointwise(circuit, x, *(circuit.constants.add(Tensor(t)) for t in (weights, bias)))


def _clipped_sum(circuit: Circuit, _: Operator, a: Value, b: Value) -> Value:
    return circuit.activate(Activation(Function.CLAMP, 0.0, 1.0), circuit.apply("add", a, b))


#: What the made-up operators mean.
IDIOMS: dict[str, meanings.Formula] = {
    PRODUCT_PAIR: _both_products,
    NORMALIZE: lambda c, o, x: meanings.normalized(c, x, [-1], o.option("epsilon")),
    _HARD_ADD: _clipped_sum,
}
