"""Meanings that operators of more than one format have."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gatescope.layers import Activation, Array
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.listing import Values
from gatescope.recognition.wires import Shape, UntraceableError, Value, Wires, check_size

Operand: TypeAlias = Value | None
#: One result from the circuit and an operator's operands.
Formula: TypeAlias = Callable[..., Value]


def elementwise(kind: str) -> Formula:
    return lambda circuit, *operands: circuit.apply(kind, *operands)


def activation(function: Activation) -> Formula:
    return lambda circuit, x: circuit.activate(function, x)


def of_known(function: Callable[..., Array]) -> Formula:
    """For arithmetic that only matters on shapes and counters."""
    return lambda circuit, *operands: np.asarray(function(*map(circuit.known, operands)))


def shape_of(value: Operand) -> Shape:
    if value is None or isinstance(value, tuple):
        raise UntraceableError
    return value.shape


def integers(circuit: Circuit, value: Operand) -> list[int]:
    known = circuit.known(value)
    if known.size > 2**16:
        raise UntraceableError
    return [int(number) for number in known.ravel()]


def unchanged(circuit: Circuit, value: Value) -> Value:
    return value


def negate(circuit: Circuit, x: Value) -> Value:
    return np.asarray(-x) if isinstance(x, np.ndarray) else circuit.apply("multiply", x, -1.0)


def square(circuit: Circuit, x: Value) -> Value:
    return circuit.apply("multiply", x, x)


def inverse_root(circuit: Circuit, x: Value) -> Value:
    return circuit.apply("reciprocal", circuit.apply("sqrt", x))


def normalized(circuit: Circuit, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    """A layer norm, without gain or offset."""
    centred = circuit.apply("subtract", x, circuit.mean(x, axes, True))
    variance = circuit.mean(square(circuit, centred), axes, True)
    inverse = inverse_root(circuit, circuit.apply("add", variance, epsilon))
    return circuit.apply("multiply", centred, inverse)


def divide(circuit: Circuit, x: Value, y: Value) -> Value:
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        return np.asarray(np.trunc(x / y), x.dtype)
    return circuit.apply("multiply", x, circuit.apply("reciprocal", y))


def power(circuit: Circuit, x: Value, exponent: Value) -> Value:
    formulas: dict[float, Formula] = {2: square, 0.5: elementwise("sqrt"), -0.5: inverse_root}
    return formulas[circuit.known(exponent).item()](circuit, x)


def total(circuit: Circuit, *terms: Value) -> Value:
    return (
        terms[0]
        if len(terms) == 1
        else circuit.apply("add", total(circuit, *terms[:-1]), terms[-1])
    )


def select(circuit: Circuit, condition: Value, x: Value, y: Value) -> Value:
    if isinstance(condition, np.ndarray):
        return circuit.move(lambda a, b: np.asarray(np.where(condition, a, b)), x, y)
    return circuit.apply("select", condition, x, y)


def matrix_product(circuit: Circuit, x: Value, matrix: Value) -> Value:
    """x times a constant [K, N] matrix, which may have leading axes of size one."""
    shape = shape_of(matrix)
    result = circuit.product(x, circuit.move(lambda ids: ids.reshape(shape[-2:]).T, matrix))
    missing = len(shape) - len(result.shape) if len(shape) > 2 else 0
    return reshaped(circuit, result, (1,) * missing + result.shape) if missing > 0 else result


def summed(circuit: Circuit, x: Value, axes: Sequence[int], keep: bool) -> Value:
    count = float(np.prod([shape_of(x)[axis] for axis in axes]))
    return circuit.apply("multiply", circuit.mean(x, axes, keep), count)


def reshaped(circuit: Circuit, x: Operand, shape: Sequence[int]) -> Value:
    return circuit.move(lambda ids: ids.reshape(shape), x)


def broadcast(circuit: Circuit, x: Operand, shape: Sequence[int]) -> Value:
    whole = np.broadcast_shapes(shape_of(x), tuple(shape))
    check_size(whole)
    return circuit.move(lambda ids: np.broadcast_to(ids, whole), x)


def tiled(circuit: Circuit, x: Value, repeats: Value) -> Value:
    counts = integers(circuit, repeats)
    check_size((*shape_of(x), *counts))
    return circuit.move(lambda ids: np.tile(ids, counts), x)


def joined(circuit: Circuit, parts: Values, axis: int) -> Value:
    check_size([sum(int(np.prod(shape_of(part))) for part in parts)])
    return circuit.move(lambda *ids: np.concatenate(ids, axis), *parts)


def stacked(circuit: Circuit, parts: Values, axis: int = 0) -> Value:
    check_size((len(parts), *shape_of(parts[0])))
    return circuit.move(lambda *ids: np.stack(ids, axis), *parts)


def taken(circuit: Circuit, x: Operand, indices: Array | int, axis: int) -> Value:
    shape = list(shape_of(x))
    shape[axis] = np.size(indices)
    check_size(shape)
    return circuit.move(lambda ids: np.take(ids, indices, axis), x)


def unstacked(circuit: Circuit, x: Operand, axis: int = 0) -> tuple[Value, ...]:
    return tuple(taken(circuit, x, k, axis) for k in range(shape_of(x)[axis]))


def split(circuit: Circuit, x: Operand, sizes: Sequence[int], axis: int) -> list[Value]:
    ends = np.cumsum(sizes).tolist()
    return [taken(circuit, x, np.arange(e - s, e), axis) for s, e in zip(sizes, ends, strict=True)]


def counted(circuit: Circuit, start: Value, stop: Value, step: Value) -> Value:
    first, end, stride = (integers(circuit, value)[0] for value in (start, stop, step))
    if isinstance(start, Wires):
        raise UntraceableError
    check_size([len(range(first, end, stride))])
    return np.arange(first, end, stride, dtype=circuit.known(start).dtype)


def converted(circuit: Circuit, x: Value, dtype: np.dtype[np.generic], is_same: bool) -> Value:
    """A cast. `is_same` says that it keeps the type, and so does nothing."""
    if is_same:
        return x
    if isinstance(x, Wires) and not x.is_constant:
        raise UntraceableError
    values = circuit.known(x).astype(dtype)
    return circuit.wires(values) if dtype.kind == "f" else values


def items(value: Operand) -> tuple[Value | None, ...]:
    """The tensors of a list."""
    if not isinstance(value, tuple):
        raise UntraceableError
    return value


def overwritten(circuit: Circuit, x: Value, index: Any, update: Value) -> Value:
    def write(ids: Array, new: Array) -> Array:
        changed = ids.copy()
        changed[index] = new
        return changed

    return circuit.move(write, x, update)


def item_at(circuit: Circuit, tensors: Value, position: Value) -> Value:
    item = items(tensors)[integers(circuit, position)[0]]
    if item is None:
        raise UntraceableError
    return item
