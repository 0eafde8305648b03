"""Turns a graph's operators into a circuit."""

from collections import ChainMap
from collections.abc import MutableMapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gatescope.graph.structure import ABSENT, Graph, Operator
from gatescope.layers import Array, Quantization, Tensor
from gatescope.recognition.circuit import Circuit, Node
from gatescope.recognition.listing import Listing, Values
from gatescope.recognition.wires import UntraceableError, Value, Wires, check_size

#: What a meaning raises on operands that it does not cover, or that a damaged file gives it.
UNTRACEABLE = (UntraceableError, ArithmeticError, LookupError, TypeError, ValueError)

Scope = MutableMapping[int, Value]


@dataclass(frozen=True, eq=False)
class Pass:
    """One run of an operator, and the values of the run of its graph."""

    operator: Operator
    graph: Graph
    scope: Scope


class Tracer:
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.circuit = Circuit()
        self.scope: dict[int, Value] = {}  # the main graph's; an unknown value is absent
        self._passes: list[Pass] = []
        self._stored: dict[int, Value] = {}
        for tensor in listing.main.inputs:
            self._leave_open(tensor, self.scope)

    def value(self, tensor: int, scope: Scope | None = None) -> Value | None:
        scope = self.scope if scope is None else scope
        if tensor in scope:
            return scope[tensor]
        if tensor not in self._stored and (stored := self.listing.stored(tensor)) is not None:
            with suppress(UntraceableError):
                self._stored[tensor] = self._constant(stored)
        return self._stored.get(tensor)

    def ids(self, tensor: int, scope: Scope | None = None) -> Array | None:
        value = self.value(tensor, scope)
        return value.ids if isinstance(value, Wires) else None

    def pass_of(self, node: Node | None) -> Pass | None:
        return None if node is None or node.maker is None else self._passes[node.maker]

    def codes(self, block: Array) -> list[tuple[Array, Quantization]]:
        """Each integer form that a block's values have had, the latest first."""
        found = []
        for ids in self.circuit.conversions(block):
            made = self.pass_of(self.circuit.node_of(ids))
            if made and (format := self.listing.format(made.operator.outputs[0])):
                found.append((ids, format))
        return found

    def call(self, graph: Graph, arguments: Values) -> Values:
        """Trace a loop's body or condition."""
        given = zip(graph.inputs, arguments, strict=True)
        scope = ChainMap({tensor: v for tensor, v in given if v is not None}, self.scope)
        maker = self.circuit.maker
        for operator in graph.operators:
            self.trace(operator, graph, scope)
        self.circuit.maker = maker
        return [self.value(tensor, scope) for tensor in graph.outputs]

    def begin(self, operator: Operator, graph: Graph, scope: Scope) -> Values | None:
        """Credit new nodes to the operator, and return its operands if all are known."""
        self.circuit.maker = len(self._passes)
        self._passes.append(Pass(operator, graph, scope))
        if any(self.value(tensor, scope) is None for tensor in operator.reads):
            return None
        return [
            None if tensor == ABSENT else self.value(tensor, scope) for tensor in operator.inputs
        ]

    def trace(self, operator: Operator, graph: Graph, scope: Scope) -> None:
        operands = self.begin(operator, graph, scope)
        results: Values = ()
        if operands is not None and (meaning := self.listing.meaning(operator)) is not None:
            with suppress(*UNTRACEABLE):
                results = _checked(meaning(self.circuit, operands))
        if not results and operands is not None and all(map(_is_known, operands)):
            samples = map(self.listing.sample, operator.outputs)
            results = [None if s is None else self._constant(Tensor(s)) for s in samples]
        self.finish(operator, results, scope)
        if graph is not self.listing.main and operands and isinstance(operands[0], Wires):
            # A body's shapes may be undeclared. A guess lets the refusal name this operator.
            for tensor in (tensor for tensor in operator.outputs if tensor not in scope):
                scope[tensor] = self.circuit.source(operands[0].shape)

    def finish(self, operator: Operator, results: Values, scope: Scope) -> None:
        """Results that are not known become sources."""
        for position, tensor in enumerate(operator.outputs):
            if tensor == ABSENT:
                continue
            if position < len(results) and (result := results[position]) is not None:
                scope[tensor] = result
            else:
                self._leave_open(tensor, scope)

    def _leave_open(self, tensor: int, scope: Scope) -> None:
        if (shape := self.listing.shape(tensor)) is not None:
            with suppress(UntraceableError):
                scope[tensor] = self.circuit.source(shape)

    def _constant(self, tensor: Tensor) -> Value:
        is_real = tensor.quantization is not None or tensor.data.dtype.kind == "f"
        return self.circuit.constants.add(tensor) if is_real else tensor.data


def _is_known(value: Value | None) -> bool:
    return value.is_constant if isinstance(value, Wires) else not isinstance(value, tuple)


def _checked(results: Values) -> Values:
    for result in results:
        if isinstance(result, np.ndarray):
            check_size(result.shape)
    return results
