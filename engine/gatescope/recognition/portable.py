"""Lifts one step's int16 operators out of a file, if the portable kernel can run them."""

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.integer_draft import IntegerDraft
from gatescope.graph.step import Columns, StepGraph
from gatescope.graph.structure import Graph, Operand, Operator
from gatescope.layers import GATES, Array, IntegerFormats, Quantization, signals_of, sum_of
from gatescope.recognition.listing import NORMALIZE, PRODUCT_PAIR
from gatescope.recognition.recurrence import Recurrence
from gatescope.recognition.tracer import Pass, Tracer

_TIED = {"input_gate": "forget_gate", "forget_gate": "input_gate"}


def as_portable(tracer: Tracer, recurrence: Recurrence) -> Recurrence | None:
    """The recurrence with the file's operators as its cell's step; None if they are others."""
    last = tracer.pass_of(tracer.circuit.node_of(recurrence.steps[0].signals["output"]))
    stored = tracer.listing.as_stored(last.graph) if last else None
    if last is None or stored is None or (len(recurrence.steps) > 1 and not recurrence.loop):
        return None
    try:
        cell = replace(
            recurrence.cell, formats=_StepReader(tracer, recurrence, last, stored).read()
        )
        # Imported here because it pulls in Numba, which other files load without.
        from gatescope.runtimes.portable.assembler import Assembly
        from gatescope.runtimes.portable.rules import RULES

        Assembly(cell, RULES["litert"])
    except UnsupportedError:
        return None
    return replace(recurrence, cell=cell)


