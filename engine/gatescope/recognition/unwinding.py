"""Traces the first few passes of a loop, which show what all of them do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gatescope.layers import Array
from gatescope.recognition.circuit import Node
from gatescope.recognition.listing import Loop, Values
from gatescope.recognition.tracer import Tracer
from gatescope.recognition.wires import UntraceableError, Value, Wires

PASSES = 3


@dataclass(frozen=True, eq=False)
class Unwinding:
    tracer: Tracer
    loop: Loop
    given: Values  # what the loop starts with
    #: What it carries before each traced pass and after the last. In the first, sources stand for
    #: the real values that change, so that a zero state is not folded away.
    carried: Sequence[Values]
    nodes: Sequence[Node]

    @property
    def passes(self) -> int:
        return len(self.carried) - 1

    def is_invariant(self, slot: int) -> bool:
        return _is_same(self.carried[0][slot], self.carried[-1][slot])

    def slot_of(self, block: Array) -> tuple[int, Array] | None:
        """Which carried tensor a block of the first pass lies in, and where."""
        node = self.tracer.circuit.node_of(block)
        for slot, value in enumerate(self.carried[0]):
            is_there = node and isinstance(value, Wires) and value.first == node.first
            if node and is_there and not self.is_invariant(slot):
                return slot, block - node.first
        return None

    def runs_exactly(self, passes: int) -> bool:
        """Whether the loop ends after this many passes, if its counters go on as they began."""
        if passes <= self.passes:
            return passes == self.passes and not self._proceeds(self.carried[-1])
        circuit, call = self.tracer.circuit, self.tracer.call
        before_last = self.loop.advance(circuit, call, self._counters_after(passes - 2))
        after_last = self.loop.advance(circuit, call, self._counters_after(passes - 1))
        return self._proceeds(before_last) and not self._proceeds(after_last)

    def _proceeds(self, carried: Values) -> bool:
        return self.loop.proceeds(self.tracer.circuit, self.tracer.call, carried)

    def _counters_after(self, passes: int) -> Values:
        def extended(slot: int, first: Value | None, second: Value | None) -> Value | None:
            if self.is_invariant(slot):
                return first
            if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
                return None
            return first if first.dtype == bool else np.asarray(first + passes * (second - first))

        pairs = zip(self.carried[0], self.carried[1], strict=True)
        return [extended(slot, *pair) for slot, pair in enumerate(pairs)]


def unwind(tracer: Tracer, loop: Loop, operands: Values) -> Unwinding:
    circuit = tracer.circuit
    given = loop.enter(operands)
    trial = loop.advance(circuit, tracer.call, given)
    start = [
        circuit.source(old.shape) if _is_state(old, new) and isinstance(old, Wires) else old
        for old, new in zip(given, trial, strict=True)
    ]
    first_node = len(circuit.nodes)
    carried: list[Values] = [start]
    while len(carried) <= PASSES and loop.proceeds(circuit, tracer.call, carried[-1]):
        carried.append(loop.advance(circuit, tracer.call, carried[-1]))
    if len(carried) == 1:
        raise UntraceableError
    return Unwinding(tracer, loop, given, carried, circuit.nodes[first_node:])


def _is_state(old: Value | None, new: Value | None) -> bool:
    return isinstance(old, Wires) and old.size > 0 and not _is_same(old, new)


def _is_same(old: Value | None, new: Value | None) -> bool:
    if old is new:
        return True
    if isinstance(old, Wires) and isinstance(new, Wires):
        return np.array_equal(old.ids, new.ids)
    return isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and np.array_equal(old, new)
