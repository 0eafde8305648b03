"""Reads an activation off a circuit, be it one operator or spelled out in several."""

import math

from gatescope.layers import Activation, Array, Function
from gatescope.layers.activation import IDENTITY, RELU
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.polynomial import constant_row, is_about

#: An integer graph rounds the two bounds of a clip apart. The proof is stricter.
CLIP_SLACK = 0.1


def read_activation(circuit: Circuit, block: Array) -> tuple[Activation, Array]:
    """The outermost activation and its argument; the identity if there is none."""
    block = circuit.original(block)
    named = _read_named(circuit, block)
    return named or _read_piecewise(circuit, block) or (IDENTITY, block)


def read_clip(circuit: Circuit, block: Array) -> tuple[float, Array]:
    """The bound of a symmetric clip, or 0 if there is none, and what is clipped."""
    low, high, inner = _peel_bounds(circuit, block)
    is_symmetric = 0 < high < math.inf and math.isclose(-low, high, rel_tol=CLIP_SLACK)
    return ((high - low) / 2, inner) if is_symmetric else (0.0, block)


def peel_affine(circuit: Circuit, block: Array) -> tuple[float, float, Array]:
    """Scale, offset and inner block, for block = scale * inner + offset."""
    scale, offset = 1.0, 0.0
    while found := _with_scalar(circuit, block, "add", "subtract", "multiply"):
        kind, value, scalar_first, block = found
        if kind == "multiply":
            scale *= value
        else:
            offset += scale * (-value if kind == "subtract" and not scalar_first else value)
            scale *= -1 if kind == "subtract" and scalar_first else 1
    return scale, offset, block


def _with_scalar(
    circuit: Circuit, block: Array, *kinds: str
) -> tuple[str, float, bool, Array] | None:
    """For a node with a scalar operand: its kind, the scalar, whether it is first, the other."""
    block = circuit.original(block)
    node = circuit.node_of(block)
    if node is None or node.kind not in kinds:
        return None
    arguments = node.arguments(block)
    for position, argument in enumerate(arguments):
        row = constant_row(circuit, argument)
        if row is not None and (row == row[0]).all():
            return node.kind, float(row[0]), position == 0, arguments[1 - position]
    return None


def argument_of(circuit: Circuit, block: Array | None, kind: str) -> Array | None:
    """The argument of a one-operand function, if the block is of that kind."""
    if block is None:
        return None
    block = circuit.original(block)
    node = circuit.node_of(block)
    return node.arguments(block)[0] if node is not None and node.kind == kind else None


def _less_one(circuit: Circuit, block: Array | None) -> Array | None:
    found = None if block is None else _with_scalar(circuit, block, "add")
    return found[3] if found and is_about(found[1], 1) else None


def _read_named(circuit: Circuit, block: Array) -> tuple[Activation, Array] | None:
    node = circuit.node_of(block)
    if node is None or not node.is_elementwise:
        return None
    arguments = node.arguments(block)
    if node.activation and node.activation.function not in (Function.RELU, Function.CLAMP):
        return node.activation, arguments[0]
    if node.kind == "log":
        x = argument_of(circuit, _less_one(circuit, arguments[0]), "exp")
        return None if x is None else (Activation(Function.SOFTPLUS), x)
    if node.kind == "multiply":
        divisor = argument_of(circuit, arguments[1], "reciprocal")
        if argument_of(circuit, _less_one(circuit, divisor), "abs") is not None:
            return Activation(Function.SOFTSIGN), arguments[0]
    return None


def _peel_bounds(circuit: Circuit, block: Array) -> tuple[float, float, Array]:
    low, high = -math.inf, math.inf
    while True:
        ids = circuit.original(block)
        node = circuit.node_of(ids)
        if node is None or (circuit.is_shared(ids) and (low, high) != (-math.inf, math.inf)):
            return low, high, block
        if found := _with_scalar(circuit, ids, "minimum", "maximum"):
            bounds = (-math.inf, found[1]) if found[0] == "minimum" else (found[1], math.inf)
            block = found[3]
        elif node.activation == RELU:
            bounds, block = (0.0, math.inf), node.arguments(ids)[0]
        elif node.activation and node.activation.function == Function.CLAMP:
            bounds, block = (node.activation.alpha, node.activation.beta), node.arguments(ids)[0]
        else:
            return low, high, block
        low, high = max(low, bounds[0]), min(high, bounds[1])


def _read_piecewise(circuit: Circuit, block: Array) -> tuple[Activation, Array] | None:
    """ReLU, a clamp, or a hard sigmoid with its scaling on either side of the clamp."""
    scale, offset, bounded = peel_affine(circuit, block)
    low, high, inner = _peel_bounds(circuit, bounded)
    if is_about(scale * low + offset, 0) and is_about(scale * high + offset, 1):
        slope, shift, x = peel_affine(circuit, inner)
        if slope:
            return Activation(Function.HARD_SIGMOID, scale * slope, scale * shift + offset), x
    if (scale, offset) != (1, 0) or (low, high) == (-math.inf, math.inf):
        return None
    return (RELU if (low, high) == (0, math.inf) else Activation(Function.CLAMP, low, high)), inner