class _StepReader:
    """`traced` is the step's last operator, in the graph that was traced in place of `stored`."""

    def __init__(self, tracer: Tracer, recurrence: Recurrence, traced: Pass, stored: Graph) -> None:
        self._tracer, self._traced, self._stored = tracer, traced, stored
        self._cell, self._blocks = recurrence.cell, recurrence.steps[0]
        self._rows = len(recurrence.input)

    def read(self) -> IntegerFormats:
        blocks, stored = self._blocks, self._stored
        signals = {name: self._columns(block) for name, block in blocks.signals.items()}
        states = ["output", "cell"] if self._cell.kind == "lstm" else ["output"]
        inputs = self._inputs([signals[name].tensor for name in states])
        for name in {"hidden", "output"} & signals.keys():
            signals[name] = self._handed_on(signals[name], stored.operands[inputs[1]].format)
        outputs = [signals[name].tensor for name in states]
        for before, after in zip(inputs[1:], outputs, strict=True):
            if stored.operands[before].format != stored.operands[after].format:
                raise UnsupportedError("the state comes back at another scale")
        draft, numbers = self._one_row(stored.part(inputs, outputs))

        def renumbered(columns: Columns) -> Columns:
            return columns._replace(tensor=numbers[columns.tensor])

        places = {name: renumbered(columns) for name, columns in signals.items()}
        places["input"] = Columns(numbers[inputs[0]], 0, self._cell.inputs)
        for gate in (gate for gate in GATES[self._cell.kind] if sum_of(gate) not in places):
            if gate in blocks.opposites:
                value, total = (renumbered(self._columns(ids)) for ids in blocks.opposites[gate])
            elif (source := _TIED.get(gate, "")) in places and sum_of(source) in places:
                value, total = places[source], places[sum_of(source)]
            else:
                break
            places[gate], places[sum_of(gate)] = _one_less(draft, value), draft.subtracted(total, 0)
        if not places.keys() >= set(signals_of(self._cell.kind)):
            raise UnsupportedError("a signal has no tensor")
        graph = draft.finish([numbers[t] for t in inputs], [numbers[t] for t in outputs])
        traced = self._traced.graph.part(inputs, outputs).operators
        step = StepGraph(graph, places, any(each.name == PRODUCT_PAIR for each in traced))
        return IntegerFormats.of_step(step, self._raw_sums(signals))

    def _columns(self, block: Array) -> Columns:
        """Where a block lies in the tensor that first holds it."""
        made = self._tracer.pass_of(self._tracer.circuit.node_of(block))
        tensor = made.operator.outputs[0] if made else -1
        ids = self._tracer.ids(tensor, self._traced.scope) if made else None
        if ids is not None and self._is_wide(self._stored.operands[tensor]):
            rows, width = ids.reshape(self._rows, -1), block.shape[1]
            start = int(np.argmax(rows[0] == block[0, 0]))
            if np.array_equal(rows[:, start : start + width], block):
                return Columns(tensor, start, width)
        raise UnsupportedError("a signal has no int16 tensor")

    def _is_wide(self, operand: Operand) -> bool:
        """Whether it has int16 codes about zero, with the units on its last axis."""
        format = operand.format
        is_symmetric = format is not None and (format.bits, format.zero_point) == (16, 0)
        is_by_row = operand.data is not None or operand.size == self._rows * (1, *operand.shape)[-1]
        return bool(is_symmetric and format and format.scale > 0 and is_by_row)

    def _inputs(self, outputs: list[int]) -> list[int]:
        """The tensors from which the step takes x, h and c."""
        circuit, blocks = self._tracer.circuit, self._blocks
        given = [blocks.input, blocks.previous, blocks.previous_cell][: 1 + len(outputs)]
        wanted = [circuit.original(block).ravel() for block in given if block is not None]

        def role(tensor: int) -> int | None:
            ids = self._tracer.ids(tensor, self._traced.scope)
            if ids is None or self._stored.operands[tensor].data is not None:
                return None
            held = circuit.original(ids).ravel()
            return next((k for k, each in enumerate(wanted) if np.array_equal(held, each)), None)

        reached = self._stored.upstream(outputs, lambda tensor: role(tensor) is not None)
        found = sorted((k, tensor) for tensor in reached if (k := role(tensor)) is not None)
        if [k for k, _ in found] != list(range(len(given))):
            raise UnsupportedError("no one tensor holds the step's input, or one of its states")
        return [tensor for _, tensor in found]

    def _handed_on(self, columns: Columns, state: Quantization | None) -> Columns:
        """A result after the QUANTIZE that completes it, if one does."""
        graph, tensor = self._stored, columns.tensor
        readers = [graph.operators[k] for k in graph.consumers.get(tensor, ())]
        if graph.operands[tensor].format != state and [r.name for r in readers] == ["QUANTIZE"]:
            return columns._replace(tensor=readers[0].outputs[0])
        return columns

    def _one_row(self, part: Graph) -> tuple[IntegerDraft, Mapping[int, int]]:
        """The step in the form that Gatescope writes, and each tensor's number there."""
        part, numbers = part.compacted()
        draft, same = IntegerDraft(part.operands), dict[int, int]()
        for tensor, operand in enumerate(part.operands):
            is_given = tensor in part.inputs or tensor in part.producers
            if operand.data is None and not (is_given and operand.shape and self._is_wide(operand)):
                raise UnsupportedError("the step has a tensor that is no row of int16 codes")
            if operand.data is None:
                draft.operands[tensor] = Operand.holding(
                    operand.format, "", (1, 1, 1, operand.shape[-1])
                )
            elif operand.type == "INT16" and not (
                self._is_wide(operand) and operand.size == (1, *operand.shape)[-1]
            ):
                raise UnsupportedError("the step has a constant that is no row of int16 codes")
        for operator in (operator.rewired(same) for operator in part.operators):
            if operator.name == "RESHAPE":
                same[operator.outputs[0]] = operator.inputs[0]
            else:
                draft.operators.append(_on_four_axes(draft, operator))
        return draft, {old: same.get(new, new) for old, new in numbers.items()}

    def _raw_sums(self, signals: Mapping[str, Columns]) -> dict[str, Quantization]:
        """By gate: the format in which its sum enters its layer norm."""
        graph, sums = self._traced.graph, {}
        for gate in self._cell.gates if self._cell.layer_norm else ():
            makers = map(graph.producer, graph.upstream([signals[sum_of(gate)].tensor]))
            nearest = next((each for each in makers if each and each.name == NORMALIZE), None)
            if nearest and (format := graph.operands[nearest.inputs[0]].format):
                sums[gate] = format
        return sums


def _on_four_axes(draft: IntegerDraft, operator: Operator) -> Operator:
    if operator.name == "SPLIT":
        return replace(operator, inputs=(draft.integers(3), operator.inputs[1]))
    if operator.name == "MEAN":
        return replace(operator, inputs=(operator.inputs[0], draft.indices("", [3])))
    if operator.name == "FULLY_CONNECTED" and operator.options is not None:
        table = copy.copy(operator.options)
        table.keepNumDims = True
        return replace(operator, options=table)
    return operator


def _one_less(draft: IntegerDraft, gate: Columns) -> Columns:
    """1 - gate: the file's own tensor if it has one, so that a probe can force it."""
    splits = (o for o in draft.operators if o.name == "SPLIT" and o.inputs[1] == gate.tensor)
    own = next((o.outputs[gate.start // gate.width] for o in splits), gate.tensor)
    for operator in draft.operators:
        if operator.name == "SUB" and operator.inputs[1] == own:
            minuend = draft.operands[operator.inputs[0]].tensor
            if minuend is not None and (minuend.real == 1).all():
                return Columns(operator.outputs[0], 0, gate.width)
    return draft.subtracted(gate, 1)
