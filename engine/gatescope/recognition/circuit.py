"""The format-neutral form of a graph: numbered scalars, and the arithmetic between them.

Every element of every real-valued tensor has an id, negative for constants. Reshaping, slicing,
joining and transposing only move ids about, so they leave nothing behind in the circuit, however an
exporter arranged them. What remains are nodes: elementwise functions, matrix products and means.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatescope.layers import Activation, Array, Tensor
from gatescope.recognition.constants import Constants
from gatescope.recognition.wires import MAX_IDS, Shape, UntraceableError, Value, Wires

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


@dataclass(frozen=True, eq=False)
class Node:
    """The ids from `first` on. Its kind is elementwise, or one of the following.

    "source": not understood. "activation": of one operand. "mean": over its operand's last axis.
    "product": of [..., K] values and [N, K] constant weights.
    """

    kind: str
    first: int
    shape: Shape
    operands: tuple[Wires, ...]
    maker: int | None  # the tracer's number for the pass of an operator that made it
    activation: Activation | None = None

    @property
    def wires(self) -> Wires:
        return Wires(self.shape, self.first)

    @property
    def is_elementwise(self) -> bool:
        return self.kind not in ("source", "product", "mean")

    @cached_property
    def _spread(self) -> list[Array]:
        return [np.broadcast_to(operand.ids, self.shape).ravel() for operand in self.operands]

    def arguments(self, ids: Array) -> list[Array]:
        """What this elementwise node computes `ids` from."""
        return [operand[ids - self.first] for operand in self._spread]

    def rows(self, indices: Array) -> Array:
        """Rows of the values that a product or mean reduces."""
        values = self.operands[0]
        rows: Array = values.ids.reshape(-1, values.shape[-1])[indices]
        return rows

    def compute(self, operands: Sequence[Array]) -> Array:
        if self.activation is not None:
            return self.activation(operands[0])
        if self.kind == "product":
            return np.asarray(operands[0] @ operands[1].T)
        if self.kind == "mean":
            return np.asarray(operands[0].mean(-1))
        return ELEMENTWISE[self.kind](*operands)


class Circuit:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.constants = Constants()
        self.maker: int | None = None  # given to new nodes
        self._firsts: list[int] = []
        self._count = 0
        self._has_copies = False  # most float graphs have none, which saves looking for them
        self._uses = np.zeros(1 << 16, np.uint8)
        self._moved = 0  # ids that rearranging has copied

    def wires(self, value: Value | float | None) -> Wires:
        if value is None or isinstance(value, tuple):
            raise UntraceableError
        if isinstance(value, Wires):
            return value
        return self.constants.add(Tensor(np.asarray(value, np.float32)))

    def known(self, value: Value | None) -> Array:
        """The numbers in a value that does not depend on the model's input."""
        if isinstance(value, Wires) and value.is_constant:
            return self.constants.real(value.ids)
        if value is None or isinstance(value, Wires | tuple):
            raise UntraceableError
        return value

    def source(self, shape: Shape) -> Wires:
        return self._add("source", shape, ())

    def apply(self, kind: str, *values: Value | float) -> Value:
        """An elementwise function, with broadcasting."""
        if len(values) != getattr(ELEMENTWISE[kind], "nin", len(values)):
            raise UntraceableError
        if all(isinstance(value, np.ndarray) for value in values):
            return np.asarray(ELEMENTWISE[kind](*values))
        operands = tuple(self.wires(value) for value in values)
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        if kind == "multiply":
            for kept, other in (operands, operands[::-1]):
                if kept.shape == shape and other.is_constant and (self.known(other) == 1).all():
                    return self._add("copy", shape, (kept,))
        return self._add(kind, shape, operands)

    def activate(self, activation: Activation, value: Value) -> Wires:
        operand = self.wires(value)
        return self._add("activation", operand.shape, (operand,), activation)

    def product(self, value: Value, weights: Value) -> Wires:
        """[..., K] values times the transpose of [N, K] weights."""
        x, w = self.wires(value), self.wires(weights)
        if not w.is_constant or len(w.shape) != 2 or x.shape[-1:] != w.shape[1:]:
            raise UntraceableError
        return self._add("product", (*x.shape[:-1], w.shape[0]), (x, w))

    def mean(self, value: Value, axes: Sequence[int], keep: bool) -> Wires:
        ids = self.wires(value).ids
        axes = [axis % ids.ndim for axis in axes]
        moved = np.moveaxis(ids, axes, range(-len(axes), 0))
        shape = moved.shape[: ids.ndim - len(axes)]
        result = self._add("mean", shape, (Wires.of(moved.reshape(*shape, -1)),))
        return Wires.of(np.expand_dims(result.ids, axes)) if keep else result

    def move(self, function: Callable[..., Array], *values: Value | None) -> Value:
        """Apply a NumPy function that only rearranges elements."""
        if all(isinstance(value, np.ndarray) for value in values):
            return np.asarray(function(*values))
        operands = [self.wires(value).ids for value in values]
        result = function(*operands)
        self._moved += 0 if np.may_share_memory(result, operands[0]) else result.size
        if self._moved > MAX_IDS:
            raise UntraceableError
        return Wires.of(result)

    def _add(
        self,
        kind: str,
        shape: Shape,
        operands: tuple[Wires, ...],
        activation: Activation | None = None,
    ) -> Wires:
        node = Node(kind, self._count, shape, operands, self.maker, activation)
        wires = node.wires
        if operands and self._folds(kind, operands):
            if kind == "copy":
                return operands[0]
            return self.wires(node.compute([self.known(operand) for operand in operands]))
        if not 0 < wires.size <= MAX_IDS - self._count:
            raise UntraceableError
        self._count += wires.size
        if self._count > len(self._uses):
            uses = np.zeros(2 * self._count, np.uint8)
            uses[: len(self._uses)] = self._uses
            self._uses = uses
        for operand in operands:
            self._count_use(operand)
        self._has_copies |= kind == "copy"
        self.nodes.append(node)
        self._firsts.append(node.first)
        return wires

    def _folds(self, kind: str, operands: tuple[Wires, ...]) -> bool:
        """Constants are computed at once, except products of what may be a learned first state."""
        if not all(operand.is_constant for operand in operands):
            return False
        if kind != "product":
            return True
        rows = self.known(operands[0]).reshape(-1, operands[0].shape[-1])
        return not rows.any() or bool((rows != rows[0]).any())

    def _count_use(self, wires: Wires) -> None:
        if wires.is_constant:
            return
        first = wires.first
        where = wires.ids[wires.ids >= 0] if first is None else slice(first, first + wires.size)
        self._uses[where] = np.minimum(self._uses[where], 1) + 1

    def is_shared(self, ids: Array) -> bool:
        """Whether more than one node reads these ids, as happens to a state but not to a term."""
        return bool(ids.flat[0] >= 0 and self._uses[ids.flat[0]] > 1)

    def node_of(self, ids: Array) -> Node | None:
        """The node that all these ids belong to, if there is one."""
        low = int(ids.min())
        if low < 0:
            return None
        node = self.nodes[bisect_right(self._firsts, low) - 1]
        return node if ids.max() < node.first + math.prod(node.shape) else None

    def by_node(self, ids: Array) -> Iterator[tuple[Node, Array]]:
        """Each node among these ids, and where its ids are."""
        left = ids >= 0
        while left.any():
            node = self.nodes[bisect_right(self._firsts, int(ids.flat[left.argmax()])) - 1]
            where = (ids >= node.first) & (ids < node.first + math.prod(node.shape))
            left &= ~where
            yield node, where

    def nodes_in(self, wires: Wires) -> set[Node]:
        if wires.is_constant:
            return set()
        if wires.first is not None:
            return {self.nodes[bisect_right(self._firsts, wires.first) - 1]}
        return {node for node, _ in self.by_node(wires.ids)}

    def _uncopied(self, ids: Array) -> Array:
        """The same values one conversion earlier; `ids` itself if none is a copy."""
        earlier = ids
        for node, where in self.by_node(ids) if self._has_copies else ():
            if node.kind == "copy":
                earlier = earlier.copy() if earlier is ids else earlier
                earlier[where] = node.arguments(ids[where])[0]
        return earlier

    def conversions(self, ids: Array) -> list[Array]:
        """The ids, and the same values before each conversion that they went through."""
        found = [ids]
        while (earlier := self._uncopied(found[-1])) is not found[-1]:
            found.append(earlier)
        return found

    def original(self, ids: Array) -> Array:
        return self.conversions(ids)[-1]
