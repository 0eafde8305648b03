"""ONNX's two loops. Both carry a counter first, and a list for each scanned output last."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gatescope.graph.structure import Graph, Operator
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.listing import Call, Loop, Values
from gatescope.recognition.meanings import integers, items, shape_of, stacked, taken


def loop_of(operator: Operator, body: Graph) -> Loop:
    if operator.name == "Loop":
        return CountedLoop(body)

    def ways(side: str, count: int) -> list[tuple[int, int]]:
        names = f"scan_{side}_axes", f"scan_{side}_directions"
        axes, ends = (operator.option(name, [0] * count) for name in names)
        return list(zip(axes, ends, strict=False))

    scanned = min(operator.option("num_scan_inputs"), len(body.inputs))
    states = len(body.inputs) - scanned
    return ScanLoop(body, ways("input", scanned), ways("output", len(body.outputs) - states))


def _appended(lists: Values, results: Values) -> Values:
    pairs = zip(lists, results, strict=True)
    return [(*tensors, result) if isinstance(tensors, tuple) else None for tensors, result in pairs]


@dataclass(frozen=True)
class CountedLoop:
    """`Loop`. It carries the counter, the limit, the condition, the states and the lists."""

    body: Graph

    @property
    def _lists(self) -> int:
        """Where the lists begin among the carried values."""
        return len(self.body.inputs) + 1

    def enter(self, operands: Values) -> Values:
        limit, condition, *states = operands
        lists = [()] * (len(self.body.outputs) - 1 - len(states))
        condition = np.asarray(True) if condition is None else condition
        return [np.asarray(0), limit, condition, *states, *lists]

    def proceeds(self, circuit: Circuit, call: Call, carried: Values) -> bool:
        counter, limit, condition = carried[:3]
        is_within = limit is None or integers(circuit, counter) < integers(circuit, limit)
        return is_within and bool(circuit.known(condition))

    def advance(self, circuit: Circuit, call: Call, carried: Values) -> Values:
        counter, limit, *arguments = carried[: self._lists]
        results = call(self.body, [counter, *arguments])
        lists = _appended(carried[self._lists :], results[len(arguments) :])
        return [np.asarray(circuit.known(counter) + 1), limit, *results[: len(arguments)], *lists]

    def leave(self, circuit: Circuit, carried: Values) -> Values:
        lists = carried[self._lists :]
        scanned = [
            None if tensors is None else stacked(circuit, items(tensors)) for tensors in lists
        ]
        return [*carried[3 : self._lists], *scanned]


@dataclass(frozen=True)
class ScanLoop:
    """`Scan`. It carries the counter, the states, the sequences and the lists."""

    body: Graph
    #: For each scanned input and output: its time axis, and whether it is taken from the end.
    inputs: Sequence[tuple[int, int]]
    outputs: Sequence[tuple[int, int]]

    def _parts(self, carried: Values) -> tuple[Values, Values, Values]:
        lists = 1 + len(self.body.inputs)
        sequences = lists - len(self.inputs)
        return carried[1:sequences], carried[sequences:lists], carried[lists:]

    def enter(self, operands: Values) -> Values:
        return [np.asarray(0), *operands, *[()] * len(self.outputs)]

    def proceeds(self, circuit: Circuit, call: Call, carried: Values) -> bool:
        length = shape_of(self._parts(carried)[1][0])[self.inputs[0][0]]
        return integers(circuit, carried[0])[0] < length

    def advance(self, circuit: Circuit, call: Call, carried: Values) -> Values:
        (t,), (states, sequences, lists) = integers(circuit, carried[0]), self._parts(carried)
        steps = [
            taken(circuit, sequence, -1 - t if backward else t, axis)
            for sequence, (axis, backward) in zip(sequences, self.inputs, strict=True)
        ]
        results = call(self.body, [*states, *steps])
        lists = _appended(lists, results[len(states) :])
        return [np.asarray(t + 1), *results[: len(states)], *sequences, *lists]

    def leave(self, circuit: Circuit, carried: Values) -> Values:
        states, _, lists = self._parts(carried)
        scanned = [
            None if ts is None else stacked(circuit, items(ts)[:: -1 if backward else 1], axis)
            for ts, (axis, backward) in zip(lists, self.outputs, strict=True)
        ]
        return [*states, *scanned]
